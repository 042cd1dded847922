// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

struct Verified {
    bytes32 source;
    address sender;
    bytes payload;
}

/// Takes the place of Avalanche's Warp precompile on anvil. It checks no signature. A test tells it of a signed
/// message, and it gives that to a transaction whose access list has the signature, which shows as a warm slot.
contract StandInWarp {
    struct Offer {
        bytes32 partOfSignature;
        uint256 validators;
        Verified message;
    }

    bytes32 public getBlockchainID;
    /// A test raises this when the validators change, which voids the earlier signatures.
    uint256 private validators;
    Offer[] private offers;

    event SendWarpMessage(address indexed sender, bytes32 indexed messageID, bytes message);

    function sendWarpMessage(bytes calldata payload) external returns (bytes32 id) {
        bytes memory call = abi.encodePacked(uint16(0), uint32(1), uint32(20), msg.sender, uint32(payload.length), payload);
        bytes memory unsigned = abi.encodePacked(uint16(0), uint32(1337), getBlockchainID, uint32(call.length), call);
        id = sha256(unsigned);
        emit SendWarpMessage(msg.sender, id, unsigned);
    }

    function offer(bytes32 partOfSignature, bytes32 source, address sender, bytes calldata payload) external {
        offers.push(Offer(partOfSignature, validators, Verified(source, sender, payload)));
    }

    function getVerifiedWarpMessage(uint32 index) external view returns (Verified memory none, bool) {
        for (uint256 i; index == 0 && i < offers.length; ++i) {
            if (listed(offers[i].partOfSignature) && offers[i].validators == validators) {
                return (offers[i].message, true);
            }
        }
        return (none, false);
    }

    function listed(bytes32 slot) private view returns (bool) {
        uint256 before = gasleft();
        uint256 empty;
        assembly {
            empty := sload(slot)
        }
        return empty == 0 && before - gasleft() < 1000;
    }
}

/// Has the events and the receiving side of Teleporter's ABI, and pays no fees.
contract StandInMessenger {
    struct Receipt {
        uint256 nonce;
        address reward;
    }

    struct Fee {
        address token;
        uint256 amount;
    }

    struct Message {
        uint256 nonce;
        address sender;
        bytes32 destination;
        address recipient;
        uint256 gas;
        address[] relayers;
        Receipt[] receipts;
        bytes payload;
    }

    StandInWarp private constant WARP = StandInWarp(0x0200000000000000000000000000000000000005);

    uint256 public messageNonce;
    mapping(bytes32 => bool) public messageReceived;
    mapping(bytes32 => bytes32) public receivedFailedMessageHashes;
    /// Whom the receipt of a message from here has named, by that message's nonce.
    mapping(uint256 => address) public rewarded;
    mapping(bytes32 => Receipt[]) private owed;
    mapping(uint256 => bytes) private sent;

    event SendCrossChainMessage(bytes32 indexed id, bytes32 indexed destination, Message message, Fee fee);
    event MessageExecuted(bytes32 indexed id, bytes32 indexed source);
    event MessageExecutionFailed(bytes32 indexed id, bytes32 indexed source, Message message);

    /// Sends a message for each payload.
    function send(bytes32 destination, address recipient, uint256 gas, address[] memory relayers, bytes[] memory payloads)
        external
    {
        for (uint256 i; i < payloads.length; ++i) {
            messageNonce++;
            sent[messageNonce] = abi.encode(
                Message(messageNonce, msg.sender, destination, recipient, gas, relayers, owed[destination], payloads[i])
            );
            delete owed[destination];
            announce(messageNonce);
        }
    }

    /// Called again, it repeats a message without counting it.
    function announce(uint256 nonce) public {
        Message memory m = abi.decode(sent[nonce], (Message));
        emit SendCrossChainMessage(idOf(WARP.getBlockchainID(), m), m.destination, m, Fee(address(0), 0));
        WARP.sendWarpMessage(sent[nonce]);
    }

    function receiveCrossChainMessage(uint32 index, address reward) external {
        (Verified memory signed, bool valid) = WARP.getVerifiedWarpMessage(index);
        require(valid && signed.sender == address(this), "no signed message");
        Message memory m = abi.decode(signed.payload, (Message));
        bytes32 id = idOf(signed.source, m);
        require(m.destination == WARP.getBlockchainID(), "for another chain");
        require(!messageReceived[id], "received before");
        bool allowed = m.relayers.length == 0;
        for (uint256 i; i < m.relayers.length; ++i) {
            allowed = allowed || m.relayers[i] == msg.sender;
        }
        require(allowed, "not its relayer");

        messageReceived[id] = true;
        owed[signed.source].push(Receipt(m.nonce, reward));
        for (uint256 i; i < m.receipts.length; ++i) {
            rewarded[m.receipts[i].nonce] = m.receipts[i].reward;
        }
        if (m.payload.length > 0) {
            execute(id, signed.source, m);
        }
    }

    function execute(bytes32 id, bytes32 source, Message memory m) private {
        require(gasleft() >= m.gas, "too little gas");
        (bool done,) = m.recipient.call{gas: m.gas}(
            abi.encodeWithSignature("receiveTeleporterMessage(bytes32,address,bytes)", source, m.sender, m.payload)
        );
        if (done && m.recipient.code.length > 0) {
            emit MessageExecuted(id, source);
        } else {
            receivedFailedMessageHashes[id] = keccak256(abi.encode(m));
            emit MessageExecutionFailed(id, source, m);
        }
    }

    function idOf(bytes32 source, Message memory m) private view returns (bytes32) {
        return keccak256(abi.encode(address(this), source, m.destination, m.nonce));
    }
}

/// Fails, cheaply, unless it gets all the gas that its payload names.
contract GasHungry {
    function receiveTeleporterMessage(bytes32, address, bytes calldata payload) external view {
        require(gasleft() + 1000 >= abi.decode(payload, (uint256)));
    }
}
