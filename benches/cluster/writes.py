"""Writes to three replicas as fast as they go, for a long time, and counts what that upsets."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from ..loads import BATCHES, Figure
from ..machine import allowed_on
from ..measure import COLD_START_FACTOR, Figures
from .rig import ClusterLoad, Rig, Setup

_PARTITIONS = 16

# Keeps a run of any length within about 5 GB, and a second's worth of writes.
_SHORT_LIVED = {
    "segment.bytes": str(32 << 20),
    "retention.bytes": str(64 << 20),
    "file.delete.delay.ms": "100",
}
_SAMPLE_INTERVAL_S = 1
_JVM_WARM_UP_S = 12


def _warm_up(rig: Rig, topic: str) -> None:
    """Three JVMs that share a CPU leave their compilers almost none of it, so they get all."""
    pids = [node.pid for node in rig.cluster.nodes.values() if rig.is_kafka]
    seconds = _JVM_WARM_UP_S if rig.is_kafka else rig.plan.seconds / COLD_START_FACTOR
    with allowed_on(pids, rig.plan.cpus):
        for _ in range(rig.plan.warm_up_runs * COLD_START_FACTOR):
            run = rig.client(topic, f"produce {BATCHES} --duration {seconds} --no-verify")
            print(f"warm-up: MB/s {run.figures()['mb_per_s']:,.2f}", file=sys.stderr)


def _saturated(rig: Rig) -> Iterator[Figures]:
    cluster, topic = rig.cluster, rig.create(_PARTITIONS, _SHORT_LIVED)
    _warm_up(rig, topic)

    def epochs() -> tuple[int, int]:
        partitions = cluster.topology().partitions()
        return cluster.quorum().epoch, sum(each.leader_epoch for each in partitions)

    before, began, degraded = epochs(), time.monotonic(), 0
    load = f"produce {BATCHES} --duration {rig.plan.saturated_seconds} --no-verify"
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(rig.client, topic, load)
        while wait([running], _SAMPLE_INTERVAL_S).not_done:
            degraded += not all(each.is_whole for each in cluster.topology().partitions())
    after = epochs()
    figures = running.result().figures() | {
        "minutes": (time.monotonic() - began) / 60,
        "quorum_elections": after[0] - before[0],
        "partition_elections": after[1] - before[1],
        "degraded_s": degraded * _SAMPLE_INTERVAL_S,
    }
    rig.delete(topic)
    yield figures


SATURATED = ClusterLoad(
    "saturated",
    "3 replicas, saturated",
    (
        Figure("minutes", "minutes"),
        Figure("mb_per_s", "MB/s"),
        Figure("quorum_elections", "elections in the quorum", max_value=0),
        Figure("partition_elections", "new leader epochs of partitions", max_value=0),
        Figure("degraded_s", "with a replica out of sync, s"),
    ),
    setup=Setup.BUSY,
    run=_saturated,
    is_long=True,
)
