"""The loads that are more than one run of `bobbin bench`: groups, cleaning, admin, transactions."""

from collections.abc import Iterator, Sequence

from ..loads import Load
from ..measure import Figures, Plan, log_run, started
from .acls import ACLS
from .admin import ADMIN, TOPICS
from .cleaning import CLEANING_LATENCY, COMPACTION
from .connections import IDLE_CONNECTIONS
from .groups import COMMITS, SETTLING
from .metrics import SCRAPES
from .scenario import SETTINGS, Bench, Scenario
from .transactions import TRANSACTION_SCENARIOS

_OTHERS = (
    COMMITS,
    COMPACTION,
    CLEANING_LATENCY,
    TOPICS,
    SETTLING,
    ADMIN,
    IDLE_CONNECTIONS,
    ACLS,
    SCRAPES,
)
SCENARIOS = {each.name: each for each in (*_OTHERS, *TRANSACTION_SCENARIOS)}


def measure_scenarios(
    plan: Plan, name: str, scenarios: Sequence[Scenario]
) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run on the broker called `name`."""
    if not scenarios:
        return
    with started(plan, name, SETTINGS) as broker:
        for scenario in scenarios:
            warm_ups = scenario.warm_ups if plan.warm_up_runs else 0
            runs = min(plan.runs, scenario.max_runs)
            for run, figures in enumerate(
                scenario.run(Bench(plan, broker), warm_ups + runs), -warm_ups
            ):
                log_run(name, scenario, "warm-up" if run < 0 else f"run {run + 1}", figures)
                if run >= 0:
                    yield scenario, figures
