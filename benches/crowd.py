"""1,000 clients that connect at once, log in with TLS and SCRAM, leave, and do so again."""

import asyncio
import base64
import functools
import hashlib
import hmac
import os
import secrets
import select
import ssl
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

from tests.harness import HOST, REPOSITORY
from tests.harness.protocol import RefusedError

_CLIENTS = 1000
_WAVE_TIMEOUT_S = 60
_USER, _PASSWORD, _MECHANISM = "crowd", "crowd-secret", "SCRAM-SHA-256"
_SASL_HANDSHAKE, _SASL_AUTHENTICATE = 17, 36

BROKER_SETTINGS = {
    "sasl.enabled.mechanisms": _MECHANISM,
    f"listener.name.sasl_ssl.{_MECHANISM.lower()}.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
    # With Kafka's 50, the kernel would spread the crowd over many seconds.
    "socket.listen.backlog.size": "1024",
}
CREATE_USER = (
    *("--alter", "--entity-type", "users", "--entity-name", _USER),
    *("--add-config", f"{_MECHANISM}=[password={_PASSWORD}]"),
)


@dataclass
class Logins:
    """Known once the crowd has stopped."""

    per_second: float = 0


@contextmanager
def reconnecting(port: int, authority: Path) -> Iterator[Logins]:
    """The crowd is a process, which stops when its input is closed.

    Where Linux schedules by session, it would have the weight of ours whatever its own priority,
    and could hold up the kernel threads that finish a broker's writes. So it gets its own.
    """
    logins = Logins()
    command = [sys.executable, "-m", __name__, str(port), str(authority)]
    with subprocess.Popen(
        command, cwd=REPOSITORY, stdin=PIPE, stdout=PIPE, start_new_session=True
    ) as crowd:
        assert crowd.stdout
        try:
            crowd.stdout.readline()
            yield logins
            rate, _ = crowd.communicate()
        except BaseException:
            crowd.kill()
            raise
    if crowd.returncode != 0:
        raise subprocess.CalledProcessError(crowd.returncode, command)
    logins.per_second = float(rate)


async def _waves(port: int, authority: str) -> None:
    """Prints an empty line when it begins, and its rate at the end."""
    context = ssl.create_default_context(cafile=authority)
    # It shares its CPU with the producer whose latency is measured, and must not delay that.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    print(flush=True)
    began, count = time.monotonic(), 0
    while not select.select([sys.stdin], [], [], 0)[0]:
        async with asyncio.timeout(_WAVE_TIMEOUT_S):
            await asyncio.gather(*(_log_in(port, context) for _ in range(_CLIENTS)))
        count += _CLIENTS
    print(count / (time.monotonic() - began))


async def _log_in(port: int, context: ssl.SSLContext) -> None:
    reader, writer = await asyncio.open_connection(HOST, port, ssl=context)

    async def call(key: int, version: int, body: bytes) -> bytes:
        request = struct.pack(">hhih", key, version, 0, 0) + body
        writer.write(_sized(request))
        reply = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
        if code := int.from_bytes(reply[4:6]):
            raise RefusedError(code)
        return reply[6:]

    async def exchange(token: str) -> str:
        reply = await call(_SASL_AUTHENTICATE, 0, _sized(token.encode()))
        message_bytes = max(0, int.from_bytes(reply[:2], signed=True))
        return reply[2 + message_bytes + 4 :].decode()

    try:
        await call(_SASL_HANDSHAKE, 1, len(_MECHANISM).to_bytes(2) + _MECHANISM.encode())
        first = f"n={_USER},r={secrets.token_hex(12)}"
        challenge = await exchange(f"n,,{first}")
        fields = dict(field.split("=", 1) for field in challenge.split(","))
        last = f"c=biws,r={fields['r']}"
        key = _client_key(fields["s"], int(fields["i"]))
        signed = f"{first},{challenge},{last}".encode()
        signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
        proof = bytes(a ^ b for a, b in zip(key, signature, strict=True))
        await exchange(f"{last},p={base64.b64encode(proof).decode()}")
    finally:
        writer.transport.abort()


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


@functools.cache
def _client_key(salt: str, iterations: int) -> bytes:
    salted = hashlib.pbkdf2_hmac("sha256", _PASSWORD.encode(), base64.b64decode(salt), iterations)
    return hmac.digest(salted, b"Client Key", "sha256")


if __name__ == "__main__":
    asyncio.run(_waves(int(sys.argv[1]), sys.argv[2]))
