"""Stands between clients and a broker, to lose an acknowledgement on purpose."""

import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Self

from tests.harness import HOST
from tests.harness.protocol import read_frame

_PRODUCE = 0


class Relay:
    """Forwards each port in `routes` to a broker's port, until the block ends.

    After `produce_replies` replies to Produce, it sets `lost` and delivers no more replies.
    """

    def __init__(self, routes: Mapping[int, int], produce_replies: float = float("inf")) -> None:
        self.lost = threading.Event()
        self._routes = routes
        self._replies_left = produce_replies
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._acceptors: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._listeners = [socket.create_server((HOST, port)) for port in self._routes]
        for listener, target in zip(self._listeners, self._routes.values(), strict=True):
            self._acceptors.append(_spawn(self._accept, listener, target))
        return self

    def __exit__(self, *_: object) -> None:
        _shut_down(*self._listeners)
        for acceptor in self._acceptors:
            acceptor.join()
        _shut_down(*self._sockets)
        for each in self._listeners + self._sockets:
            each.close()

    def _accept(self, listener: socket.socket, target: int) -> None:
        while True:
            client, _ = listener.accept()
            self._sockets.append(client)
            server = socket.create_connection((HOST, target))
            self._sockets.append(server)
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            produce_ids: set[bytes] = set()
            _spawn(self._forward_requests, client, server, produce_ids)
            _spawn(self._forward_replies, client, server, produce_ids)

    def _forward_requests(
        self, client: socket.socket, server: socket.socket, produce_ids: set[bytes]
    ) -> None:
        while True:
            request = read_frame(client)
            if int.from_bytes(request[4:6]) == _PRODUCE:
                produce_ids.add(request[8:12])
            server.sendall(request)

    def _forward_replies(
        self, client: socket.socket, server: socket.socket, produce_ids: set[bytes]
    ) -> None:
        try:
            while True:
                reply = read_frame(server)
                with self._lock:
                    self._replies_left -= reply[4:8] in produce_ids
                    if self._replies_left < 0:
                        self.lost.set()
                if not self.lost.is_set():
                    client.sendall(reply)
        finally:
            _shut_down(client)


def _spawn(work: Callable[..., None], *args: object) -> threading.Thread:
    def until_a_socket_ends() -> None:
        with contextlib.suppress(OSError):
            work(*args)

    thread = threading.Thread(target=until_a_socket_ends, daemon=True)
    thread.start()
    return thread


def _shut_down(*sockets: socket.socket) -> None:
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
