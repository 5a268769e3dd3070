"""Runs the same loads through three clients, and prints their records per CPU second."""

import argparse
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from tests.harness import TARGET, Bobbin

from .. import machine
from ..site import build, run_to_end
from . import consuming, drivers, producing
from .drivers import CLIENTS, Round

_LOADS: list[producing.Produce | consuming.Consume] = [*producing.LOADS, *consuming.LOADS]
_TARGET_RATIO = 2


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m benches.clients",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--loads", nargs="+", default=[""], metavar="TEXT", help="those with this in their names")
    add("--clients", nargs="+", choices=CLIENTS, default=CLIENTS, help="which to run")
    add("--rounds", type=int, default=3, help="measured rounds of each load")
    add("--java-warm-up-rounds", type=int, default=5, help="discarded; the others have one")
    add("--megabytes", type=int, default=200, help="of values in a round")
    add("--batch-size", type=int, default=16 << 10, help="the producers' batch.size")
    add("--librdkafka", type=Path, default=Path("/usr"), help="holds its include/ and lib/")
    add("--binary", type=Path, help="use this bobbin as the broker instead of building one")
    add("--data-dir", type=Path, default=TARGET, help="the broker's data goes in a folder in here")
    options = parser.parse_args()
    if options.rounds < 1 or options.megabytes < 1 or options.java_warm_up_rounds < 0:
        parser.error("--rounds and --megabytes must be above 0, and no count below it")
    options.loads = [each for each in _LOADS if any(text in each.name for text in options.loads)]
    if not options.loads:
        parser.error(f"the loads are {', '.join(load.name for load in _LOADS)}")
    return options


def _cell(rounds: list[Round]) -> str:
    per_second = median(each.records / each.seconds for each in rounds)
    return f"{_rate(rounds) / 1e6:.2f} ({per_second / 1e6:.2f}, {rounds[-1].peak_bytes >> 20} MiB)"


def _rate(rounds: list[Round]) -> float:
    return median(each.records / each.cpu_seconds for each in rounds)


def _verdict(results: Mapping[str, list[Round]]) -> list[str]:
    """The ratio to the better rival, and the allocations."""
    if not (own := results.get("bobbin")):
        return ["", ""]
    allocations = f"{median((each.allocations or 0) / each.records for each in own):.3f}"
    if not (rivals := [_rate(rounds) for name, rounds in results.items() if name != "bobbin"]):
        return ["", allocations]
    ratio = _rate(own) / max(rivals)
    return [f"{ratio:.1f}{'' if ratio >= _TARGET_RATIO else ', missed'}", allocations]


def _compare(options: argparse.Namespace) -> None:
    builders = {
        "bobbin": drivers.build_bobbin,
        "librdkafka": lambda: drivers.build_librdkafka(options.librdkafka),
        "java": drivers.build_java,
    }
    built = {client: builders[client]() for client in options.clients}
    binary, cpu = options.binary or build(), min(os.sched_getaffinity(0))
    print(f"{machine.describe()}. Medians of {options.rounds} rounds.")
    print("Million records per CPU second (million records per second, peak resident memory).\n")
    titles = ["Load", *(driver.title for driver in built.values()), "Ratio", "Allocations/record"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with (
        tempfile.TemporaryDirectory(dir=options.data_dir) as directory,
        Bobbin(binary, Path(directory), cores=str(cpu)) as broker,
    ):
        for load in options.loads:
            results = {name: load.measure(name, built[name], broker, options) for name in built}
            for name, rounds in results.items():
                rates = " ".join(f"{_rate([each]) / 1e6:.2f}" for each in rounds)
                print(f"{load.name}, {name}: {rates}", file=sys.stderr)
            cells = [f"`{load.name}`", *map(_cell, results.values()), *_verdict(results)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run_to_end(lambda: _compare(_parse_arguments()))
