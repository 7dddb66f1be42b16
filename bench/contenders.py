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
    libraries: Path
    peers: Optional[Path]
    cpus: tuple[int, int]  # the client's and the server's
    seconds: float  # the length of a run, for the contenders that take one

    def program(self, name: str) -> str:
        """Bypasses libtool's wrapper script, which would choose the libraries itself."""
        path = self.build / name
        binary = path.parent / ".libs" / path.name
        return str(binary if binary.is_file() else path)

    def command(self, name: str, *arguments: object) -> list[str]:
        """For the programs in bench/, which all take the two CPUs first."""
        return [self.program(f"bench/{name}"), *map(str, (*self.cpus, *arguments))]

    @property
    def milliseconds(self) -> int:
        return max(1, round(self.seconds * 1e3))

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
        last_lines = (result.stderr or result.stdout).strip().splitlines()[-3:]
        raise Failed(": ".join([f"{name} ended with status {result.returncode}", *last_lines]))
    return result.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    """Reads /proc instead of connecting, because these servers accept only one connection."""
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
                    raise Failed(f"the server did not listen: {' '.join(server)}")
                time.sleep(0.002)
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
    libraries = [machine.libraries]
    if provider == "ofi" and machine.peers:
        libraries.append(machine.peers / "lib")  # the libfabric that fi_pingpong loads
    with tempfile.TemporaryDirectory() as scratch:
        conf = Path(scratch, "dat.conf")
        conf.write_text(f"bench u2.0 threadsafe default libdapl{provider}.so.2 anydapl.2.0 "
                        f'"127.0.0.1 {parameters}" ""\n')
        yield {**os.environ, "DAT_OVERRIDE": str(conf), "XDG_CONFIG_HOME": scratch,
               "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}


def cache_line_time(machine: Machine) -> float:
    return figure(output_of(machine.command("distance"), dict(os.environ)), "distance", 1)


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
                [machine.program("datperf"), "bench", "--json", f"--ops={self.op}",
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
        """It takes no duration, so the count is estimated from one."""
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

    @property
    def label(self) -> str:
        return f"libfabric {self.provider} ({self.endpoint})"

    def count(self, machine: Machine, size: int) -> int:
        """Twice the usual duration, since it has no warm-up and times its own connection set-up."""
        each, bandwidth = (1e-5, 2e9) if self.provider == "tcp" else (4e-7, 8e9)
        return max(20, int(machine.seconds / (each + size / bandwidth)))

    def measure(self, machine: Machine, size: int) -> float:
        environment = machine.peer_environment(FI_TCP_IFACE="lo")
        require("fi_pingpong", environment)
        port = free_port()
        common = ["fi_pingpong", "-p", self.provider, "-e", self.endpoint, "-S", str(size),
                  "-I", str(self.count(machine, size))]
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
        command = machine.command("limits", self.probe)
        return figure(output_of(command, dict(os.environ)), self.probe, 1)


@dataclass(frozen=True)
class Put:
    """A run of put.c, whose size is 4 KiB."""

    api: str
    target: str
    window: int

    @property
    def label(self) -> str:
        return {"rma": "dat_rma_put", "dat": "dat_ep_post_rdma_write"}[self.api]

    def measure(self, machine: Machine, size: int) -> float:
        command = machine.command("put", self.api, self.target, self.window,
                                  500 * machine.milliseconds)
        environment = {**os.environ, "DAT_OVERRIDE": os.devnull,
                       "LD_LIBRARY_PATH": str(machine.libraries)}
        return figure(output_of(command, environment), self.api, 1)


@dataclass(frozen=True)
class Wake:
    """A run of wake.c, whose figure is a median."""

    provider: str
    op: str
    label: str = "anydapl"

    def measure(self, machine: Machine, size: int) -> float:
        # Each round after the first adds 0.2 s.
        command = machine.command("wake", "bench", self.op, 3 + 2 * int(machine.seconds / 0.4))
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
        command = machine.command("threads", "bench", self.adapters, machine.milliseconds)
        with adapter(machine, self.provider, "") as environment:
            return figure(output_of(command, environment), self.adapters, 1)


@dataclass(frozen=True)
class Ranks:
    """A run of ranks.c on shm."""

    operation: str
    count: int

    @property
    def label(self) -> str:
        return f"anydapl, {self.count} processes"

    def measure(self, machine: Machine, size: int) -> float:
        command = machine.command("ranks", "bench", self.operation, self.count,
                                  machine.milliseconds)
        with adapter(machine, "shm", "") as environment:
            return figure(output_of(command, environment), self.operation, 1)


@dataclass(frozen=True)
class OtherBuild:
    """One of our own contenders: the same program, on the libraries of another build."""

    contender: Contender
    build: Path
    label: str = "the other build"

    def measure(self, machine: Machine, size: int) -> float:
        return self.contender.measure(replace(machine, libraries=self.build / ".libs"), size)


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
