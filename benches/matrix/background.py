"""What goes on beside a load: retention, compaction, a backlog's reader or a replica's copying."""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType

from tests.harness import requests
from tests.harness.protocol import RefusedError, call, wait_for

from ..client import launched
from ..machine import give_way
from ..measure import calm_disk
from .rows import Load
from .servers import Server

_SEGMENT_BYTES = str(8 << 20)

# Each partition gets all keys, and their last records fill a quarter of a segment.
_LIVE_BYTES = 2 << 20

_OLD_PARTITIONS = 4
_OLD_RECORD_BYTES = 1000
_SHORTEST_PASS_S = 0.05

# NO_REASSIGNMENT_IN_PROGRESS
_NOTHING_TO_CANCEL = 85


@dataclass
class Work:
    """What was done during a run. `fetched_bytes` is the part that a client got."""

    bytes: int = 0
    fetched_bytes: int = 0
    client_cpu_seconds: float = 0


class Background:
    """Nothing. One with `settings` for the load's topic works by shrinking that."""

    settings: Mapping[str, str] = MappingProxyType({})

    def __init__(self, server: Server) -> None:
        self.server = server
        self.topics: list[str] = []

    def options(self, load: Load) -> str:
        """For the load's producers."""
        return ""

    def prepare(self, size: int) -> None:
        """May store `size` bytes, in `topics`."""

    @contextmanager
    def running(self, seconds: float) -> Iterator[Work]:
        yield Work()


class _Retention(Background):
    settings = MappingProxyType(
        {"segment.bytes": _SEGMENT_BYTES, "retention.bytes": _SEGMENT_BYTES}
    )


class _Compaction(Background):
    settings = MappingProxyType({"segment.bytes": _SEGMENT_BYTES, "cleanup.policy": "compact"})

    def options(self, load: Load) -> str:
        return f"--keys {_LIVE_BYTES // load.record_bytes}" + " --key-size 16" * (not load.keyed)


class _WithOldRecords(Background):
    def prepare(self, size: int) -> None:
        self.topics.append(self.server.create_on_first_node(_OLD_PARTITIONS))
        load = f"produce --record-size {_OLD_RECORD_BYTES} --batch-size 262144 --no-verify"
        self.server.bench(self.topics[0], f"{load} --records {size // _OLD_RECORD_BYTES}")


class _Backlog(_WithOldRecords):
    """Read from its start again and again, each time from the disk."""

    @contextmanager
    def running(self, seconds: float) -> Iterator[Work]:
        work = Work()
        with ThreadPoolExecutor(1, initializer=give_way) as thread:
            draining = thread.submit(self._drain, work, time.monotonic() + seconds)
            yield work
            draining.result()

    def _drain(self, work: Work, deadline: float) -> None:
        node, topic = self.server.nodes[0], self.topics[0]
        while deadline - time.monotonic() > _SHORTEST_PASS_S:
            for segment in node.data_dir.glob(f"{topic}-*/*.log"):
                with segment.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            load = f"consume --duration {max(deadline - time.monotonic(), _SHORTEST_PASS_S)}"
            with launched(self.server.site, node, topic, load) as client:
                report = client.report()
            work.bytes = work.fetched_bytes = work.bytes + report["consume"]["whole_run"]["bytes"]
            work.client_cpu_seconds += report["whole_run"]["client_cpu_seconds"]


class _CatchUp(_WithOldRecords):
    """The second node gets new replicas of the old records, and loses them after the run."""

    @contextmanager
    def running(self, seconds: float) -> Iterator[Work]:
        work, size = Work(), self._size()
        self._assign(1, 2)
        yield work
        work.bytes = self._size() - size
        # Kafka never completes a move that removes a replica which is still being added.
        self._assign()
        self._assign(1)
        copies = self.server.nodes[1].data_dir
        wait_for(lambda: not any(copies.glob(f"{self.topics[0]}-*")), "the copies to go")
        calm_disk()

    def _size(self) -> int:
        return self.server.stored_bytes(self.topics[0])

    def _assign(self, *nodes: int) -> None:
        reply = call(
            self.server.address, requests.reassign(self.topics[0], range(_OLD_PARTITIONS), nodes)
        )
        reply.skip("CVCV")
        for _ in range(_OLD_PARTITIONS):
            reply.skip("i")
            if (code := reply.number("h")) not in (0, _NOTHING_TO_CANCEL):
                raise RefusedError(code)
            reply.skip("CV")


BACKGROUNDS: Mapping[str, type[Background]] = {
    "": Background,
    "retention": _Retention,
    "compaction": _Compaction,
    "backlog": _Backlog,
    "catch-up": _CatchUp,
}
