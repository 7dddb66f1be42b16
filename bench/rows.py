# SPDX-License-Identifier: BSD-2-Clause
"""What is compared with what."""

from dataclasses import dataclass, replace
from enum import Enum

from contenders import Contender, Datperf, Dtestcm, Libfabric, Limit, Put, Threads, Ucx, Wake

KIB = 1 << 10
MIB = 1 << 20


class Unit(Enum):
    LATENCY = "us"
    RATE = "M/s"
    CONNECTIONS = "k/s"
    BANDWIDTH = "GB/s"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: Unit
    size: int
    ours: Contender
    others: list[Contender]
    one_cpu: bool = False
    plot: str = ""  # a key of PLOTS, for the rows of a sweep

    def in_unit(self, microseconds: float) -> float:
        return {Unit.LATENCY: microseconds, Unit.RATE: 1 / microseconds,
                Unit.CONNECTIONS: 1e3 / microseconds,
                Unit.BANDWIDTH: self.size / microseconds / 1e3}[self.unit]


PLOTS = {"latency": "Latency of a send on shm (lower is better)",
         "bandwidth": "Bandwidth of sends on shm (higher is better)"}

CACHE_LINE = Limit("cacheline_latency", "one cache line")
FUTEX = Limit("futex_latency", "futex hand-off")
SEND_STREAM = Datperf("send", "stream")
CLEAR = "security=none crc=off"
BLOCKING = Datperf("send", "latency", "--blocking")


def tcp_rows(suffix: str, parameters: str) -> list[Row]:
    """No other contender encrypts or checksums. libfabric's program only plays ping-pong."""
    latency, stream = (Datperf("send", test, provider="tcp", parameters=parameters)
                       for test in ("latency", "stream"))
    clear = [replace(stream, parameters=CLEAR, label=f"anydapl, {CLEAR}")] * (parameters != CLEAR)
    how = parameters or "TLS"
    return [
        Row(f"tcp-latency{suffix}", f"8-byte send, {how}", Unit.LATENCY, 8, latency,
            [Ucx("tag_lat", "tcp"), Libfabric("tcp", "msg", 30_000),
             Limit("tcp_spin_latency", "spinning on a socket")]),
        Row(f"tcp-rate{suffix}", f"8-byte sends, {how}", Unit.RATE, 8, stream,
            [Ucx("tag_bw", "tcp"), Limit("tcp_8", "a bare socket, one send each")]),
        Row(f"tcp-1m{suffix}", f"1 MiB sends, {how}", Unit.BANDWIDTH, MIB, stream,
            [Ucx("tag_bw", "tcp"), Limit("tcp_1m", "a bare socket"), *clear]),
        Row(f"tcp-1m-latency{suffix}", f"1 MiB send, {how}", Unit.LATENCY, MIB, latency,
            [Ucx("tag_lat", "tcp"), Libfabric("tcp", "msg", 500)]),
    ]


ROWS = [
    Row("shm-latency", "8-byte send", Unit.LATENCY, 8, Datperf("send", "latency"),
        [Ucx("tag_lat"), Ucx("ucp_am_lat"), Libfabric("shm", "rdm", 500_000), CACHE_LINE]),
    Row("shm-rate", "8-byte sends", Unit.RATE, 8, SEND_STREAM, [Ucx("tag_bw")]),
    Row("shm-4k", "4 KiB sends", Unit.BANDWIDTH, 4 * KIB, SEND_STREAM, [Ucx("tag_bw")]),
    Row("shm-64k", "64 KiB sends", Unit.BANDWIDTH, 64 * KIB, SEND_STREAM,
        [Ucx("tag_bw"), Limit("cma_64k", "process_vm_writev")]),
    Row("shm-1m", "1 MiB sends", Unit.BANDWIDTH, MIB, SEND_STREAM,
        [Ucx("tag_bw"), Limit("cma_1m", "process_vm_writev"),
         Limit("cma_split_1m", "each end copying half")]),
    Row("shm-1m-copy", "1 MiB sends without cross-memory attach", Unit.BANDWIDTH, MIB,
        Datperf("send", "stream", parameters="single_copy=off"), [Ucx("tag_bw", "posix,self")]),
    Row("shm-write-latency", "8-byte write to the heap", Unit.LATENCY, 8,
        Datperf("write", "latency"), [Limit("cma_latency", "process_vm_writev")]),
    Row("shm-alloc-latency", "8-byte write to dat_ext_mem_alloc memory", Unit.LATENCY, 8,
        Datperf("write", "latency", "--memory=adapter"), [Ucx("ucp_put_lat"), CACHE_LINE]),
    # The target sleeps, as that of the limit does.
    Row("shm-alloc-1m", "1 MiB writes to dat_ext_mem_alloc memory", Unit.BANDWIDTH, MIB,
        Datperf("write", "stream", "--memory=adapter --blocking"),
        [Ucx("ucp_put_bw"), Limit("memcpy_1m", "memcpy")]),
    Row("shm-blocking", "8-byte send, blocking", Unit.LATENCY, 8, BLOCKING, [FUTEX]),
    Row("shm-one-cpu", "8-byte send, blocking, both ends on one CPU", Unit.LATENCY, 8, BLOCKING,
        [FUTEX], one_cpu=True),
    Row("shm-idle", "8-byte send among 1,000 idle connections", Unit.LATENCY, 8,
        Datperf("send", "latency", "--idle=1000"),
        [Datperf("send", "latency", label="anydapl, one connection")]),
    Row("shm-connect", "connections made by dtestcm", Unit.CONNECTIONS, 0, Dtestcm("shm"), []),

    *(Row(f"{provider}-threads", "8-byte sends of two threads with their own endpoints and EVDs",
          Unit.RATE, 8, Threads(provider, "shared"), [Threads(provider, "separate")])
      for provider in ("shm", "tcp")),

    Row("rma-put", "4 KiB put on shm, one at a time, to a target that makes no call", Unit.LATENCY,
        4 * KIB, Put("rma", "absent", 1), [Put("dat", "absent", 1)]),
    Row("rma-put-stream", "4 KiB put on shm, 32 at a time, to a target that waits", Unit.LATENCY,
        4 * KIB, Put("rma", "waiting", 32), [Put("dat", "waiting", 32)]),

    *(Row(f"{provider}-wake-{op}", f"8-byte {op} whose target has just stopped polling",
          Unit.LATENCY, 8, Wake(provider, op), [])
      for provider in ("shm", "tcp") for op in ("read", "write")),

    *(Row(f"sweep-latency-{1 << power}", f"{1 << power}-byte send on shm", Unit.LATENCY,
          1 << power, Datperf("send", "latency"), [Ucx("tag_lat")], plot="latency")
      for power in range(25)),
    *(Row(f"sweep-stream-{1 << power}", f"{1 << power}-byte sends on shm", Unit.BANDWIDTH,
          1 << power, SEND_STREAM, [Ucx("tag_bw")], plot="bandwidth") for power in range(25)),

    *tcp_rows("", ""),
    Row("tcp-connect", "connections made by dtestcm, TLS", Unit.CONNECTIONS, 0, Dtestcm("tcp"), []),
    *tcp_rows("-none", CLEAR),
    *tcp_rows("-crc", "security=none"),
]
