# SPDX-License-Identifier: BSD-2-Clause
"""Hosts made of network namespaces, and the links between them."""

import subprocess
import time

from agent import Agent, agent_command
from cases import MAX_WAIT, Skip, cleanup, holds, need_namespace, need_tools

NEAR, FAR = "192.0.2.1", "192.0.2.2"


class Host:
    """Its namespace lasts as long as a process that waits for the end of its input."""

    def __init__(self) -> None:
        need_namespace()
        need_tools("ip", "nsenter", "ss")
        holder = cleanup.enter_context(subprocess.Popen(
            ["unshare", "-n", "sh", "-c", "echo ready && exec cat"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        holds(holder.stdout and holder.stdout.readline(), "cannot make a second namespace")
        self.pid = holder.pid
        self.enter = ["nsenter", "-t", str(self.pid), "-n"]
        self.run("ip link set lo up")

    def run(self, command: str) -> str:
        return subprocess.run([*self.enter, *command.split()], stdout=subprocess.PIPE, text=True,
                              check=True).stdout

    def need(self, command: str, lack: str) -> None:
        """Runs a command that the kernel may have no support for."""
        try:
            self.run(command)
        except subprocess.CalledProcessError:
            raise Skip(lack) from None

    def agent(self, parameters: str, provider: str = "tcp") -> Agent:
        return Agent(parameters, provider, [*self.enter, *agent_command()], clear=False)

    def connections(self) -> list[list[str]]:
        """The local and the remote address of each TCP connection."""
        return [[end.rpartition(":")[0].strip("[]").removeprefix("::ffff:")
                 for end in line.split()[2:4]]
                for line in self.run("ss -Htn state established").splitlines()]

    def drop_input(self, link: str = "wire0") -> None:
        """Silently, so that no sender learns of it."""
        need_tools("nft")
        self.need("nft add table inet cut ; "
                  "add chain inet cut input { type filter hook input priority 0 ; } ; "
                  f"add rule inet cut input iifname {link} drop", "the kernel has no nftables")


def connect(one: Host, its_address: str, other: Host, other_address: str,
            link: str = "wire0") -> None:
    one.need(f"ip link add {link} type veth peer name {link} netns {other.pid}",
             "the kernel has no veth")
    for host, address in (one, its_address), (other, other_address):
        host.run(f"ip address add {address}/24 dev {link}")
        host.run(f"ip link set {link} up")
    deadline = time.monotonic() + MAX_WAIT
    while not all("state UP" in host.run(f"ip link show {link}") for host in (one, other)):
        holds(time.monotonic() < deadline, f"{link} does not come up")
        time.sleep(0.02)


def two_hosts() -> tuple[Host, Host]:
    near, far = Host(), Host()
    connect(near, NEAR, far, FAR)
    return near, far
