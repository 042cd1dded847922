// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ERC20Burnable} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Burnable.sol";

/// Anyone mints it, and burning another's needs an allowance, as OpenZeppelin has it.
contract BurnableToken is ERC20("Burnable", "BURN"), ERC20Burnable {
    function decimals() public pure override returns (uint8) {
        return 6;
    }

    function mint(address to, uint256 amount) external {
        _mint(to, amount);
    }
}

/// Reverts without a word, as the oldest tokens do.
contract SilentToken {
    event Transfer(address indexed from, address indexed to, uint256 value);

    uint8 public constant decimals = 6;
    mapping(address => uint256) public balanceOf;
    bool public paused;

    function setPaused(bool paused_) external {
        paused = paused_;
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
        emit Transfer(address(0), to, amount);
    }

    function transfer(address to, uint256 amount) external {
        require(!paused && balanceOf[msg.sender] >= amount);
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        emit Transfer(msg.sender, to, amount);
    }
}

/// Answers false where others revert, as ERC-20 allows.
contract FalseToken is BurnableToken {
    function transferFrom(address from, address to, uint256 amount) public override returns (bool) {
        bool covered = allowance(from, msg.sender) >= amount && balanceOf(from) >= amount;
        return covered && super.transferFrom(from, to, amount);
    }
}
