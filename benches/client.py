"""Runs `bobbin bench` once, and measures what the rest of the machine spends meanwhile."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .machine import busy_seconds

# Lines of the client's progress: the load is about to begin, or is over.
_STARTS = ("warming up", "measuring")
_VERIFYING = "verifying"

_SIDES = ("produce", "consume", "commit", "transact")


class ClientError(Exception):
    """`bobbin bench` failed."""


@dataclass(frozen=True)
class Run:
    """The client's report, and the CPU time of everything else during the report's `whole_run`."""

    report: dict[str, Any]
    other_cpu_seconds: float

    def figures(self) -> dict[str, float]:
        side = next(filter(None, map(self.report.get, _SIDES)))
        window, whole = self.report["window"], side["whole_run"]
        figures = {
            "mb_per_s": side["megabytes_per_second"],
            "requests_per_s": side["requests_per_second"],
            "p50_ms": side["latency_ms"]["p50"],
            "p99_ms": side["latency_ms"]["p99"],
            "cpu_us_per_request": self.other_cpu_seconds / whole["requests"] * 1e6,
            "client_cpu_percent": 100 * window["client_cpu_seconds"] / window["seconds"],
        }
        if whole["bytes"]:
            figures["cpu_s_per_gb"] = self.other_cpu_seconds / whole["bytes"] * 1e9
        return figures


def run_client(binary: Path, arguments: list[str], report_path: Path) -> Run:
    """The client inherits this process's CPU."""
    os.sync()
    command = [str(binary), "bench", *arguments, "--json", str(report_path)]
    marks: list[float] = []
    lines: list[str] = []
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as client:
        try:
            for line in client.stderr or ():
                lines.append(line.strip())
                if lines[-1] in _STARTS and not marks:
                    marks.append(busy_seconds())
                elif lines[-1] == _VERIFYING:
                    # Write-back that the load left behind counts, and reading it back does not.
                    client.send_signal(signal.SIGSTOP)
                    os.sync()
                    marks.append(busy_seconds())
                    client.send_signal(signal.SIGCONT)
        except BaseException:
            client.kill()
            raise
    marks.append(busy_seconds())
    if client.returncode != 0:
        raise ClientError(f"`{' '.join(command)}` failed:\n" + "\n".join(lines[-5:]))
    report = json.loads(report_path.read_text())
    return Run(report, marks[1] - marks[0] - report["whole_run"]["client_cpu_seconds"])
