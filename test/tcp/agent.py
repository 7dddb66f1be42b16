# SPDX-License-Identifier: BSD-2-Clause
"""A DAT program under the test's control: the other half of agent.c."""

import os
import random
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag
from typing import Literal, Optional, Sequence

from cases import MAX_WAIT, MOMENT, cleanup, holds, same

LOOPBACK = "127.0.0.1"
FOREVER = 0xFFFFFFFF
SUPPRESS = 0x01
SOLICITED = 0x02
DEPTH = 128

Op = IntEnum("Op", "RECV SRQ_RECV SEND SEND_INVALIDATE WRITE WRITE_IMMED READ FETCH_ADD CMP_SWAP",
             start=0)
Status = IntEnum("Status", """SUCCESS FLUSHED LOCAL_LENGTH LOCAL_EP LOCAL_PROTECTION BAD_RESPONSE
                 REMOTE_ACCESS REMOTE_RESPONDER TRANSPORT NOT_READY""", start=0)


class Kind(IntEnum):
    COMPLETION = 0x1
    BOUND = 0x1001
    REQUEST = 0x2001
    ESTABLISHED = 0x4001
    PEER_REJECTED = 0x4002
    NON_PEER_REJECTED = 0x4003
    ACCEPT_ERROR = 0x4004
    DISCONNECTED = 0x4005
    BROKEN = 0x4006
    TIMED_OUT = 0x4007
    UNREACHABLE = 0x4008
    IB_COMPLETION = 0x40000
    DATAGRAM_REQUEST = 0x40001
    RESOLVED = 0x40002
    DATAGRAM_REJECTED = 0x40003
    DATAGRAM_ERROR = 0x40004


class Right(IntFlag):
    LOCAL = 0x11
    READ = 0x02
    WRITE = 0x20
    ATOMIC = 0x40
    ALL = 0x73


class Refused(Exception):
    """A DAT call failed; the argument is the type of its result."""


@dataclass(frozen=True)
class Event:
    kind: Kind
    data: bytes
    handle: int  # of the endpoint, or of the request
    cookie: int = 0  # or a request's qualifier, or the route to a datagram endpoint
    status: int = 0
    length: int = 0
    value: int = 0  # an immediate, the key that was invalidated, or that endpoint's number


@dataclass(frozen=True)
class Memory:
    """A registered range of an agent's memory."""

    owner: "Agent"
    address: int
    size: int
    lmr: int = 0
    local_key: int = 0
    key: int = 0

    def part(self, offset: int, size: int) -> "Memory":
        return replace(self, address=self.address + offset, size=size)

    def read(self) -> bytes:
        return self.owner.call("peek", self.address, self.size)[1]

    def write(self, data: bytes) -> None:
        same(len(data), self.size)
        self.owner.call("poke", self.address, data=data)

    def word(self) -> int:
        return int.from_bytes(self.read(), self.owner.byte_order)


@dataclass(frozen=True)
class Remote:
    """Memory that a raw peer advertises but does not have."""

    key: int = 0
    address: int = 0


def pattern(size: int, seed: int = 0) -> bytes:
    return random.Random(size * 1000 + seed).randbytes(size)


def agent_command() -> list[str]:
    """AGENT names another build's agent, or a command that runs one."""
    return (shlex.split(os.environ.get("AGENT", "")) or
            [f"{os.environ['top_builddir']}/test/tcp/.libs/agent"])


class Agent:
    """One process with one adapter. It must close that and exit cleanly when the case ends.

    Raw peers and captures need clear text, so it speaks that unless the parameters say otherwise.
    With `clear` false they are passed as they are.
    """

    def __init__(self, parameters: str = LOOPBACK, provider: str = "tcp",
                 command: Sequence[str] = (), rights: Right = Right.ALL, clear: bool = True) -> None:
        if clear and provider in ("tcp", "auto") and "security=" not in parameters:
            parameters += " security=none"
        conf = cleanup.enter_context(tempfile.NamedTemporaryFile("w"))
        print(f'test u2.0 nonthreadsafe default libdapl{provider}.so.2 test.2.0 "{parameters}" ""',
              file=conf, flush=True)
        self._log = cleanup.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
        # Debian's providers would write their messages among the replies.
        to_stderr = {"DAPL_DBG_DEST": "2"} if provider == "ofa" else {}
        self.process = subprocess.Popen(
            [*(command or agent_command()), "test"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=self._log,
            env={**os.environ, "DAT_OVERRIDE": conf.name, **to_stderr})
        cleanup.push(self._finish)

        (self.arena, big), address = self.call("hello")
        self.address = address.decode()
        self.byte_order: Literal["big", "little"] = "big" if big else "little"
        self.rights = rights
        self.used = 0
        self.pz = self.create("pz")
        self.requests = self.create("evd", 0x10)
        self.transfers = self.create("evd", 0xA0)
        self.connections = self.create("evd", 0x40)

    def _finish(self, failure: object, *_: object) -> None:
        try:
            self.process.communicate(timeout=MAX_WAIT)
        finally:
            self.process.kill()
            if self.process.wait() or failure:
                print("".join(f"# {line}\n" for line in self.log().splitlines()[-40:]), end="")
        same(self.process.returncode, 0)

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def call(self, name: str, *numbers: int, data: bytes = b"") -> tuple[list[int], bytes]:
        assert self.process.stdin and self.process.stdout
        line = " ".join([name, *(str(int(number)) for number in (len(data), *numbers))])
        self.process.stdin.write(line.encode() + b"\n" + data)
        self.process.stdin.flush()
        reply = self.process.stdout.readline().decode().split()
        holds(reply, f"the agent ended during: {line}")
        data = self.process.stdout.read(int(reply[1]))
        if reply[0] != "DAT_SUCCESS":
            raise Refused(reply[0])
        return [int(word) for word in reply[2:]], data

    def create(self, name: str, *numbers: int) -> int:
        return self.call(name, *numbers)[0][0]

    def memory(self, content: int | bytes, rights: Optional[Right] = None, pz: int = 0) -> Memory:
        """Given a size, holds a pattern. Unregistered bytes lie on either side."""
        data = pattern(content, self.used + 1) if isinstance(content, int) else content
        address = self.arena + self.used + 64
        self.used += 128 + len(data) + -len(data) % 64
        handles, _ = self.call("lmr", pz or self.pz, address, max(len(data), 1),
                               Right.LOCAL | (self.rights if rights is None else rights))
        memory = Memory(self, address, len(data), *handles)
        memory.write(data)
        return memory

    def all_memory(self) -> bytes:
        return Memory(self, self.arena, self.used).read()

    def heap(self) -> int:
        return self.create("heap")

    def post_shared(self, srq: int, inbox: Memory, cookie: int = 0) -> None:
        self.call("post", srq, Op.SRQ_RECV, cookie, 0, inbox.address, inbox.size, inbox.local_key)

    def poll(self, evd: int, seconds: float) -> Optional[Event]:
        try:
            numbers, data = self.call("wait", evd, int(seconds * 1e6))
        except Refused as refusal:
            same(refusal.args[0], "DAT_TIMEOUT_EXPIRED")
            return None
        return Event(Kind(numbers[0]), data, *numbers[1:])

    def wait(self, evd: int) -> Event:
        event = self.poll(evd, MAX_WAIT)
        if not event:
            raise AssertionError(f"no event came in {MAX_WAIT} s")
        return event

    def expect_nothing(self, evd: int, seconds: float = MOMENT) -> None:
        same(self.poll(evd, seconds), None)

    def listen(self, qualifier: int = 0) -> int:
        return self.create("listen", self.requests, qualifier)

    def request(self) -> Event:
        return self.wait(self.requests)

    def reject(self, request: Event, data: bytes = b"") -> None:
        self.call("reject", request.handle, data=data)


class Endpoint:
    def __init__(self, owner: Agent, srq: int = 0, reads: int = 8, depth: int = DEPTH) -> None:
        self.owner = owner
        self.handle = owner.create("ep", owner.pz, owner.transfers, owner.connections, srq, reads,
                                   depth)

    def connect(self, address: str, qualifier: int, data: bytes = b"",
                timeout_us: int = FOREVER) -> None:
        self.owner.call("connect", self.handle, qualifier, timeout_us,
                        data=address.encode() + b"\0" + data)

    def accept(self, request: Event, data: bytes = b"") -> None:
        self.owner.call("accept", request.handle, self.handle, data=data)

    def disconnect(self, abrupt: bool = False) -> None:
        self.owner.call("disconnect", self.handle, abrupt)

    def expect(self, *kinds: Kind) -> Event:
        """The adapter's next connection event is for this endpoint, and of one of these kinds."""
        event = self.owner.wait(self.owner.connections)
        holds(event.kind in kinds, f"{event.kind!r}, expected one of {kinds}")
        same(event.handle, self.handle)
        return event

    def post(self, op: Op, local: Memory, remote: Memory | Remote = Remote(), first: int = 0,
             second: int = 0, cookie: int = 0, flags: int = 0) -> None:
        self.owner.call("post", self.handle, op, cookie, flags, local.address, local.size,
                        local.local_key, remote.address, remote.key, first, second)

    def completion(self, status: Status = Status.SUCCESS) -> Event:
        """The adapter's next completion is for this endpoint, and has this status."""
        event = self.owner.wait(self.owner.transfers)
        same((Status(event.status), event.handle), (status, self.handle))
        return event

    def do(self, op: Op, local: Memory, remote: Memory | Remote = Remote(), first: int = 0,
           second: int = 0, flags: int = 0) -> None:
        self.post(op, local, remote, first, second, flags=flags)
        self.completion()

    def receives(self, inbox: Memory, data: bytes) -> Event:
        event = self.completion()
        same(inbox.part(0, event.length).read(), data)
        return event

    def window(self, memory: Memory, rights: Right = Right.READ | Right.WRITE) -> Memory:
        key = self.owner.create("window", self.owner.pz, self.handle, memory.lmr, memory.address,
                                memory.size, memory.local_key, rights)
        event = self.owner.wait(self.owner.transfers)
        same((event.kind, event.status), (Kind.BOUND, Status.SUCCESS))
        return replace(memory, key=key)


def join(client: Endpoint, server: Endpoint, qualifier: int = 0, address: str = "") -> None:
    """Connects two agents, and checks the private data each way."""
    qualifier = qualifier or server.owner.listen()
    client.connect(address or server.owner.address, qualifier, b"from the client")
    request = server.owner.request()
    same((request.cookie, request.data), (qualifier, b"from the client"))
    server.accept(request, b"from the server")
    same(client.expect(Kind.ESTABLISHED).data, b"from the server")
    server.expect(Kind.ESTABLISHED)
