"""Runs a program that works until it is killed, such as a Streams instance or a Connect worker."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from tests.harness import REPOSITORY
from tests.harness.protocol import wait_for

T = TypeVar("T")

_POLL_INTERVAL_S = 0.25
_LOG_TAIL_CHARACTERS = 4000


class Daemon:
    """All that it prints goes to `log`. As a context manager it is started, and killed on exit."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        self._command = command
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        assert self._process is None
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=REPOSITORY,
                text=True,
            )

    def tell(self, line: str) -> None:
        assert self._process
        print(line, file=self._process.stdin, flush=True)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def check_running(self) -> None:
        """Raises if it was started and has ended by itself."""
        if self._process is not None and (status := self._process.poll()) is not None:
            said = self.log.read_text()[-_LOG_TAIL_CHARACTERS:]
            raise RuntimeError(f"{self.log.stem} exited with {status}:\n{said}")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def wait_on(daemons: Sequence[Daemon], condition: Callable[[], T], what: str) -> T:
    """Waits for a result of the daemons' work, and fails at once if one of them ends."""

    def checked() -> T:
        for daemon in daemons:
            daemon.check_running()
        return condition()

    logs = ", ".join(str(daemon.log) for daemon in daemons)
    return wait_for(checked, f"{what} (see {logs})", _POLL_INTERVAL_S)
