"""Runs a matrix of loads on Apache Kafka, on Bobbin and on a bare loop, and judges the targets."""

import argparse
import dataclasses
import itertools
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.harness import TARGET, kafka_classpath, kafka_version

from .. import machine, site
from ..tls import certificates
from . import plots, procedure, report, results, volumes
from .limits import limits_in
from .plan import Plan
from .pool import Pool
from .results import BOBBIN, COLUMNS, FLUSHING, KAFKAS, LIMITS, Result, Results
from .rows import ROWS, Load, Row, random_rows

# A run's own bytes, and what the topics of earlier runs may still hold.
_DISK_FACTOR = 2


def _parse_arguments() -> argparse.Namespace:
    parser = site.new_parser("benches.matrix", __doc__)
    axes = dict.fromkeys(row.axis for row in ROWS)
    parser.epilog = f"Axes: {', '.join(axes)}, random. Rows: {', '.join(r.name for r in ROWS)}."
    add = parser.add_argument
    add("--rows", nargs="+", metavar="NAME", help="rows or axes; without this, all")
    add("--random", type=int, default=0, metavar="N", help="so many random combinations too")
    add("--seed", type=int, default=1, help="for those")
    add("--columns", nargs="*", choices=COLUMNS, help="to measure: all, or with --reuse bobbin")
    add("--reuse", type=Path, metavar="FILE", help="has the figures of the other columns and rows")
    add("--runs", type=site.count, default=3, help="at the top rate")
    add("--seconds", type=site.positive, default=2, help="the measured length of such a run")
    add("--latency-runs", type=int, default=3, help="at each steady rate; 0 leaves latency out")
    add("--latency-seconds", type=site.positive, default=3, help="the length of such a run")
    add("--latency-on", choices=["both", "better"], default="both", help="of Kafka's settings")
    add("--ramp", type=site.positive, default=0.5, help="unmeasured seconds before each run")
    add(
        "--jvm-warm-up",
        nargs=2,
        type=site.positive,
        default=[90, 240],
        metavar=("LEAST", "MOST"),
        help="seconds; in between, it ends when the rate stops climbing",
    )
    add("--tuned-heap", default="2G", help="for the tuned Kafka")
    add("--run-gb", type=site.positive, default=4, help="a run ends when it has written this much")
    add("--warm-memory", type=site.spare_gibibytes, default="6", help="GiB for the page cache")
    add("--librdkafka", type=Path, default=Path("/usr"), help="holds its include/ and lib/")
    add("--ext4-dir", type=Path, help="for that row, instead of a loop device")
    add("--xfs-dir", type=Path, help="for that row, instead of a loop device")
    add("--plots", type=Path, metavar="DIR", help="also sweep three loads, and draw them there")
    stamp = time.strftime("%Y%m%d-%H%M%S")
    add("--json", type=Path, default=TARGET / f"matrix-{stamp}.json", help="takes every figure")
    args = parser.parse_args()

    if args.columns is None:
        args.columns = [BOBBIN] if args.reuse else list(COLUMNS)
    if FLUSHING in args.columns and not set(KAFKAS) & set(args.columns):
        parser.error(f"{FLUSHING} runs on {' and '.join(KAFKAS)}, so it needs one of them")
    if args.random < 0 or args.latency_runs < 0:
        parser.error("--random and --latency-runs cannot be negative")
    if args.jvm_warm_up[0] > args.jvm_warm_up[1]:
        parser.error("--jvm-warm-up takes the least time first")
    for kind in ("ext4", "xfs"):
        if directory := getattr(args, f"{kind}_dir"):
            if not directory.is_dir() or volumes.kind_of(directory) != kind:
                parser.error(f"{directory} is not a directory on {kind}")
            setattr(args, f"{kind}_dir", directory.resolve())
    return args


def _chosen(args: argparse.Namespace, known: Results) -> list[Result]:
    """Earlier figures of a row whose load has changed since are dropped."""
    earlier = [each.row for each in known.rows.values() if each.row.axis == "random"]
    drawn = itertools.islice(random_rows(args.seed), args.random)
    rows: dict[str, Row] = {row.name: row for row in (*ROWS, *earlier, *drawn)}
    if unknown := set(args.rows or ()) - rows.keys() - {row.axis for row in rows.values()}:
        sys.exit(f"error: no row or axis is called {', '.join(sorted(unknown))}; see --help")
    chosen = []
    for row in rows.values():
        if args.rows is None or {row.name, row.axis} & set(args.rows):
            if row.name in known.rows and known.rows[row.name].row.load == row.load:
                known.rows[row.name].row = row
            elif args.columns:
                known.rows[row.name] = Result(row)
            else:
                continue
            chosen.append(known.rows[row.name])
    return chosen


def _measure_setup(
    plan: Plan, args: argparse.Namespace, known: Results, rows: Sequence[Result]
) -> None:
    """All these rows have the same number of nodes."""
    loads = [each.row.load for each in rows]
    with ExitStack() as stack:
        tls = stack.enter_context(certificates(plan)) if any(each.tls for each in loads) else None
        pool = stack.enter_context(closing(Pool(plan, loads[0].replicas, tls, known.warm_ups)))
        for column in (each for each in (*KAFKAS, BOBBIN) if each in plan.columns):
            # Each row reports it.
            with suppress(*site.FAILURES):
                pool.get(column)
        # Only now, or the JVMs' heaps would take it. Bobbin fills the page cache only for readers.
        if set(KAFKAS) & set(plan.columns) or any(each.reads or each.background for each in loads):
            stack.enter_context(machine.warm_free_memory(args.warm_memory << 30))
        has_limits = LIMITS in plan.columns
        limits = stack.enter_context(limits_in(plan, plan.data_dir)) if has_limits else None
        twins: dict[Load, Result] = {}
        for result in rows:
            began, steady = time.monotonic(), procedure.steady_load(result.row.load)
            result.forget(plan.columns)
            try:
                procedure.measure(plan, pool, limits, result, twins.get(steady))
            except site.FAILURES as error:
                result.errors |= dict.fromkeys(plan.columns, str(error))
            if not result.errors:
                twins.setdefault(steady, result)
            result.seconds = time.monotonic() - began
            print(f"{result.row.name} took {result.seconds:.0f} s", file=sys.stderr)
            known.save(args.json)


def _measure(args: argparse.Namespace, known: Results, chosen: Sequence[Result]) -> None:
    args.json.parent.mkdir(parents=True, exist_ok=True)
    if set(KAFKAS) & set(args.columns) or any(each.row.load.client == "java" for each in chosen):
        kafka_classpath()
    where = vars(site.prepare(args, _DISK_FACTOR * args.run_gb))
    options = {each.name for each in dataclasses.fields(Plan)} - where.keys()
    plan = Plan(**where, **{name: getattr(args, name) for name in options})
    known.runs.append(vars(args))
    for result in chosen:
        result.skipped = procedure.obstacle(plan, result.row.load) or ""
    known.save(args.json)
    print(f"the figures go to {args.json}", file=sys.stderr)
    possible = [each for each in chosen if not each.skipped]
    for nodes in sorted({each.row.load.replicas for each in possible}):
        _measure_setup(plan, args, known, [r for r in possible if r.row.load.replicas == nodes])


def _main() -> None:
    args = _parse_arguments()
    known = Results(machine.describe(), kafka_version())
    if args.reuse:
        try:
            known = results.load(args.reuse)
        except ValueError as error:
            sys.exit(f"error: {error}")
    chosen = _chosen(args, known)
    if args.columns:
        _measure(args, known, chosen)
    print(report.render(known, chosen), flush=True)
    for result in chosen:
        if args.plots and result.sweeps:
            plots.draw(args.binary.resolve() if args.binary else site.build(), result, args.plots)


if __name__ == "__main__":
    site.run_to_end(_main)
