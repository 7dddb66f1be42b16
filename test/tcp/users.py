# SPDX-License-Identifier: BSD-2-Clause
"""Users with homes and keys of their own, and their puppets under TLS."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

from cases import PATIENCE, Skip, cleanup, holds, need_tools, same
from puppet import LOOPBACK, Endpoint, Event, Kind, Op, Puppet, puppet_command

KEY = bytes(range(32)).hex()
FINGERPRINT = "630dcd2966c43366"
OTHER_KEY = bytes(range(1, 33)).hex()
STRANGER = 64123  # a user with no account
ROUTING_HEADER = 40


def become_stranger() -> list[str]:
    """It may still open any file, since the build may be closed to it."""
    need_tools("setpriv")
    command = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups",
               "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL, check=False).returncode:
        raise Skip("only root can become another user")
    return command


def write_key(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o600)


class User:
    """With no key given, the home is empty."""

    def __init__(self, key: str = "", stranger: bool = False) -> None:
        self.become = become_stranger() if stranger else []
        self.home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.key = self.home / ".config/anydapl/key"
        self.variables = {"HOME": str(self.home)}
        if key:
            write_key(self.key, f"{key}\n".encode())

    def command(self, *words: str) -> list[str]:
        return [*self.become, "env", "-u", "XDG_CONFIG_HOME",
                *(f"{name}={value}" for name, value in self.variables.items()), *words]

    def puppet(self, provider: str = "tcp", parameters: str = "security=tls") -> Puppet:
        return Puppet(f"{LOOPBACK} {parameters}", provider, self.command(*puppet_command()))

    def files(self) -> list[Path]:
        return [path for path in self.home.rglob("*") if not path.is_dir()]


def until(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        holds(time.monotonic() < deadline, complaint)
        time.sleep(0.005)


def says_once(dat: Puppet, *phrases: str) -> None:
    """Its log is one line, with all of these."""
    until(dat.log, "nothing was printed")
    lines = dat.log().splitlines()
    holds(len(lines) == 1 and all(phrase in lines[0] for phrase in phrases),
          f"{lines}, expected one line with {phrases}")


def descriptors(dat: Puppet) -> int:
    return len(os.listdir(f"/proc/{dat.process.pid}/fd"))


class Port(Endpoint):
    """A datagram endpoint. A route is the event by which it has learnt of a peer."""

    def __init__(self, owner: Puppet) -> None:
        self.owner = owner
        self.handle = owner.create("datagram_ep", owner.pz, owner.transfers, owner.connections)
        self.inboxes = [owner.memory(ROUTING_HEADER + 256) for _ in range(32)]
        for cookie, inbox in enumerate(self.inboxes):
            self.post(Op.RECV, inbox, cookie=cookie)

    def send(self, route: Event, data: bytes) -> None:
        local = self.owner.memory(data)
        self.owner.call("datagram", self.handle, route.cookie, local.address, local.size,
                        local.local_key)
        self.completion()

    def take(self) -> bytes:
        event = self.completion()
        return self.inboxes[event.cookie].read()[ROUTING_HEADER:event.length]


def resolve(client: Port, server: Port, qualifier: int = 0,
            address: str = LOOPBACK) -> tuple[Event, Event]:
    """The routes to the server and to the client."""
    client.connect(address, qualifier or server.owner.listen(), b"from the client")
    request = server.owner.request()
    same((request.kind, request.data), (Kind.DATAGRAM_REQUEST, b"from the client"))
    server.accept(request, b"from the server")
    there = client.expect(Kind.RESOLVED)
    same(there.data, b"from the server")
    return there, server.expect(Kind.RESOLVED)


def converse(client: Port, server: Port, routes: tuple[Event, Event]) -> None:
    client.send(routes[0], b"question")
    same(server.take(), b"question")
    server.send(routes[1], b"answer")
    same(client.take(), b"answer")
