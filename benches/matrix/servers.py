"""The long-lived brokers of one setup, of which only the one that is measured is awake."""

import itertools
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.harness import HOST, Bobbin, Broker, Kafka, free_port, requests, topology
from tests.harness.bobbin import PORT_STRIDE
from tests.harness.protocol import call, wait_for

from ..client import Run, run_bench
from ..cluster.rig import three_nodes
from ..machine import precise_process_seconds
from ..measure import await_deletion, calm_disk, started
from ..site import Site
from ..tls import Certificates
from .plan import Plan
from .results import BOBBIN, TUNED

# For both brokers, so that work in the background begins within a run, and a group at once.
_SETTINGS = {
    "log.retention.check.interval.ms": "1000",
    "log.cleaner.backoff.ms": "500",
    "group.initial.rebalance.delay.ms": "0",
}

# So that Kafka takes no node for dead after it has been stopped for a while.
_PATIENT = dict.fromkeys(
    ("broker.session.timeout.ms", "controller.quorum.fetch.timeout.ms", "replica.lag.time.max.ms"),
    "3600000",
)
_AUTOMATIC_BUFFERS = dict.fromkeys(
    (
        "socket.send.buffer.bytes",
        "socket.receive.buffer.bytes",
        "replica.socket.receive.buffer.bytes",
    ),
    "-1",
)

# For the timers that fell due while Kafka was stopped.
_WAKING_S = 0.1

# Kafka takes 10,000 records in one change of its metadata, and the topic needs some itself.
_PARTITIONS_AT_ONCE = 9000

# Asking about many partitions slows their creation.
_POLL_S, _POLL_S_PER_PARTITION = 0.02, 1e-4

# A log that has not grown for this long has all that was sent.
_STILL_S = 0.2

_TOPICS = (f"matrix{number}" for number in itertools.count())


@dataclass
class Server:
    """One node or three. `tls` is the address of the listener for it, and a site that trusts it."""

    site: Site
    nodes: Sequence[Broker]
    tls: tuple[str, Site] | None = None
    _users: int = field(default=0, init=False)

    @property
    def is_kafka(self) -> bool:
        return isinstance(self.nodes[0], Kafka)

    @property
    def address(self) -> str:
        return self.nodes[0].address

    @contextmanager
    def awake(self) -> Iterator[None]:
        """Kafka is stopped outside of this, since an idle JVM would delay the other brokers."""
        self._users += 1
        try:
            if self._users == 1 and self.is_kafka:
                self._signal(signal.SIGCONT)
                time.sleep(_WAKING_S)
            yield
        finally:
            self._users -= 1
            if self._users == 0 and self.is_kafka:
                self._signal(signal.SIGSTOP)

    def check_running(self) -> None:
        for node in self.nodes:
            node.check_running()

    def cpu_seconds(self) -> float:
        return sum(precise_process_seconds(node.pid) for node in self.nodes)

    def access(self, tls: bool) -> tuple[str, Site]:
        """Where a client connects, and how."""
        if not tls:
            return self.address, self.site
        assert self.tls
        return self.tls

    def bench(self, topic: str, arguments: str, tls: bool = False) -> Run:
        address, site = self.access(tls)
        try:
            return run_bench(site, self.nodes[0], topic, arguments, address)
        finally:
            self.check_running()

    def create(self, partitions: int, replicas: int, settings: Mapping[str, str]) -> str:
        topic, first = next(_TOPICS), min(partitions, _PARTITIONS_AT_ONCE)
        call(self.address, requests.create_topic(topic, first, settings, replicas))
        if first < partitions:
            call(self.address, requests.create_partitions(topic, partitions))
        return self._served(topic, partitions)

    def create_on_first_node(self, partitions: int) -> str:
        topic, settings = next(_TOPICS), {"min.insync.replicas": "1"}
        call(self.address, requests.create_assigned_topic(topic, [[1]] * partitions, settings))
        return self._served(topic, partitions)

    def least_led(self, topic: str) -> int:
        return min(map(len, topology.describe(self.address).by_leader(topic).values()))

    def stored_bytes(self, topic: str) -> int:
        return topology.stored_bytes(self.address, topic)

    def wait_until_still(self, topic: str) -> None:
        """For records that were acknowledged, or only sent, before they were committed."""
        led = topology.describe(self.address).by_leader(topic).items()

        def ends() -> list[dict[int, int]]:
            return [topology.end_offsets(address, topic, its) for address, its in led]

        def is_still() -> bool:
            before = ends()
            time.sleep(_STILL_S)
            return ends() == before

        wait_for(is_still, f"the last records of {topic}", 0)

    def delete(self, *topics: str) -> None:
        for topic in topics:
            call(self.address, requests.delete_topic(topic))
        for topic, node in itertools.product(topics, self.nodes):
            await_deletion(node, topic)
        calm_disk()

    def _served(self, topic: str, partitions: int) -> str:
        interval_s = _POLL_S + _POLL_S_PER_PARTITION * partitions
        addresses = [node.address for node in self.nodes]
        topology.wait_until_served(addresses, topic, partitions, interval_s)
        return topic

    def _signal(self, number: signal.Signals) -> None:
        for node in self.nodes:
            node.send_signal(number)


@contextmanager
def start(plan: Plan, column: str, nodes: int, tls: Certificates | None) -> Iterator[Server]:
    name, settings = "bobbin" if column == BOBBIN else "kafka", dict(_SETTINGS)
    if column != BOBBIN:
        settings |= _PATIENT
    if column == TUNED:
        threads = str(len(plan.broker_cpus) if nodes == 1 else 1)
        settings |= {"num.network.threads": threads, "num.io.threads": threads}
        settings |= _AUTOMATIC_BUFFERS
    tls_port = free_port(len(plan.broker_cpus), PORT_STRIDE)

    def tune(node: Broker) -> None:
        if isinstance(node, Kafka) and column == TUNED:
            node.heap = plan.tuned_heap
            node.jvm_flags = [*node.jvm_flags, "-XX:+AlwaysPreTouch"]

    def adjust(node: Bobbin | Kafka) -> None:
        tune(node)
        if tls:
            tls.listen(node, {"PLAINTEXT": node.port, "SSL": tls_port})
        if isinstance(node, Kafka):
            (node.directory / "own" / "data").mkdir(parents=True)
            (node.directory / "disk").symlink_to("own")
            node.data_dir = node.directory / "disk" / "data"

    if nodes > 1:
        with three_nodes(plan, name, plan.broker_cpus, settings, adjust=tune) as cluster:
            yield Server(plan, list(cluster.nodes.values()))
    else:
        with started(plan, name, settings, adjust) as node:
            secure = (f"{HOST}:{tls_port}", tls.trusted_by(plan)) if tls else None
            yield Server(plan, [node], secure)


@contextmanager
def moved(plan: Plan, server: Server, directory: Path) -> Iterator[Server]:
    """A node like `server`, whose new topics go to another file system.

    Bobbin is started anew, with its journal there. Kafka would lose its compiled code, so the link
    in the path of its data directory is turned to a copy of that directory's own few files.
    """
    if not server.is_kafka:
        with start(replace(plan, data_dir=directory), BOBBIN, 1, None) as own:
            yield own
        return
    node = server.nodes[0]
    link = node.directory / "disk"

    def turn(target: Path) -> None:
        link.unlink()
        link.symlink_to(target)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=directory)))
        (scratch / "data").mkdir()
        for file in filter(Path.is_file, node.data_dir.iterdir()):
            shutil.copy(file, scratch / "data")
        stack.callback(turn, link.readlink())
        turn(scratch)
        yield server
