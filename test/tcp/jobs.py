# SPDX-License-Identifier: BSD-2-Clause
"""Programs as a job starts them on a host: with variables of their own, and a scratch home."""

import os
import select
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Sequence

from agent import Agent, Endpoint, agent_command, join
from cases import MAX_WAIT, Skip, cleanup, holds
from hosts import Host

BUILD = Path(os.environ["top_builddir"])

_home = tempfile.TemporaryDirectory()
for _name in list(os.environ):
    if _name.startswith(("ANYDAPL_", "DAPL_", "DAT_", "XDG_CONFIG_HOME")):
        del os.environ[_name]
os.environ.update(HOME=_home.name, DAT_OVERRIDE="/dev/null")


def _env(variables: dict[str, str]) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def rank(host: Host, provider: str, parameters: str = "", wrapper: Sequence[str] = (),
         **variables: str) -> Agent:
    if provider == "ofi":
        if not (BUILD / ".libs/libdaplofi.so.2").exists():
            raise Skip("the ofi provider is not built")
        parameters += " provider=tcp"
    if provider in ("tcp", "auto", "ofi"):
        parameters += " security=tls"
    return Agent(parameters, provider,
                  [*host.enter, *wrapper, *_env(variables), *agent_command()])


def connect_ranks(client: Agent, server: Agent) -> None:
    """As MPI ranks do: the client connects to the address and the qualifier that the server
    publishes.
    """
    join(Endpoint(client), Endpoint(server))


def _tool(host: Host, command: str, variables: dict[str, str]) -> list[str]:
    name, *arguments = command.split()
    if not (BUILD / ".libs" / name).exists():
        raise Skip(f"{name} is not built")
    return [*host.enter, *_env(variables), str(BUILD / ".libs" / name), *arguments]


def run(host: Host, command: str, status: int = 0, **variables: str) -> str:
    """Returns all that a tool prints, or only its JSON."""
    errors = subprocess.DEVNULL if "--json" in command else subprocess.STDOUT
    done = subprocess.run(_tool(host, command, variables), stdout=subprocess.PIPE, text=True,
                          stderr=errors, timeout=2 * MAX_WAIT, check=False)
    holds(done.returncode == status, f"{command}: status {done.returncode}:\n{done.stdout}")
    return done.stdout


def serve(host: Host, command: str, **variables: str) -> None:
    """Starts a tool's server, and waits for its first line."""
    server = cleanup.enter_context(subprocess.Popen(_tool(host, command, variables),
                                                    stdout=subprocess.PIPE))
    cleanup.callback(server.kill)
    holds(select.select([server.stdout], [], [], MAX_WAIT)[0], f"{command} does not start")


def link(one: Host, its_addresses: str, other: Host, other_addresses: str = "",
         name: str = "wire0") -> None:
    """Joins two hosts. Each end gets a list of addresses with their prefix lengths."""
    one.need(f"ip link add {name} type veth peer name {name} netns {other.pid}",
             "the kernel has no veth")
    for host, addresses in (one, its_addresses), (other, other_addresses):
        for address in addresses.split():
            if ":" in address:
                host.need(f"ip address add {address} dev {name} nodad", "the kernel has no IPv6")
            else:
                host.run(f"ip address add {address} dev {name}")
        host.run(f"ip link set {name} up")
    await_link(one, name)
    await_link(other, name)


def await_link(host: Host, name: str) -> None:
    deadline = time.monotonic() + MAX_WAIT
    while "state UP" not in host.run(f"ip link show {name}"):
        holds(time.monotonic() < deadline, f"{name} does not come up")
        time.sleep(0.02)
