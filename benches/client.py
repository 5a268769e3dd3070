"""Runs `bobbin bench`, and measures what the rest of the machine spends meanwhile."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness import Broker

from .machine import Usage, usage
from .site import ClientError, Site

Report = dict[str, Any]

# Lines of the client's progress: the load is about to begin, or is over.
_STARTS = ("warming up", "measuring")
_VERIFYING = "verifying"

_SIDES = ("produce", "consume", "commit", "transact")


def main_side(report: Report) -> Report:
    """The producers' part of a report, or else the only one."""
    side: Report = next(filter(None, map(report.get, _SIDES)))
    return side


@dataclass(frozen=True)
class Run:
    """The client's report, and what everything else used during the report's `whole_run`."""

    report: Report
    others: Usage

    def figures(self) -> dict[str, float]:
        side = main_side(self.report)
        window, whole = self.report["window"], side["whole_run"]
        if not whole["requests"]:
            raise ClientError("the broker answered no request; the run may be too short")
        figures = {
            "mb_per_s": side["megabytes_per_second"],
            "records_per_s": side["records_per_second"],
            "requests_per_s": side["requests_per_second"],
            "p50_ms": side["latency_ms"]["p50"],
            "p99_ms": side["latency_ms"]["p99"],
            "cpu_us_per_request": self.others.cpu_seconds / whole["requests"] * 1e6,
            "client_cpu_percent": 100 * window["client_cpu_seconds"] / window["seconds"],
        }
        if whole["bytes"]:
            figures["cpu_s_per_gb"] = self.others.cpu_seconds / whole["bytes"] * 1e9
        return figures


class Client:
    """A running `bobbin bench`."""

    def __init__(self, process: subprocess.Popen[str], command: str, report: Path) -> None:
        self.process = process
        self._command, self._report = command, report
        self._lines: list[str] = []

    def phases(self) -> Iterator[str]:
        """Its lines of progress, as they come."""
        for line in self.process.stderr or ():
            self._lines.append(line.strip())
            yield self._lines[-1]

    def report(self) -> Report:
        """Waits for its end."""
        list(self.phases())
        if self.process.wait() != 0:
            raise ClientError(f"`{self._command}` failed:\n" + "\n".join(self._lines[-5:]))
        report: Report = json.loads(self._report.read_text())
        return report


@contextmanager
def launched(
    site: Site, broker: Broker, topic: str, arguments: str, address: str = ""
) -> Iterator[Client]:
    """The client inherits this thread's CPUs and priority. `address` is of another listener."""
    words = [*arguments.split(), "--bootstrap-server", address or broker.address, "--topic", topic]
    with tempfile.NamedTemporaryFile(suffix=".json", dir=broker.directory) as report:
        command = [str(site.binary), "bench", *words, *site.client_options, "--json", report.name]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield Client(process, f"bobbin bench {arguments}", Path(report.name))
            finally:
                process.kill()


def run_bench(site: Site, broker: Broker, topic: str, arguments: str, address: str = "") -> Run:
    os.sync()
    marks: list[Usage] = []
    try:
        with launched(site, broker, topic, arguments, address) as client:
            for phase in client.phases():
                if phase in _STARTS and not marks:
                    marks.append(usage(broker.data_dir))
                elif phase == _VERIFYING:
                    # Reading the records back does not count.
                    client.process.send_signal(signal.SIGSTOP)
                    marks.append(settled_usage(broker))
                    client.process.send_signal(signal.SIGCONT)
            report = client.report()
    finally:
        # A broker's log says more about its crash than the client's error does.
        broker.check_running()
    end = marks[1] if marks[1:] else settled_usage(broker)
    return Run(report, end - marks[0] - Usage(report["whole_run"]["client_cpu_seconds"]))


def settled_usage(broker: Broker) -> Usage:
    """With the write-back that a load has left behind."""
    os.sync()
    return usage(broker.data_dir)
