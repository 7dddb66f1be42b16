# SPDX-License-Identifier: BSD-2-Clause
"""The programs that a row compares. Each measures microseconds a message, as a mean."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Optional, Protocol

TIME_LIMIT_S = 90
WINDOW = 32

Environment = dict[str, str]


class Failed(Exception):
    """A contender gave no figure."""


@dataclass(frozen=True)
class Machine:
    build: Path
    peers: Optional[Path]
    cpus: tuple[int, int]  # the client's and the server's
    seconds: float = 0.3  # about how long a contender that can be told runs

    def peer_environment(self, **settings: str) -> Environment:
        environment = {**os.environ, **settings}
        if self.peers:
            # conda-forge's libfabric comes without programs: the system's load it from here.
            environment["PATH"] = f"{self.peers / 'bin'}{os.pathsep}{environment['PATH']}"
            environment["LD_LIBRARY_PATH"] = str(self.peers / "lib")
        return environment


class Contender(Protocol):
    @property
    def label(self) -> str: ...

    def measure(self, machine: Machine, size: int) -> float: ...


def require(program: str, environment: Environment) -> None:
    if not shutil.which(program, path=environment["PATH"]):
        raise Failed(f"{program} is not installed")


def output_of(command: list[str], environment: Environment) -> str:
    name = Path(command[0]).name
    try:
        result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, errors="replace",
                                timeout=TIME_LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        raise Failed(f"{name} took more than {TIME_LIMIT_S} s") from None
    except OSError as error:
        raise Failed(f"{name}: {error.strerror}") from None
    if result.returncode:
        last_words = (result.stderr or result.stdout).strip().splitlines()[-1:]
        raise Failed(": ".join([f"{name} ended with status {result.returncode}", *last_words]))
    return result.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    """Looks rather than connects, because these servers take only one connection."""
    sockets = (line.split() for table in Path("/proc/net").glob("tcp*")
               for line in table.read_text().splitlines())
    return any(s[1].endswith(f":{port:04X}") and s[3] == "0A" for s in sockets)


def output_of_pair(server: list[str], client: list[str], port: int,
                   environment: Environment) -> str:
    with subprocess.Popen(server, env=environment, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 10
            while not listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Failed(f"no server came of: {' '.join(server)}")
                time.sleep(0.01)
            output = output_of(client, environment)
            process.wait(5)  # lets it remove its files in /dev/shm
            return output
        except subprocess.TimeoutExpired:
            raise Failed(f"the server did not exit: {' '.join(server)}") from None
        finally:
            process.kill()


def figure(output: str, first_field: str, column: int) -> float:
    """The number in `column` of the line that starts with `first_field`."""
    for fields in map(str.split, output.splitlines()):
        if len(fields) > column and fields[0] == first_field and float(fields[column]) > 0:
            return float(fields[column])
    raise Failed(f"no figure in: {output.strip()[-200:]!r}")


@contextmanager
def adapter(machine: Machine, provider: str, parameters: str) -> Iterator[Environment]:
    """An environment in which the adapter "bench" is that provider, on loopback."""
    with tempfile.TemporaryDirectory() as scratch:
        conf = Path(scratch, "dat.conf")
        conf.write_text(f"bench u2.0 threadsafe default libdapl{provider}.so.2 anydapl.2.0 "
                        f'"127.0.0.1 {parameters}" ""\n')
        yield {**os.environ, "DAT_OVERRIDE": str(conf), "XDG_CONFIG_HOME": scratch,
               "LD_LIBRARY_PATH": str(machine.build / ".libs")}


@dataclass(frozen=True)
class Datperf:
    op: str
    test: str
    options: str = ""
    provider: str = "shm"
    parameters: str = ""
    label: str = "anydapl"

    def measure(self, machine: Machine, size: int) -> float:
        with adapter(machine, self.provider, self.parameters) as environment:
            output = output_of(
                [str(machine.build / "datperf"), "bench", "--json", f"--ops={self.op}",
                 f"--tests={self.test}", f"--sizes={size}", f"--duration={machine.seconds}",
                 f"--window={WINDOW}", "--cpus={},{}".format(*machine.cpus),
                 *self.options.split()], environment)
        result = json.loads(output)["results"][0][self.test]
        if self.test == "latency":
            return float(result["mean_us"])
        return 1e6 / float(result["messages_per_s"])


@dataclass(frozen=True)
class Dtestcm:
    """Debian's program, which makes connections one after another."""

    provider: str
    label: str = "anydapl"

    def measure(self, machine: Machine, size: int) -> float:
        with adapter(machine, self.provider, "") as environment:
            require("dtestcm", environment)
            common = ["dtestcm", "-P", "bench", "-c", "500"]
            output = output_of_pair(common, [*common, "-h", "127.0.0.1"], 15828, environment)
        if "ALL 500 CONNECTED" not in output:
            raise Failed(f"dtestcm did not connect: {output.strip()[-200:]!r}")
        return figure(output, "Connections:", 1)


@dataclass(frozen=True)
class Ucx:
    test: str
    transports: str = "sm,self"

    @property
    def label(self) -> str:
        return f"UCX {self.test} ({self.transports})"

    def count(self, machine: Machine, size: int) -> int:
        """It takes no duration, so this is a guess at what fills one."""
        each, bandwidth = (1e-5, 1.5e9) if self.transports == "tcp" else (1e-7, 7e9)
        trips = 3 if self.test.endswith("_lat") else 1
        return max(20, int(machine.seconds / trips / (each + size / bandwidth)))

    def measure(self, machine: Machine, size: int) -> float:
        environment = machine.peer_environment(UCX_TLS=self.transports, UCX_NET_DEVICES="lo",
                                               UCX_WARN_UNUSED_ENV_VARS="n")
        require("ucx_perftest", environment)
        port, count = free_port(), self.count(machine, size)
        common = ["ucx_perftest", "-p", str(port), "-c"]
        window = ["-O", str(WINDOW)] if self.test.endswith("_bw") else []
        output = output_of_pair(
            [*common, str(machine.cpus[1])],
            [*common, str(machine.cpus[0]), "127.0.0.1", "-f", "-t", self.test, "-s", str(size),
             "-n", str(count), "-w", str(count // 10), *window], port, environment)
        # A stream's overall message rate has more digits than its time.
        return 1e6 / figure(output, str(count), 7) if window else figure(output, str(count), 3)


@dataclass(frozen=True)
class Libfabric:
    provider: str
    endpoint: str
    count: int

    @property
    def label(self) -> str:
        return f"libfabric {self.provider}"

    def measure(self, machine: Machine, size: int) -> float:
        environment = machine.peer_environment(FI_TCP_IFACE="lo")
        require("fi_pingpong", environment)
        port = free_port()
        common = ["fi_pingpong", "-p", self.provider, "-e", self.endpoint, "-S", str(size),
                  "-I", str(self.count)]
        output = output_of_pair(
            ["taskset", "-c", str(machine.cpus[1]), *common, "-B", str(port)],
            ["taskset", "-c", str(machine.cpus[0]), *common, "-P", str(port), "127.0.0.1"],
            port, environment)
        return figure(output, f"{size >> 20}m" if size >> 20 else str(size), 6)


@dataclass(frozen=True)
class Limit:
    """A probe of limits.c, which has its own size."""

    probe: str
    label: str

    def measure(self, machine: Machine, size: int) -> float:
        command = [str(machine.build / "bench/limits"), *map(str, machine.cpus), self.probe]
        return figure(output_of(command, dict(os.environ)), self.probe, 1)


@dataclass(frozen=True)
class Put:
    """A run of put.c, whose size is 4 KiB."""

    way: str
    target: str
    window: int

    @property
    def label(self) -> str:
        return {"rma": "dat_rma_put", "dat": "dat_ep_post_rdma_write"}[self.way]

    def measure(self, machine: Machine, size: int) -> float:
        command = [str(machine.build / "bench/put"), *map(str, machine.cpus), self.way,
                   self.target, str(self.window), "200000"]
        environment = {**os.environ, "DAT_OVERRIDE": os.devnull,
                       "LD_LIBRARY_PATH": str(machine.build / ".libs")}
        return figure(output_of(command, environment), self.way, 1)


@dataclass(frozen=True)
class Wake:
    """A run of wake.c, whose figure is a median."""
    provider: str
    op: str
    label: str = "anydapl"

    def measure(self, machine: Machine, size: int) -> float:
        command = [str(machine.build / "bench/wake"), *map(str, machine.cpus), "bench", self.op]
        with adapter(machine, self.provider, "") as environment:
            return figure(output_of(command, environment), self.op, 1)


@dataclass(frozen=True)
class Threads:
    """A run of threads.c."""

    provider: str
    adapters: str

    @property
    def label(self) -> str:
        return "anydapl, " + {"shared": "one adapter", "separate": "two adapters"}[self.adapters]

    def measure(self, machine: Machine, size: int) -> float:
        command = [str(machine.build / "bench/threads"), *map(str, machine.cpus), "bench",
                   self.adapters, str(round(machine.seconds * 1e3))]
        with adapter(machine, self.provider, "") as environment:
            return figure(output_of(command, environment), self.adapters, 1)


@dataclass(frozen=True)
class OtherBuild:
    """One of our own contenders, as another build directory has it."""
    contender: Contender
    build: Path
    label: str = "the other build"

    def measure(self, machine: Machine, size: int) -> float:
        return self.contender.measure(replace(machine, build=self.build), size)


def peer_versions(machine: Machine) -> dict[str, str]:
    """Of the libraries that get loaded, which need not be those of the programs."""
    def version(command: list[str], *prefixes: str) -> str:
        environment = machine.peer_environment()
        try:
            require(command[0], environment)
            lines = output_of(command, environment).splitlines()
        except Failed as error:
            return f"missing ({error})"
        return next((line.removeprefix(prefix).split()[0] for line in lines
                     for prefix in prefixes if line.startswith(prefix)), "of unknown version")

    return {"UCX": version(["ucx_info", "-v"], "# Library version:", "# Version"),
            "libfabric": version(["fi_info", "--version"], "libfabric:")}
