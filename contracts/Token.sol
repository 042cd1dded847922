// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";
import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";

/// The reference token. Operators issue, redeem and move holders' tokens, and need no allowance for that.
/// The admin grants and revokes the role.
contract Token is ERC20, AccessControl {
    bytes32 public constant OPERATOR_ROLE = keccak256("OPERATOR_ROLE");

    uint8 private immutable _decimals;

    constructor(string memory name_, string memory symbol_, uint8 decimals_, address admin, address[] memory operators)
        ERC20(name_, symbol_)
    {
        _decimals = decimals_;
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        for (uint256 i; i < operators.length; ++i) {
            _grantRole(OPERATOR_ROLE, operators[i]);
        }
    }

    function decimals() public view override returns (uint8) {
        return _decimals;
    }

    function mint(address to, uint256 amount) external onlyRole(OPERATOR_ROLE) {
        _mint(to, amount);
    }

    function burnFrom(address from, uint256 amount) external onlyRole(OPERATOR_ROLE) {
        _burn(from, amount);
    }

    function _spendAllowance(address owner, address spender, uint256 amount) internal override {
        if (!hasRole(OPERATOR_ROLE, spender)) {
            super._spendAllowance(owner, spender, amount);
        }
    }
}
