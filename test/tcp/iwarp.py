# SPDX-License-Identifier: BSD-2-Clause
"""iWARP's frames (RFC 5040, 5041, 5044, 6581 and 7306), sharing nothing with the provider."""

import struct
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from functools import reduce

REQUEST_KEY = b"MPA ID Req Frame"
REPLY_KEY = b"MPA ID Rep Frame"
ONES = (1 << 64) - 1
ADD, SWAP = 0, 2
ACK_MAGIC = 0xDA91AC01  # the provider's own; the last byte is a version


class Flag(IntFlag):
    MARKERS = 0x80
    CRC = 0x40
    REJECT = 0x20
    ENHANCED = 0x10


class Ready(IntFlag):
    """The peer-to-peer bits, as positioned in the 32 bits that hold IRD and ORD."""

    NONE = 0
    PEER_TO_PEER = 0x80000000
    SEND = 0x40000000
    WRITE = 0x8000
    READ = 0x4000


Opcode = IntEnum("Opcode", """WRITE READ_REQUEST READ_RESPONSE SEND SEND_INVALIDATE SEND_SE
                 SEND_SE_INVALIDATE TERMINATE IMMEDIATE IMMEDIATE_SE ATOMIC_REQUEST
                 ATOMIC_RESPONSE""", start=0)

TAGGED = (Opcode.WRITE, Opcode.READ_RESPONSE)
QUEUES = {Opcode.READ_REQUEST: 1, Opcode.ATOMIC_REQUEST: 1, Opcode.TERMINATE: 2,
          Opcode.ATOMIC_RESPONSE: 3}

READ_REQUEST = struct.Struct(">IQIIQ")  # sink key and offset, length, source key and offset
ATOMIC_REQUEST = struct.Struct(">IIIQQQQQ")  # op, id, key, offset, data and mask, compare and mask
ATOMIC_RESPONSE = struct.Struct(">IQ")

_TABLE = [reduce(lambda crc, _: crc >> 1 ^ (0x82F63B78 if crc & 1 else 0), range(8), byte)
          for byte in range(256)]


def crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _TABLE[(crc ^ byte) & 0xFF]
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def fpdu(ulpdu: bytes, crc: bool = True) -> bytes:
    body = struct.pack(">H", len(ulpdu)) + ulpdu + bytes(-(2 + len(ulpdu)) % 4)
    return body + (crc32c(body) if crc else bytes(4))


@dataclass(frozen=True)
class MpaFrame:
    """An MPA Request or Reply."""

    flags: Flag = Flag.CRC | Flag.ENHANCED
    revision: int = 2
    ready: Ready = Ready.PEER_TO_PEER | Ready.WRITE
    ird: int = 8
    ord: int = 8
    data: bytes = b""

    def takes_empty_reads(self) -> bool:
        """Whether the provider may ask its sender for acknowledgements."""
        return not self.flags & Flag.ENHANCED or (self.ird > 0 and Ready.READ in self.ready)

    def encode(self, key: bytes) -> bytes:
        rest = self.data
        if self.flags & Flag.ENHANCED:
            rest = struct.pack(">I", self.ready | self.ird << 16 | self.ord) + rest
        return struct.pack(">16sBBH", key, self.flags, self.revision, len(rest)) + rest

    @staticmethod
    def decode(flags: int, revision: int, rest: bytes) -> "MpaFrame":
        word = 0
        if flags & Flag.ENHANCED:
            word, rest = struct.unpack(">I", rest[:4])[0], rest[4:]
        return MpaFrame(Flag(flags), revision, Ready(word & 0xC000C000), word >> 16 & 0x3FFF,
                        word & 0x3FFF, rest)


@dataclass(frozen=True)
class Segment:
    """A DDP segment. `offset` is the TO of a tagged one, and the MO of an untagged one."""

    opcode: int
    payload: bytes = b""
    key: int = 0
    offset: int = 0
    queue: int = 0
    msn: int = 0
    tagged: bool = False
    last: bool = True
    ddp_version: int = 1
    rdmap_version: int = 1

    def header(self) -> bytes:
        start = struct.pack(">BBI", self.tagged << 7 | self.last << 6 | self.ddp_version,
                            self.rdmap_version << 6 | self.opcode, self.key)
        if self.tagged:
            return start + struct.pack(">Q", self.offset)
        return start + struct.pack(">III", self.queue, self.msn, self.offset)

    def encode(self) -> bytes:
        return self.header() + self.payload

    @staticmethod
    def decode(ulpdu: bytes) -> "Segment":
        ddp, rdmap, key = struct.unpack_from(">BBI", ulpdu)
        if ddp & 0x80:
            queue, msn, offset, payload = 0, 0, struct.unpack_from(">Q", ulpdu, 6)[0], ulpdu[14:]
        else:
            (queue, msn, offset), payload = struct.unpack_from(">III", ulpdu, 6), ulpdu[18:]
        return Segment(Opcode(rdmap & 0xF), payload, key, offset, queue, msn, bool(ddp & 0x80),
                       bool(ddp & 0x40), ddp & 3, rdmap >> 6)


def tagged(opcode: Opcode, key: int, offset: int, payload: bytes = b"") -> Segment:
    return Segment(opcode, payload, key, offset, tagged=True)


def ack(credit: int, placed: int, magic: int = ACK_MAGIC) -> Segment:
    """`credit` is the MSN of the first Send with no receive. `placed` counts whole frames."""
    return tagged(Opcode.WRITE, credit, magic << 32 | placed % (1 << 32))
