# SPDX-License-Identifier: BSD-2-Clause
"""Making connections, against a raw peer: MPA, rejection, ports, and peers that send nothing."""

import os
import socket
import struct
import time
from dataclasses import replace

from agent import LOOPBACK, Agent, Endpoint, Kind, Op, Refused, Status, pattern
from cases import MOMENT, Skip, add, case, cleanup, holds, main, need_namespace, same
from iwarp import READ_REQUEST, REPLY_KEY, REQUEST_KEY, Flag, MpaFrame, Opcode, Ready, tagged
from peer import (SOURCE, WITH_READS, Listener, Peer, accepted, agent_sends, called, peer_sends,
                  request, send_both_ways)

KINDS = (Ready.WRITE, Ready.READ, Ready.SEND)
PLAIN = {"revision 1": MpaFrame(Flag.CRC, 1, Ready.NONE, 0, 0),
         "revision 2, plain": MpaFrame(Flag.CRC, 2, Ready.NONE, 0, 0),
         "revision 2, not peer-to-peer": MpaFrame(ready=Ready.NONE)}
REJECTION = MpaFrame(Flag.CRC | Flag.ENHANCED | Flag.REJECT)


def responder_ready(kind: Ready) -> None:
    """The responder's first send waits for the ready-to-receive (RTR) message, which consumes no
    receive.
    """
    dat = Agent()
    peer, ep, reply = request(dat, MpaFrame(ready=Ready.PEER_TO_PEER | kind, data=b"knock"))
    same((reply.revision, reply.flags), (2, Flag.CRC | Flag.ENHANCED))
    same(reply.ready & (Ready.PEER_TO_PEER | kind), Ready.PEER_TO_PEER | kind)
    inbox = dat.memory(16)
    ep.post(Op.RECV, inbox)
    peer.expect_nothing()
    peer.send_ready(kind)
    ep.expect(Kind.ESTABLISHED)
    agent_sends(peer, ep)
    peer.send(peer.untagged(Opcode.SEND, b"first"))
    ep.receives(inbox, b"first")
    peer.sync()


def initiator_ready(kind: Ready) -> None:
    """An RTR type that was offered is sent. Any other gets the Terminate "no common RTR"."""
    dat = Agent()
    peer, ep, offer = called(dat)
    same((offer.revision, offer.flags), (2, Flag.CRC | Flag.ENHANCED))
    holds(Ready.PEER_TO_PEER | Ready.WRITE in offer.ready, f"it offers {offer.ready!r}")
    peer.expect_nothing()
    peer.reply(MpaFrame(ready=Ready.PEER_TO_PEER | kind, data=b"welcome"))
    if kind not in offer.ready:
        peer.expect_terminate("2/0/07")
        ep.expect(Kind.NON_PEER_REJECTED)
        return
    peer.expect_ready(kind)
    same(ep.expect(Kind.ESTABLISHED).data, b"welcome")
    dat.expect_nothing(dat.transfers)
    send_both_ways(peer, ep)
    serve_read(peer, ep)


def serve_read(peer: Peer, ep: Endpoint) -> None:
    sink = ep.owner.memory(4)
    ep.post(Op.READ, sink, SOURCE)
    key, offset, *_ = READ_REQUEST.unpack(peer.message(Opcode.READ_REQUEST).payload)
    peer.send(tagged(Opcode.READ_RESPONSE, key, offset, b"data"))
    ep.receives(sink, b"data")


def responder_plain(mpa: MpaFrame) -> None:
    """With no RTR message, the responder may send only after it has received."""
    dat = Agent()
    peer, ep, reply = request(dat, replace(mpa, data=b"knock"))
    same((reply.flags, reply.ready), (mpa.flags, Ready.NONE))
    holds(reply.revision in (1, mpa.revision), f"revision {reply.revision}")
    ep.expect(Kind.ESTABLISHED)
    ep.post(Op.SEND, dat.memory(b"early"))
    peer.expect_nothing()
    peer.send(tagged(Opcode.WRITE, 1, 0))
    same(peer.message(Opcode.SEND).payload, b"early")
    peer.confirm()
    ep.completion()
    send_both_ways(peer, ep)
    serve_read(peer, ep)


def initiator_plain(mpa: MpaFrame) -> None:
    dat = Agent()
    peer, ep, _ = called(dat)
    peer.reply(replace(mpa, data=b"welcome"))
    same(ep.expect(Kind.ESTABLISHED).data, b"welcome")
    ep.post(Op.SEND, dat.memory(b"first"))
    if peer.takes_empty_reads:
        peer.expect_ack(1, 0)
    same(peer.message(Opcode.SEND).payload, b"first")
    peer.confirm()
    ep.completion()
    agent_sends(peer, ep)
    peer_sends(peer, ep)
    serve_read(peer, ep)


for ready in KINDS:
    add(f"responder: {ready.name} as the RTR message", responder_ready, ready)
    add(f"initiator: {ready.name} as the RTR message", initiator_ready, ready)
for title, plain in PLAIN.items():
    add(f"responder: {title}", responder_plain, plain)
    add(f"initiator: {title}", initiator_plain, plain)


def crc_choice(ours: bool, theirs: bool) -> None:
    """The CRC is on if either end asks. The peer checks each CRC, or that the field is zero."""
    dat = Agent(LOOPBACK if ours else f"{LOOPBACK} crc=off")
    peer, ep = accepted(dat, theirs)
    same(peer.crc, ours or theirs)
    send_both_ways(peer, ep)

    peer, ep, offer = called(dat)
    same(Flag.CRC in offer.flags, ours)
    peer.crc = ours or theirs
    peer.write((MpaFrame() if theirs else MpaFrame(Flag.ENHANCED)).encode(REPLY_KEY))
    peer.expect_ready(Ready.WRITE)
    ep.expect(Kind.ESTABLISHED)
    send_both_ways(peer, ep)


for we in False, True:
    for they in False, True:
        add(f"CRC asked for by the adapter: {we}, by the peer: {they}", crc_choice, we, they)


@case("responder: its ORD does not exceed the peer's IRD")
def responder_depths() -> None:
    _, _, reply = request(Agent(), MpaFrame(ird=2, ord=3))
    holds(reply.ord == 2 and reply.ird >= 3, f"IRD {reply.ird}, ORD {reply.ord}")


@case("both roles: IRD and ORD have four slots beyond the consumer's, up to 128")
def spare_slots() -> None:
    dat = Agent()
    for reads, slots in (0, 5), (1, 5), (8, 12), (126, 128):
        offer = called(dat, reads)[2]
        reply = request(dat, MpaFrame(ird=200, ord=1), reads=reads)[2]
        same((offer.ird, offer.ord, reply.ird, reply.ord), (slots,) * 4)


@case("responder: offered every RTR message, it takes Write and Read")
def responder_choice() -> None:
    _, _, reply = request(Agent(), replace(WITH_READS, ready=WITH_READS.ready | Ready.SEND))
    same(reply.ready, WITH_READS.ready)


@case("initiator: if the peer takes Write and Read, the RTR message is an acknowledgement")
def initiator_choice() -> None:
    peer, ep, _ = called(Agent())
    peer.reply(WITH_READS)
    peer.expect_ready(Ready.WRITE)
    ep.expect(Kind.ESTABLISHED)
    send_both_ways(peer, ep)


@case("responder: depths that are left to the application")
def unstated_depths() -> None:
    _, _, reply = request(Agent(), MpaFrame(ird=0x3FFF, ord=0x3FFF))
    same((reply.ird, reply.ord), (0x3FFF, 0x3FFF))


@case("initiator: reads beyond the peer's IRD wait their turn")
def initiator_depths() -> None:
    dat = Agent()
    peer, ep, _ = called(dat)
    peer.write(MpaFrame(ird=2).encode(REPLY_KEY))
    peer.expect_ready(Ready.WRITE)
    ep.expect(Kind.ESTABLISHED)
    sinks = [dat.memory(4) for _ in range(6)]
    for sink in sinks:
        ep.post(Op.READ, sink, SOURCE)
    for _ in range(3):
        requests = [peer.message(Opcode.READ_REQUEST) for _ in range(2)]
        peer.expect_nothing()
        for message in requests:
            key, offset, *_ = READ_REQUEST.unpack(message.payload)
            peer.send(tagged(Opcode.READ_RESPONSE, key, offset, b"%4d" % message.msn))
    for msn, sink in enumerate(sinks, 1):
        ep.receives(sink, b"%4d" % msn)


@case("responder: markers are refused, with the reason")
def responder_markers() -> None:
    dat = Agent()
    port = dat.listen()
    peer = Peer.connect(port)
    peer.write(MpaFrame(Flag.MARKERS | Flag.ENHANCED).encode(REQUEST_KEY))
    reply = peer.read_mpa(REPLY_KEY)
    same((reply.flags & (Flag.REJECT | Flag.MARKERS), reply.data), (Flag.REJECT, b""))
    peer.expect_end()
    send_both_ways(*accepted(dat, port=port))
    holds("marker" in dat.log(), "no message speaks of markers")


@case("initiator: markers are refused, with the reason")
def initiator_markers() -> None:
    dat = Agent()
    peer, ep, _ = called(dat)
    peer.write(MpaFrame(Flag.MARKERS | Flag.CRC | Flag.ENHANCED).encode(REPLY_KEY))
    ep.expect(Kind.NON_PEER_REJECTED)
    holds("marker" in dat.log(), "no message speaks of markers")


def malformed_mpa_frames(key: bytes) -> dict[str, bytes]:
    return {"the other frame's key": MpaFrame().encode(REPLY_KEY if key == REQUEST_KEY else
                                                       REQUEST_KEY),
            "another protocol": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "revision 0": MpaFrame(Flag.CRC, 0).encode(key),
            "513 bytes of private data": MpaFrame(Flag.CRC, 1, data=bytes(513)).encode(key),
            "no room for IRD and ORD": struct.pack(">16sBBHH", key, Flag.ENHANCED, 2, 2, 0)}


def bad_request(frame: bytes) -> None:
    dat = Agent()
    port = dat.listen()
    peer = Peer.connect(port)
    peer.write(frame)
    peer.expect_end(reset_will_do=True)
    dat.expect_nothing(dat.requests, 0)
    send_both_ways(*accepted(dat, port=port))


def bad_reply(frame: bytes) -> None:
    peer, ep, _ = called(Agent())
    peer.write(frame)
    ep.expect(Kind.NON_PEER_REJECTED)


for title, malformed in malformed_mpa_frames(REQUEST_KEY).items():
    add(f"responder: a Request with {title}", bad_request, malformed)
for title, malformed in malformed_mpa_frames(REPLY_KEY).items():
    add(f"initiator: a Reply with {title}", bad_reply, malformed)


@case("responder: the most private data that MPA allows")
def longest_request() -> None:
    dat = Agent()
    request(dat, MpaFrame(data=pattern(508)))
    request(dat, replace(PLAIN["revision 1"], data=pattern(512)))


def rejecting(mpa: MpaFrame, data: bytes) -> None:
    dat = Agent()
    peer = Peer.connect(dat.listen())
    peer.write(mpa.encode(REQUEST_KEY))
    dat.reject(dat.request(), data)
    reply = peer.read_mpa(REPLY_KEY)
    same(reply.flags & ~Flag.CRC, Flag.REJECT | mpa.flags & Flag.ENHANCED)
    same((reply.data[:2], len(reply.data), reply.data[4:]), (b"\2\0", 4 + len(data), data))
    peer.expect_end()


def rejected(data: bytes, kind: Kind, reported: bytes) -> None:
    peer, ep, _ = called(Agent())
    peer.write(replace(REJECTION, data=data).encode(REPLY_KEY))
    peer.sock.close()
    same(ep.expect(kind).data, reported)


add("reject: the version bytes come first", rejecting, MpaFrame(), b"no room")
add("reject: the version bytes alone", rejecting, MpaFrame(), b"")
add("reject: revision 1", rejecting, PLAIN["revision 1"], b"no room")
add("rejected: the version bytes are stripped", rejected, b"\2\0\2\0no room", Kind.PEER_REJECTED,
    b"no room")
add("rejected: the version bytes alone", rejected, b"\2\0\2\0", Kind.PEER_REJECTED, b"")
add("rejected: no data", rejected, b"", Kind.NON_PEER_REJECTED, b"")
add("rejected: data without the version", rejected, b"no room", Kind.NON_PEER_REJECTED, b"")


def mapping(qualifier: int, port: int, option: str = "") -> None:
    need_namespace()
    dat = Agent(f"{LOOPBACK} {option}")
    listener, ep = Listener(port), Endpoint(dat)
    ep.connect(LOOPBACK, qualifier)
    peer, _ = listener.accept()
    peer.write(REJECTION.encode(REPLY_KEY))
    ep.expect(Kind.NON_PEER_REJECTED)
    listener.sock.close()
    peer.sock.close()

    dat.listen(qualifier)
    Peer.connect(port).write(MpaFrame().encode(REQUEST_KEY))
    same(dat.request().cookie, qualifier)


for number, mapped in ((1, 33535), (1023, 34557), (1024, 1024), (65535, 65535), (65536, 35068),
                       (96002, 65534), (0xAFFAB1E, 43414), ((1 << 64) - 1, 45303)):
    add(f"qualifier {number} is port {mapped}", mapping, number, mapped)
add("qualifier 80 is port 80 with lowports=direct", mapping, 80, 80, "lowports=direct")


@case("qualifiers that share a port collide, in one process or in two")
def collisions() -> None:
    need_namespace()
    first, second = Agent(), Agent()
    first.listen(65536)
    for dat in first, second:
        for qualifier in 65536, 65536 + 32001, 35068:
            try:
                dat.listen(qualifier)
                raise AssertionError(f"qualifier {qualifier} was granted")
            except Refused as refusal:
                same(refusal.args[0], "DAT_CONN_QUAL_IN_USE")
    send_both_ways(*accepted(first, port=35068))


@case("IPv6, in both roles")
def ipv6() -> None:
    try:
        Listener(address="::1")
    except OSError as error:
        raise Skip(f"::1: {error.strerror}") from None
    dat = Agent("::1")
    send_both_ways(*accepted(dat))
    peer, ep, _ = called(dat)
    peer.write(MpaFrame().encode(REPLY_KEY))
    peer.expect_ready(Ready.WRITE)
    ep.expect(Kind.ESTABLISHED)
    send_both_ways(peer, ep)


@case("clients that stall, at any stage, hold up no other")
def stalled_clients() -> None:
    dat = Agent(f"{LOOPBACK} timeout=600")
    port, mpa = dat.listen(), MpaFrame().encode(REQUEST_KEY)
    slow = [Peer.connect(port) for _ in range(100)]
    for number, peer in enumerate(slow):
        peer.write(mpa[:number % len(mpa)])
    request(dat, port=port)  # never ready
    halfway, _ = accepted(dat, port=port)
    halfway.write(halfway.frame(halfway.untagged(Opcode.SEND, b"unfinished"))[:-5])
    not_reading, _ = accepted(dat, port=port)
    source = dat.memory(4 << 20)
    not_reading.send(*(not_reading.read_request(source, source.size) for _ in range(8)))
    eager, _ = accepted(dat, port=port)
    eager.send(eager.untagged(Opcode.SEND, b"finds no receive"))

    send_both_ways(*accepted(dat, port=port))
    slow[7].write(mpa[7:])
    dat.request()


@case("a client that never finishes its Request is dropped in the end")
def silent_client() -> None:
    dat = Agent(f"{LOOPBACK} timeout=2")
    port = dat.listen()
    silent, slow = Peer.connect(port), Peer.connect(port)
    slow.write(REQUEST_KEY)
    silent.expect_end(reset_will_do=True)
    slow.expect_end(reset_will_do=True)
    dat.expect_nothing(dat.requests, 0)


@case("a connection that starts just as another ends lives on")
def start_beside_an_end() -> None:
    """With SCHED_BATCH on our processor, the adapter's thread sees both events at once."""
    usual = os.sched_getaffinity(0)
    cleanup.callback(os.sched_setaffinity, 0, usual)
    os.sched_setaffinity(0, {min(usual)})
    dat = Agent()
    port = dat.listen()
    for thread in os.listdir(f"/proc/{dat.process.pid}/task"):
        os.sched_setscheduler(int(thread), os.SCHED_BATCH, os.sched_param(0))
    for _ in range(3):
        old_peer, old = accepted(dat, port=port)
        new_peer, new, _ = request(dat, port=port)
        time.sleep(MOMENT)
        old_peer.sock.close()
        new_peer.send_ready(Ready.WRITE)
        time.sleep(MOMENT)
        events = [dat.wait(dat.connections), dat.wait(dat.connections)]
        same({event.handle: event.kind for event in events},
             {old.handle: Kind.DISCONNECTED, new.handle: Kind.ESTABLISHED})
        send_both_ways(new_peer, new)


def unready_client(hangs_up: bool) -> None:
    dat = Agent(f"{LOOPBACK} timeout=2")
    peer, ep, _ = request(dat)
    ep.post(Op.RECV, dat.memory(8))
    if hangs_up:
        peer.sock.close()
    ep.expect(Kind.ACCEPT_ERROR)
    ep.completion(Status.FLUSHED)


add("an accept ends in an event if the client is never ready", unready_client, False)
add("an accept ends in an event if the client hangs up", unready_client, True)


def silent_listener(said: bytes) -> None:
    dat = Agent()
    listener, ep = Listener(), Endpoint(dat)
    ep.post(Op.RECV, dat.memory(8))
    start = time.monotonic()
    ep.connect(LOOPBACK, listener.port, timeout_us=10**6)
    if said:
        listener.accept()[0].write(said)
    ep.expect(Kind.TIMED_OUT)
    holds(time.monotonic() - start >= 1, "it gave up early")
    ep.completion(Status.FLUSHED)


add("a silent listener: the connect times out", silent_listener, b"")
add("half a Reply: the connect times out", silent_listener, REPLY_KEY)


@case("a connect with no time limit waits for a live listener that is slow to accept")
def slow_listener() -> None:
    dat = Agent(f"{LOOPBACK} timeout=2")
    peer, ep, _ = called(dat)
    dat.expect_nothing(dat.connections, 3)
    peer.write(MpaFrame().encode(REPLY_KEY))
    ep.expect(Kind.ESTABLISHED)


@case("a listener that hangs up ends the connect")
def listener_hangs_up() -> None:
    peer, ep, _ = called(Agent())
    peer.sock.close()
    ep.expect(Kind.NON_PEER_REJECTED)


@case("a port with no listener ends the connect")
def no_listener() -> None:
    ep, unused = Endpoint(Agent()), cleanup.enter_context(socket.socket())
    unused.bind((LOOPBACK, 0))
    ep.connect(LOOPBACK, unused.getsockname()[1])
    ep.expect(Kind.NON_PEER_REJECTED)


main()
