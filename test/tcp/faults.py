# SPDX-License-Identifier: BSD-2-Clause
"""Frames that break a rule: each causes a Terminate, ends one connection, and writes nothing."""

from dataclasses import replace
from typing import Callable

from agent import Agent, Kind, Memory, Op, Remote, Right, Status, pattern
from cases import add, case, holds, main, same
from iwarp import ATOMIC_REQUEST, ATOMIC_RESPONSE, ONES, READ_REQUEST, Opcode, Segment, fpdu, tagged
from peer import SOURCE, accepted, send_both_ways

LONG = 40_000  # enough to be placed straight from the socket


class Setup:
    """One adapter with two connections. The first has a receive posted, and will misbehave."""

    def __init__(self) -> None:
        self.dat = Agent()
        self.bystander = accepted(self.dat)
        self.peer, self.ep = accepted(self.dat)
        self.inbox = self.dat.memory(64)
        self.ep.post(Op.RECV, self.inbox)
        self.posted = 1
        self.corruptible: list[Memory] = []  # where the frame has the right to write

    def memory(self, size: int = 64, without: Right = Right(0)) -> Memory:
        return self.dat.memory(size, Right.ALL & ~without)

    def send(self, size: int = 8) -> Segment:
        return self.peer.untagged(Opcode.SEND, pattern(size))

    def begun_send(self, size: int) -> Segment:
        """The error may be detected only after part of the message is in the receive."""
        self.corrupt(self.inbox)
        return self.send(size)

    def write(self, target: Memory | Remote, size: int = 8) -> Segment:
        return tagged(Opcode.WRITE, target.key, target.address, pattern(size))

    def wrong_key(self) -> Memory:
        memory = self.memory()
        return replace(memory, key=memory.key ^ 0x10000)

    def freed(self) -> Memory:
        memory = self.memory()
        self.dat.call("lmr_free", memory.lmr)
        return memory

    def other_zone(self) -> Memory:
        return self.dat.memory(64, pz=self.dat.create("pz"))

    def others_window(self) -> Memory:
        return self.bystander[1].window(self.memory())

    def invalidated(self) -> Memory:
        window = self.ep.window(self.memory())
        self.peer.send(self.peer.untagged(Opcode.SEND_INVALIDATE, key=window.key))
        same(self.ep.completion().value, window.key)
        self.ep.post(Op.RECV, self.inbox)
        return window

    def corrupt(self, memory: Memory) -> Memory:
        self.corruptible.append(memory)
        return memory

    def read_response(self, size: int, key_change: int = 0, shift: int = 0) -> Segment:
        """To a read of 16 bytes."""
        self.ep.post(Op.READ, self.corrupt(self.memory().part(16, 16)), SOURCE)
        self.posted += 1
        key, offset, *_ = READ_REQUEST.unpack(self.peer.message(Opcode.READ_REQUEST).payload)
        return tagged(Opcode.READ_RESPONSE, key ^ key_change, offset + shift, pattern(size))

    def atomic_response(self, number_change: int = 0, size: int = 12) -> Segment:
        self.ep.post(Op.FETCH_ADD, self.memory(8), SOURCE, 1)
        self.posted += 1
        number = ATOMIC_REQUEST.unpack(self.peer.message(Opcode.ATOMIC_REQUEST).payload)[1]
        body = ATOMIC_RESPONSE.pack(number ^ number_change, 5) + bytes(8)
        return self.peer.untagged(Opcode.ATOMIC_RESPONSE, body[:size])

    def after(self, first: Segment, second: Segment) -> Segment:
        """Sends the start of a message, which is valid, and returns its next segment."""
        self.peer.send(replace(first, last=False))
        return second

    def expect_broken(self) -> None:
        """Each posted operation fails, once."""
        self.ep.expect(Kind.BROKEN)
        for _ in range(self.posted):
            holds(self.dat.wait(self.dat.transfers).status != Status.SUCCESS, "it succeeded")
        self.dat.expect_nothing(self.dat.transfers, 0)


def flipped(segment: Segment, index: int) -> bytes:
    frame = bytearray(fpdu(segment.encode()))
    frame[index] ^= 1
    return bytes(frame)


def resized(segment: Segment, change: int) -> Segment:
    return replace(segment, payload=(segment.payload + bytes(8))[:len(segment.payload) + change])


def next_segment(setup: Setup, offset: int, size: int) -> Segment:
    first = setup.begun_send(32)
    return setup.after(first, replace(first, offset=offset, payload=pattern(size)))


def overrun(setup: Setup) -> Segment:
    target = setup.memory()
    return setup.after(setup.write(setup.corrupt(target.part(0, 32)), 32),
                       setup.write(target.part(32, 0), 33))


def check_attachment(rest: bytes, segment: Segment) -> None:
    """The Terminate names the offending frame, and a refused Read's request too."""
    header, flags = segment.header(), 0xC000
    if segment.opcode == Opcode.READ_REQUEST and rest[0] & 0x20:
        header, flags = header + segment.payload[:READ_REQUEST.size], 0xE000
    same(rest, flags.to_bytes(2, "big") + len(segment.encode()).to_bytes(2, "big") + header)


def refused(make: Callable[[Setup], Segment | bytes], causes: str) -> None:
    setup = Setup()
    dat, peer = setup.dat, setup.peer
    bad = make(setup)
    too_late = peer.frame(setup.write(setup.memory()))
    before = bytearray(dat.all_memory())

    peer.write((bad if isinstance(bad, bytes) else peer.frame(bad)) + too_late)
    rest = peer.expect_terminate(*causes.split())
    setup.expect_broken()

    for memory in setup.corruptible:
        start = memory.address - dat.arena
        before[start:start + memory.size] = memory.read()
    same(dat.all_memory(), bytes(before))
    send_both_ways(*setup.bystander)
    dat.expect_nothing(dat.connections, 0)
    if isinstance(bad, Segment):
        check_attachment(rest, bad)
        holds(rest[0] & 0x20 or bad.opcode != Opcode.READ_REQUEST or causes[:3] != "0/1",
              "the refused Read is not attached")


def fault(name: str, causes: str, make: Callable[..., object]) -> None:
    """Several causes are listed where the RFCs have no code for the fault, or more than one."""
    add(f"{name} causes {causes}", refused, make, causes)


fault("a bad CRC on a Send", "2/0/02", lambda s: flipped(s.begun_send(8), -1))
fault("a flipped bit in a Write's data", "2/0/02",
      lambda s: flipped(s.write(s.corrupt(s.memory(8))), 17))
fault("a flipped bit in a long Write's data", "2/0/02",
      lambda s: flipped(s.write(s.corrupt(s.memory(LONG)), LONG), LONG // 2))
fault("a flipped bit in the padding", "2/0/02", lambda s: flipped(s.begun_send(5), -5))
fault("a bad CRC on a Read Request", "2/0/02",
      lambda s: flipped(s.peer.read_request(s.memory(), 8), -1))
fault("a bad CRC on an Atomic Request", "2/0/02",
      lambda s: flipped(s.peer.atomic_request(s.memory()), -1))
fault("a bad CRC on a Read Response", "2/0/02", lambda s: flipped(s.read_response(16), -1))

ANY = "0/ 1/ 2/"
for length in 0, 1, 2, 13:
    fault(f"a tagged frame of {length} bytes", ANY,
          lambda s, n=length: fpdu(s.write(s.memory()).encode()[:n]))
for length in 14, 17:
    fault(f"an untagged frame of {length} bytes", ANY,
          lambda s, n=length: fpdu(s.send().encode()[:n]))

fault("DDP version 2, tagged", "1/1/04", lambda s: replace(s.write(s.memory()), ddp_version=2))
fault("DDP version 0, untagged", "1/2/06", lambda s: replace(s.send(), ddp_version=0))
fault("RDMAP version 2", "0/2/05", lambda s: replace(s.send(), rdmap_version=2))
fault("opcode 12", "0/2/06", lambda s: replace(s.send(), opcode=12))
fault("opcode 15, tagged", "0/2/06", lambda s: replace(s.write(s.memory()), opcode=15))
fault("a tagged Send", "0/2/06", lambda s: replace(s.write(s.memory()), opcode=Opcode.SEND))
fault("an untagged Write", "0/2/06", lambda s: replace(s.send(), opcode=Opcode.WRITE))
fault("queue 4", "1/2/01", lambda s: replace(s.send(), queue=4))
fault("a Send on the queue of Reads", "1/2/01 0/2/06", lambda s: replace(s.send(), queue=1))
fault("MSN 0", "1/2/03", lambda s: replace(s.send(), msn=0))
fault("an MSN far ahead", "1/2/03", lambda s: replace(s.send(), msn=1 << 20))
fault("a Read Request's MSN far ahead", "1/2/03",
      lambda s: replace(s.peer.read_request(s.memory(), 8), msn=1 << 20))
fault("a Send that starts beyond its receive", "1/2/04", lambda s: replace(s.send(), offset=64))
fault("a message offset that wraps", "1/2/04", lambda s: next_segment(s, 0xFFFFFFFC, 8))
fault("a Send one byte too long", "1/2/05", lambda s: s.begun_send(65))
fault("a Send far too long", "1/2/05", lambda s: s.begun_send(LONG))
fault("a Send whose second frame is too long", "1/2/05", lambda s: next_segment(s, 32, 33))

MALFORMED = "0/2/ 1/2/"
for change in -1, 4:
    fault(f"a Read Request of {28 + change} bytes", MALFORMED,
          lambda s, n=change: fpdu(resized(s.peer.read_request(s.memory(), 8), n).encode()))
    fault(f"an Atomic Request of {52 + change} bytes", MALFORMED,
          lambda s, n=change: resized(s.peer.atomic_request(s.memory()), n))
    fault(f"an Atomic Response of {12 + change} bytes", MALFORMED,
          lambda s, n=change: s.atomic_response(size=12 + n))
    fault(f"Immediate Data of {8 + change} bytes", MALFORMED,
          lambda s, n=change: s.peer.untagged(Opcode.IMMEDIATE, bytes(8 + n)))

# A way to get a target of 8 bytes, and its code in a Write's Terminate and in a Read's.
TARGETS: dict[str, tuple[Callable[[Setup], Memory], str, str]] = {
    "a wrong key": (Setup.wrong_key, "00", "00"),
    "key 0": (lambda s: replace(s.memory(), key=0), "00", "00"),
    "a freed key": (Setup.freed, "00", "00"),
    "an invalidated key": (Setup.invalidated, "00", "00"),
    "another zone's key": (Setup.other_zone, "02", "03"),
    "another endpoint's window": (Setup.others_window, "02", "03"),
    "a range before the grant": (lambda s: s.memory().part(-8, 8), "01", "01"),
    "a range across the grant's end": (lambda s: s.memory(63).part(56, 8), "01", "01"),
    "a range beyond a window": (lambda s: s.ep.window(s.memory().part(0, 32)).part(32, 8),
                                "01", "01"),
    "a range 4 GiB on": (lambda s: s.memory().part(1 << 32, 8), "01", "01"),
}
for title, (target, in_write, in_read) in TARGETS.items():
    fault(f"a Write with {title}", f"1/1/{in_write}", lambda s, t=target: s.write(t(s)))
    fault(f"a Read with {title}", f"0/1/{in_read}",
          lambda s, t=target: s.peer.read_request(t(s), 8))
    if "window" not in title:  # these windows have no right to atomics either
        fault(f"an atomic with {title}", f"0/1/{in_read}",
              lambda s, t=target: s.peer.atomic_request(t(s)))

fault("a Write across the grant's start", "1/1/01", lambda s: s.write(s.memory().part(-1, 8)))
fault("a long Write one byte too long", "1/1/01", lambda s: s.write(s.memory(LONG), LONG + 1))
fault("a Write whose second frame is too long", "1/1/01", overrun)
fault("a Write that wraps", "1/1/03 1/1/01", lambda s: s.write(Remote(s.memory().key, ONES - 3)))
fault("a Read that wraps", "0/1/04 0/1/01",
      lambda s: s.peer.read_request(Remote(s.memory().key, ONES - 3), 8))
fault("a Read of 4 GiB", "0/1/01", lambda s: s.peer.read_request(s.memory(), 0xFFFFFFFF))
fault("a Write without the right", "0/1/02 1/1/00",
      lambda s: s.write(s.memory(without=Right.WRITE)))
fault("a Read without the right", "0/1/02",
      lambda s: s.peer.read_request(s.memory(without=Right.READ), 8))
fault("an atomic without the right", "0/1/02",
      lambda s: s.peer.atomic_request(s.memory(without=Right.ATOMIC)))
fault("an unaligned atomic", "0/2/07", lambda s: s.peer.atomic_request(s.memory().part(4, 8)))
fault("atomic operation 1", "0/2/", lambda s: s.peer.atomic_request(s.memory(), 1))
fault("invalidating a wrong key", "0/1/09 0/2/09",
      lambda s: s.peer.untagged(Opcode.SEND_INVALIDATE, key=s.wrong_key().key))
fault("invalidating another endpoint's window", "0/1/09 0/2/09",
      lambda s: s.peer.untagged(Opcode.SEND_INVALIDATE, key=s.others_window().key))

fault("a Read Response unasked", "1/1/00 0/2/",
      lambda s: replace(s.write(s.memory()), opcode=Opcode.READ_RESPONSE))
fault("a Read Response with a wrong key", "1/1/00", lambda s: s.read_response(16, 0x10000))
fault("a Read Response out of place", "1/1/01", lambda s: s.read_response(16, shift=8))
fault("a Read Response too long", "1/1/01", lambda s: s.read_response(17))
fault("a Read Response too short", "1/1/01 0/2/", lambda s: s.read_response(15))
fault("an Atomic Response unasked", MALFORMED,
      lambda s: s.peer.untagged(Opcode.ATOMIC_RESPONSE, bytes(12)))
fault("an Atomic Response to another request", MALFORMED, lambda s: s.atomic_response(1))


def terminated(body: bytes) -> None:
    """Any Terminate ends the connection, and is not answered."""
    setup = Setup()
    setup.read_response(16)
    setup.peer.send(setup.peer.untagged(Opcode.TERMINATE, body))
    setup.expect_broken()
    setup.peer.expect_end()
    send_both_ways(*setup.bystander)


add("a Terminate from the peer", terminated, bytes.fromhex("01000000"))
add("a Terminate in Soft-iWARP's bit order", terminated, bytes.fromhex("21020300") + bytes(20))
add("a Terminate whose attachments are missing", terminated, bytes.fromhex("0100e000"))


@case("keys cannot be guessed from adjacent ones")
def random_keys() -> None:
    first, second = ([dat.memory(8).key for _ in range(32)] for dat in (Agent(), Agent()))
    holds(len(set(first) & set(second)) < 2, "two processes make the same keys")
    holds(len({b - a for a, b in zip(first, first[1:])}) > 28, "the keys come in even steps")


main()
