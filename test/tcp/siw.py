# SPDX-License-Identifier: BSD-2-Clause
"""The tcp provider with Debian's libdaplofa on the kernel's Soft-iWARP. Runs in the test guest."""

import exchange
from agent import Agent, Endpoint, Kind, Op, Right, join
from cases import add, main, same

ADDRESS = "198.51.100.1"


def agents(crc: str, we_serve: bool) -> tuple[Agent, Agent]:
    """The client and the server."""
    ours = Agent(f"{ADDRESS} crc={crc} immed=emulated")
    theirs = Agent("iwarp0 0", "ofa", rights=Right.READ | Right.WRITE)
    return (theirs, ours) if we_serve else (ours, theirs)


def transfers(crc: str, we_serve: bool) -> None:
    """The client sends first, as it must when Soft-iWARP connects."""
    client, server = map(Endpoint, agents(crc, we_serve))
    join(client, server, server.owner.listen(20_000 + 2 * (crc == "on") + we_serve))
    exchange.transfers(client, server)
    exchange.transfers(server, client)

    ours, theirs = (server, client) if we_serve else (client, server)
    inbox, target = theirs.owner.memory(4), theirs.owner.memory(4)
    theirs.post(Op.RECV, inbox)
    ours.do(Op.WRITE_IMMED, ours.owner.memory(b"data"), target, 0x01020304)
    theirs.receives(inbox, b"\1\2\3\4")
    same(target.read(), b"data")
    exchange.part(client, server)


def rejection(we_serve: bool) -> None:
    """At a qualifier too large to be a port."""
    client, server = agents("on", we_serve)
    ep = Endpoint(client)
    ep.connect(ADDRESS, server.listen(0xAFFAB1E + we_serve))
    server.reject(server.request(), b"no room")
    if we_serve:  # libdaplofa on Soft-iWARP reports every rejection as non-peer
        ep.expect(Kind.NON_PEER_REJECTED)
    else:
        same(ep.expect(Kind.PEER_REJECTED).data, b"no room")


for role, serving in ("our server", True), ("our client", False):
    for setting in "on", "off":
        add(f"{role}: checked sends, writes and reads, CRC {setting}", transfers, setting, serving)
    add(f"{role}: a rejection", rejection, serving)

main()
