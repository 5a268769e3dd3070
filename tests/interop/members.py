"""Runs client programs as members of consumer groups, and follows what they report."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from tests.harness import REPOSITORY
from tests.harness.protocol import TIMEOUT_S, wait_for

from .programs import Client
from .records import Record

Partition = tuple[str, int]


class Member:
    """Its output and its log are files whose names start with `files`."""

    def __init__(self, command: list[str], membership: str, files: Path) -> None:
        self._output, self._log = Path(f"{files}.out"), Path(f"{files}.log")
        with self._output.open("w") as output, self._log.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=log, cwd=REPOSITORY, text=True
            )
        print(membership, file=self._process.stdin, flush=True)

    def __repr__(self) -> str:
        return self._output.stem

    def rebalances(self) -> list[tuple[str, Partition]]:
        """Each partition that was `assigned` or `revoked`, in order."""
        events = (line for line in self._lines() if line[0] != "read")
        return [(event, (topic, int(partition))) for event, topic, partition in events]

    def owned(self) -> set[Partition]:
        latest = {partition: event for event, partition in self.rebalances()}
        return {partition for partition, event in latest.items() if event == "assigned"}

    def records(self) -> list[Record]:
        return [Record.parse(line[1:]) for line in self._lines() if line[0] == "read"]

    def leave(self) -> None:
        """Returns once the consumer is closed."""
        self._process.communicate(timeout=TIMEOUT_S)
        self._check()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _lines(self) -> list[list[str]]:
        self._check()
        *whole, _unfinished = self._output.read_text().split("\n")
        return [line.split() for line in whole]

    def _check(self) -> None:
        if status := self._process.poll():
            raise RuntimeError(f"{self} exited with {status}:\n{self._log.read_text()[-4000:]}")


class Members:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._started: list[Member] = []

    def join(
        self, address: str, group: str, topic: str, client: Client, style: str, instance: str = ""
    ) -> Member:
        files = self._directory / f"{group}.{len(self._started)}"
        membership = f"{group} {topic} {style} {instance}"
        self._started.append(Member(client.command("member", address), membership, files))
        return self._started[-1]

    def close(self) -> None:
        for member in self._started:
            member.kill()


def wait_until_shared(group: list[Member], partitions: Iterable[Partition]) -> None:
    """Waits until each partition has one owner, and no member has two more than another."""
    wanted = sorted(partitions)

    def shared() -> bool:
        shares = [member.owned() for member in group]
        owned = sorted(partition for share in shares for partition in share)
        return owned == wanted and max(map(len, shares)) - min(map(len, shares)) <= 1

    wait_for(shared, f"{group} to share their partitions", interval_s=0.1)
