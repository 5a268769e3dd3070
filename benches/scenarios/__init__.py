"""The loads that are more than one run of `bobbin bench`: groups, cleaning, admin, transactions."""

from collections.abc import Iterator, Sequence

from ..loads import Load
from ..measure import Figures, Plan, log_run, started
from .admin import ADMIN, TOPICS
from .cleaning import CLEANING_LATENCY, COMPACTION
from .connections import IDLE_CONNECTIONS
from .groups import COMMITS, HEARTBEAT_MS, SETTLING
from .scenario import Bench, Scenario
from .transactions import TRANSACTION_SCENARIOS

_OTHERS = (COMMITS, COMPACTION, CLEANING_LATENCY, TOPICS, SETTLING, ADMIN, IDLE_CONNECTIONS)
SCENARIOS = {each.name: each for each in (*_OTHERS, *TRANSACTION_SCENARIOS)}

# For both brokers, so that the figures show work and not the wait for a timer.
_SETTINGS = {
    "log.cleaner.backoff.ms": "100",
    "log.retention.check.interval.ms": "500",
    "add.partitions.to.txn.retry.backoff.ms": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": str(HEARTBEAT_MS),
    "group.consumer.min.heartbeat.interval.ms": str(HEARTBEAT_MS),
}


def measure_scenarios(
    plan: Plan, name: str, scenarios: Sequence[Scenario]
) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run on the broker called `name`."""
    if not scenarios:
        return
    with started(plan, name, _SETTINGS) as broker:
        for scenario in scenarios:
            warm_ups = scenario.warm_ups if plan.warm_up_runs else 0
            runs = min(plan.runs, scenario.max_runs)
            for run, figures in enumerate(
                scenario.run(Bench(plan, broker), warm_ups + runs), -warm_ups
            ):
                log_run(name, scenario, "warm-up" if run < 0 else f"run {run + 1}", figures)
                if run >= 0:
                    yield scenario, figures
