# SPDX-License-Identifier: BSD-2-Clause
"""The rows of the benchmark: what each compares, and its targets."""

from dataclasses import dataclass, field, replace
from enum import Enum

from contenders import Contender, Datperf, Dtestcm, Libfabric, Limit, Put, Ranks, Threads, Ucx, Wake

KIB = 1 << 10
MIB = 1 << 20


class Unit(Enum):
    LATENCY = "us"
    RATE = "M/s"
    CONNECTIONS = "k/s"
    BANDWIDTH = "GB/s"


@dataclass(frozen=True)
class Target:
    """anydapl's figure is no worse than `ratio` times the other's, plus `plus`."""

    ratio: float
    plus: float = 0


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: Unit
    size: int
    ours: Contender
    targets: dict[Contender, Target] = field(default_factory=dict)
    others: list[Contender] = field(default_factory=list)  # compared, with no target
    limit: float = 0  # a target for the figure itself
    one_cpu: bool = False
    plot: str = ""  # a key of PLOTS, for the rows of a sweep

    @property
    def lower_is_better(self) -> bool:
        return self.unit is Unit.LATENCY

    def in_unit(self, microseconds: float) -> float:
        return {Unit.LATENCY: microseconds, Unit.RATE: 1 / microseconds,
                Unit.CONNECTIONS: 1e3 / microseconds,
                Unit.BANDWIDTH: self.size / microseconds / 1e3}[self.unit]


PLOTS = {"latency": "Latency of a send on shm (lower is better)",
         "bandwidth": "Bandwidth of sends on shm (higher is better)"}

CACHE_LINE = Limit("cacheline_latency", "one cache line")
CMA = Limit("cma_latency", "process_vm_writev")
FUTEX = Limit("futex_latency", "futex hand-off")
SEND_LATENCY = Datperf("send", "latency")
SEND_STREAM = Datperf("send", "stream")
BLOCKING = Datperf("send", "latency", "--blocking")
CLEAR = "security=none crc=off"


def tcp_rows(suffix: str, parameters: str, latency_ratio: float) -> list[Row]:
    """No other contender encrypts or checksums. fi_pingpong has no stream."""
    latency, stream = (Datperf("send", test, provider="tcp", parameters=parameters)
                       for test in ("latency", "stream"))
    clear = [replace(stream, parameters=CLEAR, label=f"anydapl, {CLEAR}")] * (parameters != CLEAR)
    ucx_latency, ucx_stream = Ucx("tag_lat", "tcp"), Ucx("tag_bw", "tcp")
    libfabric = Libfabric("tcp", "msg")
    how = parameters or "TLS"
    return [
        Row(f"tcp-latency{suffix}", f"8-byte send, {how}", Unit.LATENCY, 8, latency,
            {ucx_latency: Target(latency_ratio), libfabric: Target(latency_ratio)},
            [Limit("tcp_spin_latency", "spinning on a socket")]),
        Row(f"tcp-rate{suffix}", f"8-byte sends, {how}", Unit.RATE, 8, stream,
            others=[ucx_stream, Limit("tcp_8", "a bare socket, one send each")]),
        Row(f"tcp-1m{suffix}", f"1 MiB sends, {how}", Unit.BANDWIDTH, MIB, stream,
            {ucx_stream: Target(1.5)}, [Limit("tcp_1m", "a bare socket"), *clear]),
        Row(f"tcp-1m-latency{suffix}", f"1 MiB send, {how}", Unit.LATENCY, MIB, latency,
            others=[ucx_latency, libfabric]),
    ]


def alternating_rows(provider: str) -> list[Row]:
    polling = Datperf("send", "latency", provider=provider, label="anydapl, polling send")
    return [Row(f"{provider}-alternate-{op}",
                f"8-byte {op} to a program that spins one time in eight, and otherwise polls",
                Unit.LATENCY, 8, Datperf(op, "latency", "--wait=alternating", provider),
                others=[polling])
            for op in ("send", "write")]


def ofi_rows(fabric: str, latency_target: Target) -> list[Row]:
    """fi_pingpong's bandwidth is that of a ping-pong, so ours is too."""
    ours = Datperf("send", "latency", provider="ofi", parameters=f"provider={fabric}")
    theirs = Libfabric(fabric, "rdm")
    return [
        Row(f"ofi-{fabric}-latency", f"8-byte send on libfabric's {fabric}", Unit.LATENCY, 8, ours,
            {theirs: latency_target}),
        Row(f"ofi-{fabric}-1m", f"1 MiB ping-pong on libfabric's {fabric}", Unit.BANDWIDTH, MIB,
            ours, {theirs: Target(0.7)}),
    ]


ROWS = [
    Row("shm-latency", "8-byte send", Unit.LATENCY, 8, SEND_LATENCY,
        {Ucx("tag_lat"): Target(0.9), Ucx("ucp_am_lat"): Target(0.9)},
        [Libfabric("shm", "rdm"), CACHE_LINE]),
    Row("shm-rate", "8-byte sends", Unit.RATE, 8, SEND_STREAM, {Ucx("tag_bw"): Target(1.5)}),
    Row("shm-rate-credits", "8-byte sends, with a credit returned for every 64", Unit.RATE, 8,
        Datperf("send", "stream", "--credits --window=64"), {Ucx("tag_bw"): Target(1.5)}),
    Row("shm-4k", "4 KiB sends", Unit.BANDWIDTH, 4 * KIB, SEND_STREAM,
        {Ucx("tag_bw"): Target(1.25)}),
    Row("shm-64k", "64 KiB sends", Unit.BANDWIDTH, 64 * KIB, SEND_STREAM,
        {Ucx("tag_bw"): Target(1.5)}, [Limit("cma_64k", "process_vm_writev")]),
    Row("shm-1m", "1 MiB sends", Unit.BANDWIDTH, MIB, SEND_STREAM, {Ucx("tag_bw"): Target(1.5)},
        [Limit("cma_1m", "process_vm_writev"), Limit("cma_split_1m", "each end copying half")]),
    Row("shm-1m-copy", "1 MiB sends without cross-memory attach", Unit.BANDWIDTH, MIB,
        Datperf("send", "stream", parameters="single_copy=off"),
        others=[Ucx("tag_bw", "posix,self")]),
    Row("shm-write-latency", "8-byte write to the heap", Unit.LATENCY, 8,
        Datperf("write", "latency"), others=[CMA]),
    Row("shm-passive-4k", "4 KiB writes to the heap of a sleeping target", Unit.BANDWIDTH, 4 * KIB,
        Datperf("write", "stream", "--passive"), {Ucx("tag_bw"): Target(0.5)},
        [Limit("cma_4k", "process_vm_writev")]),
    Row("shm-alloc-latency", "8-byte write to dat_ext_mem_alloc memory", Unit.LATENCY, 8,
        Datperf("write", "latency", "--memory=adapter"), others=[Ucx("ucp_put_lat"), CACHE_LINE]),
    # The target sleeps, as that of the limit does.
    Row("shm-alloc-1m", "1 MiB writes to dat_ext_mem_alloc memory", Unit.BANDWIDTH, MIB,
        Datperf("write", "stream", "--memory=adapter --blocking"),
        others=[Ucx("ucp_put_bw"), Limit("memcpy_1m", "memcpy")]),
    Row("shm-blocking", "8-byte send, blocking", Unit.LATENCY, 8, BLOCKING, others=[FUTEX]),
    Row("shm-one-cpu", "8-byte send, blocking, both ends on one CPU", Unit.LATENCY, 8, BLOCKING,
        others=[FUTEX], one_cpu=True),
    Row("shm-idle", "8-byte send among 1,000 idle connections", Unit.LATENCY, 8,
        Datperf("send", "latency", "--idle=1000"),
        others=[replace(SEND_LATENCY, label="anydapl, one connection")]),
    Row("shm-connect", "connections made by dtestcm", Unit.CONNECTIONS, 0, Dtestcm("shm")),

    Row("shm-spin-send", "8-byte send to a program that spins, with no spare CPU", Unit.LATENCY, 8,
        Datperf("send", "latency", "--wait=spinning"), {CMA: Target(1.5)}),
    Row("shm-spin-write", "8-byte write to a program that spins, with no spare CPU", Unit.LATENCY,
        8, Datperf("write", "latency", "--wait=spinning"), others=[CMA]),
    *(Row(f"tcp-spin-{op}", f"8-byte {op} to a program that spins, with no spare CPU",
          Unit.LATENCY, 8, Datperf(op, "latency", "--wait=spinning", "tcp"),
          {Datperf("send", "latency", provider="tcp", label="anydapl, polling send"): Target(5)})
      for op in ("send", "write")),
    *alternating_rows("shm"),
    *alternating_rows("tcp"),

    *(Row(f"shm-allreduce-{ranks}", f"8-byte allreduce among {ranks} polling processes on two CPUs",
          Unit.LATENCY, 8, Ranks("allreduce", ranks), limit=limit)
      for ranks, limit in ((4, 50), (8, 200))),
    Row("shm-alltoall-64", "CPU time for each 8-byte send among 64 waiting processes", Unit.LATENCY,
        8, Ranks("alltoall", 64), {Ranks("alltoall", 6): Target(2)}),
    *(Row(f"{provider}-threads", "8-byte sends of two threads with their own endpoints and EVDs",
          Unit.RATE, 8, Threads(provider, "shared"), {Threads(provider, "separate"): Target(0.9)})
      for provider in ("shm", "tcp")),

    Row("rma-put", "4 KiB put on shm, one at a time, to a target that makes no call", Unit.LATENCY,
        4 * KIB, Put("rma", "absent", 1), others=[Put("dat", "absent", 1)]),
    Row("rma-put-stream", "4 KiB put on shm, 32 at a time, to a target that waits", Unit.LATENCY,
        4 * KIB, Put("rma", "waiting", 32), others=[Put("dat", "waiting", 32)]),

    *(Row(f"{provider}-wake-{op}", f"8-byte {op} whose target has just stopped polling",
          Unit.LATENCY, 8, Wake(provider, op))
      for provider in ("shm", "tcp") for op in ("read", "write")),

    *(Row(f"sweep-latency-{1 << power}", f"{1 << power}-byte send on shm", Unit.LATENCY,
          1 << power, SEND_LATENCY, others=[Ucx("tag_lat")], plot="latency")
      for power in range(25)),
    *(Row(f"sweep-stream-{1 << power}", f"{1 << power}-byte sends on shm", Unit.BANDWIDTH,
          1 << power, SEND_STREAM, others=[Ucx("tag_bw")], plot="bandwidth")
      for power in range(25)),

    *tcp_rows("", "", latency_ratio=1.15),
    Row("tcp-connect", "connections made by dtestcm, TLS", Unit.CONNECTIONS, 0, Dtestcm("tcp")),
    *tcp_rows("-none", CLEAR, latency_ratio=0.95),
    *tcp_rows("-crc", "security=none", latency_ratio=0.95),

    *ofi_rows("tcp", Target(1.2)),
    *ofi_rows("shm", Target(1, plus=0.3)),
]
