# SPDX-License-Identifier: BSD-2-Clause
"""Wireshark's reading of every operation between two adapters."""

import re

import exchange
from agent import SOLICITED, Agent, Endpoint, Kind, Op, Remote, join
from cases import case, holds, main, same
from iwarp import Opcode
from sniffer import Sniffer


def every_operation(client: Agent, server: Agent) -> None:
    """On two connections, after one that is rejected. The last ends in a Terminate."""
    qualifier = server.listen()
    near = Endpoint(client)
    near.connect(server.address, qualifier, b"knock")
    server.reject(server.request(), b"no room")
    near.expect(Kind.PEER_REJECTED)

    near, far = Endpoint(client), Endpoint(server)
    join(near, far, qualifier)
    exchange.everything(near, far)
    exchange.immediate(near, far, SOLICITED)
    exchange.invalidation(near, far, SOLICITED)
    far.post(Op.RECV, server.memory(8))
    near.do(Op.SEND, client.memory(8), flags=SOLICITED)
    far.completion()
    exchange.part(near, far)

    near, far = Endpoint(client), Endpoint(server)
    join(near, far, qualifier)
    near.post(Op.READ, client.memory(8), Remote(1, 0))
    near.expect(Kind.BROKEN)
    far.expect(Kind.BROKEN)


@case("tshark decodes every operation, with good CRCs and nothing malformed")
def decodes() -> None:
    sniffer = Sniffer()
    every_operation(Agent(), Agent())
    sniffer.stop()

    text = sniffer.tshark("-V", "-O", "iwarp_mpa,iwarp_ddp_rdmap", "-Y", "tcp.len > 0")
    same(re.findall(r".*(?:Malformed|Bad CRC32).*", text), [])
    same((text.count("Request frame header"), text.count("Reply frame header")), (3, 3))
    opcodes = [int(code, 16) for code in re.findall(r"= OpCode: .*\((0x\w+)\)", text)]
    same(set(opcodes), set(Opcode))
    same(text.count("Good CRC32"), len(opcodes))

    # No part of the traffic was passed over: each size went each way by three operations.
    carried = sum(map(int, re.findall(r"ULPDU length: (\d+)", text)))
    holds(carried > 6 * sum(exchange.SIZES) + 14 * len(opcodes), f"only {carried} bytes decoded")
    holds("Invalid STag" in text, "the Terminate's cause is not shown")
    print(f"# {len(opcodes)} frames, {carried} bytes")


main()
