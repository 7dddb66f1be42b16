# SPDX-License-Identifier: BSD-2-Clause
"""A raw iWARP peer on a socket. It sends what it is told to, and checks the form of all it gets."""

import select
import socket
import struct
from dataclasses import replace

from agent import DEPTH, LOOPBACK, Agent, Endpoint, Kind, Memory, Op, Remote
from cases import MAX_WAIT, MOMENT, cleanup, holds, same
from iwarp import (ACK_MAGIC, ADD, ATOMIC_REQUEST, ONES, QUEUES, READ_REQUEST, REPLY_KEY,
                   REQUEST_KEY, TAGGED, Flag, MpaFrame, Opcode, Ready, Segment, ack, fpdu, tagged)

SINK = Remote(0x100, 0x1000)
SOURCE = Remote(0x200, 0x2000)

# MpaFrame() offers no Read as the RTR message, like Soft-iWARP.
WITH_READS = MpaFrame(ready=Ready.PEER_TO_PEER | Ready.WRITE | Ready.READ)

EMPTY_WRITE = tagged(Opcode.WRITE, 1, 0)
EMPTY_READ = READ_REQUEST.pack(1, 0, 0, 1, 0)
CREDIT_READ = READ_REQUEST.pack(1, ACK_MAGIC << 32, 0, 1, 0)


class Peer:
    def __init__(self, sock: socket.socket) -> None:
        self.sock = cleanup.enter_context(sock)
        sock.settimeout(MAX_WAIT)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.crc = True
        self.takes_empty_reads = False
        self.sent = [0] * 4  # the last MSN of each queue
        self.received = [0] * 4

    @staticmethod
    def connect(port: int, address: str = LOOPBACK) -> "Peer":
        sock = socket.create_connection((address, port), MAX_WAIT)
        # Otherwise its port, in TIME-WAIT, could be a later case's qualifier.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return Peer(sock)

    def write(self, data: bytes) -> None:
        self.sock.sendall(data)

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = self.sock.recv(size - len(data))
            holds(piece, f"the stream ended after {len(data)} of {size} bytes")
            data += piece
        return data

    def expect_nothing(self) -> None:
        holds(not select.select([self.sock], [], [], MOMENT)[0], "something came too early")

    def expect_end(self, reset_will_do: bool = False) -> None:
        try:
            same(self.sock.recv(64), b"")
        except ConnectionResetError:
            holds(reset_will_do, "the connection was reset, not closed")
        self.sock.close()

    def read_mpa(self, key: bytes) -> MpaFrame:
        seen, flags, revision, size = struct.unpack(">16sBBH", self.read(20))
        same((seen, flags & 0x0F), (key, 0))
        holds(size <= 512, f"{size} bytes of private data")
        return MpaFrame.decode(flags, revision, self.read(size))

    def reply(self, mpa: MpaFrame) -> None:
        self.takes_empty_reads = mpa.takes_empty_reads()
        self.write(mpa.encode(REPLY_KEY))

    def untagged(self, opcode: Opcode, payload: bytes = b"", key: int = 0) -> Segment:
        """Takes the next MSN."""
        queue = QUEUES.get(opcode, 0)
        self.sent[queue] += 1
        return Segment(opcode, payload, key, queue=queue, msn=self.sent[queue])

    def read_request(self, source: Memory | Remote, size: int) -> Segment:
        return self.untagged(Opcode.READ_REQUEST, READ_REQUEST.pack(
            SINK.key, SINK.address, size, source.key, source.address))

    def atomic_request(self, word: Memory | Remote, op: int = ADD, data: int = 1, mask: int = 0,
                       compare: int = 0, compare_mask: int = ONES) -> Segment:
        return self.untagged(Opcode.ATOMIC_REQUEST, ATOMIC_REQUEST.pack(
            op, 77, word.key, word.address, data, mask, compare, compare_mask))

    def frame(self, segment: Segment) -> bytes:
        return fpdu(segment.encode(), self.crc)

    def send(self, *segments: Segment) -> None:
        self.write(b"".join(map(self.frame, segments)))

    def segment(self) -> Segment:
        start = self.read(2)
        size = int.from_bytes(start, "big")
        holds(14 <= size <= 64768, f"a ULPDU of {size} bytes")
        frame = start + self.read(size + -(2 + size) % 4 + 4)
        segment = Segment.decode(frame[2:2 + size])
        same(frame, self.frame(segment))  # the CRC, the padding and the reserved bits
        same((segment.ddp_version, segment.rdmap_version), (1, 1))
        same(segment.tagged, segment.opcode in TAGGED)
        return segment

    def message(self, *opcodes: Opcode) -> Segment:
        """The next message, put together as one segment. It has one of these opcodes."""
        whole = self.segment()
        holds(whole.opcode in opcodes, f"{whole!r:.300}, expected {opcodes}")
        while not whole.last:
            more = self.segment()
            same(replace(more, payload=b"", last=False),
                 replace(whole, payload=b"", offset=whole.offset + len(whole.payload)))
            whole = replace(whole, payload=whole.payload + more.payload, last=more.last)
        if not whole.tagged:
            queue = QUEUES.get(Opcode(whole.opcode), 0)
            self.received[queue] += 1
            same((whole.queue, whole.msn, whole.offset), (queue, self.received[queue], 0))
        return whole

    def expect_read(self, request: bytes = EMPTY_READ) -> Segment:
        """A Read of no bytes. Returns its response."""
        same(self.message(Opcode.READ_REQUEST).payload, request)
        return tagged(Opcode.READ_RESPONSE, *READ_REQUEST.unpack(request)[:2])

    def expect_ack(self, credit: int, placed: int) -> None:
        same(self.segment(), ack(credit, placed))

    def confirm(self) -> None:
        """Takes the frame that follows a signaled send or write, and answers it if it is a Read."""
        if self.takes_empty_reads:
            self.send(self.expect_read())
        else:
            same(self.segment(), EMPTY_WRITE)

    def expect_terminate(self, *causes: str) -> bytes:
        """A cause is layer/type/code, or its start. Returns all that follows the code."""
        body = self.message(Opcode.TERMINATE).payload
        cause = f"{body[0] >> 4}/{body[0] & 0xF}/{body[1]:02X}"
        holds(cause.startswith(causes), f"Terminate {cause}, expected {' or '.join(causes)}")
        self.expect_end()
        return body[2:]

    def send_ready(self, kind: Ready) -> None:
        if kind == Ready.WRITE:
            self.send(EMPTY_WRITE)
        elif kind == Ready.SEND:
            self.send(self.untagged(Opcode.SEND))
        else:
            self.send(self.read_request(Remote(1), 0))
            same(self.message(Opcode.READ_RESPONSE),
                 tagged(Opcode.READ_RESPONSE, SINK.key, SINK.address))

    def expect_ready(self, kind: Ready) -> None:
        if kind == Ready.READ:
            self.send(self.expect_read())
        elif kind == Ready.WRITE:
            same(self.segment(), ack(1, 0) if self.takes_empty_reads else EMPTY_WRITE)
        else:
            same(self.message(Opcode.SEND).payload, b"")

    def sync(self) -> None:
        """Returns once all that was sent has taken effect: an empty Read is served in order."""
        self.send_ready(Ready.READ)


class Listener:
    def __init__(self, port: int = 0, address: str = LOOPBACK) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.sock = cleanup.enter_context(socket.create_server((address, port), family=family))
        self.sock.settimeout(MAX_WAIT)
        self.address, self.port = self.sock.getsockname()[:2]

    def accept(self) -> tuple[Peer, MpaFrame]:
        peer = Peer(self.sock.accept()[0])
        return peer, peer.read_mpa(REQUEST_KEY)


def request(dat: Agent, mpa: MpaFrame = MpaFrame(), port: int = 0, reads: int = 8,
            srq: int = 0, depth: int = DEPTH) -> tuple[Peer, Endpoint, MpaFrame]:
    """The agent accepts a raw peer's Request. Also returns the Reply."""
    peer, ep = Peer.connect(port or dat.listen(), dat.address), Endpoint(dat, srq, reads, depth)
    peer.takes_empty_reads = mpa.takes_empty_reads()
    peer.write(mpa.encode(REQUEST_KEY))
    event = dat.request()
    same(event.data, mpa.data)
    ep.accept(event, b"welcome")
    reply = peer.read_mpa(REPLY_KEY)
    same((reply.data, reply.flags & (Flag.REJECT | Flag.MARKERS)), (b"welcome", 0))
    peer.crc = bool((mpa.flags | reply.flags) & Flag.CRC)
    return peer, ep, reply


def accepted(dat: Agent, crc: bool = True, port: int = 0, reads: int = 8) -> tuple[Peer, Endpoint]:
    """A connection from a raw peer, ready for use."""
    peer, ep, _ = request(dat, MpaFrame() if crc else MpaFrame(Flag.ENHANCED), port, reads)
    peer.send_ready(Ready.WRITE)
    ep.expect(Kind.ESTABLISHED)
    return peer, ep


def established(dat: Agent, mpa: MpaFrame = WITH_READS, first: Segment = EMPTY_WRITE,
                **options: int) -> tuple[Peer, Endpoint]:
    """The same with any Request and RTR message. The options are those of request()."""
    peer, ep, _ = request(dat, mpa, **options)
    peer.send(first)
    ep.expect(Kind.ESTABLISHED)
    return peer, ep


def called(dat: Agent, reads: int = 8) -> tuple[Peer, Endpoint, MpaFrame]:
    """The agent connects to a raw peer, which has yet to reply. Also returns the Request."""
    listener, ep = Listener(address=dat.address), Endpoint(dat, reads=reads)
    ep.connect(listener.address, listener.port, b"knock")
    peer, mpa = listener.accept()
    listener.sock.close()
    same(mpa.data, b"knock")
    return peer, ep, mpa


def peer_sends(peer: Peer, ep: Endpoint) -> None:
    inbox = ep.owner.memory(16)
    ep.post(Op.RECV, inbox)
    peer.send(peer.untagged(Opcode.SEND, b"ping"))
    ep.receives(inbox, b"ping")


def agent_sends(peer: Peer, ep: Endpoint) -> None:
    ep.post(Op.SEND, ep.owner.memory(b"pong"))
    same(peer.message(Opcode.SEND).payload, b"pong")
    peer.confirm()
    ep.completion()


def send_both_ways(peer: Peer, ep: Endpoint) -> None:
    peer_sends(peer, ep)
    agent_sends(peer, ep)
