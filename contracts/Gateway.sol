// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";
import {IERC7786GatewaySource, IERC7786Recipient} from "@openzeppelin/contracts/interfaces/draft-IERC7786.sol";

/// An ERC-7786 gateway, both source and destination. It believes its relayers: whoever has their role can deliver
/// any message in any sender's name. The admin grants and revokes the role.
contract Gateway is IERC7786GatewaySource, AccessControl {
    bytes32 public constant RELAYER_ROLE = keccak256("RELAYER_ROLE");
    /// The one attribute: the least gas that the recipient is to get.
    bytes4 private constant MIN_GAS_LIMIT = bytes4(keccak256("minGasLimit(uint256)"));

    /// How many messages have been sent.
    uint256 public nonce;
    mapping(bytes32 id => bool) public delivered;

    event Delivered(bytes32 indexed id, address indexed recipient);

    error ValueNotCarried();
    error AlreadyDelivered(bytes32 id);
    error TooLittleGas(uint256 wanted);
    error NotARecipient(address recipient);

    constructor(address admin, address[] memory relayers) {
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        for (uint256 i; i < relayers.length; ++i) {
            _grantRole(RELAYER_ROLE, relayers[i]);
        }
    }

    function supportsAttribute(bytes4 selector) public pure returns (bool) {
        return selector == MIN_GAS_LIMIT;
    }

    /// The id is never zero, since the message moves only if a relayer takes it up. The recipient gets the same id.
    function sendMessage(bytes calldata recipient, bytes calldata payload, bytes[] calldata attributes)
        external
        payable
        returns (bytes32 id)
    {
        if (msg.value != 0) revert ValueNotCarried();
        for (uint256 i; i < attributes.length; ++i) {
            bytes4 selector = bytes4(attributes[i]);
            if (!supportsAttribute(selector) || attributes[i].length != 36) revert UnsupportedAttribute(selector);
        }
        // After a reorg, another message may have this nonce, and must not have this id.
        id = keccak256(abi.encode(block.chainid, address(this), nonce++, msg.sender, recipient, payload));
        emit MessageSent(id, _caller(), recipient, payload, 0, attributes);
    }

    /// Reverts unless the recipient takes the message, so that it can be delivered again.
    function deliver(bytes32 id, bytes calldata sender, address recipient, bytes calldata payload, uint256 minGas)
        external
        onlyRole(RELAYER_ROLE)
    {
        if (delivered[id]) revert AlreadyDelivered(id);
        delivered[id] = true;
        if (recipient.code.length == 0) revert NotARecipient(recipient);
        // A call keeps back a 64th of the gas, and copying the payload costs less than one gas for each byte.
        if (gasleft() < minGas + minGas / 63 + payload.length + 5000) revert TooLittleGas(minGas);
        if (IERC7786Recipient(recipient).receiveMessage(id, sender, payload) != IERC7786Recipient.receiveMessage.selector) {
            revert NotARecipient(recipient);
        }
        emit Delivered(id, recipient);
    }

    /// The caller as an ERC-7930 address. OpenZeppelin's formatter needs MCOPY, which some chains lack.
    function _caller() private view returns (bytes memory) {
        bytes memory chain;
        for (uint256 rest = block.chainid; rest != 0; rest >>= 8) {
            chain = abi.encodePacked(uint8(rest), chain);
        }
        return abi.encodePacked(bytes4(0x00010000), uint8(chain.length), chain, uint8(20), msg.sender);
    }
}
