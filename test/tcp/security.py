# SPDX-License-Identifier: BSD-2-Clause
"""Who can connect under TLS, and what an on-path observer can see or do."""

import os
import resource
import signal
import socket
import ssl
import subprocess
from contextlib import suppress
from functools import partial
from typing import IO, Callable

import exchange
from agent import LOOPBACK, Agent, Endpoint, Kind, Op, Status, join, pattern
from cases import MAX_WAIT, Skip, add, case, cleanup, holds, main, need_tools, same
from iwarp import REPLY_KEY, REQUEST_KEY, Flag, MpaFrame
from relay import CLIENT, HEADER, MIDDLE, SERVER, Cut, Relay, Tap, flipped
from users import FINGERPRINT, KEY, OTHER_KEY, Port, User, descriptors, resolve, says_once, until

TLS, CLEAR = "security=tls", "security=none"
SECRET = b"private data for the listener"
MAX_PENDING = 256  # clients without a request that a listener keeps
WINDOW = 64  # datagrams


def pair(parameters: str = TLS) -> tuple[Agent, Agent]:
    user = User(KEY)
    return user.agent("tcp", parameters), user.agent("tcp", parameters)


def is_refused(client: Agent, port: int, address: str = LOOPBACK) -> None:
    ep = Endpoint(client)
    ep.connect(address, port, SECRET)
    same(ep.expect(Kind.NON_PEER_REJECTED).data, b"")


def connect(port: int, source: str = LOOPBACK) -> socket.socket:
    return cleanup.enter_context(socket.create_connection((LOOPBACK, port), MAX_WAIT, (source, 0)))


def rest_of(stream: socket.socket) -> bytes:
    data = b""
    with suppress(ConnectionResetError):
        while more := stream.recv(4096):
            data += more
    return data


def relayed(client: Agent, server: Agent, port: int = 0,
            **options: bool) -> tuple[Relay, Endpoint, Endpoint]:
    relay = Relay(port or server.listen(), **options)
    near, far = Endpoint(client), Endpoint(server)
    near.connect(MIDDLE, relay.port, SECRET)
    request = server.request()
    same(request.data, SECRET)
    far.accept(request, SECRET[::-1])
    same(near.expect(Kind.ESTABLISHED).data, SECRET[::-1])
    far.expect(Kind.ESTABLISHED)
    return relay, near, far


def keyless(provider: str, other_user: bool) -> None:
    """On one host, auto asks a key only of another user, or of a peer that has no shm."""
    owner, other = User(KEY), User("" if other_user else OTHER_KEY, other_user)
    server, client = owner.agent(provider), other.agent(provider if other_user else "tcp")
    port = server.listen()
    for _ in range(3):
        is_refused(client, port)
    datagrams = Port(client)
    datagrams.connect(LOOPBACK, port, SECRET)
    datagrams.expect(Kind.DATAGRAM_REJECTED, Kind.DATAGRAM_ERROR)
    server.expect_nothing(server.requests)
    says_once(server, "another key", FINGERPRINT, f"copy {owner.key}", "scp -p")
    says_once(client, "another key", f"copy {other.key}", "scp -p")
    join(Endpoint(owner.agent()), Endpoint(server), port)


def mismatch(provider: str, listens: str, connects: str) -> None:
    user = User(KEY)
    server, client = user.agent(provider, listens), user.agent("tcp", connects)
    port = server.listen()
    for _ in range(3):
        is_refused(client, port)
    server.expect_nothing(server.requests)
    for dat, own in (server, listens), (client, connects):
        says_once(dat, "speaks clear text" if own == TLS else "speaks TLS", f"has {own}",
                  "the same setting")


def open_to_all(provider: str) -> None:
    users = User(other_user=True), User()
    client, server = (Endpoint(user.agent(provider, CLEAR)) for user in users)
    join(client, server)
    exchange.transfers(client, server, (1000,))
    same([user.files() for user in users], [[], []])


for name in "tcp", "auto":
    add(f"{name}: another user is refused, and both ends say why once", keyless, name, True)
    add(f"{name}: a wrong key is refused, and both ends say why once", keyless, name, False)
    add(f"{name}: a listener under TLS refuses clear text", mismatch, name, TLS, CLEAR)
    add(f"{name}: a listener in clear text refuses TLS", mismatch, name, CLEAR, TLS)
    add(f"{name}: security=none admits another user, and makes no key", open_to_all, name)


def no_fallback(answer: bytes) -> None:
    client = Endpoint(User(KEY).agent())
    listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    client.connect(LOOPBACK, listener.getsockname()[1], SECRET)
    with listener.accept()[0] as stream:
        received = stream.recv(4096)
        stream.sendall(answer)
        stream.shutdown(socket.SHUT_WR)
        received += rest_of(stream)
    client.expect(Kind.NON_PEER_REJECTED)
    holds(SECRET not in received and REQUEST_KEY not in received, "it spoke clear text")
    says_once(client.owner, "security=none")
    listener.setblocking(False)
    with suppress(BlockingIOError):
        holds(not listener.accept(), "it tried again")


add("a client does not fall back when the listener closes", no_fallback, b"")
add("a client does not fall back when the listener accepts in clear text", no_fallback,
    MpaFrame().encode(REPLY_KEY))


@case("a replayed handshake brings no request")
def replayed_handshake() -> None:
    client, server = pair()
    port = server.listen()
    relay, *ends = relayed(client, server, port)
    exchange.part(*ends)
    stream = connect(port)
    stream.sendall(b"".join(relay.seen[CLIENT]))
    rest_of(stream)
    server.expect_nothing(server.requests)
    says_once(server, "has not shown the key")


@case("a listener's replayed answers cause no request from a client")
def replayed_answers() -> None:
    client, server = pair()
    first, *_ = relayed(client, server)
    second = Relay(server.listen())
    second.edits[SERVER] = lambda number, _: first.seen[SERVER][number]
    is_refused(client, second.port, MIDDLE)
    server.expect_nothing(server.requests)


def changed_handshake(sender: int, record: int) -> None:
    client, server = pair()
    port = server.listen()
    # In a hello these are the random, and the end of the binder or of an extension.
    for at in HEADER + 10, -1:
        relay = Relay(port)
        relay.edits[sender] = lambda number, data, at=at: (
            flipped(data, at) if number == record else data)
        is_refused(client, relay.port, MIDDLE)
    server.expect_nothing(server.requests)


for end, names in ((CLIENT, ("ClientHello", "the client's Finished", "MPA's Request")),
                   (SERVER, ("ServerHello", "EncryptedExtensions", "the server's Finished"))):
    for index, name in enumerate(names):
        add(f"a changed byte in {name} brings no request", changed_handshake, end, index)


def cut(data: bytes) -> bytes:
    raise Cut(data)


def tampered(sender: int, edit: Callable[[bytes], bytes], delivered: int = 0) -> None:
    """The edit is made to the record of a Send."""
    relay, *ends = relayed(*pair())
    near, far = ends[sender], ends[1 - sender]
    inboxes, message = [far.owner.memory(bytes(2000)) for _ in range(2)], pattern(2000)
    for inbox in inboxes:
        far.post(Op.RECV, inbox)
    relay.edits[sender] = lambda _, record: edit(record) if len(record) > 2000 else record
    near.post(Op.SEND, near.owner.memory(message))
    if delivered:
        far.receives(inboxes.pop(0), message)
        original = next(record for record in relay.seen[sender] if len(record) > 2000)
        relay.edits[sender] = lambda *_: original
        near.post(Op.SEND, near.owner.memory(8))
    far.expect(Kind.BROKEN)
    for inbox in inboxes:
        far.completion(Status.FLUSHED)
        same(inbox.read(), bytes(2000))


CLOSE_NOTIFY = bytes([21, 3, 3, 0, 2, 1, 0])
for end, name in (CLIENT, "client"), (SERVER, "server"):
    add(f"a changed byte from the {name} breaks the connection", tampered, end,
        partial(flipped, at=1000))
    add(f"a repeated record from the {name} breaks the connection", tampered, end, bytes, 1)
    add(f"the {name}'s stream cut within a record is no disconnect", tampered, end,
        lambda record: cut(record[:-1]))
    add(f"the {name}'s stream cut between records is no disconnect", tampered, end,
        lambda _: cut(b""))
    add(f"a close_notify forged for the {name} is no disconnect", tampered, end,
        lambda _: cut(CLOSE_NOTIFY))


@case("a disconnect from either end is one at both, be it graceful or abrupt")
def disconnects() -> None:
    dats = pair()
    for first in CLIENT, SERVER:
        for abrupt in False, True:
            ends = [Endpoint(dat) for dat in dats]
            join(*ends)
            exchange.notify(*ends)
            ends[first].disconnect(abrupt)
            for ep in ends:
                ep.expect(Kind.DISCONNECTED)


class Tapped:
    """Two datagram endpoints whose datagrams go to the test."""

    def __init__(self, parameters: str = TLS) -> None:
        self.ends = [Port(dat) for dat in pair(parameters)]
        self.relay = Relay(self.ends[SERVER].owner.listen(), tls=parameters == TLS)
        self.routes = resolve(*self.ends, self.relay.port, MIDDLE)
        self.taps = [Tap(route.value) for route in self.routes]  # by the sender

    def record(self, data: bytes, sender: int = CLIENT) -> bytes:
        self.ends[sender].send(self.routes[sender], data)
        return self.taps[sender].take()

    def delivers(self, datagrams: list[bytes], expected: list[bytes], sender: int = CLIENT) -> None:
        """Loopback keeps their order, so a final valid one shows that all have been processed."""
        self.taps[sender].give(*datagrams, self.record(b"the end", sender))
        same(list(iter(self.ends[1 - sender].take, b"the end")), expected)


@case("a replayed datagram is not delivered")
def replayed_datagram() -> None:
    link = Tapped()
    for sender in CLIENT, SERVER:
        one, two = link.record(b"one", sender), link.record(b"two", sender)
        link.delivers([one, one, two, one, two], [b"one", b"two"], sender)
        link.delivers([two, one], [], sender)


@case("a changed or shortened datagram is not delivered, and does not shut out the genuine one")
def changed_datagram() -> None:
    link = Tapped()
    valid = link.record(b"genuine")
    link.delivers([flipped(valid, at) for at in range(len(valid))], [])
    link.delivers([valid[:size] for size in range(len(valid))], [])
    link.delivers([valid + b"\0", valid + bytes(60_000), valid], [b"genuine"])


@case("a reflected datagram, or one of another pair with the same key, is not delivered")
def misdirected_datagram() -> None:
    link, other = Tapped(), Tapped()
    for sender in CLIENT, SERVER:
        own = [link.record(b"reflected", 1 - sender) for _ in range(3)]
        link.delivers([*own, *(other.record(b"foreign", sender) for _ in range(3))], [], sender)


@case("a datagram in clear text is delivered only under security=none")
def clear_datagram() -> None:
    clear, link = Tapped(CLEAR), Tapped()
    forgery = clear.record(pattern(100))
    clear.delivers([forgery], [pattern(100)])
    link.delivers([forgery], [])


@case("reordered datagrams are delivered once within the window, and not beyond it")
def reordered_datagrams() -> None:
    link = Tapped()
    sent = [link.record(bytes([number])) for number in range(3 * WINDOW)]
    newest = len(sent) - 1
    order = [2, 0, 1, newest, newest - 1, newest - WINDOW + 1, newest - 30]
    link.delivers([sent[number] for number in (*order, newest - WINDOW, 3, *order)],
                  [bytes([number]) for number in order])


def recording(parameters: str) -> None:
    relay, near, far = relayed(*pair(parameters), tls=parameters == TLS)
    texts = [pattern(200, seed) for seed in range(6)]
    for sender, receiver, text in (near, far, texts[0]), (far, near, texts[1]):
        inbox = receiver.owner.memory(200)
        receiver.post(Op.RECV, inbox)
        sender.do(Op.SEND, sender.owner.memory(text))
        receiver.receives(inbox, text)
    near.do(Op.WRITE, near.owner.memory(texts[2] * 500), far.owner.memory(100_000))
    near.do(Op.READ, near.owner.memory(200), far.owner.memory(texts[3]))
    link = Tapped(parameters)
    wire = b"".join([*relay.seen[CLIENT], *relay.seen[SERVER], *link.relay.seen[CLIENT],
                     *link.relay.seen[SERVER], link.record(texts[4]),
                     link.record(texts[5], SERVER)])
    secrets = [SECRET, SECRET[::-1], b"from the client", b"from the server",
               *(text[:16] for text in texts)]
    same([secret for secret in secrets if secret in wire], secrets if parameters == CLEAR else [])
    holds(bytes.fromhex(KEY) not in wire and KEY.encode() not in wire, "the key was sent")


add("a recording holds neither payload nor private data", recording, TLS)
add("a recording under security=none holds both", recording, CLEAR)


def certified(protocol: ssl._SSLMethod) -> ssl.SSLContext:
    need_tools("openssl")
    file = User().home / "certificate"
    file.write_bytes(subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=anydapl "
        "-keyout -".split(), capture_output=True, check=True).stdout)
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.load_cert_chain(file)
    return context


@case("a client with a certificate and no key brings no request")
def certified_client() -> None:
    server, context = User(KEY).agent(), certified(ssl.PROTOCOL_TLS_CLIENT)
    port = server.listen()
    for version in ssl.TLSVersion.TLSv1_3, ssl.TLSVersion.TLSv1_2:
        context.maximum_version = version
        with suppress(ssl.SSLError), context.wrap_socket(connect(port)):
            raise AssertionError(f"a handshake of {version!r} succeeded")
    server.expect_nothing(server.requests)
    holds("has not shown the key" in server.log(), server.log())


@case("a server with a certificate and no key gets no request")
def certified_server() -> None:
    client, context = Endpoint(User(KEY).agent()), certified(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0
    listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    client.connect(LOOPBACK, listener.getsockname()[1], SECRET)
    with context.wrap_socket(listener.accept()[0], server_side=True) as stream:
        with suppress(ssl.SSLError, ConnectionResetError):
            same(stream.recv(4096), b"")
    client.expect(Kind.NON_PEER_REJECTED)
    says_once(client.owner, "has not shown the key")


def openssl(*arguments: str) -> tuple[IO[bytes], IO[bytes]]:
    need_tools("openssl")
    process = cleanup.enter_context(subprocess.Popen(
        ["openssl", *arguments, "-psk", KEY, "-tls1_3"], stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    cleanup.callback(process.kill)
    assert process.stdin and process.stdout
    return process.stdin, process.stdout


def s_client(parameters: str, offered: Flag, agreed: Flag) -> None:
    server = Endpoint(User(KEY).agent("tcp", f"{TLS} {parameters}"))
    into, out = openssl("s_client", "-quiet", "-connect", f"{LOOPBACK}:{server.owner.listen()}")
    into.write(MpaFrame(Flag.ENHANCED | offered, data=SECRET).encode(REQUEST_KEY))
    into.flush()
    request = server.owner.request()
    same(request.data, SECRET)
    server.accept(request)
    same(out.read(len(REPLY_KEY) + 1), REPLY_KEY + bytes([Flag.ENHANCED | agreed]))


add("openssl s_client with the key is accepted, with no CRC", s_client, "", Flag(0), Flag(0))
add("a client that asks for CRCs gets them under TLS", s_client, "", Flag.CRC, Flag.CRC)
add("a listener with crc=on asks for them under TLS", s_client, "crc=on", Flag(0), Flag.CRC)


def s_server(parameters: str, offered: Flag) -> None:
    client = Endpoint(User(KEY).agent("tcp", f"{TLS} {parameters}"))
    _, out = openssl("s_server", "-nocert", "-psk_identity", "anydapl", "-accept", f"{LOOPBACK}:0")
    port = next(line for line in out if line.startswith(b"ACCEPT")).rpartition(b":")[2]
    client.connect(LOOPBACK, int(port), b"\n")
    request = next(line for line in out if REQUEST_KEY in line)
    same(request.partition(REQUEST_KEY)[2][0], Flag.ENHANCED | offered)


add("openssl s_server with the key gets the request, with no CRC", s_server, "", Flag(0))
add("a client with crc=on asks for them under TLS", s_server, "crc=on", Flag.CRC)


def need_descriptors(count: int) -> None:
    """The agents inherit the limit."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < count:
        raise Skip(f"fewer than {count} descriptors are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, most))


def flood(words: Callable[[bytes], bytes], stays: bool) -> None:
    """`words` makes what each client sends from a good ClientHello. Their addresses differ."""
    need_descriptors(4096)
    client, server = pair()
    port = server.listen()
    hello = relayed(client, server, port)[0].seen[CLIENT][0]
    ends = Endpoint(client), Endpoint(server)
    heap, held = server.heap(), descriptors(server)
    for number in range(3 * MAX_PENDING):
        connect(port, f"127.0.1.{1 + number % 250}").sendall(words(hello))
    if stays:
        until(lambda: descriptors(server) >= held + MAX_PENDING, "the flood has not arrived")
    join(*ends, port)
    exchange.notify(*ends)
    server.expect_nothing(server.requests)
    heap, held = server.heap() - heap, descriptors(server) - held
    lines = len(server.log().splitlines())
    print(f"# {heap >> 10} KiB, {held} descriptors, {lines} lines")
    holds(held <= 2 + stays * MAX_PENDING, "too many descriptors")
    holds(heap <= (1 << 20) + stays * MAX_PENDING * (96 << 10), "too much memory")
    holds(lines <= 11, "too many lines")


for name, says, lingers in (("a wrong key", partial(flipped, at=-1), False),
                            ("garbage", lambda _: pattern(300), False),
                            ("garbage in a record", lambda hello: hello[:HEADER] + bytes(4000),
                             False),
                            ("nothing to say", lambda _: b"", True),
                            ("half a ClientHello", lambda hello: hello[:len(hello) // 2], True),
                            ("a replayed ClientHello", bytes, True)):
    add(f"a flood of clients with {name} is bounded, and lets a right one in", flood, says, lingers)


@case("a burst of right clients all connect, though more wait than a listener keeps")
def burst() -> None:
    count = 600
    need_descriptors(4096)
    client, server = pair()
    port, held = server.listen(), descriptors(server)
    near, far = ([Endpoint(dat, depth=1) for _ in range(count)] for dat in (client, server))
    for dat in client, server:
        cleanup.callback(dat.process.send_signal, signal.SIGCONT)

    # The server gets every ClientHello before the client can answer any.
    stop(server)
    for number, ep in enumerate(near):
        ep.connect(LOOPBACK, port, str(number).encode())
    until(lambda: unread_connections(port) == count, "not every ClientHello was sent")
    stop(client)
    os.kill(server.process.pid, signal.SIGCONT)
    until(lambda: descriptors(server) >= held + MAX_PENDING, "the burst has not arrived")
    os.kill(client.process.pid, signal.SIGCONT)

    for _ in range(count):
        request = server.request()
        far[int(request.data)].accept(request)
    for dat, ends in (client, near), (server, far):
        events = [dat.wait(dat.connections) for _ in ends]
        same({(event.kind, event.handle) for event in events},
             {(Kind.ESTABLISHED, ep.handle) for ep in ends})


def stop(dat: Agent) -> None:
    """Other threads run on until the one that takes the signal gets a processor."""
    os.kill(dat.process.pid, signal.SIGSTOP)
    until(lambda: os.waitid(os.P_PID, dat.process.pid, os.WSTOPPED | os.WNOHANG), "it did not stop")


def unread_connections(port: int) -> int:
    need_tools("ss")
    table = subprocess.run(["ss", "-Htn", "state", "established", f"sport = {port}"],
                           stdout=subprocess.PIPE, text=True, check=True).stdout
    return sum(line.split()[0] != "0" for line in table.splitlines())


@case("a stream of more than 65536 records each way changes its keys, and goes on")
def key_update() -> None:
    relay, *ends = relayed(*pair(), keeps=False)
    size, key_update_size = 2 << 20, HEADER + 5 + 1 + 16  # no frame or piece of one has 5 bytes
    buffers = [ep.owner.memory(size) for ep in ends]
    for sender in CLIENT, SERVER:
        sizes: list[int] = []

        def measure(_: int, record: bytes, sizes: list[int] = sizes) -> bytes:
            sizes.append(len(record))
            return record

        relay.edits[sender] = measure
        while len(sizes) <= 1 << 16:
            ends[sender].do(Op.WRITE, buffers[sender], buffers[1 - sender])
        holds(key_update_size in sizes, "no KeyUpdate was sent")
    exchange.everything(*ends)
    exchange.part(*ends)


main()
