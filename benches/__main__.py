"""Compares Kafka and Bobbin in what the matrix leaves out: groups, admin, faults and more."""

import argparse
import dataclasses
import itertools
import json
import subprocess
import sys
from pathlib import Path

from tests.harness import REPOSITORY, TARGET, Network, kafka_classpath, kafka_version

from . import machine, site, table
from .cluster import CLUSTER_LOADS, measure_cluster
from .cluster.rig import Setup
from .loads import STARTUP
from .measure import Figures, Plan, measure_start
from .scenarios import SCENARIOS, measure_scenarios
from .scenarios.transactions import TRANSACTION_SCENARIOS
from .tls import RECONNECTS, measure_reconnects

_LOADS = {STARTUP.name: STARTUP, **SCENARIOS, **CLUSTER_LOADS, RECONNECTS.name: RECONNECTS}
_SETS = {
    "node": [STARTUP.name, *SCENARIOS],
    "exactly-once": [load.name for load in TRANSACTION_SCENARIOS],
    "cluster": [name for name, load in CLUSTER_LOADS.items() if not load.is_long],
}
_BROKERS = ["kafka", "bobbin"]

# Rises when a field of the JSON goes away or changes its meaning.
_FORMAT_VERSION = 1

# For the load that stores most.
_DISK_GB = 8


def _parse_arguments() -> argparse.Namespace:
    parser = site.new_parser("benches", __doc__)
    add = parser.add_argument
    add("--loads", nargs="+", choices=[*_SETS, *_LOADS], default=["node"], help="what to run")
    add("--brokers", nargs="+", choices=_BROKERS, default=_BROKERS, help="on what, in this order")
    add("--runs", type=site.count, default=5, help="measured runs of each load")
    add("--warm-up-runs", type=int, default=4, help="discarded runs, tripled for the first load")
    add("--seconds", type=site.positive, default=3, help="the measured length of a run")
    add("--saturated-seconds", type=site.positive, default=600, help="the length of `saturated`")
    add("--warm-memory", type=site.spare_gibibytes, default="6", help="GiB for the page cache")
    add("--json", type=Path, default=TARGET / "benchmark.json", help="where every figure goes")
    args = parser.parse_args()

    args.loads = [name for each in args.loads for name in _SETS.get(each, [each])]
    if _faulty(args.loads) and (obstacle := Network.obstacle()):
        parser.error(f"cannot run {', '.join(_faulty(args.loads))}: {obstacle}")
    if args.warm_up_runs < 0:
        parser.error("--warm-up-runs cannot be negative")
    # Bobbin writes past the page cache.
    if "kafka" not in args.brokers:
        args.warm_memory = 0
    if len(args.broker_cpus) > 1:
        parser.error("these loads are for a broker with one CPU")
    return args


def _faulty(names: list[str]) -> list[str]:
    return [n for n in names if n in CLUSTER_LOADS and CLUSTER_LOADS[n].setup is Setup.FAULTY]


def _compare(args: argparse.Namespace) -> None:
    args.json.parent.mkdir(parents=True, exist_ok=True)
    if _faulty(args.loads):
        # For the Java and librdkafka producers.
        subprocess.run([REPOSITORY / "tests" / "interop" / "install"], check=True)
    if "kafka" in args.brokers or _faulty(args.loads):
        kafka_classpath()
    plan = Plan(
        **vars(site.prepare(args, _DISK_GB)),
        runs=args.runs,
        warm_up_runs=args.warm_up_runs,
        seconds=args.seconds,
        saturated_seconds=args.saturated_seconds,
    )

    loads = [_LOADS[name] for name in dict.fromkeys(args.loads)]
    scenarios = [SCENARIOS[load.name] for load in loads if load.name in SCENARIOS]
    on_cluster = [CLUSTER_LOADS[load.name] for load in loads if load.name in CLUSTER_LOADS]
    runs: dict[str, dict[str, list[Figures]]] = {load.name: {} for load in loads}
    if args.warm_memory:
        print(f"touching {args.warm_memory} GiB of free memory", file=sys.stderr)
    with machine.warm_free_memory(args.warm_memory << 30):
        for broker in args.brokers:
            for load, figures in itertools.chain(
                measure_start(plan, broker) if STARTUP in loads else (),
                measure_scenarios(plan, broker, scenarios),
                measure_reconnects(plan, broker) if RECONNECTS in loads else (),
                measure_cluster(plan, broker, on_cluster),
            ):
                runs[load.name].setdefault(broker, []).append(figures)

    rows = [row for load in loads for row in table.rows(load, runs[load.name])]
    print(f"Kafka {kafka_version()}; {machine.describe()}.")
    print(f"Medians and ranges; runs: up to {plan.runs}, of {plan.seconds:g} s each.\n")
    print(table.markdown(rows))
    results = {
        "version": _FORMAT_VERSION,
        "kafka": kafka_version(),
        "machine": machine.describe(),
        "options": vars(args),
        "rows": [dataclasses.asdict(row) for row in rows],
        "runs": runs,
    }
    args.json.write_text(json.dumps(results, indent=2, default=str) + "\n")


if __name__ == "__main__":
    site.run_to_end(lambda: _compare(_parse_arguments()))
