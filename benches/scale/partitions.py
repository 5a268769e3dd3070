"""One node with very many partitions: its memory when idle, and its return after `kill -9`."""

import argparse
import re
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from tests.harness import Bobbin, BrokerError, requests, topology
from tests.harness.protocol import call, wait_for

from ..client import launched, run_bench
from ..machine import precise_process_seconds, resident_bytes
from ..measure import started_bobbin
from ..site import Site
from ..table import MET, grid

_MAX_READY_S = 2
_MAX_IDLE_RSS_MB = 500

# The most that one CreateTopics request may make.
_TOPIC_PARTITIONS = 10_000

_RECORD_BYTES = 1000
_RECORDS_PER_S = 100_000
_MAX_BATCHES_PER_REQUEST = 50

# A partition is settled 30 s after its last append. The node is idle once that work is over, and
# then takes a while to give its spare memory back.
_SETTLE_S = 32
_SHED_S = 21
_PERIOD_S = 1
_IDLE_SHARE = 0.05
_IDLE_HELD_BYTES = 1 << 20
_POLL_S = 0.01

_TITLES = ["Retained, GB:", "Killed", "RSS before, MB:", "Ready after, s:"]
_TITLES += ["All answer after, s:", "RSS then, MB:", "Met"]


@dataclass(frozen=True)
class _Node:
    """`led` has the partitions by topic and address. A restart does not change their cores."""

    site: Site
    node: Bobbin
    led: Mapping[str, Mapping[str, list[int]]]

    def keyed(self, topic: str) -> str:
        """A load that goes over all the topic's partitions in turn."""
        per_request = min(_MAX_BATCHES_PER_REQUEST, *map(len, self.led[topic].values()))
        return (
            f"produce --record-size {_RECORD_BYTES} --key-size 16 --connections 1 --no-verify"
            f" --batches-per-request {per_request} --timeout 120"
        )

    def fill(self, batch_bytes: int, records_each: int) -> None:
        for topic, led in self.led.items():
            records = sum(map(len, led.values())) * records_each
            load = f"{self.keyed(topic)} --batch-size {batch_bytes} --records {records}"
            run_bench(self.site, self.node, topic, load)

    def ends(self) -> dict[tuple[str, int], int]:
        """Waits until every partition answers."""
        ends: dict[tuple[str, int], int] = {}
        for topic, led in self.led.items():
            for address, partitions in led.items():
                ask = partial(topology.end_offsets, address, topic, partitions)
                listed = wait_for(ask, f"the partitions of {topic}", _POLL_S)
                ends |= {(topic, index): offset for index, offset in listed.items()}
        return ends

    def killed_idle(self) -> list[str | float]:
        ends = self.ends()
        time.sleep(_SETTLE_S)

        def is_idle() -> bool:
            before = precise_process_seconds(self.node.pid)
            time.sleep(_PERIOD_S)
            busy = precise_process_seconds(self.node.pid) - before
            # A node that waits for its disk takes no CPU time either, but still has its tails.
            held = re.findall(r"^bobbin_memory_bytes\S* (\d+)$", self.node.metrics(), re.MULTILINE)
            return busy < _IDLE_SHARE * _PERIOD_S and max(map(int, held)) < _IDLE_HELD_BYTES

        wait_for(is_idle, "the node to become idle")
        time.sleep(_SHED_S)
        return self._restart("idle", ends, ExitStack(), _MAX_IDLE_RSS_MB)

    def killed_busy(self, seconds: float) -> list[str | float]:
        before = self.ends()
        with ExitStack() as clients:
            for topic in self.led:
                load = f"{self.keyed(topic)} --batch-size 0 --duration 120"
                load += f" --rate {_RECORDS_PER_S // len(self.led)}"
                clients.enter_context(launched(self.site, self.node, topic, load))
            time.sleep(seconds)

            def all_grown() -> dict[tuple[str, int], int] | None:
                ends = self.ends()
                return ends if all(ends[each] > before[each] for each in ends) else None

            ends = wait_for(all_grown, "a new record in every partition", _PERIOD_S)
            assert ends
            return self._restart("under load", ends, clients, float("inf"))

    def _restart(
        self, state: str, ends: Mapping[tuple[str, int], int], clients: ExitStack, max_rss_mb: float
    ) -> list[str | float]:
        rss_mb, killed = resident_bytes(self.node.pid) / 1e6, time.monotonic()
        self.node.kill()
        clients.close()
        self.node.start()
        ready = time.monotonic() - killed
        found = self.ends()
        answered = time.monotonic() - killed
        if short := sum(found[each] < max(end, 1) for each, end in ends.items()):
            raise BrokerError(f"{short} partitions are empty, or shorter than before the kill")
        line: list[str | float] = [sum(found.values()) * _RECORD_BYTES / 1e9, state, rss_mb]
        line += [ready, answered, resident_bytes(self.node.pid) / 1e6]
        line.append(MET[ready <= _MAX_READY_S and rss_mb <= max_rss_mb])
        print(grid(_TITLES, [line]), file=sys.stderr)
        return line


def measure(site: Site, args: argparse.Namespace) -> str:
    with started_bobbin(site) as node:
        for first in range(0, args.partitions, _TOPIC_PARTITIONS):
            count = min(_TOPIC_PARTITIONS, args.partitions - first)
            call(node.address, requests.create_topic(f"wide{first}", count))
            topology.wait_until_served([node.address], f"wide{first}", count, _POLL_S)
        view = topology.describe(node.address)
        wide = _Node(site, node, {topic: view.by_leader(topic) for topic in view.topics})
        lines = []
        much = max(1, round(args.gigabytes * 1e9 / _RECORD_BYTES / args.partitions))
        for batch_bytes, records_each in ((0, 1), (min(much, 16) * 1024, much)):
            wide.fill(batch_bytes, records_each)
            lines += [wide.killed_idle(), wide.killed_busy(args.seconds)]
    return (
        f"{args.partitions:,} partitions that all have records, timed from `kill -9`. The targets:"
        f" ready within {_MAX_READY_S} s, and {_MAX_IDLE_RSS_MB} MB when idle.\n\n"
        + grid(_TITLES, lines)
    )
