"""Whether cores share anything: the cost of a GB on two of them, and the messages between them."""

import argparse
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, median

from tests.harness import Bobbin, BrokerError

from ..client import run_bench
from ..machine import precise_process_seconds
from ..measure import RAMP_S, started_bobbin
from ..site import Site, cpu_list
from ..table import MET, grid, median_and_range

_MAX_COST_DIFFERENCE = 0.1

# Far below one, which is what a broker needs that hands batches from core to core.
_MAX_WAKES_PER_REQUEST = 0.001

# For each core. The last is the one whose cost is taken.
_RECORDS_PER_S = (1_000, 10_000, 100_000)
_PARTITIONS = 16

_WAKES = "bobbin_cross_core_wakes_total"


def _load(cores: int, records_per_s: int, seconds: float) -> str:
    return (
        f"e2e --partitions {_PARTITIONS * cores} --rate {records_per_s * cores}"
        f" --duration {seconds} --warm-up {RAMP_S} --no-verify"
    )


def _cost(site: Site, cpus: Sequence[int], seconds: float) -> float:
    site = replace(site, broker_cpus=cpus)
    with started_bobbin(site) as node:
        load = _load(len(cpus), _RECORDS_PER_S[-1], seconds)
        # The first run touches the node's memory and its journal.
        run_bench(site, node, "shared", load)
        # The machine's busy time is sampled, which is too coarse for a tenth.
        before = precise_process_seconds(node.pid)
        produced = run_bench(site, node, "shared", load).report["produce"]["whole_run"]
        return float((precise_process_seconds(node.pid) - before) / produced["bytes"] * 1e9)


def _costs(site: Site, pair: Sequence[int], args: argparse.Namespace) -> str:
    cases = [pair[:1], pair[1:], pair]
    # In turns, so that a drift of the machine favours none.
    runs = [[_cost(site, cpus, args.seconds) for cpus in cases] for _ in range(args.runs)]
    costs = list(zip(*runs, strict=True))
    ratio = median(costs[-1]) / mean(map(median, costs[:-1]))
    lines = [
        [cpu_list(cpus), median_and_range(its)] for cpus, its in zip(cases, costs, strict=True)
    ]
    return (
        f"Each core takes {_RECORDS_PER_S[-1]:,} records of 1 KB a second, and serves them to a"
        f" consumer.\n\n{grid(['Cores on CPUs', 'CPU s/GB:'], lines)}\n\n"
        f"Two cores cost {ratio:.2f} times the mean of each alone."
        f" Within {_MAX_COST_DIFFERENCE:.0%}: {MET[abs(ratio - 1) <= _MAX_COST_DIFFERENCE]}."
    )


def _wakes(node: Bobbin) -> int:
    counts = re.findall(rf"^{_WAKES}\S* (\d+)$", node.metrics(), re.MULTILINE)
    if not counts:
        raise BrokerError(f"this Bobbin has no metric {_WAKES}")
    return sum(map(int, counts))


def _messages(site: Site, pair: Sequence[int], seconds: float) -> str:
    site = replace(site, broker_cpus=pair)
    with started_bobbin(site) as node:
        # Creating the topic takes messages of its own.
        run_bench(site, node, "shared", _load(2, _RECORDS_PER_S[0], RAMP_S))
        at_first = before = _wakes(node)
        time.sleep(seconds + RAMP_S)
        lines = [(0, 0, _wakes(node) - before)]
        for rate in _RECORDS_PER_S:
            before = _wakes(node)
            report = run_bench(site, node, "shared", _load(2, rate, seconds)).report
            sent = sum(report[side]["whole_run"]["requests"] for side in ("produce", "consume"))
            lines.append((2 * rate, sent, _wakes(node) - before))
    (_, few, at_few), (_, many, at_many) = lines[1], lines[-1]
    growth = (at_many - at_few) / (many - few)
    return (
        grid(["Records/s:", "Produce and fetch requests:", "Wakes between cores:"], lines)
        + f"\n\nThe start and the topic's creation took {at_first:,} wakes."
        f" Each further request adds {growth:.5f} wakes."
        f" At most {_MAX_WAKES_PER_REQUEST}: {MET[growth <= _MAX_WAKES_PER_REQUEST]}."
    )


def measure(site: Site, args: argparse.Namespace) -> str:
    """With one CPU for brokers, the second core is on the client's, also when alone."""
    pair = [*site.broker_cpus, *site.client_cpus][:2]
    return f"{_costs(site, pair, args)}\n\n{_messages(site, pair, args.seconds)}"
