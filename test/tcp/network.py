# SPDX-License-Identifier: BSD-2-Clause
"""Between hosts: auto's two paths, a link that fails, and the choice of an address."""

import time
from pathlib import Path

import exchange
from agent import LOOPBACK, Endpoint, Kind, Op, Status, join, pattern
from cases import Skip, add, case, holds, main, same
from hosts import FAR, NEAR, Host, connect, two_hosts

TIMEOUT = 3  # seconds
SLACK = 3  # for the kernel's timers and a loaded machine; the default of 30 s is far beyond it
ELSEWHERE = "198.51.100.1"


def both_paths(hub_listens: bool) -> None:
    """The hub has one EVD, one SRQ and one key for a process beside it and one on another host."""
    near, far = two_hosts()
    hub = near.agent(NEAR, "auto")
    spokes = [Endpoint(near.agent(NEAR, "auto")), Endpoint(far.agent(FAR, "auto"))]
    srq, qualifier = hub.create("srq", hub.pz), hub.listen()
    ends = [Endpoint(hub, srq) for _ in spokes]
    for spoke, end, over_tcp in zip(spokes, ends, ([], [[NEAR, FAR]])):
        if hub_listens:
            join(spoke, end, qualifier)
        else:
            join(end, spoke)
        same(near.connections(), over_tcp)

    rounds, size = 20, 20_000
    region, counter = hub.memory(2 * size), hub.memory(bytes(8))
    inboxes = [hub.memory(8) for _ in range(2 * rounds)]
    for cookie, inbox in enumerate(inboxes):
        hub.post_shared(srq, inbox, cookie)
    for number in range(rounds):
        for side, spoke in enumerate(spokes):
            dat = spoke.owner
            spoke.post(Op.WRITE, dat.memory(pattern(size, 2 * number + side)),
                       region.part(side * size, size))
            spoke.post(Op.FETCH_ADD, dat.memory(8), counter, 1 << 32 * side)
            spoke.post(Op.SEND, dat.memory(bytes([side, number])))

    events = [hub.wait(hub.transfers) for _ in inboxes]
    same(sorted((event.cookie, event.status) for event in events),
         [(cookie, Status.SUCCESS) for cookie in range(2 * rounds)])
    for side, end in enumerate(ends):
        same([inboxes[e.cookie].part(0, e.length).read() for e in events if e.handle == end.handle],
             [bytes([side, number]) for number in range(rounds)])
    same(counter.word(), rounds << 32 | rounds)

    # Each reads what the other wrote, and the loss of one path leaves the other.
    for spoke, end in zip(spokes, ends):
        for _ in range(3 * rounds):
            spoke.completion()
        copy = spoke.owner.memory(2 * size)
        spoke.do(Op.READ, copy, region)
        same(copy.read(), pattern(size, 2 * rounds - 2) + pattern(size, 2 * rounds - 1))
        exchange.transfers(end, spoke, (1, 70_001))
        exchange.part(spoke, end)


add("auto: accepts over shm and tcp at once, with one EVD, SRQ and key", both_paths, True)
add("auto: connects over shm and tcp at once, with one EVD, SRQ and key", both_paths, False)


@case("auto and tcp exchange every operation across a link")
def across() -> None:
    near, far = two_hosts()
    client, server = Endpoint(near.agent(NEAR, "auto")), Endpoint(far.agent(FAR))
    join(client, server)
    exchange.everything(client, server)
    exchange.part(client, server)


def cut(*hosts: Host) -> float:
    for host in hosts:
        host.drop_input()
    return time.monotonic()


def breaks_in_time(start: float, *ends: Endpoint) -> None:
    for ep in ends:
        ep.expect(Kind.BROKEN)
        took = time.monotonic() - start
        print(f"# broken after {took:.1f} s")
        holds(took < TIMEOUT + SLACK, f"the timeout is {TIMEOUT} s")


def completes_once(ep: Endpoint, receives: range, requests: range) -> None:
    """In posting order, and with no success after a failure."""
    events = [ep.owner.wait(ep.owner.transfers) for _ in (*receives, *requests)]
    ep.owner.expect_nothing(ep.owner.transfers)
    for queue in receives, requests:
        same([event.cookie for event in events if event.cookie in queue], list(queue))
        failed = [event.status != Status.SUCCESS for event in events if event.cookie in queue]
        same(failed, sorted(failed))
        holds(not queue or failed[-1], "the last operation succeeded")


def dropped_link(provider: str, operations: list[tuple[Op, int]]) -> None:
    """One end posts into the dead link. The other only has receives posted."""
    near, far = two_hosts()
    busy = Endpoint(near.agent(f"{NEAR} timeout={TIMEOUT}", provider))
    idle = Endpoint(far.agent(f"{FAR} timeout={TIMEOUT}", provider))
    join(busy, idle)
    exchange.transfers(busy, idle, (1000,))
    local, remote = busy.owner.memory(1 << 20), idle.owner.memory(1 << 20)
    receives, requests = range(100, 110), range(len(operations))
    for cookie in receives:
        busy.post(Op.RECV, busy.owner.memory(8), cookie=cookie)
        idle.post(Op.RECV, remote, cookie=cookie)

    start = cut(near, far)
    for cookie, (op, size) in enumerate(operations):
        busy.post(op, local.part(0, size), remote, cookie=cookie)
    breaks_in_time(start, busy, idle)
    completes_once(busy, receives, requests)
    completes_once(idle, receives, range(0))
    busy.owner.expect_nothing(busy.owner.connections, 0)


MIXED = [(Op.SEND, 8), (Op.WRITE, 1 << 20), (Op.READ, 4096), (Op.FETCH_ADD, 8),
         (Op.WRITE_IMMED, 8), (Op.SEND, 1 << 20)]
add("tcp: a dropped link breaks a full connection in time", dropped_link, "tcp", MIXED * 10)
add("auto: a dropped link breaks a connection with one read in time", dropped_link, "auto",
    [(Op.READ, 8)])


@case("tcp: a peer that is idle, or has no receive, is not taken for dead")
def idle_is_not_dead() -> None:
    near, far = two_hosts()
    client, server = near.agent(f"{NEAR} timeout=2"), far.agent(f"{FAR} timeout=2")
    idle, (sender, receiver) = pairs = [(Endpoint(client), Endpoint(server)) for _ in range(2)]
    for pair in pairs:
        join(*pair)
    message, inbox, count = client.memory(1 << 20), server.memory(1 << 20), 64
    for _ in range(count):
        sender.post(Op.SEND, message)
    client.expect_nothing(client.connections, 6)
    server.expect_nothing(server.connections, 0)
    for _ in range(count):
        receiver.post(Op.RECV, inbox)
        same(receiver.completion().length, message.size)
        sender.completion()
    same(inbox.read(), message.read())
    exchange.notify(*idle)


@case("tcp: a connect with no time limit ends when the listener's host stops answering")
def listener_lost() -> None:
    near, far = two_hosts()
    ep, server = Endpoint(near.agent(f"{NEAR} timeout=2")), far.agent(FAR)
    ep.connect(FAR, server.listen())
    server.request()
    far.drop_input()
    ep.expect(Kind.UNREACHABLE, Kind.NON_PEER_REJECTED)


@case("tcp: a dropped link breaks a connection that was stalled for want of receives")
def stalled() -> None:
    if not Path("/proc/sys/net/ipv4/tcp_rto_max_ms").exists():
        raise Skip("before Linux 6.15, the probes of a shut window back off unchecked")
    near, far = two_hosts()
    sender = Endpoint(near.agent(f"{NEAR} timeout={TIMEOUT}"))
    receiver = Endpoint(far.agent(f"{FAR} timeout={TIMEOUT}"))
    join(sender, receiver)
    message, requests = sender.owner.memory(1 << 20), range(64)
    for cookie in requests:
        sender.post(Op.SEND, message, cookie=cookie)
    sender.owner.expect_nothing(sender.owner.connections, 2 * TIMEOUT)
    breaks_in_time(cut(near, far), sender, receiver)
    completes_once(sender, range(0), requests)


def unreachable(provider: str, address: str, route: str = "") -> None:
    near, far = two_hosts()
    if route:
        near.run(f"ip route add {route}")
    if address == FAR:
        far.drop_input()
    ep = Endpoint(near.agent(f"{NEAR} timeout=2", provider))
    ep.post(Op.RECV, ep.owner.memory(8))
    ep.connect(address, 5000)
    ep.expect(Kind.UNREACHABLE)
    ep.completion(Status.FLUSHED)


def default_address(provider: str) -> None:
    """That of the default route, else the first. Such an adapter listens on every address."""
    near, far = two_hosts()
    connect(near, ELSEWHERE, far, "198.51.100.2", "wire1")
    same(near.agent("", provider).address, NEAR)
    near.run(f"ip route add default via {FAR} metric 20")
    same(near.agent("", provider).address, NEAR)
    near.run("ip route add default via 198.51.100.2 metric 10")
    server = near.agent("", provider)
    same(server.address, ELSEWHERE)

    qualifier, client = server.listen(), far.agent("wire0", provider)
    same(client.address, FAR)
    for caller, address in (client, NEAR), (client, ELSEWHERE), (near.agent(LOOPBACK), LOOPBACK):
        join(Endpoint(caller), Endpoint(server), qualifier, address)


def given_address(provider: str) -> None:
    near, far = two_hosts()
    qualifier = near.agent(LOOPBACK, provider).listen()
    for host, address in (far, FAR), (near, NEAR):
        ep = Endpoint(host.agent(address, provider))
        ep.connect(NEAR, qualifier)
        ep.expect(Kind.NON_PEER_REJECTED)


for name in "tcp", "auto":
    add(f"{name}: an address with no route is unreachable", unreachable, name, ELSEWHERE)
    add(f"{name}: so is one whose route says so", unreachable, name, ELSEWHERE,
        "unreachable 198.51.100.0/24")
    add(f"{name}: so is a host that never answers", unreachable, name, FAR)
    add(f"{name}: the default address", default_address, name)
    add(f"{name}: an adapter with an address listens only there", given_address, name)

main()
