"""A real Prometheus, on loopback."""

import json
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.harness import REPOSITORY, TARGET
from tests.harness.ports import free_port

ALERTS = REPOSITORY / "monitoring" / "alerts.yml"

_PROGRAMS = TARGET / "interop" / "prometheus"


def promtool(*arguments: str | Path, text: str = "") -> None:
    """Raises with its complaints."""
    command = [_PROGRAMS / "promtool", *arguments]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)


def _get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return str(reply.read().decode())


class Prometheus:
    def __init__(self, address: str) -> None:
        self.address = address

    def ask(self, path: str, **parameters: str) -> Any:
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        return json.loads(_get(url))["data"]

    def query(self, expression: str) -> list[float]:
        """The values that are numbers; none while it starts."""
        with suppress(OSError):
            values = [each["value"][1] for each in self.ask("query", query=expression)["result"]]
            return [float(value) for value in values if value != "NaN"]
        return []


@contextmanager
def scraping(targets: Iterable[str], directory: Path) -> Iterator[Prometheus]:
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "bobbin", "static_configs": [{"targets": [*targets]}]}],
    }
    (directory / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    with (directory / "prometheus.log").open("w") as log:
        command = [
            f"{_PROGRAMS}/prometheus",
            "--config.file=prometheus.yml",
            f"--web.listen-address={address}",
        ]
        command.append(f"--storage.tsdb.path={directory / 'tsdb'}")
        process = subprocess.Popen(command, cwd=directory, stderr=log)
    try:
        yield Prometheus(address)
    finally:
        process.kill()
        process.wait()
