"""What a cluster with many partitions costs when no client is there."""

import time
from collections.abc import Iterator

from ..loads import Figure
from ..machine import process_seconds, resident_bytes
from ..measure import Figures
from .probe import write_to_each
from .rig import ClusterLoad, Rig, Setup

_TOPICS, _PARTITIONS_EACH = 10, 1000

# Both brokers finish with a write half a minute after it: Bobbin settles, and Linux writes back.
_AFTERMATH_S = 35

# The cluster is at rest once a period is no longer much cheaper than the one before.
_PERIOD_S = 5
_STILL_FALLING = 0.8


def _idle(rig: Rig) -> Iterator[Figures]:
    nodes = list(rig.cluster.nodes.values())
    for _ in range(_TOPICS):
        topic = rig.create(_PARTITIONS_EACH)
        write_to_each([node.address for node in nodes], topic, range(_PARTITIONS_EACH))
    rig.cluster.wait_until_whole()
    time.sleep(_AFTERMATH_S)

    def percent_by_node() -> list[float]:
        before = [process_seconds(node.pid) for node in nodes]
        time.sleep(_PERIOD_S)
        used = (process_seconds(node.pid) - then for node, then in zip(nodes, before, strict=True))
        return [100 * seconds / _PERIOD_S for seconds in used]

    previous, percent = percent_by_node(), percent_by_node()
    while sum(percent) < _STILL_FALLING * sum(previous):
        previous, percent = percent, percent_by_node()
    yield {
        "busiest_percent": max(percent),
        "mean_percent": sum(percent) / len(nodes),
        "rss_mb": max(resident_bytes(node.pid) for node in nodes) / 1e6,
    }


IDLE = ClusterLoad(
    "idle",
    f"idle with {_TOPICS * _PARTITIONS_EACH:,} partitions of 3 replicas",
    (
        Figure("busiest_percent", "busiest node, % of a core", max_value=3),
        Figure("mean_percent", "mean of the nodes, % of a core"),
        Figure("rss_mb", "largest RSS, MB"),
    ),
    setup=Setup.QUIET,
    run=_idle,
)
