"""A Bobbin node as a child process."""

import http.client
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from .broker import Broker
from .ports import free_port

PORT_STRIDE = 100

# Ports are kept free for this many cores, so that a restart can have more than the first start.
_MAX_CORES = 8


class Bobbin(Broker):
    """Runs `binary serve`. `cores`, `settings` and `config` may be changed between starts.

    `settings` override everything else. With a `config` file, listeners and data directory are
    the file's to name, and should match `port` and `data_dir`.
    """

    def __init__(
        self,
        binary: Path,
        directory: Path,
        *,
        cores: str = "0",
        settings: Mapping[str, str] | None = None,
        data_dir: Path | None = None,
        config: Path | None = None,
    ) -> None:
        super().__init__(directory, data_dir, free_port(_MAX_CORES, PORT_STRIDE))
        self.binary = binary.resolve()
        self.cores = cores
        self.settings = dict(settings or {})
        self.config = config
        self.metrics_port = free_port()

    def metrics(self) -> str:
        """The text served at /metrics."""
        return self._get("/metrics")[1]

    def _prepare(self) -> list[str]:
        command = [str(self.binary), "serve"]
        settings = {"cores": self.cores, "metrics.listener": f"{self.host}:{self.metrics_port}"}
        if self.config is None:
            settings["listeners"] = f"PLAINTEXT://{self.address}"
            settings["log.dirs"] = str(self.data_dir)
        else:
            command += ["--config", str(self.config)]
        for key, value in (settings | self.settings).items():
            command += ["--set", f"{key}={value}"]
        return command

    def _is_ready(self) -> bool:
        try:
            return self._get("/ready")[0] == http.HTTPStatus.OK
        except OSError:
            return False

    def _get(self, path: str) -> tuple[int, str]:
        server = http.client.HTTPConnection(self.host, self.metrics_port, timeout=10)
        with closing(server):
            server.request("GET", path)
            reply = server.getresponse()
            return reply.status, reply.read().decode()
