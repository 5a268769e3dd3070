"""An Apache Kafka node as a child process, set up as its distribution does it."""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from .broker import Broker
from .ports import HOST, free_port
from .tools import java_command, run_tool

# What kafka-run-class.sh passes, less its GC log and the JMX agent.
SHIPPED_JVM_FLAGS = (
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)

# kafka-server-start.sh gives this as both -Xms and -Xmx.
SHIPPED_HEAP = "1G"

_CLUSTER_ID = "Ym9iYmluLXJlZmVyZW5jZQ"


def shipped_settings(port: int, controller_port: int, data_dir: Path) -> dict[str, str]:
    """The values in Kafka 4's config/server.properties, with these ports on loopback."""
    listeners = f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}"
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "controller.quorum.bootstrap.servers": f"{HOST}:{controller_port}",
        "listeners": listeners,
        "inter.broker.listener.name": "PLAINTEXT",
        "advertised.listeners": listeners,
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": (
            "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
        ),
        "num.network.threads": "3",
        "num.io.threads": "8",
        "socket.send.buffer.bytes": "102400",
        "socket.receive.buffer.bytes": "102400",
        "socket.request.max.bytes": "104857600",
        "log.dirs": str(data_dir),
        "num.partitions": "1",
        "num.recovery.threads.per.data.dir": "2",
        "offsets.topic.replication.factor": "1",
        "share.coordinator.state.topic.replication.factor": "1",
        "share.coordinator.state.topic.min.isr": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "log.retention.hours": "168",
        "log.segment.bytes": "1073741824",
        "log.retention.check.interval.ms": "300000",
    }


def write_properties(directory: Path, settings: Mapping[str, str]) -> Path:
    config = directory / "server.properties"
    config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return config


class Kafka(Broker):
    """Runs Kafka as broker and controller, and formats an empty directory before it starts.

    `cpus` is a list in taskset's form. `settings` override the shipped ones. A `config` file
    replaces both, and `format_options` then have to suit it.
    """

    # The JVM runs its shutdown hooks and then reports the signal.
    clean_exit_status = 128 + signal.SIGTERM

    def __init__(
        self,
        directory: Path,
        *,
        cpus: str | None = None,
        heap: str = SHIPPED_HEAP,
        jvm_flags: Sequence[str] = SHIPPED_JVM_FLAGS,
        settings: Mapping[str, str] | None = None,
        data_dir: Path | None = None,
    ) -> None:
        super().__init__(directory, data_dir, free_port())
        self.cpus = cpus
        self.heap = heap
        self.jvm_flags = jvm_flags
        self.settings = dict(settings or {})
        self.config: Path | None = None
        self.format_options = ["--standalone"]

    def _prepare(self) -> list[str]:
        shipped = shipped_settings(self.port, self.controller_port, self.data_dir)
        config = self.config or write_properties(self.directory, shipped | self.settings)
        if not (self.data_dir / "meta.properties").exists():
            options = [*self.format_options, "-t", _CLUSTER_ID]
            run_tool("kafka-storage", "format", *options, "-c", config)
        flags = [f"-Xms{self.heap}", f"-Xmx{self.heap}", *self.jvm_flags, "-Dlog4j2.level=INFO"]
        pinning = ["taskset", "-c", self.cpus] if self.cpus else []
        return [*pinning, *java_command("kafka.Kafka", flags=flags), str(config)]

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.log()
