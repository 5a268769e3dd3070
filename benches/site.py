"""Where a benchmark runs: the options that all have in common, and how a program ends."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness import REPOSITORY, TARGET, BrokerError
from tests.harness.protocol import RefusedError

from . import machine


class ClientError(Exception):
    """A program that makes load failed."""


# What a broker, a client or the machine can cause, as against a mistake in the benchmark.
FAILURES = (BrokerError, ClientError, OSError, RefusedError, subprocess.CalledProcessError)


@dataclass(frozen=True, kw_only=True)
class Site:
    """`cpus` are all that the benchmark may use."""

    binary: Path
    data_dir: Path
    broker_cpus: Sequence[int]
    client_cpus: Sequence[int]
    cpus: Sequence[int]
    bobbin_settings: Mapping[str, str]
    client_options: Sequence[str] = ()


def new_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    cpus = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        prog=f"python3 -m {module}",
        description=description,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--data-dir", type=Path, default=TARGET, help="the brokers' data goes in a folder in here")
    add("--binary", type=Path, help="use this bobbin instead of building one")
    add("--set", action="append", type=_setting, default=[], metavar="KEY=VALUE", help="for Bobbin")
    add("--broker-cpus", type=_cpus, default=cpus[:1], metavar="LIST", help="such as 0-3,8")
    add("--client-cpus", type=_cpus, default=cpus[-1:], metavar="LIST", help="where clients run")
    return parser


def prepare(args: argparse.Namespace, disk_gb: float) -> Site:
    """Builds Bobbin unless it is given, and moves this process to the clients' CPUs."""
    if set(args.broker_cpus) & set(args.client_cpus):
        sys.exit("error: the brokers and the clients need CPUs of their own")
    args.data_dir.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(args.data_dir).free < disk_gb * 10**9:
        raise OSError(f"{args.data_dir} needs {disk_gb:g} GB of free space")
    site = Site(
        binary=args.binary.resolve(strict=True) if args.binary else build(),
        data_dir=args.data_dir.resolve(),
        broker_cpus=args.broker_cpus,
        client_cpus=args.client_cpus,
        cpus=sorted(os.sched_getaffinity(0)),
        bobbin_settings=dict(args.set),
    )
    os.sched_setaffinity(0, site.client_cpus)
    return site


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(TARGET)]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    return TARGET / "release" / "bobbin"


def run_to_end(work: Callable[[], None]) -> None:
    """Signals unwind as Ctrl-C does, which stops the brokers and removes their data."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        work()
    except KeyboardInterrupt:
        sys.exit("interrupted")
    except FAILURES as error:
        sys.exit(f"error: {error}")


def cpu_list(cpus: Iterable[int]) -> str:
    """In the form that taskset and `cores` take."""
    return ",".join(map(str, cpus))


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("it must be above 0")
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return value


def spare_gibibytes(text: str) -> int:
    if not 0 <= int(text) << 30 <= machine.available_bytes() * 3 // 4:
        raise argparse.ArgumentTypeError(f"this machine cannot spare {text} GiB")
    return int(text)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("it takes KEY=VALUE")
    return key, value


def _cpus(text: str) -> list[int]:
    allowed = sorted(os.sched_getaffinity(0))
    cpus: set[int] = set()
    for first, _, last in (part.partition("-") for part in text.split(",")):
        ends = (first.strip(), (last or first).strip())
        if not all(end.isdecimal() and int(end) <= allowed[-1] for end in ends):
            cpus.clear()
            break
        cpus.update(range(int(ends[0]), int(ends[1]) + 1))
    if not cpus or not cpus.issubset(allowed):
        raise argparse.ArgumentTypeError(f"it takes a list of these CPUs: {cpu_list(allowed)}")
    return sorted(cpus)
