// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

/// Simulates many calls in one eth_call, each on the same state. It is never deployed: for that one call, its code
/// stands at the caller's address.
contract Rehearsal {
    /// Each call is a target's 20 bytes and then its data. The result is the gas that each took, or 0 if it failed.
    function rehearse(bytes[] calldata calls) external returns (uint256[] memory gasUsed) {
        gasUsed = new uint256[](calls.length);
        for (uint256 i; i < calls.length; ++i) {
            (, bytes memory result) = address(this).call(abi.encodeCall(this.takeBack, calls[i]));
            if (result.length == 32) {
                gasUsed[i] = uint256(bytes32(result));
            }
        }
    }

    /// Its revert undoes the call, and makes cold again all that it touched.
    function takeBack(bytes calldata call_) external {
        uint256 before = gasleft();
        (bool ok,) = address(bytes20(call_)).call(call_[20:]);
        uint256 gasUsed = ok ? before - gasleft() : 0;
        assembly {
            mstore(0, gasUsed)
            revert(0, 32)
        }
    }
}
