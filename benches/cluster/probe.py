"""A client that retries at once, to time when partitions take writes again."""

import struct
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from tests.harness import batches, requests
from tests.harness.protocol import TIMEOUT_S, Connection

_BATCH = batches.batch(b"probe")
_RETRY_S = 0.01

# A partition's part of the reply: its index, the error code, the offset and a time.
_RESULT = struct.Struct(">ihqq")


def write_to_each(addresses: Sequence[str], topic: str, partitions: Collection[int]) -> float:
    """Returns the `time.time()` by which each partition had acknowledged a new record.

    It asks all these brokers, and not for metadata, which is slow with many partitions. Until the
    first success it names one partition only, so that its refusals cost the brokers little.
    """
    pending = set(partitions)
    deadline = time.monotonic() + TIMEOUT_S

    def ask(address: str) -> float:
        latest = 0.0
        with Connection(address) as connection:
            while asked := sorted(pending):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{len(asked)} partitions took no write in {TIMEOUT_S} s")
                asked = asked[:1] if len(asked) == len(partitions) else asked
                reply = connection.call(requests.produce_to_each(topic, asked, _BATCH))
                reply.skip("iSi")
                results = _RESULT.iter_unpack(reply.read(_RESULT.size * len(asked)))
                if stored := {index for index, error, _, _ in results if not error}:
                    latest = time.time()
                    pending.difference_update(stored)
                else:
                    time.sleep(_RETRY_S)
        return latest

    with ThreadPoolExecutor(len(addresses)) as threads:
        return max(threads.map(ask, addresses))
