"""Builds and runs the program that drives each client.

All take `VERB TOPIC SIZE KEY_SIZE THREADS KEY=VALUE...` and keep one client for their whole life.
Each line of input is a number of records to move in one round. The line of output after it has
how many were moved and, from Bobbin's, how often the process allocated memory meanwhile.

`produce` sends from THREADS threads, counts acknowledgements in a callback, and flushes.
`consume` has THREADS consumers, each with a thread and a share of the partitions. They read the
topic from its start, and look at each record's lengths and at the first byte of its value.
"""

import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness import REPOSITORY, TARGET, java_command, kafka_classpath, kafka_version

from ..machine import peak_resident_bytes, precise_process_seconds, thread_count
from ..site import ClientError

CLIENTS = ["bobbin", "librdkafka", "java"]

_SOURCES = Path(__file__).parent
_BUILT = TARGET / "client-drivers"


class DriverError(ClientError):
    """A driver ended, or moved fewer records than it was to."""


@dataclass(frozen=True)
class Driver:
    title: str
    command: Sequence[str | Path]


@dataclass(frozen=True)
class Round:
    records: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    threads: int
    allocations: int | None


def build_bobbin() -> Driver:
    build = ["cargo", "build", "--release", "--locked", "--no-default-features"]
    build += ["--example", "client-bench", "--target-dir", str(TARGET)]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    return Driver("Bobbin", [TARGET / "release" / "examples" / "client-bench"])


def build_librdkafka(prefix: Path) -> Driver:
    _BUILT.mkdir(parents=True, exist_ok=True)
    program, libraries = _BUILT / "librdkafka", prefix.resolve() / "lib"
    build = [
        "cc",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pthread",
        f"-isystem{prefix / 'include'}",
    ]
    build += [str(_SOURCES / "librdkafka.c"), "-o", str(program)]
    subprocess.run([*build, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lrdkafka"], check=True)
    version = subprocess.check_output([program, "version"], text=True).strip()
    return Driver(f"librdkafka {version}", [program])


def build_java() -> Driver:
    build = ["javac", "-Xlint:all", "-Werror", "-proc:none", "-cp", kafka_classpath()]
    subprocess.run([*build, "-d", _BUILT, _SOURCES / "Driver.java"], check=True)
    flags = ["-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"]
    return Driver(f"Java {kafka_version()}", java_command("Driver", flags=flags, classes=[_BUILT]))


def run(
    driver: Driver, arguments: Sequence[object], settings: Mapping[str, object], sizes: list[int]
) -> Iterator[Round]:
    """One round for each of `sizes`. The CPU time is that of the whole process."""
    command = [*driver.command, *map(str, arguments), *(f"{k}={v}" for k, v in settings.items())]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            assert process.stdout
            for records in sizes:
                started, spent = time.monotonic(), precise_process_seconds(process.pid)
                print(records, file=process.stdin, flush=True)
                answer = process.stdout.readline().split()
                if answer[:1] != [str(records)]:
                    raise DriverError(f"{driver.title} answered {answer} to {records} records")
                yield Round(
                    records,
                    time.monotonic() - started,
                    precise_process_seconds(process.pid) - spent,
                    peak_resident_bytes(process.pid),
                    thread_count(process.pid),
                    int(answer[1]) if answer[1:] else None,
                )
        finally:
            process.kill()
