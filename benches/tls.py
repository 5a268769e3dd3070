"""The loads over TLS, on a broker of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import HOST, Bobbin, Kafka, free_port, run_tool
from tests.harness.certificates import Authority

from . import crowd
from .loads import BATCHES, FETCH, LATENCY, Figure, Load
from .measure import COLD_START_FACTOR, Figures, Plan, log_run, run_load, started

_SPEED = Figure("mb_per_s", "MB/s", min_ratio=2)
_COSTS = (Figure("cpu_s_per_gb", "CPU s/GB"), Figure("client_cpu_percent", "client's CPU, %"))

_BATCHES = replace(
    BATCHES,
    name="tls-batches",
    title="TLS: 1 KB records in 16 KB batches",
    figures=(_SPEED, *_COSTS),
)
_FETCH = replace(
    FETCH,
    name="tls-fetch",
    title="TLS: 1 MB fetches",
    figures=(
        Figure("first_mb_per_s", "first pass, MB/s", min_ratio=2),
        *(replace(each, label=f"warmed, {each.label}") for each in (_SPEED, *_COSTS)),
    ),
)
_CROWD = replace(
    LATENCY,
    name="tls-reconnects",
    title="TLS: produce at 50 MB/s while 1,000 clients reconnect with SCRAM",
    figures=(
        Figure("quiet_p99_ms", "quiet p99, ms"),
        Figure("p99_ms", "p99, ms", max_ratio=1),
        Figure("logins_per_s", "logins/s"),
    ),
)
TLS_LOADS = {load.name: load for load in (_BATCHES, _FETCH, _CROWD)}


def measure_tls(plan: Plan, name: str, loads: Sequence[Load]) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run on the broker called `name`."""
    if not loads:
        return
    with TemporaryDirectory(dir=plan.data_dir) as directory:
        authority = Authority(Path(directory))
        plain_port, login_port = free_port(), free_port()
        client = {"security.protocol": "SSL", **authority.settings()}
        client_file = Path(directory, "client.properties")
        client_file.write_text("".join(f"{key}={value}\n" for key, value in client.items()))
        plan = replace(plan, client_options=("--command-config", str(client_file)))

        def secure(broker: Bobbin | Kafka) -> None:
            ports = {"SSL": broker.port, "PLAINTEXT": plain_port}
            if _CROWD in loads:
                ports["SASL_SSL"] = login_port
                broker.settings |= crowd.BROKER_SETTINGS
            if isinstance(broker, Kafka):
                ports["CONTROLLER"] = broker.controller_port
            listeners = ",".join(f"{each}://{HOST}:{port}" for each, port in ports.items())
            broker.settings |= {"listeners": listeners, "advertised.listeners": listeners}
            broker.settings |= authority.settings(authority.issue("broker"))

        with started(plan, name, adjust=secure) as broker:
            if _CROWD in loads:
                server = f"{HOST}:{plain_port}"
                run_tool("kafka-configs", "--bootstrap-server", server, *crowd.CREATE_USER)
            for load in loads:
                factor = COLD_START_FACTOR if load is loads[0] else 1
                for run in range(-plan.warm_up_runs * factor, plan.runs):
                    figures = run_load(plan, broker, load)
                    if load is _CROWD:
                        quiet = figures["p99_ms"]
                        with crowd.reconnecting(login_port, authority.certificate) as logins:
                            figures = run_load(plan, broker, load)
                        figures |= {"quiet_p99_ms": quiet, "logins_per_s": logins.per_second}
                    log_run(name, load, "warm-up" if run < 0 else f"run {run + 1}", figures)
                    if run >= 0:
                        yield load, figures
