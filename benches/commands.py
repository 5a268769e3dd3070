"""Times `bobbin produce` and `consume` beside kcat, and the listings of a large cluster."""

import argparse
import json
import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.harness import TARGET, Bobbin

from . import machine

_PARTITIONS = 16
_KEY_DIGITS = 12
_INPUT_BYTES = 200 * 10**6
_TABLE_HEAD = "| Lines | Tool | Lines/s | Range | Lines per CPU second |\n|---|---|--:|--:|--:|"

# By default kcat pauses when its queue is full, and waits half a second to learn of the end.
_KCAT_WITHOUT_PAUSES = (
    "-Xqueued.min.messages=10000000",
    "-Xqueued.max.messages.kbytes=2000000",
    "-Xfetch.wait.max.ms=10",
)

_TOPICS = 100
_TOPIC_PARTITIONS = 100
_GROUPS = 1000
_LISTINGS = (
    "topics list",
    "topics describe",
    "topics describe --json",
    "groups list",
    "groups describe",
    "groups describe --json",
    "cluster status",
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float


def _timed(command: Sequence[str], source: Path = Path(os.devnull)) -> Timing:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with source.open("rb") as stdin:
        began, before = time.monotonic(), cpu_seconds()
        subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL, check=True)
        return Timing(time.monotonic() - began, cpu_seconds() - before)


def _bobbin(broker: Bobbin, words: str) -> list[str]:
    return [str(broker.binary), *words.split(), "--bootstrap-server", broker.address]


def _ask(broker: Bobbin, words: str) -> bytes:
    done = subprocess.run(_bobbin(broker, words), capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"`bobbin {words}` failed: {done.stderr.decode()}")
    return done.stdout


def _write_lines(path: Path, value_bytes: int, is_keyed: bool) -> int:
    value = random.randbytes(value_bytes // 2).hex()
    count = _INPUT_BYTES // value_bytes
    with path.open("w") as file:
        file.writelines(
            f"{number:0{_KEY_DIGITS}}:{value}\n" if is_keyed else f"{value}\n"
            for number in range(count)
        )
    os.sync()
    return count


def _produce(broker: Bobbin, command: Sequence[str], source: Path, lines: int) -> Timing:
    _ask(broker, f"topics create lines --partitions {_PARTITIONS}")
    timing = _timed(command, source)
    [topic] = json.loads(_ask(broker, "topics describe lines --json"))["topics"]
    if (stored := sum(each["end_offset"] for each in topic["partitions"])) != lines:
        raise RuntimeError(f"{command[0]} sent {lines} lines, and the topic has {stored}")
    _ask(broker, "topics delete lines --yes")
    os.sync()
    return timing


def _compare_producers(broker: Bobbin, runs: int) -> None:
    print(_TABLE_HEAD)
    source = broker.directory / "lines.txt"
    for value_bytes in (100, 1000):
        for is_keyed in (False, True):
            lines = _write_lines(source, value_bytes, is_keyed)
            tools = {
                "kcat": ["kcat", "-P", "-b", broker.address, "-t", "lines", *["-K:"] * is_keyed],
                "bobbin": _bobbin(broker, "produce lines" + " --key-separator :" * is_keyed),
            }
            timings: dict[str, list[Timing]] = {name: [] for name in tools}
            for _ in range(runs):
                for name, command in tools.items():
                    timings[name].append(_produce(broker, command, source, lines))
            _print_rows(value_bytes, is_keyed, lines, timings)


def _compare_consumers(broker: Bobbin, runs: int) -> None:
    print(_TABLE_HEAD)
    source = broker.directory / "lines.txt"
    kcat = ["kcat", "-b", broker.address, "-t", "lines"]
    for value_bytes in (100, 1000):
        for is_keyed in (False, True):
            lines, keys = _write_lines(source, value_bytes, is_keyed), ["-K:"] * is_keyed
            _ask(broker, f"topics create lines --partitions {_PARTITIONS}")
            _timed([*kcat, "-P", *keys], source)
            os.sync()
            words = "consume lines --from-beginning --exit" + " --key-separator :" * is_keyed
            tools = {
                "kcat": [*kcat, "-Ceq", *keys],
                "kcat, tuned": [*kcat, "-Ceq", *keys, *_KCAT_WITHOUT_PAUSES],
                "bobbin": _bobbin(broker, words),
            }
            if len(_ask(broker, words)) != source.stat().st_size:
                raise RuntimeError("`bobbin consume` did not print what was sent")
            timings: dict[str, list[Timing]] = {name: [] for name in tools}
            for _ in range(runs):
                for name, command in tools.items():
                    timings[name].append(_timed(command))
            _print_rows(value_bytes, is_keyed, lines, timings)
            _ask(broker, "topics delete lines --yes")


def _print_rows(
    value_bytes: int, is_keyed: bool, lines: int, timings: dict[str, list[Timing]]
) -> None:
    for name, each in timings.items():
        rates = [lines / run.seconds for run in each]
        print(
            f"| {value_bytes:,} B{', keyed' * is_keyed} | {name} | {median(rates):,.0f} "
            f"| {min(rates):,.0f} to {max(rates):,.0f} "
            f"| {median(lines / run.cpu_seconds for run in each):,.0f} |",
            flush=True,
        )


def _time_listings(broker: Bobbin, runs: int) -> None:
    """Each group has an offset in ten partitions."""
    for topic in range(_TOPICS):
        _ask(broker, f"topics create t{topic} --partitions {_TOPIC_PARTITIONS}")

    def commit(group: int) -> None:
        first = group // _TOPICS * 10 % _TOPIC_PARTITIONS
        chosen = f"t{group % _TOPICS}:{','.join(map(str, range(first, first + 10)))}"
        _ask(broker, f"groups reset-offsets g{group} --topic {chosen} --to-latest --yes")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(commit, range(_GROUPS)))
    print(f"| {_TOPICS * _TOPIC_PARTITIONS:,} partitions, {_GROUPS:,} groups | ms |\n|---|--:|")
    for words in _LISTINGS:
        seconds = median(_timed(_bobbin(broker, words)).seconds for _ in range(runs))
        print(f"| `{words}` | {seconds * 1000:.0f} |", flush=True)


def main() -> None:
    parts = {
        "produce": _compare_producers,
        "consume": _compare_consumers,
        "listings": _time_listings,
    }
    parser = argparse.ArgumentParser(prog="python3 -m benches.commands", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=parts, default=list(parts), help="what to run")
    add("--runs", type=int, choices=range(1, 100), default=3, metavar="N", help="of each command")
    add("--binary", type=Path, default=TARGET / "release" / "bobbin", help="the bobbin to time")
    add("--data-dir", type=Path, default=TARGET, help="data and input go in a folder in here")
    args = parser.parse_args()

    cpus = sorted(os.sched_getaffinity(0))
    print(f"{machine.describe()}. Medians of {args.runs} runs.")
    os.sched_setaffinity(0, {cpus[-1]})
    for part in args.parts:
        with tempfile.TemporaryDirectory(prefix="commands-", dir=args.data_dir) as directory:
            broker = Bobbin(args.binary, Path(directory).resolve(), cores=str(cpus[0]))
            broker.wrapper = ["taskset", "-c", str(cpus[0])]
            with broker:
                print()
                parts[part](broker, args.runs)


if __name__ == "__main__":
    main()
