"""Listeners with TLS, and the load of a crowd that reconnects to one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import HOST, Bobbin, Kafka, free_port, run_tool
from tests.harness.certificates import Authority

from . import crowd
from .client import run_bench
from .loads import STEADY, Figure, Load
from .measure import (
    COLD_START_FACTOR,
    RAMP_S,
    Figures,
    Plan,
    await_deletion,
    calm_disk,
    log_run,
    started,
)
from .site import Site

RECONNECTS = Load(
    "tls-reconnects",
    "TLS: produce at 50 MB/s while 1,000 clients reconnect with SCRAM",
    (
        Figure("quiet_p99_ms", "quiet p99, ms"),
        Figure("p99_ms", "p99, ms", max_ratio=1),
        Figure("logins_per_s", "logins/s"),
    ),
)


class Certificates:
    def __init__(self, directory: Path) -> None:
        self.authority = Authority(directory)
        self._broker = self.authority.issue("broker")
        self._client_file = directory / "client.properties"
        client = {"security.protocol": "SSL", **self.authority.settings()}
        self._client_file.write_text("".join(f"{key}={value}\n" for key, value in client.items()))

    def trusted_by(self, site: Site) -> Site:
        return replace(site, client_options=("--command-config", str(self._client_file)))

    def listen(self, broker: Bobbin | Kafka, ports: Mapping[str, int]) -> None:
        """`ports` are by protocol."""
        if isinstance(broker, Kafka):
            ports = {**ports, "CONTROLLER": broker.controller_port}
        listeners = ",".join(f"{each}://{HOST}:{port}" for each, port in ports.items())
        broker.settings |= {"listeners": listeners, "advertised.listeners": listeners}
        broker.settings |= self.authority.settings(self._broker)


@contextmanager
def certificates(site: Site) -> Iterator[Certificates]:
    with TemporaryDirectory(dir=site.data_dir) as directory:
        yield Certificates(Path(directory))


def measure_reconnects(plan: Plan, name: str) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run on the broker called `name`."""
    plain_port, login_port = free_port(), free_port()
    with certificates(plan) as tls:

        def secure(broker: Bobbin | Kafka) -> None:
            tls.listen(
                broker, {"SSL": broker.port, "PLAINTEXT": plain_port, "SASL_SSL": login_port}
            )

        def p99_ms(topic: str) -> float:
            load = f"produce {STEADY} --duration {plan.seconds} --warm-up {RAMP_S} --delete-topic"
            figures = run_bench(tls.trusted_by(plan), broker, topic, load).figures()
            await_deletion(broker, topic)
            calm_disk()
            return figures["p99_ms"]

        with started(plan, name, crowd.BROKER_SETTINGS, secure) as broker:
            server = f"{HOST}:{plain_port}"
            run_tool("kafka-configs", "--bootstrap-server", server, *crowd.CREATE_USER)
            for run in range(-plan.warm_up_runs * COLD_START_FACTOR, plan.runs):
                figures = {"quiet_p99_ms": p99_ms(f"quiet{run}")}
                with crowd.reconnecting(login_port, tls.authority.certificate) as logins:
                    figures["p99_ms"] = p99_ms(f"crowded{run}")
                figures["logins_per_s"] = logins.per_second
                log_run(name, RECONNECTS, "warm-up" if run < 0 else f"run {run + 1}", figures)
                if run >= 0:
                    yield RECONNECTS, figures
