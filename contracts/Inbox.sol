// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {ERC7786Recipient} from "@openzeppelin/contracts/crosschain/ERC7786Recipient.sol";

/// The demo's recipient. It takes any sender's message from one gateway, and shows it.
contract Inbox is ERC7786Recipient {
    address private immutable _gateway;

    event Received(bytes32 indexed id, bytes sender, string text);

    constructor(address gateway) {
        _gateway = gateway;
    }

    function _isAuthorizedGateway(address gateway, bytes calldata) internal view override returns (bool) {
        return gateway == _gateway;
    }

    function _processMessage(address, bytes32 id, bytes calldata sender, bytes calldata payload) internal override {
        emit Received(id, sender, string(payload));
    }
}
