"""Runs Java and librdkafka clients that keep working while things happen to a cluster.

Both programs run as `PROGRAM ROLE NAME TOPIC PARTITIONS PAUSE_MS [KEY=VALUE]...`, until their input
ends. The settings go to the library. Each line of output is an `Event`.

`produce` sends `NAME-0`, `NAME-1` and so on to the partitions in turn, and reports each as `acked`
or `failed`. `consume` joins a group and reports each record as `read`. Twice a second it reports
the group's offsets as `found`, and its own as `committing` and, if that succeeds, `committed`.

`transact` reports the same values as `sending`, four in each transaction. It then reports
`committing` and `committed`, or `aborted` after an error and for every fourth. For every 25th, and
if an abort fails, it reports `dropped` and goes on as a new producer with the same transactional
id. It ends only after a commit.
"""

import subprocess
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self

from tests.harness import REPOSITORY, TARGET
from tests.harness.protocol import TIMEOUT_S, wait_for

from .programs import java_program

LIBRARIES = ("java", "librdkafka")

_PYTHON = TARGET / "interop" / "venv" / "bin" / "python"
_POLL_INTERVAL_S = 0.05


def now_ms() -> int:
    """The clock of the events."""
    return time.time_ns() // 10**6


@dataclass(frozen=True)
class Event:
    """An offset is -1 where there is none. Only a producer's events have `sent_ms`."""

    time_ms: int
    kind: str
    partition: int
    offset: int
    value: str = ""
    sent_ms: int = 0
    error: str = ""

    @classmethod
    def parse(cls, line: str) -> Self:
        when, kind, partition, offset, value, sent, error = [*line.split(), "", "", ""][:7]
        return cls(int(when), kind, int(partition), int(offset), value, int(sent or 0), error)


class SteadyClient:
    """Its output and its log are files whose names start with `files`."""

    def __init__(self, command: list[str], files: Path, partitions: set[int]) -> None:
        self.name = files.name
        self._partitions = partitions
        self._output, self._log = Path(f"{files}.out"), Path(f"{files}.log")
        self._events: list[Event] = []
        self._parsed_bytes = 0
        with self._output.open("w") as output, self._log.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=log, cwd=REPOSITORY
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def events(self) -> list[Event]:
        """All so far. Raises if the program has failed."""
        if status := self._process.poll():
            said = self._log.read_text()[-4000:]
            raise RuntimeError(f"{self.name} exited with {status}:\n{said}")
        with self._output.open("rb") as output:
            output.seek(self._parsed_bytes)
            whole, newline, _unfinished = output.read().rpartition(b"\n")
        self._parsed_bytes += len(whole + newline)
        self._events += map(Event.parse, whole.decode().splitlines())
        return self._events

    def wait_for_acks(self, since_ms: int | None = None) -> dict[int, int]:
        """Returns when each partition first acknowledged a record that was sent from then on."""
        since = now_ms() if since_ms is None else since_ms
        first: dict[int, int] = {}

        def all_acked() -> bool:
            for event in reversed(self.events()):
                if event.time_ms < since:
                    break
                if event.kind == "acked" and event.sent_ms >= since:
                    first[event.partition] = event.time_ms
            return first.keys() == self._partitions

        wait_for(all_acked, f"{self.name} to write to each partition", _POLL_INTERVAL_S)
        return first

    def wait_for_commit(self, since_ms: int) -> None:
        def committed() -> bool:
            recent = takewhile(lambda event: event.time_ms >= since_ms, reversed(self.events()))
            return any(event.kind == "committed" for event in recent)

        wait_for(committed, f"{self.name} to commit a transaction", _POLL_INTERVAL_S)

    def wait_until_read(self, last_offsets: Mapping[int, int]) -> None:
        def caught_up() -> bool:
            at = {each.partition: each.offset for each in self.events() if each.kind == "read"}
            return all(at.get(index, -1) >= last for index, last in last_offsets.items())

        wait_for(caught_up, f"{self.name} to read to the end", _POLL_INTERVAL_S)

    def finish(self) -> list[Event]:
        """Lets a producer hear about all its records, or a consumer leave its group."""
        if self._process.returncode is None:
            self._process.communicate(timeout=TIMEOUT_S)
        return self.events()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Workload:
    """The clients of one topic. As a context manager it kills those that still run on exit."""

    def __init__(self, directory: Path, bootstrap: str, topic: str) -> None:
        self.topic = topic
        self.producers: list[SteadyClient] = []
        self.consumers: list[SteadyClient] = []
        self._directory = directory
        self._bootstrap = bootstrap

    def produce(
        self,
        library: str,
        partitions: Iterable[int],
        settings: Mapping[str, str] | None = None,
        pause_ms: int = 20,
        role: str = "produce",
    ) -> SteadyClient:
        name = f"{library}-producer{len(self.producers)}"
        client = self._start(library, role, name, list(partitions), pause_ms, settings or {})
        self.producers.append(client)
        return client

    def consume(self, library: str, settings: Mapping[str, str] | None = None) -> SteadyClient:
        """Each consumer has a group of its own, and so reads everything."""
        name = f"{library}-consumer{len(self.consumers)}"
        settings = {
            "group.id": f"{self.topic}-{name}",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": "false",
            **(settings or {}),
        }
        self.consumers.append(self._start(library, "consume", name, [], 0, settings))
        return self.consumers[-1]

    def wait_for_acks(self) -> None:
        """Until every producer has written anew to each of its partitions."""
        since = now_ms()
        for producer in self.producers:
            producer.wait_for_acks(since)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for client in self.producers + self.consumers:
            client.kill()

    def _start(
        self,
        library: str,
        role: str,
        name: str,
        partitions: list[int],
        pause_ms: int,
        settings: Mapping[str, str],
    ) -> SteadyClient:
        if library == "java":
            command = java_program("Steady")
        else:
            command = [str(_PYTHON), "-m", f"{__package__}.clients.steady_{library}"]
        command += [role, name, self.topic, ",".join(map(str, partitions)), str(pause_ms)]
        command += [f"bootstrap.servers={self._bootstrap}", *map("=".join, settings.items())]
        return SteadyClient(command, self._directory / name, set(partitions))
