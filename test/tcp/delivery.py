# SPDX-License-Identifier: BSD-2-Clause
"""When a request completes: empty Reads, TCP's acknowledgement, and the provider's own credits."""

import ctypes
import select
import socket
import struct
from dataclasses import replace
from typing import Iterable

from agent import DEPTH, LOOPBACK, SUPPRESS, Agent, Endpoint, Kind, Op, Remote, Status
from cases import MOMENT, add, case, holds, main, same
from iwarp import (ACK_MAGIC, ATOMIC_REQUEST, ATOMIC_RESPONSE, READ_REQUEST, Flag, MpaFrame, Opcode,
                   Ready, Segment, ack, tagged)
from peer import (CREDIT_READ, EMPTY_READ, EMPTY_WRITE, SINK, SOURCE, WITH_READS, Peer, called,
                  established, request)

REVISION_1 = MpaFrame(Flag.CRC, 1, Ready.NONE)
RESPONSE = tagged(Opcode.READ_RESPONSE, 1, 0)
LONG = 9000  # a Read queries a signaled request before a message this long
UNCREDITED = 128 << 10
SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27


def size_of(*segments: Segment) -> int:
    """What they add to the sequence number."""
    return sum((len(segment.encode()) + 9) // 4 * 4 for segment in segments)


def is_empty_read(message: Segment) -> bool:
    return message.opcode == Opcode.READ_REQUEST and not READ_REQUEST.unpack(message.payload)[2]


def until_response(peer: Peer) -> list[Segment]:
    messages = []
    for _ in range(4 * DEPTH):
        message = peer.message(*Opcode)
        if message.opcode == Opcode.READ_RESPONSE:
            return messages
        messages.append(message)
    raise AssertionError("no response came")


def pending(peer: Peer) -> list[Segment]:
    """All that the adapter has to send for now. Its own Read may follow the first response."""
    messages = []
    for _ in range(2):
        peer.send(peer.read_request(Remote(1), 0))
        messages += until_response(peer)
    return messages


def completes(ep: Endpoint, cookies: Iterable[int], status: Status = Status.SUCCESS) -> None:
    for cookie in cookies:
        same(ep.completion(status).cookie, cookie)


def nothing_completes(ep: Endpoint) -> None:
    ep.owner.expect_nothing(ep.owner.transfers)


def write(peer: Peer, ep: Endpoint, cookie: int) -> Segment:
    """Each cookie has a range of its own."""
    ep.post(Op.WRITE, ep.owner.memory(b"data"), replace(SOURCE, address=8 * cookie), cookie=cookie)
    message = peer.message(Opcode.WRITE)
    same(message, tagged(Opcode.WRITE, SOURCE.key, 8 * cookie, b"data"))
    return message


def awaits_response(op: Op, *opcodes: Opcode) -> None:
    dat = Agent()
    peer, ep = established(dat)
    for size in 0, 8, 200_001:
        ep.post(op, dat.memory(size), SOURCE, cookie=size)
        for opcode in opcodes:
            peer.message(opcode)
        response = peer.expect_read()
        peer.send(replace(response, last=False))
        same(pending(peer), [])
        nothing_completes(ep)
        peer.send(response)
        completes(ep, [size])


add("a send completes on the empty Read's response", awaits_response, Op.SEND, Opcode.SEND)
add("a write completes on the empty Read's response", awaits_response, Op.WRITE, Opcode.WRITE)
add("a write with immediate data completes on the empty Read's response", awaits_response,
    Op.WRITE_IMMED, Opcode.WRITE, Opcode.IMMEDIATE)


@case("four empty Reads are outstanding at most, and each completes only what came before it")
def four_reads() -> None:
    peer, ep = established(Agent())
    for cookie in range(7):
        write(peer, ep, cookie)
        if cookie < 4:
            peer.expect_read()
    same(pending(peer), [])
    for cookies in [0], [1], [2], [3], [4, 5, 6]:
        nothing_completes(ep)
        peer.send(RESPONSE)
        completes(ep, cookies)
        if cookies == [0]:
            peer.expect_read()
    same(pending(peer), [])


@case("a request that is never acknowledged is flushed")
def never_acknowledged() -> None:
    dat = Agent()
    for peer_closes in True, False:
        peer, ep = established(dat)
        for cookie in range(2):
            write(peer, ep, cookie)
            peer.expect_read()
        peer.send(RESPONSE)
        completes(ep, [0])
        if peer_closes:
            peer.sock.close()
        else:
            ep.disconnect(abrupt=True)
        ep.expect(Kind.DISCONNECTED)
        completes(ep, [1], Status.FLUSHED)


def batch(dat: Agent, size: int, flags: list[int]) -> tuple[Peer, Endpoint, str]:
    """
    Writes that start together, with no timer between them: under revision 1 they wait for the
    peer's first frame. Returns what precedes the second of two responses: W, or R for a Read.
    """
    peer, ep, _ = request(dat, REVISION_1)
    ep.expect(Kind.ESTABLISHED)
    local = dat.memory(size)
    for cookie, flag in enumerate(flags):
        ep.post(Op.WRITE, local, SOURCE, cookie=cookie, flags=flag)
    peer.send(peer.read_request(local, 1), peer.read_request(local, 1))
    messages = until_response(peer) + until_response(peer)
    for message in messages:
        same(message.payload, EMPTY_READ if is_empty_read(message) else local.read())
    return peer, ep, "".join("R" if is_empty_read(message) else "W" for message in messages)


@case("one empty Read covers a batch")
def one_read() -> None:
    peer, ep, frames = batch(Agent(), 100, [0] * 20)
    same(frames, "W" * 20 + "R")
    nothing_completes(ep)
    peer.send(RESPONSE)
    completes(ep, range(20))
    same(pending(peer), [])


@case("a signaled request is asked about before a long message, and an unsignaled one is not")
def before_long() -> None:
    peer, ep, frames = batch(Agent(), LONG, [SUPPRESS, 0, SUPPRESS, SUPPRESS, 0])
    same(frames, "WWRWWWR")
    for cookie in 1, 4:
        nothing_completes(ep)
        peer.send(RESPONSE)
        completes(ep, [cookie])


@case("unsignaled requests cause no Read at first, but one later")
def unsignaled() -> None:
    peer, ep, frames = batch(Agent(), 100, [SUPPRESS] * 10)
    same(frames, "W" * 10)
    peer.confirm()
    same(pending(peer), [])
    peer.sock.close()
    ep.expect(Kind.DISCONNECTED)
    nothing_completes(ep)  # none was left to flush


def before_full(parameters: str) -> None:
    dat, count = Agent(f"{LOOPBACK} {parameters}"), DEPTH - 1
    peer, ep, frames = batch(dat, 100, [SUPPRESS] * count)
    same(frames, "W" * count + "R")
    peer.send(RESPONSE)
    peer.sync()
    local = dat.memory(8)
    for _ in range(DEPTH):
        ep.post(Op.WRITE, local, SOURCE, flags=SUPPRESS)


for immed in "native", "emulated":
    add(f"unsignaled requests cause a Read before the queue is full, immed={immed}", before_full,
        f"immed={immed}")


def response_to(peer: Peer, message: Segment) -> Segment:
    if message.opcode == Opcode.ATOMIC_REQUEST:
        number = ATOMIC_REQUEST.unpack(message.payload)[1]
        return peer.untagged(Opcode.ATOMIC_RESPONSE, ATOMIC_RESPONSE.pack(number, 0))
    key, offset, size, *_ = READ_REQUEST.unpack(message.payload)
    return tagged(Opcode.READ_RESPONSE, key, offset, bytes(size))


def within_ord(mpa: MpaFrame, reads: int, most: int) -> None:
    """The peer answers one request at a time, once the adapter has sent all that it will."""
    dat = Agent()
    peer, ep = established(dat, mpa, reads=reads)
    peer.sync()
    local = dat.memory(8)
    operations = [Op.WRITE, Op.SEND, Op.READ, Op.WRITE, Op.FETCH_ADD, Op.WRITE, Op.READ] * 5
    operations.append(Op.WRITE)
    for cookie, op in enumerate(operations):
        ep.post(op, local, SOURCE, cookie=cookie)
    unanswered, peak = [], 0
    for _ in range(2 * len(operations)):
        unanswered += [message for message in pending(peer) if message.queue == 1]
        peak = max(peak, len(unanswered))
        holds(sum(not is_empty_read(message) for message in unanswered) <= reads,
              "the consumer's own limit is exceeded")
        if unanswered:
            peer.send(response_to(peer, unanswered.pop(0)))
    same(peak, most)
    completes(ep, range(len(operations)))


for ird in 1, 2, 5:
    add(f"reads, atomics and empty Reads together keep to an IRD of {ird}", within_ord,
        replace(WITH_READS, ird=ird), 8, ird)
add("empty Reads take none of the consumer's slots", within_ord, replace(WITH_READS, ird=100), 2, 6)
# The consumers have agreed on the limit, and the peer has no extra read slots.
add("a foreign peer under revision 1 gets no more reads than the consumer allows", within_ord,
    REVISION_1, 2, 2)
add("a foreign peer that leaves its IRD to the consumers gets no more reads than they allow",
    within_ord, replace(WITH_READS, ird=0x3FFF), 2, 2)


def without_reads(mpa: MpaFrame, we_connect: bool) -> tuple[Peer, Endpoint]:
    dat = Agent()
    if not we_connect:
        peer, ep = established(dat, mpa)
    else:
        peer, ep, _ = called(dat)
        peer.reply(mpa)
        if mpa.ready:
            peer.expect_ready(Ready.WRITE)
        ep.expect(Kind.ESTABLISHED)
    peer.sync()
    return peer, ep


def post_mixed(ep: Endpoint, first_size: int) -> list[bytes]:
    """More than there are slots for queries. Returns the payloads."""
    buffers = [ep.owner.memory(size) for size in (first_size, *range(1, 10))]
    for cookie, local in enumerate(buffers):
        ep.post(Op.SEND if cookie % 2 else Op.WRITE, local, SOURCE, cookie=cookie)
    return [local.read() for local in buffers]


def take_without_reads(peer: Peer, ep: Endpoint, payloads: list[bytes]) -> None:
    """The peer sends nothing until all has completed, so TCP's acknowledgement alone does it."""
    for payload in payloads:
        message = peer.message(Opcode.WRITE, Opcode.SEND)
        if message == EMPTY_WRITE:
            message = peer.message(Opcode.WRITE, Opcode.SEND)
        same(message.payload, payload)
    completes(ep, range(len(payloads)))
    same([message for message in pending(peer) if message != EMPTY_WRITE], [])


def shut_window(mpa: MpaFrame, we_connect: bool) -> None:
    peer, ep = without_reads(mpa, we_connect)
    peer.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    payloads = post_mixed(ep, 512 << 10)
    ep.owner.expect_nothing(ep.owner.transfers, 2 * MOMENT)
    take_without_reads(peer, ep, payloads)


def dropped_packets(mpa: MpaFrame, we_connect: bool) -> None:
    peer, ep = without_reads(mpa, we_connect)
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # BPF: return 0
    peer.sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                         struct.pack("HP", 1, ctypes.addressof(drop_all)))
    payloads = post_mixed(ep, 100)
    ep.owner.expect_nothing(ep.owner.transfers, 2 * MOMENT)
    peer.sock.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
    take_without_reads(peer, ep, payloads)


for title, *recipe in (("a client like Soft-iWARP", MpaFrame(ready=Ready.NONE), False),
                       ("a server like Soft-iWARP", MpaFrame(), True),
                       ("a client with IRD 0", replace(WITH_READS, ird=0), False),
                       ("a server with IRD 0", replace(WITH_READS, ird=0), True)):
    add(f"{title}: no empty Read, and no completion while its window is shut", shut_window, *recipe)
    add(f"{title}: no empty Read, and no completion while packets are lost", dropped_packets,
        *recipe)


@case("a peer with IRD 0: a read fails in its turn")
def no_slot() -> None:
    peer, ep = without_reads(replace(WITH_READS, ird=0), False)
    write(peer, ep, 0)
    peer.confirm()
    ep.post(Op.READ, ep.owner.memory(8), SOURCE, cookie=1)
    completes(ep, [0])
    completes(ep, [1], Status.REMOTE_RESPONDER)
    ep.expect(Kind.BROKEN)
    peer.expect_terminate("0/0/00")


def as_provider(dat: Agent, credit: int = 1, **options: int) -> tuple[Peer, Endpoint]:
    """A raw peer that imitates this provider. Each end has received the other's first frame."""
    peer, ep = established(dat, WITH_READS, ack(credit, 0), **options)
    same(pending(peer), [ack(1, 0)])
    return peer, ep


def unanswered_writes(peer: Peer, ep: Endpoint, count: int) -> list[int]:
    """Returns the sequence number after each."""
    ends = [0]
    for cookie in range(count):
        ends.append(ends[-1] + size_of(write(peer, ep, cookie)))
        peer.expect_read()
    return ends[1:]


@case("out: a frame to this provider is not cut to the size of a TCP segment")
def long_frames() -> None:
    dat = Agent()
    peer, ep = as_provider(dat)
    local = dat.memory(60000)
    ep.post(Op.WRITE, local, SOURCE)
    same(peer.segment().payload, local.read())


@case("in: an acknowledgement completes the requests that it covers whole")
def takes_ack() -> None:
    peer, ep = as_provider(Agent())
    ends = unanswered_writes(peer, ep, 4)
    peer.send(ack(1, ends[2] - 4))
    completes(ep, [0, 1])
    nothing_completes(ep)
    peer.send(ack(1, ends[2]), RESPONSE, RESPONSE, RESPONSE)
    completes(ep, [2])
    nothing_completes(ep)
    peer.send(RESPONSE)
    completes(ep, [3])


@case("in: an acknowledgement passes a buffered Send, and comes before the receive behind it")
def ack_order() -> None:
    dat = Agent()
    peer, ep = as_provider(dat)
    ends, inbox = unanswered_writes(peer, ep, 2), dat.memory(8)
    ep.post(Op.RECV, inbox, cookie=100)
    peer.send(ack(1, ends[0]), peer.untagged(Opcode.SEND), peer.untagged(Opcode.SEND),
              ack(1, ends[1]))
    completes(ep, [0, 100, 1])


@case("in: an acknowledgement beyond what was sent, behind the last or of another version is void")
def invalid_acks() -> None:
    peer, ep = as_provider(Agent())
    ends = unanswered_writes(peer, ep, 3)
    peer.send(ack(1, ends[0]))
    completes(ep, [0])
    peer.send(*(ack(1, ends[2] + beyond) for beyond in (1, 4, 1 << 20, (1 << 31) - 1, 1 << 31)),
              *(ack(1, behind) for behind in (ends[0] - 1, 0, -1)),
              *(ack(1, ends[2], magic) for magic in (ACK_MAGIC - 1, ACK_MAGIC + 1, 0)))
    pending(peer)
    nothing_completes(ep)
    peer.send(ack(1, ends[1]))
    completes(ep, [1])
    nothing_completes(ep)
    peer.send(RESPONSE, RESPONSE, RESPONSE)
    completes(ep, [2])


def foreign(first: Segment) -> None:
    """A foreign peer is sent no acknowledgement and needs no credits. Its acknowledgements are
    ignored.
    """
    dat = Agent()
    peer, ep = established(dat, first=first)
    peer.send(ack(1, unanswered_writes(peer, ep, 1)[0]))
    local = dat.memory(2 * UNCREDITED)
    ep.post(Op.SEND, local, cookie=1)
    same(peer.message(Opcode.SEND).payload, local.read())
    peer.expect_read()
    same(pending(peer), [])
    nothing_completes(ep)
    peer.send(RESPONSE, RESPONSE)
    completes(ep, [0, 1])


add("a peer that starts with a plain Write is foreign", foreign, EMPTY_WRITE)
add("a peer that starts with another version is foreign", foreign, ack(1, 0, ACK_MAGIC + 1))


@case("out: an acknowledgement goes ahead of a response or a request, if its counts changed")
def sends_ack() -> None:
    dat = Agent()
    peer, ep = as_provider(dat)
    target = dat.memory(16)
    for _ in range(3):
        ep.post(Op.RECV, target)
    same(pending(peer), [ack(4, 0)])
    placed = [tagged(Opcode.WRITE, target.key, target.address, b"odd"),
              peer.untagged(Opcode.IMMEDIATE, bytes(8)), peer.untagged(Opcode.SEND, b"hello")]
    peer.send(*placed)
    completes(ep, [0, 0])
    peer.expect_nothing()
    ep.post(Op.SEND, target)
    peer.expect_ack(4, size_of(*placed))
    peer.message(Opcode.SEND)
    peer.confirm()
    same(pending(peer), [])


@case("out: with the Read buffered, what has been placed is acknowledged unasked")
def unsolicited_acks() -> None:
    dat = Agent()
    peer, ep = as_provider(dat)
    inbox = dat.memory(8)
    ep.post(Op.RECV, inbox)
    sends = [peer.untagged(Opcode.SEND, b"%d" % number) for number in range(3)]
    peer.send(*sends, peer.read_request(Remote(1), 0))
    for count in 1, 2, 3:
        peer.expect_ack(1 + count, size_of(*sends[:count]))
        ep.receives(inbox, sends[count - 1].payload)
        if count < 3:
            peer.expect_nothing()
            ep.post(Op.RECV, inbox)
    same(peer.segment(), tagged(Opcode.READ_RESPONSE, SINK.key, SINK.address))


@case("out: a long send waits for a credit, which it asks for; a long write needs none")
def asks_for_credit() -> None:
    dat = Agent()
    peer, ep = as_provider(dat, credit=2)
    local = dat.memory(UNCREDITED + 1)
    for cookie, (op, opcode) in enumerate(((Op.SEND, Opcode.SEND), (Op.WRITE, Opcode.WRITE))):
        ep.post(op, local, SOURCE, cookie=cookie)
        same(peer.message(opcode).payload, local.read())
        peer.confirm()
        completes(ep, [cookie])
    ep.post(Op.SEND, local, cookie=2)
    response = peer.expect_read(CREDIT_READ)
    same(pending(peer), [])
    peer.send(ack(3, 0), response)
    same(peer.message(Opcode.SEND).payload, local.read())
    nothing_completes(ep)
    peer.confirm()
    completes(ep, [2])


def ahead_of_credit(op: Op, opcode: Opcode) -> None:
    """The first send has no credit. It and three more requests fit in 128 KiB, but not a fifth."""
    dat = Agent()
    peer, ep = as_provider(dat)
    local = dat.memory(30_000)
    for cookie in range(6):
        ep.post(op if cookie else Op.SEND, local, SOURCE, cookie=cookie)
    for expected in Opcode.SEND, opcode, opcode, opcode:
        peer.message(expected)
        peer.expect_read()
    same(pending(peer), [])
    peer.send(ack(100, 0))
    for _ in range(2):
        same(peer.message(opcode).payload, local.read())
    nothing_completes(ep)
    peer.send(*[RESPONSE] * 4)
    completes(ep, range(4))
    peer.confirm()
    completes(ep, [4, 5])


add("out: at most 128 KiB of sends go ahead of a credit", ahead_of_credit, Op.SEND, Opcode.SEND)
add("out: writes behind a send count too", ahead_of_credit, Op.WRITE, Opcode.WRITE)


def gives_credit(shared: bool) -> None:
    dat = Agent()
    srq = dat.create("srq", dat.pz) if shared else 0
    peer, ep = as_provider(dat, srq=srq)
    inbox, placed = dat.memory(8), 0
    for msn in 1, 2:
        peer.send(peer.untagged(Opcode.READ_REQUEST, CREDIT_READ))
        if placed:
            peer.expect_ack(msn, placed)
        peer.expect_nothing()
        if shared:
            dat.post_shared(srq, inbox)
        else:
            ep.post(Op.RECV, inbox)
        peer.expect_ack(msn + 1, placed)
        same(peer.segment(), tagged(Opcode.READ_RESPONSE, 1, ACK_MAGIC << 32))
        message = peer.untagged(Opcode.SEND, b"credited")
        peer.send(message)
        ep.receives(inbox, b"credited")
        placed += size_of(message)


add("in: a credit Read is answered once there is a receive", gives_credit, False)
add("in: a credit Read is answered once there is a shared receive", gives_credit, True)


@case("in: the same Read from a foreign peer is answered at once")
def foreign_credit_read() -> None:
    peer, _ = established(Agent())
    peer.send(peer.untagged(Opcode.READ_REQUEST, CREDIT_READ))
    same(peer.segment(), tagged(Opcode.READ_RESPONSE, 1, ACK_MAGIC << 32))


def last_ack(ending: str) -> None:
    dat = Agent()
    peer, ep = as_provider(dat)
    inbox, message = dat.memory(8), peer.untagged(Opcode.SEND, b"placed")
    ep.post(Op.RECV, inbox)
    peer.send(message)
    ep.receives(inbox, b"placed")
    if ending == "a fault":
        peer.send(tagged(Opcode.WRITE, 0, 0, b"refused"))
    elif ending == "the adapter's close":
        assert dat.process.stdin
        dat.process.stdin.close()
        dat.process.stdin = None
    else:
        ep.disconnect(abrupt=ending == "an abrupt disconnect")
    peer.expect_ack(2, size_of(message))
    if ending == "a fault":
        peer.expect_terminate("1/1/00")
    else:
        peer.expect_end()


for title in "a graceful disconnect", "an abrupt disconnect", "the adapter's close", "a fault":
    add(f"out: a last acknowledgement precedes {title}", last_ack, title)


@case("in: the last acknowledgement divides what completes from what is flushed")
def takes_last_ack() -> None:
    peer, ep = as_provider(Agent())
    peer.send(ack(1, unanswered_writes(peer, ep, 4)[1]))
    peer.sock.close()
    ep.expect(Kind.DISCONNECTED)
    completes(ep, [0, 1])
    completes(ep, [2, 3], Status.FLUSHED)


def terminate(peer: Peer, error: int, offending: Segment) -> Segment:
    start = struct.pack(">HHH", error, 0xC000, len(offending.encode()))
    return peer.untagged(Opcode.TERMINATE, start + offending.header())


def names_later(op: Op, opcode: Opcode, error: int, status: Status) -> None:
    dat = Agent()
    peer, ep = established(dat)
    ep.post(Op.SEND, dat.memory(8), cookie=0)
    peer.message(Opcode.SEND)
    peer.expect_read()
    write(peer, ep, 1)
    peer.expect_read()
    ep.post(op, dat.memory(8), SOURCE, cookie=2)
    offending = peer.message(opcode)
    if op in (Op.SEND, Op.WRITE):
        peer.expect_read()
    write(peer, ep, 3)
    peer.send(terminate(peer, error, offending))
    completes(ep, [0, 1])
    completes(ep, [2], status)
    completes(ep, [3], Status.FLUSHED)
    ep.expect(Kind.BROKEN)


for title, *recipe in (("write", Op.WRITE, Opcode.WRITE, 0x1100, Status.REMOTE_ACCESS),
                       ("send", Op.SEND, Opcode.SEND, 0x1205, Status.REMOTE_RESPONDER),
                       ("read", Op.READ, Opcode.READ_REQUEST, 0x0100, Status.REMOTE_ACCESS)):
    add(f"a Terminate that names a later {title} fails that one, and completes those before",
        names_later, *recipe)


@case("a Terminate that names no request completes none")
def names_none() -> None:
    peer, ep = established(Agent())
    unanswered_writes(peer, ep, 2)
    peer.send(terminate(peer, 0x1100, tagged(Opcode.WRITE, SOURCE.key, 4096, b"data")))
    completes(ep, [0, 1], Status.FLUSHED)


@case("a buffered send does not succeed when the target refuses a later frame")
def buffered_then_refused() -> None:
    """Two raw peers relay between two adapters, and damage the second Send."""
    (near, sender), (far, target) = as_provider(Agent()), as_provider(Agent())
    for cookie in range(2):
        sender.post(Op.SEND, sender.owner.memory(8), cookie=cookie)
        far.send(replace(near.message(Opcode.SEND), rdmap_version=1 + cookie))
        near.expect_read()
    target.expect(Kind.BROKEN)
    near.send(far.message(Opcode.TERMINATE))
    sender.expect(Kind.BROKEN)
    completes(sender, [0], Status.FLUSHED)


@case("a read that fails while a long write is half sent still ends the connection")
def fails_behind_long_write() -> None:
    """With four empty Reads out, only the response to the read covers the fifth write."""
    dat = Agent(f"{LOOPBACK} crc=off")
    peer, ep = established(dat, replace(WITH_READS, flags=Flag.ENHANCED))
    peer.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    unanswered_writes(peer, ep, 4)
    write(peer, ep, 4)
    sink, local = dat.memory(8), dat.memory(bytes(7 << 20))
    ep.post(Op.READ, sink, SOURCE, cookie=5)
    read = peer.message(Opcode.READ_REQUEST)
    ep.post(Op.WRITE, local, SOURCE, cookie=6)
    dat.call("lmr_free", sink.lmr)
    peer.send(*[RESPONSE] * 4, response_to(peer, read))
    completes(ep, range(4))
    for _ in range(local.size // 128):
        segment = peer.segment()
        if segment.opcode == Opcode.TERMINATE:
            break
        if is_empty_read(segment):
            peer.send(RESPONSE)
    completes(ep, [4])
    completes(ep, [5], Status.LOCAL_PROTECTION)
    completes(ep, [6], Status.FLUSHED)


@case("4 GiB that are not acknowledged complete nothing")
def wraps() -> None:
    """The adapter may send them all, or wait for a response at some point."""
    dat, count = Agent(f"{LOOPBACK} crc=off"), 600
    peer, ep = established(dat, replace(WITH_READS, flags=Flag.ENHANCED), depth=count)
    local, space = dat.memory(bytes(7 << 20)), bytearray(1 << 20)
    for cookie in range(count):
        ep.post(Op.WRITE, local, SOURCE, cookie=cookie)
    left = count * local.size
    while left > 0 and select.select([peer.sock], [], [], 10 * MOMENT)[0]:
        taken = peer.sock.recv_into(space, 0, socket.MSG_TRUNC)
        holds(taken, "the stream ended")
        left -= taken
    nothing_completes(ep)


main()
