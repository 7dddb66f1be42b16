# SPDX-License-Identifier: BSD-2-Clause
"""A relay on loopback for one connection, which records what passes and can alter it."""

import socket
import threading
from contextlib import suppress
from typing import Callable, Iterator

from agent import LOOPBACK
from cases import MAX_WAIT, cleanup

MIDDLE = "127.0.0.2"
CLIENT, SERVER = 0, 1
HEADER = 5  # of a TLS record

# Takes a record's number and bytes, and returns what to pass on.
Edit = Callable[[int, bytes], bytes]


class Cut(Exception):
    """Raised by an edit: the stream ends after the bytes that are its argument."""


def flipped(data: bytes, at: int) -> bytes:
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def _records(source: socket.socket) -> Iterator[bytes]:
    with source.makefile("rb", 1 << 18) as stream:
        while len(header := stream.read(HEADER)) == HEADER:
            yield header + stream.read(int.from_bytes(header[3:], "big"))


class Relay:
    """Both ends see it at MIDDLE. `edits` and `seen` are indexed by the sender."""

    def __init__(self, target: int, tls: bool = True, keeps: bool = True) -> None:
        self.edits: list[Edit] = [lambda _, record: record] * 2
        self.seen: tuple[list[bytes], list[bytes]] = [], []
        self._tls, self._keeps = tls, keeps
        self._sockets = [socket.create_server((MIDDLE, 0))]
        self.port = self._sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._serve, args=(target,), daemon=True)
        self._thread.start()
        cleanup.callback(self._stop)

    def _serve(self, target: int) -> None:
        with suppress(OSError):
            ends = [self._sockets[0].accept()[0],
                    socket.create_connection((LOOPBACK, target), source_address=(MIDDLE, 0))]
            self._sockets += ends
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            back = threading.Thread(target=self._pass, args=(SERVER, *ends[::-1]), daemon=True)
            back.start()
            self._pass(CLIENT, *ends)
            back.join()

    def _pass(self, sender: int, source: socket.socket, sink: socket.socket) -> None:
        pieces = _records(source) if self._tls else iter(lambda: source.recv(1 << 16), b"")
        with suppress(OSError):
            try:
                for number, piece in enumerate(pieces):
                    if self._keeps:
                        self.seen[sender].append(piece)
                    sink.sendall(self.edits[sender](number, piece))
            except Cut as cut:
                sink.sendall(cut.args[0])
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _stop(self) -> None:
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._thread.join(MAX_WAIT)
        for end in self._sockets:
            end.close()


class Tap:
    """Gets the datagrams for an endpoint that was resolved through a relay, and sends it any."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._socket = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.settimeout(MAX_WAIT)
        self._socket.bind((MIDDLE, port))

    def take(self) -> bytes:
        return self._socket.recv(1 << 16)

    def give(self, *datagrams: bytes) -> None:
        for datagram in datagrams:
            self._socket.sendto(datagram, (LOOPBACK, self._port))
