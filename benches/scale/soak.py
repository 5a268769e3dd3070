"""A long mixed load with retention and compaction, and whether anything drifts under it."""

import argparse
import sys
import time
from contextlib import ExitStack
from statistics import median

from tests.harness import Bobbin, requests, topology
from tests.harness.protocol import Connection, call, wait_for

from ..client import launched
from ..machine import open_files, resident_bytes
from ..measure import started_bobbin
from ..site import Site
from ..table import MET, grid

# One that is left out, and then three thirds.
MIN_INTERVALS = 4

_PARTITIONS = 16
_SETTINGS = {"log.retention.check.interval.ms": "1000", "log.cleaner.backoff.ms": "1000"}
_TOPICS = {
    "events": {"segment.bytes": str(32 << 20), "retention.bytes": str(32 << 20)},
    "state": {"segment.bytes": str(4 << 20), "cleanup.policy": "compact"},
}
_LOADS = {
    "events": "e2e --rate 50000 --idempotent --no-verify",
    "state": "produce --rate 5000 --key-size 16 --keys 2000 --connections 1 --no-verify",
}
_GROUP = "soak"
_COMMIT_INTERVAL_S = 0.02
_COMMITS_PER_SAMPLE = 25
_POLL_S = 0.01

# How far the last third's median may be from the first third's, as the least and the most ratio.
_FLAT = {
    "MB/s": (0.98, 1.02),
    "Produce p99, ms": (0, 1.5),
    "End-to-end p99, ms": (0, 1.5),
    "RSS, MB": (0, 1.1),
    "Open files": (0, 1.1),
    "On disk, MB": (0, 1.25),
}


def _interval(site: Site, node: Bobbin, seconds: float) -> list[float]:
    """The figures in `_FLAT`. Its clients are new, so that leaks of connections show too."""
    samples = []
    with ExitStack() as stack:
        clients = [
            stack.enter_context(launched(site, node, topic, f"{load} --duration {seconds}"))
            for topic, load in _LOADS.items()
        ]
        committer = stack.enter_context(Connection(requests.coordinator(node.address, _GROUP)))
        while all(client.process.poll() is None for client in clients):
            samples.append((resident_bytes(node.pid), open_files(node.pid)))
            for _ in range(_COMMITS_PER_SAMPLE):
                commit = requests.offset_commit(
                    _GROUP, "events", range(_PARTITIONS), time.monotonic_ns()
                )
                committer.call(commit)
                time.sleep(_COMMIT_INTERVAL_S)
        reports = [client.report() for client in clients]
    return [
        sum(report["produce"]["megabytes_per_second"] for report in reports),
        reports[0]["produce"]["latency_ms"]["p99"],
        reports[0]["end_to_end_ms"]["p99"],
        max(resident for resident, _ in samples) / 1e6,
        max(files for _, files in samples),
        sum(topology.stored_bytes(node.address, topic) for topic in _TOPICS) / 1e6,
    ]


def measure(site: Site, args: argparse.Namespace) -> str:
    titles, seconds = [f"{title}:" for title in ("Minute", *_FLAT)], args.minutes * 60
    seconds /= args.intervals
    intervals, lines = [], []
    with started_bobbin(site, _SETTINGS) as node:
        for topic, settings in _TOPICS.items():
            call(node.address, requests.create_topic(topic, _PARTITIONS, settings))
            topology.wait_until_served([node.address], topic, _PARTITIONS, _POLL_S)
        coordinator = requests.coordinator(node.address, _GROUP)
        wait_for(lambda: call(coordinator, requests.offset_fetch(_GROUP, "events", [0])), _GROUP)
        for number in range(1, args.intervals + 1):
            intervals.append(_interval(site, node, seconds))
            lines.append([number * seconds / 60, *intervals[-1]])
            print(grid(titles, lines[-1:]).splitlines()[-1], file=sys.stderr)

    # The first interval fills the topics and the caches.
    third, verdicts = (args.intervals - 1) // 3, []
    columns = zip(*intervals[1:], strict=True)
    for (title, (least, most)), values in zip(_FLAT.items(), columns, strict=True):
        first, last = median(values[:third]), median(values[-third:])
        bounds = f"{least:g} to {most:g}" if least else f"≤ {most:g}"
        verdicts.append(
            [title, first, last, last / first, bounds, MET[least <= last / first <= most]]
        )
    thirds = ["Figure", "First third:", "Last third:", "Ratio:", "Flat is", "Met"]
    return f"{grid(titles, lines)}\n\n{grid(thirds, verdicts)}"
