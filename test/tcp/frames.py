# SPDX-License-Identifier: BSD-2-Clause
"""Well-formed frames, to and from a raw peer: known bytes, every operation, and cut streams."""

from dataclasses import dataclass, replace
from typing import Callable

from agent import LOOPBACK, SOLICITED, Agent, Endpoint, Kind, Op, Remote, Status, pattern
from cases import add, case, holds, main, same
from iwarp import (ADD, ATOMIC_REQUEST, ATOMIC_RESPONSE, ONES, READ_REQUEST, REPLY_KEY, REQUEST_KEY,
                   SWAP, MpaFrame, Opcode, Ready, Segment, crc32c, fpdu, tagged)
from peer import (SINK, SOURCE, WITH_READS, Peer, accepted, called, established, request,
                  send_both_ways)

# Wireshark finds each of these CRCs good.
READY = bytes.fromhex("000ec140 00000001 00000000 00000000 ebd34c5f")
HELLO = bytes.fromhex("00174143 00000000 00000000 00000001 00000000 68656c6c 6f000000 b990b10c")
READ = bytes.fromhex("002e4141 00000000 00000001 00000001 00000000 00000100 00000000 00001000"
                     "00000004 00000200 00000000 00002000 60e360c9")
IMMEDIATE = bytes.fromhex("001a4148 00000000 00000000 00000002 00000000 01020304 05060708 a98a5e54")
BAD_CRC = bytes.fromhex("00164147 00000000 00000002 00000001 00000000 20020000 7fe42585")
VALUE = 0x01020304_05060708


@case("vectors: the test's own encoder gives them")
def own_vectors() -> None:
    same(crc32c(b"123456789"), bytes.fromhex("839206e3"))
    read = READ_REQUEST.pack(SINK.key, SINK.address, 4, SOURCE.key, SOURCE.address)
    for vector, segment in ((READY, tagged(Opcode.WRITE, 1, 0)),
                            (HELLO, Segment(Opcode.SEND, b"hello", msn=1)),
                            (READ, Segment(Opcode.READ_REQUEST, read, queue=1, msn=1)),
                            (IMMEDIATE, Segment(Opcode.IMMEDIATE, VALUE.to_bytes(8, "big"), msn=2)),
                            (BAD_CRC, Segment(Opcode.TERMINATE, b"\x20\2\0\0", queue=2, msn=1))):
        same(fpdu(segment.encode()), vector)


@case("vectors: the adapter sends them")
def sent_vectors() -> None:
    dat = Agent()
    peer, ep, _ = called(dat)
    peer.write(MpaFrame().encode(REPLY_KEY))
    same(peer.read(len(READY)), READY)
    ep.expect(Kind.ESTABLISHED)
    ep.do(Op.SEND, dat.memory(b"hello"))
    same(peer.read(len(HELLO + READY)), HELLO + READY)
    ep.do(Op.WRITE_IMMED, dat.memory(b"data"), SOURCE, VALUE)
    same(peer.message(Opcode.WRITE), tagged(Opcode.WRITE, SOURCE.key, SOURCE.address, b"data"))
    same(peer.read(len(IMMEDIATE + READY)), IMMEDIATE + READY)
    ep.post(Op.READ, dat.memory(4), SOURCE)
    frame = peer.read(len(READ))
    same(frame[:20] + frame[32:-4], READ[:20] + READ[32:-4])  # the sink is the adapter's choice
    peer.write(HELLO[:-1] + b"\0")
    same(peer.read(len(BAD_CRC)), BAD_CRC)


@case("vectors: the adapter takes them")
def received_vectors() -> None:
    dat = Agent()
    peer, ep, _ = request(dat)
    inbox = dat.memory(16)
    ep.post(Op.RECV, inbox)
    ep.post(Op.RECV, inbox)
    peer.write(READY + HELLO + IMMEDIATE)
    ep.expect(Kind.ESTABLISHED)
    ep.receives(inbox, b"hello")
    same(ep.completion().value, VALUE)
    peer.write(READ)
    peer.expect_terminate("0/1/00")  # understood, but nothing has that key
    ep.expect(Kind.BROKEN)

    peer, ep = accepted(dat)
    peer.write(BAD_CRC)
    ep.expect(Kind.BROKEN)
    peer.expect_end()


@dataclass(frozen=True)
class Delivery:
    """Frames for the peer to send, and the check that they had their effect."""

    segments: list[Segment]
    check: Callable[[], object]


def split(whole: Segment, *cuts: int) -> list[Segment]:
    ends = [*cuts, len(whole.payload)]
    return [replace(whole, payload=whole.payload[start:end], offset=whole.offset + start,
                    last=number == len(cuts))
            for number, (start, end) in enumerate(zip([0, *cuts], ends))]


def a_send(peer: Peer, ep: Endpoint, size: int = 13, *cuts: int) -> Delivery:
    inbox, data = ep.owner.memory(size), pattern(size)
    ep.post(Op.RECV, inbox)
    return Delivery(split(peer.untagged(Opcode.SEND, data), *cuts),
                    lambda: ep.receives(inbox, data))


def an_invalidation(peer: Peer, ep: Endpoint) -> Delivery:
    window, inbox = ep.window(ep.owner.memory(8)), ep.owner.memory(8)
    ep.post(Op.RECV, inbox)
    return Delivery([peer.untagged(Opcode.SEND_SE_INVALIDATE, b"over", window.key)],
                    lambda: same(ep.receives(inbox, b"over").value, window.key))


def a_write(peer: Peer, ep: Endpoint, size: int = 14, *cuts: int) -> Delivery:
    target, data = ep.owner.memory(size), pattern(size)

    def check() -> None:
        peer.sync()
        same(target.read(), data)
    return Delivery(split(tagged(Opcode.WRITE, target.key, target.address, data), *cuts), check)


def an_immediate(peer: Peer, ep: Endpoint) -> Delivery:
    target = ep.owner.memory(3)
    ep.post(Op.RECV, ep.owner.memory(0))

    def check() -> None:
        event = ep.completion()
        same((event.value, event.length, target.read()), (VALUE, 3, b"new"))
    return Delivery([tagged(Opcode.WRITE, target.key, target.address, b"new"),
                     peer.untagged(Opcode.IMMEDIATE, VALUE.to_bytes(8, "big"))], check)


def a_read_request(peer: Peer, ep: Endpoint, size: int = 15) -> Delivery:
    source = ep.owner.memory(size)
    answer = tagged(Opcode.READ_RESPONSE, SINK.key, SINK.address, source.read())
    return Delivery([peer.read_request(source, size)],
                    lambda: same(peer.message(Opcode.READ_RESPONSE), answer))


def a_read_response(peer: Peer, ep: Endpoint, size: int = 15, *cuts: int) -> Delivery:
    sink, data = ep.owner.memory(size), pattern(size)
    ep.post(Op.READ, sink, SOURCE)
    key, offset, *rest = READ_REQUEST.unpack(peer.message(Opcode.READ_REQUEST).payload)
    same(rest, [size, SOURCE.key, SOURCE.address])
    return Delivery(split(tagged(Opcode.READ_RESPONSE, key, offset, data), *cuts),
                    lambda: ep.receives(sink, data))


def an_atomic_request(peer: Peer, ep: Endpoint, old: int = VALUE, new: int = VALUE + 1,
                      *operands: int) -> Delivery:
    word = ep.owner.memory(old.to_bytes(8, ep.owner.byte_order))

    def check() -> None:
        same(ATOMIC_RESPONSE.unpack(peer.message(Opcode.ATOMIC_RESPONSE).payload), (77, old))
        same(word.word(), new)
    return Delivery([peer.atomic_request(word, *operands)], check)


def an_atomic_response(peer: Peer, ep: Endpoint, op: Op = Op.FETCH_ADD) -> Delivery:
    old = ep.owner.memory(8)
    ep.post(op, old, SOURCE, 5, 6)
    code, number, *rest = ATOMIC_REQUEST.unpack(peer.message(Opcode.ATOMIC_REQUEST).payload)
    same([code, *rest], [ADD, SOURCE.key, SOURCE.address, 5, 0, 0, ONES] if op == Op.FETCH_ADD else
         [SWAP, SOURCE.key, SOURCE.address, 6, ONES, 5, ONES])
    return Delivery([peer.untagged(Opcode.ATOMIC_RESPONSE, ATOMIC_RESPONSE.pack(number, VALUE))],
                    lambda: ep.receives(old, VALUE.to_bytes(8, ep.owner.byte_order)))


Maker = Callable[..., Delivery]


def connection(crc: bool) -> tuple[Peer, Endpoint]:
    return accepted(Agent(LOOPBACK if crc else f"{LOOPBACK} crc=off"), crc)


def write_in_pieces(peer: Peer, dat: Agent, stream: bytes, *cuts: int) -> None:
    """A waiting thread reads the socket, so the adapter sees each piece alone."""
    for start, end in zip([0, *cuts], cuts):
        peer.write(stream[start:end])
        dat.expect_nothing(dat.transfers, 0.001)
    peer.write(stream[cuts[-1]:])


def whole(make: Maker, *arguments: int) -> None:
    peer, ep = connection(True)
    delivery = make(peer, ep, *arguments)
    peer.send(*delivery.segments)
    delivery.check()


def cut_everywhere(crc: bool, make: Maker, *arguments: int) -> None:
    """At each offset in turn, then at all at once. A long frame is cut near both of its ends."""
    peer, ep = connection(crc)

    def deliver(choose: Callable[[list[int]], list[int]]) -> int:
        delivery, offsets, stream = make(peer, ep, *arguments), [], b""
        for frame in map(peer.frame, delivery.segments):
            offsets += [len(stream) + at for at in range(len(frame))
                        if len(frame) < 100 or not 24 < at < len(frame) - 18]
            stream += frame
        write_in_pieces(peer, ep.owner, stream, *choose(offsets[1:]))
        delivery.check()
        return len(offsets) - 1

    for index in range(deliver(lambda offsets: offsets)):
        deliver(lambda offsets: [offsets[index]])
    send_both_ways(peer, ep)


for title, maker in ("a Send", a_send), ("a Write", a_write), ("a Read Response", a_read_response):
    add(f"in: {title} of no bytes", whole, maker, 0)
    add(f"in: {title} in the longest frames", whole, maker, 3 * 65517, 65517, 2 * 65517)
    add(f"in: {title} in frames of a byte or none", whole, maker, 12, 0, 1, 2, 2, *range(3, 13))
add("in: a Read Request for many frames", whole, a_read_request, 200_001)
add("in: FetchAdd wraps", whole, an_atomic_request, ONES, 1, ADD, 2)
add("in: FetchAdd drops the carry at a mask bit", whole, an_atomic_request, 0x1_FFFFFFFF,
    0x2_00000000, ADD, 0x1_00000001, 1 << 31)
add("in: CmpSwap that matches", whole, an_atomic_request, VALUE, 9, SWAP, 9, ONES, VALUE)
add("in: CmpSwap that does not", whole, an_atomic_request, VALUE, VALUE, SWAP, 9, ONES, 8)
add("in: CmpSwap under masks", whole, an_atomic_request, 0x1234, 0xAB34, SWAP, 0xABCD, 0xFF00,
    0x9934, 0xFF)
add("out: CmpSwap", whole, an_atomic_response, Op.CMP_SWAP)

for checked in True, False:
    for kind, *recipe in (("a Send", a_send), ("a Send in two frames", a_send, 13, 6),
                          ("a long Send", a_send, 40_001),
                          ("a Send with Invalidate", an_invalidation), ("a Write", a_write),
                          ("a long Write", a_write, 40_002), ("Immediate Data", an_immediate),
                          ("a Read Request", a_read_request), ("a Read Response", a_read_response),
                          ("a long Read Response", a_read_response, 40_003),
                          ("an Atomic Request", an_atomic_request),
                          ("an Atomic Response", an_atomic_response)):
        add(f"cut everywhere, CRC {'on' if checked else 'off'}: {kind}", cut_everywhere, checked,
            *recipe)


@case("cut everywhere: a Request, and the RTR message")
def cut_request() -> None:
    dat = Agent()
    port, mpa = dat.listen(), MpaFrame(data=b"knock").encode(REQUEST_KEY)
    for cut in range(1, len(mpa)):
        peer, ep = Peer.connect(port), Endpoint(dat)
        write_in_pieces(peer, dat, mpa, cut)
        event = dat.request()
        same(event.data, b"knock")
        ep.accept(event)
        peer.read_mpa(REPLY_KEY)
        write_in_pieces(peer, dat, READY, 1 + cut % (len(READY) - 1))
        ep.expect(Kind.ESTABLISHED)
        send_both_ways(peer, ep)


@case("cut everywhere: a Reply")
def cut_reply() -> None:
    dat, mpa = Agent(), MpaFrame(data=b"welcome").encode(REPLY_KEY)
    for cut in range(1, len(mpa)):
        peer, ep, _ = called(dat)
        write_in_pieces(peer, dat, mpa, cut)
        peer.expect_ready(Ready.WRITE)
        same(ep.expect(Kind.ESTABLISHED).data, b"welcome")


@case("cut everywhere: a Terminate")
def cut_terminate() -> None:
    dat = Agent()
    for cut in range(1, len(BAD_CRC)):
        peer, ep = accepted(dat)
        write_in_pieces(peer, dat, BAD_CRC, cut)
        ep.expect(Kind.BROKEN)


@case("a stream that ends anywhere in a frame delivers nothing of it")
def ended_everywhere() -> None:
    dat = Agent()
    for cut in range(len(HELLO)):
        peer, ep = accepted(dat)
        ep.post(Op.RECV, dat.memory(8))
        peer.write(HELLO[:cut])
        peer.sock.close()
        ep.expect(*((Kind.BROKEN, Kind.DISCONNECTED) if cut else (Kind.DISCONNECTED,)))
        holds(dat.wait(dat.transfers).status != Status.SUCCESS, f"{cut} bytes made a message")


@case("in: many frames packed in one write")
def packed() -> None:
    peer, ep = connection(True)
    deliveries = [a_send(peer, ep, size) for size in range(100)]
    peer.send(*(segment for delivery in deliveries for segment in delivery.segments))
    for delivery in deliveries:
        delivery.check()


@case("in: reserved bits, and the CRC field when CRC is off, are ignored")
def reserved() -> None:
    peer, ep = connection(False)
    delivery = a_send(peer, ep)
    frame = bytearray(peer.frame(delivery.segments[0]))
    frame[2] |= 0x3C
    frame[3] |= 0x30
    peer.write(frame[:-4] + b"junk")
    delivery.check()


@case("in: the key and offset of an empty Write or Read are not checked")
def empty_unchecked() -> None:
    peer, ep = connection(True)
    peer.send(tagged(Opcode.WRITE, 0xDEAD, ONES), peer.read_request(Remote(0xDEAD, ONES), 0))
    same(peer.message(Opcode.READ_RESPONSE).payload, b"")
    send_both_ways(peer, ep)


@case("in: a Send waits for its receive, and a Read Response passes it")
def late_receive() -> None:
    peer, ep = connection(True)
    response = a_read_response(peer, ep)
    peer.send(peer.untagged(Opcode.SEND, b"early"), *response.segments)
    response.check()
    inbox = ep.owner.memory(8)
    ep.post(Op.RECV, inbox)
    ep.receives(inbox, b"early")


def outgoing(mpa: MpaFrame) -> None:
    peer, ep = established(Agent(), mpa)
    for size in *range(9), 1500, 64750, 64751, 65536, 200_001:
        local = ep.owner.memory(size)
        ep.post(Op.SEND, local)
        same(peer.message(Opcode.SEND).payload, local.read())
        peer.confirm()
        ep.post(Op.WRITE, local, SOURCE)
        message = peer.message(Opcode.WRITE)
        same(message.payload, local.read())
        holds(not size or (message.key, message.offset) == (SOURCE.key, SOURCE.address),
              "the write is misdirected")
        peer.confirm()
        ep.completion()
        ep.completion()


def variants(mpa: MpaFrame) -> None:
    peer, ep = established(Agent(), mpa)
    local = ep.owner.memory(5)
    for op, flags, opcode, key in ((Op.SEND, SOLICITED, Opcode.SEND_SE, 0),
                                   (Op.SEND_INVALIDATE, 0, Opcode.SEND_INVALIDATE, SOURCE.key),
                                   (Op.SEND_INVALIDATE, SOLICITED, Opcode.SEND_SE_INVALIDATE,
                                    SOURCE.key)):
        ep.post(op, local, SOURCE, flags=flags)
        same(peer.message(opcode).key, key)
        peer.confirm()
        ep.completion()
    ep.post(Op.WRITE_IMMED, local, SOURCE, flags=SOLICITED)
    peer.message(Opcode.WRITE)
    peer.message(Opcode.IMMEDIATE_SE)
    peer.confirm()
    ep.completion()


def emulated(mpa: MpaFrame) -> None:
    peer, ep = established(Agent(f"{LOOPBACK} immed=emulated"), mpa)
    ep.post(Op.WRITE_IMMED, ep.owner.memory(b"data"), SOURCE, 0x01020304)
    same(peer.message(Opcode.WRITE).payload, b"data")
    same(peer.message(Opcode.SEND).payload, b"\1\2\3\4")
    peer.confirm()
    ep.completion()
    ep.owner.expect_nothing(ep.owner.transfers)


def disconnect(mpa: MpaFrame) -> None:
    peer, ep = established(Agent(), mpa)
    local = ep.owner.memory(100_000)
    peer.send(peer.untagged(Opcode.SEND, b"never received"))
    ep.post(Op.SEND, local)
    ep.disconnect()
    same(peer.message(Opcode.SEND).payload, local.read())
    peer.confirm()
    peer.expect_end()
    ep.expect(Kind.DISCONNECTED)
    ep.completion()


for title, offer in ("out", WITH_READS), ("out, with no empty Reads", MpaFrame()):
    add(f"{title}: sends and writes of many sizes", outgoing, offer)
    add(f"{title}: the solicited and invalidating opcodes", variants, offer)
    add(f"{title}: immed=emulated is a Write and a Send of four bytes", emulated, offer)
    add(f"{title}: a disconnect is the end of the stream, after all that was sent", disconnect,
        offer)

main()
