# SPDX-License-Identifier: BSD-2-Clause
"""Users with homes and keys of their own, and their agents under TLS."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

from agent import LOOPBACK, Agent, Endpoint, Event, Kind, Op, agent_command
from cases import MAX_WAIT, Skip, cleanup, holds, need_tools, same

KEY = bytes(range(32)).hex()
FINGERPRINT = "630dcd2966c43366"
OTHER_KEY = bytes(range(1, 33)).hex()
OTHER_UID = 64123  # a user with no account
ROUTING_HEADER = 40


def become_other_user() -> list[str]:
    """Keeps the right to open any file, since that user may be unable to read the build."""
    need_tools("setpriv")
    command = ["setpriv", f"--reuid={OTHER_UID}", f"--regid={OTHER_UID}", "--clear-groups",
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

    def __init__(self, key: str = "", other_user: bool = False) -> None:
        self.become = become_other_user() if other_user else []
        self.home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.key = self.home / ".config/anydapl/key"
        self.variables = {"HOME": str(self.home)}
        if key:
            write_key(self.key, f"{key}\n".encode())

    def command(self, *words: str) -> list[str]:
        return [*self.become, "env", "-u", "XDG_CONFIG_HOME",
                *(f"{name}={value}" for name, value in self.variables.items()), *words]

    def agent(self, provider: str = "tcp", parameters: str = "security=tls") -> Agent:
        return Agent(f"{LOOPBACK} {parameters}", provider, self.command(*agent_command()))

    def files(self) -> list[Path]:
        return [path for path in self.home.rglob("*") if not path.is_dir()]


def until(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + MAX_WAIT
    while not condition():
        holds(time.monotonic() < deadline, complaint)
        time.sleep(0.005)


def says_once(dat: Agent, *phrases: str) -> None:
    """Checks that the agent's log is one line, with all of these phrases."""
    until(dat.log, "nothing was printed")
    lines = dat.log().splitlines()
    holds(len(lines) == 1 and all(phrase in lines[0] for phrase in phrases),
          f"{lines}, expected one line with {phrases}")


def descriptors(dat: Agent) -> int:
    return len(os.listdir(f"/proc/{dat.process.pid}/fd"))


class Port(Endpoint):
    """A datagram endpoint. A route is the event by which it has learnt of a peer."""

    def __init__(self, owner: Agent) -> None:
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


def send_both_ways(client: Port, server: Port, routes: tuple[Event, Event]) -> None:
    client.send(routes[0], b"question")
    same(server.take(), b"question")
    server.send(routes[1], b"answer")
    same(client.take(), b"answer")
