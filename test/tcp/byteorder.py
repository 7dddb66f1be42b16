# SPDX-License-Identifier: BSD-2-Clause
"""A native agent and a big-endian one, which the command in BIG_ENDIAN_AGENT starts."""

import os
import shlex

import exchange
from agent import LOOPBACK, Agent, Endpoint, join
from cases import add, main, same


def talk(parameters: str, native_serves: bool) -> None:
    native = Agent(parameters)
    foreign = Agent(parameters, command=shlex.split(os.environ["BIG_ENDIAN_AGENT"]))
    same((native.byte_order, foreign.byte_order), ("little", "big"))
    client, server = map(Endpoint, (foreign, native) if native_serves else (native, foreign))
    join(client, server)
    exchange.everything(client, server)
    exchange.part(client, server)


for setting in "security=tls", "security=none crc=on", "security=none crc=off":
    add(f"little-endian server, {setting}", talk, f"{LOOPBACK} {setting}", True)
    add(f"big-endian server, {setting}", talk, f"{LOOPBACK} {setting}", False)

main()
