// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";

/// Makes many token moves in one transaction. Each succeeds or reverts alone, within its own gas, and ends with an event.
/// Whoever has the caller's role can use this contract's roles, but only the allowance that it has given itself.
contract Packer is AccessControl {
    bytes32 public constant CALLER_ROLE = keccak256("CALLER_ROLE");

    /// Gas for what follows a move, and the most of a revert's data that is logged.
    uint256 private constant AFTER_MOVE = 10_000;
    uint256 private constant MAX_REASON = 256;

    /// With no from it mints, and with no to it burns.
    struct Move {
        bytes16 tag;
        address token;
        address from;
        address to;
        uint256 amount;
        uint32 gas;
    }

    event Moved(bytes16 tag, uint256 gasUsed);
    event Reverted(bytes16 tag, uint256 gasUsed, bytes reason);

    error NotTheCallersAllowance(address holder);

    constructor(address admin, address[] memory callers) {
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        for (uint256 i; i < callers.length; ++i) {
            _grantRole(CALLER_ROLE, callers[i]);
        }
    }

    /// A move that could not get all of its gas is not made, and neither are those after it.
    function pack(Move[] calldata moves) external onlyRole(CALLER_ROLE) {
        for (uint256 i; i < moves.length; ++i) {
            Move calldata move = moves[i];
            uint256 before = gasleft();
            if (before < uint256(move.gas) * 64 / 63 + AFTER_MOVE) {
                return;
            }
            (bool ok, bytes memory reason) = _make(move, before);
            if (ok) {
                emit Moved(move.tag, before - gasleft());
            } else {
                emit Reverted(move.tag, before - gasleft(), reason);
            }
        }
    }

    function _make(Move calldata move, uint256 before) private returns (bool ok, bytes memory reason) {
        address token = move.token;
        address from = move.from;
        if (from != address(0) && from != msg.sender && !_allowsNothing(token, from, move.gas)) {
            return (false, abi.encodeWithSelector(NotTheCallersAllowance.selector, from));
        }
        bytes memory data;
        if (from == address(0)) {
            data = abi.encodeWithSignature("mint(address,uint256)", move.to, move.amount);
        } else if (move.to == address(0)) {
            data = abi.encodeWithSignature("burnFrom(address,uint256)", from, move.amount);
        } else {
            data = abi.encodeWithSignature("transferFrom(address,address,uint256)", from, move.to, move.amount);
        }
        uint256 spent = before - gasleft();
        uint256 left = move.gas > spent ? move.gas - spent : 0;
        // Solidity would copy all that the token returns, at the other moves' cost.
        uint256 size;
        assembly {
            ok := call(left, token, 0, add(data, 32), mload(data), 0, 0)
            size := returndatasize()
        }
        if (!ok) {
            reason = new bytes(size < MAX_REASON ? size : MAX_REASON);
            assembly {
                returndatacopy(add(reason, 32), 0, mload(reason))
            }
        }
    }

    /// Another's tokens may move only by a role, which needs no allowance.
    function _allowsNothing(address token, address holder, uint256 gas_) private view returns (bool nothing) {
        bytes memory data = abi.encodeWithSignature("allowance(address,address)", holder, address(this));
        assembly {
            let ok := staticcall(gas_, token, add(data, 32), mload(data), 0, 32)
            nothing := and(and(ok, gt(returndatasize(), 31)), iszero(mload(0)))
        }
    }
}
