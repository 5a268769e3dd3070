"""The loads for three nodes: failover, saturation, and the cost of being idle."""

from collections.abc import Iterator, Sequence

from ..loads import Load
from ..measure import Figures, Plan, log_run
from .failover import CUT_OFF, FAILOVER, FAILOVER_MANY
from .idle import IDLE
from .rig import ClusterLoad, started
from .writes import SATURATED

CLUSTER_LOADS = {each.name: each for each in (SATURATED, FAILOVER, CUT_OFF, FAILOVER_MANY, IDLE)}


def measure_cluster(
    plan: Plan, name: str, loads: Sequence[ClusterLoad]
) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run. Loads that need the same setup share a cluster."""
    for setup in dict.fromkeys(load.setup for load in loads):
        with started(plan, name, setup) as rig:
            for load in (each for each in loads if each.setup is setup):
                for run, figures in enumerate(load.run(rig), 1):
                    log_run(name, load, f"run {run}", figures)
                    yield load, figures
