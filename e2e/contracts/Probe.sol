// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

/// Succeeds, reverts and uses gas on demand.
contract Probe {
    error Refused(address who, uint256 amount);

    event Noted(address indexed who, string note, uint256[] values);

    uint256 public count;
    bool private closed;
    uint256 private slots;
    mapping(uint256 => uint256) private filled;

    function note(string calldata text, uint256[] calldata values) external payable {
        count++;
        emit Noted(msg.sender, text, values);
    }

    function fail(uint256 kind) external returns (uint256) {
        count++;
        require(kind != 0, "not today");
        if (kind == 1) revert Refused(msg.sender, 7);
        return 1 / (kind - 2);
    }

    function set(bool closed_, uint256 slots_) external {
        (closed, slots) = (closed_, slots_);
    }

    function pass() external {
        require(!closed, "closed");
        count++;
        for (uint256 i; i < slots; ++i) {
            filled[(count << 32) + i] = 1;
        }
    }
}

/// A token with names of its own, and the ways in which real ones depart from ERC-20.
contract OddToken {
    enum Habit { ReturnsNothing, ReturnsFalse, TakesAFee }

    event Transfer(address indexed from, address indexed to, uint256 value);

    uint8 public constant decimals = 2;
    mapping(address => uint256) public balanceOf;
    Habit private habit;

    function setHabit(Habit habit_) external {
        habit = habit_;
    }

    function create(address to, uint256 amount) external {
        move(address(0), to, amount);
    }

    function destroy(address from, uint256 amount) external {
        move(from, address(0), amount);
    }

    function pay(address to, uint256 amount) external {
        move(msg.sender, to, amount);
    }

    function move(address from, address to, uint256 amount) public {
        if (habit == Habit.ReturnsFalse) {
            assembly {
                mstore(0, 0)
                return(0, 32)
            }
        }
        if (from != address(0)) balanceOf[from] -= amount;
        if (habit == Habit.TakesAFee) amount -= 1;
        if (to != address(0)) balanceOf[to] += amount;
        emit Transfer(from, to, amount);
    }
}
