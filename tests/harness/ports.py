"""Finds free loopback ports."""

import random
import socket

HOST = "127.0.0.1"

# Below Linux's ephemeral range, so that no outgoing connection takes a stopped broker's port.
_FIRST_PORT = 10_000
_END_PORT = 32_768

_handed_out: set[int] = set()


def free_port(count: int = 1, stride: int = 1) -> int:
    """Returns the first of `count` free ports, `stride` apart. None is handed out twice."""
    while True:
        first = random.SystemRandom().randrange(_FIRST_PORT, _END_PORT - count * stride)
        ports = range(first, first + count * stride, stride)
        if _handed_out.isdisjoint(ports) and all(map(_is_free, ports)):
            _handed_out.update(ports)
            return first


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True
