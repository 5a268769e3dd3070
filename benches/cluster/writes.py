"""Writes to three replicas: as fast as they go, at a steady rate, and for a long time."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from .. import disk
from ..loads import BATCHES, LATENCY, Figure, Load
from ..measure import COLD_START_FACTOR, RAMP_S, Figures, calm_disk
from .rig import ClusterLoad, Rig, Setup

_PARTITIONS = 16
_REPLICAS = 3

# Keeps a run of any length within about 5 GB, and a second's worth of writes.
_SHORT_LIVED = {
    "segment.bytes": str(32 << 20),
    "retention.bytes": str(64 << 20),
    "file.delete.delay.ms": "100",
}
_SAMPLE_INTERVAL_S = 1
_JVM_WARM_UP_S = 12


def _run(rig: Rig, load: Load, options: str = "") -> Figures:
    topic = rig.create(_PARTITIONS)
    records = rig.plan.max_run_bytes // _REPLICAS // BATCHES.record_size
    timed = f"--duration {rig.plan.seconds} --warm-up {RAMP_S} --records {records}"
    figures = rig.client(topic, f"produce {load.produce} {timed} {options}").figures()
    rig.delete(topic)
    return figures


def _warm_up(rig: Rig) -> None:
    """With the heaviest load, which gives a JIT compiler most to go on.

    Three JVMs that share a CPU leave their compilers almost none of it, so they get all for now.
    """
    if "writes" in rig.warmed:
        return
    pids = [node.pid for node in rig.cluster.nodes.values() if rig.is_kafka]
    pinned = [os.sched_getaffinity(pid) for pid in pids]
    for pid in pids:
        _pin(pid, os.sched_getaffinity(0))
    topic = rig.create(_PARTITIONS, _SHORT_LIVED)
    seconds = _JVM_WARM_UP_S if rig.is_kafka else rig.plan.seconds / COLD_START_FACTOR
    for _ in range(rig.plan.warm_up_runs * COLD_START_FACTOR):
        load = f"produce {BATCHES.produce} --duration {seconds} --no-verify"
        rate = rig.client(topic, load).figures()["mb_per_s"]
        print(f"warm-up: MB/s {rate:,.2f}", file=sys.stderr)
    rig.delete(topic)
    for pid, cpus in zip(pids, pinned, strict=True):
        _pin(pid, cpus)
    rig.warmed.add("writes")


def _pin(pid: int, cpus: set[int]) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cpus)


def _throughput(rig: Rig) -> Iterator[Figures]:
    _warm_up(rig)
    flushed = disk.flushed_megabytes_per_second(rig.cluster.directory)
    calm_disk()
    for _ in range(rig.plan.runs):
        figures = _run(rig, BATCHES)
        share = 100 * _REPLICAS * figures["mb_per_s"] / flushed
        yield figures | {"disk_mb_per_s": flushed, "disk_percent": share}


def _latency(rig: Rig) -> Iterator[Figures]:
    _warm_up(rig)
    if rig.plan.warm_up_runs:
        _run(rig, LATENCY)
    for _ in range(rig.plan.runs):
        yield _run(rig, LATENCY)


def _saturated(rig: Rig) -> Iterator[Figures]:
    _warm_up(rig)
    cluster, topic = rig.cluster, rig.create(_PARTITIONS, _SHORT_LIVED)

    def epochs() -> tuple[int, int]:
        partitions = cluster.topology().partitions()
        return cluster.quorum().epoch, sum(each.leader_epoch for each in partitions)

    before, began, degraded = epochs(), time.monotonic(), 0
    load = f"produce {BATCHES.produce} --duration {rig.plan.saturated_seconds} --no-verify"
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


REPLICATED = ClusterLoad(
    "replicated",
    "3 replicas, 1 KB records in 16 KB batches",
    (
        Figure("cpu_s_per_gb", "CPU s/GB, all nodes", max_ratio=0.5),
        Figure("mb_per_s", "MB/s", min_ratio=2),
        Figure("disk_percent", "or: 3 times that, % of what the disk flushes", min_value=85),
        Figure("disk_mb_per_s", "the disk flushes, MB/s"),
        Figure("client_cpu_percent", "client's CPU, %"),
    ),
    setup=Setup.BUSY,
    run=_throughput,
)

REPLICATED_LATENCY = ClusterLoad(
    "replicated-latency",
    f"3 replicas, {LATENCY.title}",
    LATENCY.figures,
    setup=Setup.BUSY,
    run=_latency,
)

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
