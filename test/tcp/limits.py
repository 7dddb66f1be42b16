# SPDX-License-Identifier: BSD-2-Clause
"""Under a limit on file sizes, past which the kernel raises a signal that ends the process."""

import json
import os
import resource
import subprocess

import exchange
from agent import LOOPBACK, Agent, Endpoint, Kind, join
from cases import MAX_WAIT, add, case, holds, main, need_tools, same
from users import KEY, Port, User, resolve, says_once, send_both_ways

SMALL = 4096
WARNING = "using tcp in place of shared memory", "ulimit -f"


def limited(size: int) -> User:
    need_tools("prlimit")
    user = User(KEY)
    user.become = ["prlimit", f"--fsize={size}"]
    return user


def limit(dat: Agent, size: int) -> None:
    resource.prlimit(dat.process.pid, resource.RLIMIT_FSIZE, (size, size))


def works(client: Agent, server: Agent) -> None:
    for _ in range(2):
        ends = Endpoint(client), Endpoint(server)
        join(*ends)
        exchange.transfers(*ends, (1000,))
    ports = Port(client), Port(server)
    send_both_ways(*ports, resolve(*ports))


def by_tcp(client_is_limited: bool, server_is_limited: bool) -> None:
    ends = [((limited(SMALL) if is_limited else User(KEY)).agent("auto"), is_limited)
            for is_limited in (client_is_limited, server_is_limited)]
    works(ends[0][0], ends[1][0])
    for dat, is_limited in ends:
        if is_limited:
            says_once(dat, *WARNING)
        else:
            same(dat.log(), "")


add("auto opens and goes by tcp, with a limit at both ends", by_tcp, True, True)
add("auto opens and goes by tcp, with a limit at the client", by_tcp, True, False)
add("auto opens and goes by tcp, with a limit at the server", by_tcp, False, True)


@case("auto goes on to tcp under a limit that was set after it opened")
def late() -> None:
    user = User(KEY)
    client, server = user.agent("auto"), user.agent("auto")
    limit(client, SMALL)
    works(client, server)
    says_once(client, *WARNING)


@case("a key that may not be written fails the connect, and leaves no draft")
def no_room_for_the_key() -> None:
    user = User()
    user.variables["DAPL_DBG_TYPE"] = "0"
    client = Endpoint(user.agent())
    limit(client.owner, 0)
    client.connect(LOOPBACK, User(KEY).agent().listen())
    client.expect(Kind.NON_PEER_REJECTED)
    same(user.files(), [])


@case("datinfo shows that auto opens, and why shm does not")
def shown() -> None:
    def entry(name: str) -> str:
        return subprocess.run(
            limited(0).command("DAT_OVERRIDE=/dev/null",
                               f"{os.environ['top_builddir']}/.libs/datinfo", "--json", name),
            capture_output=True, text=True, timeout=MAX_WAIT, check=False).stdout

    for name, opens in ("auto", True), ("shm", False):
        text = entry(name)
        same(bool(json.loads(text)["entries"][0].get("adapter")), opens)
        holds("ulimit -f" in text, text)


main()
