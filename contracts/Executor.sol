// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";

/// Makes several calls in one transaction: all, or none. Whoever has the caller's role can use every role and
/// allowance that this contract has. The admin grants and revokes it.
contract Executor is AccessControl {
    bytes32 public constant CALLER_ROLE = keccak256("CALLER_ROLE");

    struct Step {
        address target;
        uint256 value;
        bytes data;
        /// The target is a token, for which a return of false is a failure.
        bool token;
    }

    error StepFailed(uint256 index, bytes reason);
    error TokenReturnedFalse();
    error NoContract(address target);

    constructor(address admin, address[] memory callers) {
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        for (uint256 i; i < callers.length; ++i) {
            _grantRole(CALLER_ROLE, callers[i]);
        }
    }

    function execute(Step[] calldata steps) external payable onlyRole(CALLER_ROLE) {
        for (uint256 i; i < steps.length; ++i) {
            Step calldata step = steps[i];
            if (step.token && step.target.code.length == 0) {
                revert StepFailed(i, abi.encodeWithSelector(NoContract.selector, step.target));
            }
            (bool ok, bytes memory returned) = step.target.call{value: step.value}(step.data);
            if (!ok) {
                revert StepFailed(i, returned);
            }
            if (step.token && returned.length == 32 && bytes32(returned) == 0) {
                revert StepFailed(i, abi.encodeWithSelector(TokenReturnedFalse.selector));
            }
        }
    }

    /// A step may be paid coins, and a later one may pass them on.
    receive() external payable {}
}
