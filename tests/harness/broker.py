"""The life of one broker process: start, wait until ready, stop, kill, start again."""

import shutil
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .ports import HOST, free_port

_READY_TIMEOUT_S = 180
_STOP_TIMEOUT_S = 120
_POLL_INTERVAL_S = 0.01
_LOG_TAIL_LINES = 40


class BrokerError(Exception):
    """A broker did not start, ended by itself, or did not stop cleanly."""


class Broker(ABC):
    """A node that keeps its ports and data from one start to the next.

    `directory` takes its log and, unless `data_dir` is given, its data. The caller removes both.
    As a context manager it is started on entry and killed on exit. `wrapper` is a command that
    replaces itself with the broker's, such as `taskset`.
    """

    clean_exit_status = 0

    def __init__(self, directory: Path, data_dir: Path | None, port: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data_dir = data_dir or directory / "data"
        self.log_path = directory / "broker.log"
        self.host = HOST
        self.port = port
        self.controller_port = free_port()
        self.wrapper: Sequence[str] = ()
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Writes what the process needs, and returns its command."""

    @abstractmethod
    def _is_ready(self) -> bool:
        """Whether the process serves clients."""

    @property
    def address(self) -> str:
        """The bootstrap address, as host:port."""
        return f"{self.host}:{self.port}"

    @property
    def controller_address(self) -> str:
        """Where the node listens if it is in a quorum."""
        return f"{self.host}:{self.controller_port}"

    @property
    def is_started(self) -> bool:
        """Whether it was started, and not stopped or killed since."""
        return self._process is not None

    @property
    def pid(self) -> int:
        """The id of the running process."""
        return self._started().pid

    def start(self) -> None:
        """Returns once the broker serves clients."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Returns at once, since a node of a cluster may need others to become ready."""
        if self._process is not None:
            raise BrokerError("the broker is already started")
        command = [*self.wrapper, *self._prepare()]
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.directory
            )

    def wait_until_ready(self) -> None:
        """Kills a broker that does not get that far."""
        deadline = time.monotonic() + _READY_TIMEOUT_S
        try:
            while not self._is_ready():
                self.check_running()
                if time.monotonic() > deadline:
                    raise self._error(f"was not ready after {_READY_TIMEOUT_S} s")
                time.sleep(_POLL_INTERVAL_S)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Sends SIGTERM, and raises unless the broker then ends cleanly."""
        process = self._started()
        process.send_signal(signal.SIGTERM)
        try:
            status = process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self._error(f"still ran {_STOP_TIMEOUT_S} s after SIGTERM") from None
        finally:
            self.kill()
        if status != self.clean_exit_status:
            raise self._error(f"ended with status {status} after SIGTERM")

    def kill(self) -> None:
        """Sends SIGKILL and waits for the end. Does nothing to a stopped broker."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def send_signal(self, number: signal.Signals) -> None:
        self._started().send_signal(number)

    def wipe(self) -> None:
        """Kills the broker, and leaves its data directory as a new disk would be."""
        self.kill()
        shutil.rmtree(self.data_dir)
        self.data_dir.mkdir()

    def check_running(self) -> None:
        """Raises if the process has ended by itself."""
        status = self._started().poll()
        if status is not None:
            raise self._error(f"ended by itself with status {status}")

    def log(self) -> str:
        """What the broker has printed since its last start."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise BrokerError("the broker is not started")
        return self._process

    def _error(self, what: str) -> BrokerError:
        tail = "\n".join(self.log().splitlines()[-_LOG_TAIL_LINES:])
        return BrokerError(f"{type(self).__name__} {what}. The end of {self.log_path}:\n{tail}")
