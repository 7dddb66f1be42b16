# SPDX-License-Identifier: BSD-2-Clause
"""Captures the loopback traffic of the test's own network, and has tshark decode it."""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

from agent import LOOPBACK
from cases import MAX_WAIT, cleanup, holds, need_namespace, need_tools


class Sniffer:
    def __init__(self) -> None:
        need_namespace()
        need_tools("dumpcap", "tshark")
        self.file = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "wire.pcap"
        with self.file.open("wb") as output:
            self.process = cleanup.enter_context(subprocess.Popen(
                ["dumpcap", "-q", "-P", "-B", "32", "-i", "lo", "-w", "-"], stdout=output,
                stderr=subprocess.PIPE))
        cleanup.callback(self.process.kill)
        self._catch_up(b"the capture starts here")

    def _catch_up(self, mark: bytes) -> None:
        """Returns once the file has all that went before."""
        deadline = time.monotonic() + MAX_WAIT
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind((LOOPBACK, 9))  # the discard port
            while mark not in self.file.read_bytes():
                if self.process.poll() is not None:
                    raise AssertionError(self.process.communicate()[1].decode())
                holds(time.monotonic() < deadline, "dumpcap captures nothing")
                sock.sendto(mark, sock.getsockname())
                time.sleep(0.05)

    def stop(self) -> None:
        self._catch_up(b"the capture ends here")
        self.process.terminate()
        self.process.communicate()

    def tshark(self, *options: str) -> str:
        """Disable the dissectors of protocols above iWARP, which would flag arbitrary payloads as
        malformed.
        """
        return subprocess.run(
            ["tshark", "-n", "-r", str(self.file), "-o", "tcp.try_heuristic_first:TRUE",
             "-o", "tcp.reassemble_out_of_order:TRUE", "--disable-protocol", "rpcordma",
             "--disable-protocol", "smb_direct", *options],
            capture_output=True, text=True, errors="replace", check=True).stdout

    def values(self, field: str, condition: str = "tcp") -> list[int]:
        text = self.tshark("-Y", f"{field} && {condition}", "-T", "fields", "-e", field)
        return [int(value, 0) for value in text.replace(",", " ").split()]
