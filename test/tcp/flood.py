# SPDX-License-Identifier: BSD-2-Clause
"""Sends that outrun their receives: one budget bounds the adapter's memory, and nothing is lost."""

import select
import time
from collections import Counter
from dataclasses import replace

import exchange
from agent import LOOPBACK, Agent, Endpoint, Event, Op, Status, join, pattern
from cases import MAX_WAIT, MOMENT, add, case, holds, main, same
from iwarp import Flag, Opcode
from peer import EMPTY_WRITE, WITH_READS, established

KIB, MIB = 1 << 10, 1 << 20
BUDGET = 8 * MIB
FRAME = 64_000
# What a connection may cost while it transfers, and while it waits with the budget spent.
BUSY, STALLED = 768 * KIB, 32 * KIB


def limit(connections: int) -> int:
    """A queue's buffer may be twice what it holds. Each connection also has one for its input."""
    return 2 * BUDGET + connections * BUSY


class Receiver:
    """An adapter that posts one receive at a time, and whose heap is measured at each step."""

    def __init__(self, size: int, shared: bool = False) -> None:
        self.dat = Agent(f"{LOOPBACK} crc=off")
        self.port, self.inbox = self.dat.listen(), self.dat.memory(size)
        self.srq = self.dat.create("srq", self.dat.pz) if shared else 0
        self.counts: Counter[int] = Counter()
        self.measure_from_here()

    def measure_from_here(self) -> None:
        self.start, self.peak = self.dat.heap(), 0

    def growth(self) -> int:
        growth = self.dat.heap() - self.start
        self.peak = max(self.peak, growth)
        return growth

    def post(self, ep: Endpoint) -> None:
        if self.srq:
            self.dat.post_shared(self.srq, self.inbox)
        else:
            ep.post(Op.RECV, self.inbox)

    def take(self, event: Event) -> tuple[int, int, bytes]:
        """The message's endpoint, its number there, and its bytes."""
        same((event.status, event.length), (Status.SUCCESS, self.inbox.size))
        self.growth()
        self.counts[event.handle] += 1
        return event.handle, self.counts[event.handle] - 1, self.inbox.read()

    def check_peak(self, most: int) -> None:
        self.growth()
        print(f"# the heap grew by {self.peak // KIB} KiB")
        holds(self.peak <= most, f"the limit is {most // KIB} KiB")


def content(body: bytes, ep: int, number: int) -> bytes:
    return (b"%x %d " % (ep, number)).ljust(32) + body[32:]


class RawSender:
    """A foreign peer, which ignores credits."""

    def __init__(self, receiver: Receiver, count: int, srq: int = 0) -> None:
        self.peer, self.ep = established(receiver.dat, replace(WITH_READS, flags=Flag.ENHANCED),
                                         port=receiver.port, srq=srq)
        self.peer.sock.setblocking(False)
        self.body, self.count = pattern(receiver.inbox.size), count
        self.unsent = memoryview(b"")

    def fileno(self) -> int:
        return self.peer.sock.fileno()

    def has_more(self) -> bool:
        return bool(self.unsent) or self.peer.sent[0] < self.count

    def push(self) -> None:
        if not self.unsent:
            data = content(self.body, self.ep.handle, self.peer.sent[0])
            whole = self.peer.untagged(Opcode.SEND)
            self.unsent = memoryview(b"".join(
                self.peer.frame(replace(whole, payload=data[at:at + FRAME], offset=at,
                                        last=at + FRAME >= len(data)))
                for at in range(0, len(data), FRAME)))
        self.unsent = self.unsent[self.peer.sock.send(self.unsent):]


def push(senders: list[RawSender], seconds: float = 0) -> None:
    """Until all is sent, or no socket has had room for that long."""
    while busy := [sender for sender in senders if sender.has_more()]:
        ready = select.select([], busy, [], seconds)[1]
        if not ready:
            return
        for sender in ready:
            sender.push()


def fill(senders: list[RawSender]) -> None:
    """Until the budget is used up: the adapter probes a peer that it has stopped reading."""
    deadline = time.monotonic() + MAX_WAIT
    while not (probed := select.select(senders, [], [], MOMENT)[0]):
        holds(time.monotonic() < deadline, "the adapter never stops reading")
        push(senders)
    probed[0].peer.sock.settimeout(MAX_WAIT)
    same(probed[0].peer.segment(), EMPTY_WRITE)
    probed[0].peer.sock.setblocking(False)


def receive(receiver: Receiver, senders: list[RawSender], ep: Endpoint) -> None:
    dat, deadline = receiver.dat, time.monotonic() + MAX_WAIT
    receiver.post(ep)
    while not (event := dat.poll(dat.transfers, 0.001)):
        holds(time.monotonic() < deadline, "no message came")
        push(senders)
    handle, number, message = receiver.take(event)
    same(message, content(senders[0].body, handle, number))


def spend_budget(receiver: Receiver) -> None:
    """On an endpoint that never gets a receive."""
    fill([RawSender(receiver, 256)])


def receive_all(receiver: Receiver, senders: list[RawSender], count: int) -> None:
    for _ in range(count):
        for sender in senders:
            receive(receiver, senders, sender.ep)
    same(receiver.counts, {sender.ep.handle: count for sender in senders})


def raw_flood(peers: int, count: int, size: int, shared: bool) -> None:
    receiver = Receiver(size, shared)
    senders = [RawSender(receiver, count, receiver.srq) for _ in range(peers)]
    fill(senders)
    receiver.check_peak(limit(peers))
    receive_all(receiver, senders, count)
    receiver.check_peak(limit(peers))


def raw_peers(peers: int, size: int, shared: bool) -> None:
    receiver = Receiver(size, shared)
    spend_budget(receiver)
    senders = [RawSender(receiver, 2, receiver.srq) for _ in range(peers)]
    receiver.measure_from_here()
    push(senders, MOMENT)
    receiver.dat.expect_nothing(receiver.dat.transfers)
    receiver.check_peak(peers * STALLED)
    receive_all(receiver, senders, 2)


class OwnSenders:
    """Connections from a second adapter. Each send starts 8 bytes further into one pattern."""

    def __init__(self, receiver: Receiver, connections: int, count: int) -> None:
        self.receiver, self.count = receiver, count
        self.dat = Agent(f"{LOOPBACK} crc=off")
        self.source = self.dat.memory(receiver.inbox.size + 8 * count)
        self.targets = [Endpoint(receiver.dat, receiver.srq) for _ in range(connections)]
        self.senders = {target.handle: Endpoint(self.dat) for target in self.targets}
        for target in self.targets:
            join(self.senders[target.handle], target, receiver.port)

    def send_all(self) -> None:
        for sender in self.senders.values():
            for number in range(self.count):
                sender.post(Op.SEND, self.source.part(8 * number, self.receiver.inbox.size),
                            cookie=number)
        self.dat.expect_nothing(self.dat.transfers, 2 * MOMENT)

    def receive_all(self) -> None:
        receiver, data = self.receiver, self.source.read()
        for target in self.targets * self.count:
            receiver.post(target)
            handle, number, message = receiver.take(receiver.dat.wait(receiver.dat.transfers))
            same(message, data[8 * number:8 * number + len(message)])
            same(self.senders[handle].completion().cookie, number)
        same(receiver.counts, {handle: self.count for handle in self.senders})


def own_flood(connections: int, count: int, size: int, shared: bool) -> None:
    """Credits keep the queues at the sender, far below the budget."""
    receiver = Receiver(size, shared)
    senders = OwnSenders(receiver, connections, count)
    senders.send_all()
    senders.receive_all()
    receiver.check_peak(connections * BUSY)


def own_peers(connections: int, size: int, shared: bool) -> None:
    receiver = Receiver(size, shared)
    spend_budget(receiver)
    senders = OwnSenders(receiver, connections, 2)
    receiver.measure_from_here()
    senders.send_all()
    receiver.check_peak(connections * STALLED)
    senders.receive_all()


for srq in False, True:
    where = "an SRQ" if srq else "their endpoints"
    add(f"16 raw peers flood {where} with 64 KiB", raw_flood, 16, 64, 64 * KIB, srq)
    add(f"16 raw peers flood {where} with 1 MiB", raw_flood, 16, 4, MIB, srq)
    add(f"8 deep queues of our own flood {where} with 64 KiB", own_flood, 8, 128, 64 * KIB, srq)
    add(f"8 queues of our own flood {where} with 1 MiB", own_flood, 8, 8, MIB, srq)
    for number, length in (100, 64 * KIB), (16, MIB):
        title = f"wait at little cost to send {length // KIB} KiB to {where}"
        add(f"with the budget spent, {number} raw peers {title}", raw_peers, number, length, srq)
        add(f"with the budget spent, {number} of our own {title}", own_peers, number, length, srq)


@case("a queue that has nearly drained does not keep the memory that it had")
def nearly_drained() -> None:
    """Each peer in turn has the budget to itself, and all but its last message are received."""
    receiver, peers, count = Receiver(64 * KIB), 6, 100
    for _ in range(peers):
        sender = RawSender(receiver, count)
        push([sender], MAX_WAIT)
        receiver.dat.expect_nothing(receiver.dat.transfers)
        for _ in range(count - 1):
            receive(receiver, [sender], sender.ep)
    receiver.check_peak(limit(peers))


def with_budget_spent(size: int, shared: bool) -> None:
    receiver = Receiver(64 * KIB)
    dat = receiver.dat
    spend_budget(receiver)
    srq = dat.create("srq", dat.pz) if shared else 0
    near, far = Endpoint(dat, srq), Endpoint(Agent())
    join(far, near, receiver.port)
    message, inbox, count = far.owner.memory(size), dat.memory(size), 8
    for cookie in range(count):
        far.post(Op.SEND, message, cookie=cookie)
    far.owner.expect_nothing(far.owner.transfers)

    exchange.transfers(near, far, (1, 70_001, 300_000))
    exchange.atomics(near, far)

    for cookie in range(count):
        inbox.write(bytes(size))
        if shared:
            dat.post_shared(srq, inbox)
        else:
            near.post(Op.RECV, inbox)
        near.receives(inbox, message.read())
        same(far.completion().cookie, cookie)


for length in 8, 30_000, 200_000:
    for srq in False, True:
        add(f"with the budget spent, requests complete past buffered sends of {length} bytes"
            f"{', SRQ' * srq}", with_budget_spent, length, srq)

main()
