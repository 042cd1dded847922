// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {IERC7786GatewaySource, IERC7786Recipient} from "@openzeppelin/contracts/interfaces/draft-IERC7786.sol";

/// Takes messages of every protocol as often as they come, and counts each payload.
contract Tally {
    uint256 public count;
    bool private closed;
    uint256 private slots;
    address public interchainSecurityModule;
    mapping(bytes => uint256) public times;
    mapping(uint256 => uint256) private filled;

    function setModule(address module) external {
        interchainSecurityModule = module;
    }

    function receiveMessage(bytes32, bytes calldata, bytes calldata payload) external payable returns (bytes4) {
        take(payload);
        return msg.sig;
    }

    function handle(uint32, bytes32, bytes calldata payload) external payable {
        take(payload);
    }

    function receiveTeleporterMessage(bytes32, address, bytes calldata payload) external {
        take(payload);
    }

    function take(bytes calldata payload) private {
        require(!closed, "closed");
        count++;
        times[payload]++;
        for (uint256 i; i < slots; ++i) {
            filled[(count << 32) + i] = 1;
        }
    }
}

/// Sends several messages in one transaction. Their payloads are the numbers from first on.
contract Burst {
    function send(IERC7786GatewaySource gateway, bytes calldata recipient, uint256 first, uint256 count) external {
        for (uint256 i; i < count; ++i) {
            gateway.sendMessage(recipient, abi.encode(first + i), new bytes[](0));
        }
    }
}

/// A destination whose delivery succeeds even if the recipient fails, as some protocols' does.
contract LenientGateway {
    mapping(bytes32 => bool) public delivered;

    function hasRole(bytes32, address) external pure returns (bool) {
        return true;
    }

    function deliver(bytes32 id, bytes calldata sender, address recipient, bytes calldata payload, uint256) external {
        require(!delivered[id]);
        try IERC7786Recipient(recipient).receiveMessage{gas: gasleft() - 30000}(id, sender, payload) {
            delivered[id] = true;
        } catch {}
    }
}
