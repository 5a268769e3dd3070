"""Several nodes of Bobbin or of Apache Kafka, started from the same server.properties files."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from . import requests, topology
from .bobbin import Bobbin
from .broker import Broker
from .kafka import SHIPPED_HEAP, SHIPPED_JVM_FLAGS, Kafka, write_properties
from .network import Network
from .protocol import Request, call, wait_for
from .topology import Quorum, Topology

# For tests: Kafka notices a dead node, and gives leadership back, about as soon as Bobbin does.
QUICK_KAFKA = {
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "3000",
    "leader.imbalance.check.interval.seconds": "5",
}

_POLL_INTERVAL_S = 0.1


class Cluster(ABC):
    """Nodes 1 to `size` found it, as brokers and voters. `nodes` has each by its id.

    The files name the quorum by its voters or, if it is `dynamic`, by its bootstrap servers.
    `settings` go into every file. The nodes are on loopback, or each on a host of `network`.
    As a context manager it is started on entry and killed on exit.
    """

    def __init__(
        self,
        directory: Path,
        size: int = 3,
        *,
        dynamic: bool = False,
        racks: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
        network: Network | None = None,
    ) -> None:
        self.directory = directory
        self.dynamic = dynamic
        self.network = network
        self.founders = range(1, size + 1)
        self.nodes: dict[int, Broker] = {}
        self._settings = dict(settings or {})
        self._own_settings: dict[int, dict[str, str]] = {}
        for number in self.founders:
            self._create(number)
        for number in self.founders:
            self.configure(number, {"broker.rack": racks[number - 1]} if racks else {})

    @abstractmethod
    def _new_node(self, number: int, directory: Path) -> Broker:
        """A node that reads `server.properties` in its directory."""

    def __getitem__(self, number: int) -> Broker:
        return self.nodes[number]

    @property
    def started(self) -> dict[int, Broker]:
        return {number: node for number, node in self.nodes.items() if node.is_started}

    @property
    def address(self) -> str:
        """That of one started node, for raw requests."""
        return next(iter(self.started.values())).address

    @property
    def bootstrap(self) -> str:
        """The addresses of all nodes, for clients."""
        return ",".join(node.address for node in self.nodes.values())

    def add(self, *, controller: bool = False, settings: Mapping[str, str] | None = None) -> int:
        """Sets up one more node and returns its id. Only a `controller` can be made a voter."""
        number = max(self.nodes) + 1
        listener = f"PLAINTEXT://{self._create(number).address}"
        broker_only = {
            "process.roles": "broker",
            "listeners": listener,
            "advertised.listeners": listener,
        }
        self.configure(number, {**({} if controller else broker_only), **(settings or {})})
        return number

    def configure(self, number: int, settings: Mapping[str, str]) -> Path:
        """Changes one node's file for its next start, and returns the file."""
        own = self._own_settings.setdefault(number, {})
        own.update(settings)
        return write_properties(self[number].directory, self._usual(number) | self._settings | own)

    def start(self, *numbers: int) -> None:
        """Starts these nodes, or else all that are stopped, and returns once they serve clients."""
        nodes = [self[number] for number in numbers or self.nodes.keys() - self.started.keys()]
        for node in nodes:
            node.launch()
        for node in nodes:
            node.wait_until_ready()

    def restart(self, number: int) -> None:
        """A controlled stop, and a start."""
        self[number].stop()
        self.start(number)

    def stop(self) -> None:
        """Stops the nodes one by one, and raises unless each ends cleanly."""
        for node in reversed(self.started.values()):
            node.stop()

    def kill(self) -> None:
        for node in self.nodes.values():
            node.kill()

    def check_running(self) -> None:
        for node in self.started.values():
            node.check_running()

    def topology(self) -> Topology:
        return topology.describe(self.address)

    def quorum(self) -> Quorum:
        return wait_for(lambda: topology.describe_quorum(self.address), "the quorum's leader")

    def create_topic(
        self,
        topic: str,
        partitions: int,
        settings: Mapping[str, str] | None = None,
        replicas: int = 3,
    ) -> None:
        """Returns once every partition is served."""
        request = requests.create_topic(topic, partitions, settings, replicas)
        self._create_topic(topic, partitions, request)

    def create_assigned_topic(
        self,
        topic: str,
        assignment: Sequence[Sequence[int]],
        settings: Mapping[str, str] | None = None,
    ) -> None:
        request = requests.create_assigned_topic(topic, assignment, settings)
        self._create_topic(topic, len(assignment), request)

    def wait_until_whole(self, *, preferred: bool = False) -> Topology:
        """Waits until every started node lists them all, and sees every replica in sync.

        With `preferred`, the first replica of each partition must also lead it.
        """

        def whole() -> Topology | None:
            self.check_running()
            for node in self.started.values():
                view = topology.describe(node.address)
                if view.nodes != self.started.keys() or not all(
                    each.is_whole and (not preferred or each.leader == each.replicas[0])
                    for each in view.partitions()
                ):
                    return None
            return view

        view = wait_for(whole, "every replica to be in sync", _POLL_INTERVAL_S)
        assert view
        return view

    def __enter__(self) -> Self:
        try:
            self.start()
            self.wait_until_whole()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _create(self, number: int) -> Broker:
        node = self.nodes[number] = self._new_node(number, self.directory / f"node{number}")
        if self.network:
            node.host = self.network.address(number)
            node.wrapper = [*self.network.add_host(number), *node.wrapper]
        return node

    def _usual(self, number: int) -> dict[str, str]:
        node, founders = self[number], {each: self[each] for each in self.founders}
        listeners = f"PLAINTEXT://{node.address},CONTROLLER://{node.controller_address}"
        quorum = ",".join(
            founder.controller_address if self.dynamic else f"{each}@{founder.controller_address}"
            for each, founder in founders.items()
        )
        return {
            "process.roles": "broker,controller",
            "node.id": str(number),
            f"controller.quorum.{'bootstrap.servers' if self.dynamic else 'voters'}": quorum,
            "listeners": listeners,
            "advertised.listeners": listeners,
            "inter.broker.listener.name": "PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
            "log.dirs": str(node.data_dir),
        }

    def _create_topic(self, topic: str, partitions: int, request: Request) -> None:
        call(self.address, request)
        addresses = [node.address for node in self.started.values()]
        topology.wait_until_served(addresses, topic, partitions, _POLL_INTERVAL_S)


class BobbinCluster(Cluster):
    """Every node has these `cores`, until a test changes one's."""

    def __init__(
        self,
        binary: Path,
        directory: Path,
        size: int = 3,
        *,
        cores: str = "0",
        dynamic: bool = False,
        racks: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
        network: Network | None = None,
    ) -> None:
        self._binary, self._cores = binary, cores
        super().__init__(
            directory, size, dynamic=dynamic, racks=racks, settings=settings, network=network
        )

    def _new_node(self, number: int, directory: Path) -> Broker:
        config = directory / "server.properties"
        return Bobbin(self._binary, directory, cores=self._cores, config=config)


class KafkaCluster(Cluster):
    """Its files also ask for the replication that Bobbin has by default."""

    def __init__(
        self,
        directory: Path,
        size: int = 3,
        *,
        heap: str = SHIPPED_HEAP,
        jvm_flags: Sequence[str] = SHIPPED_JVM_FLAGS,
        dynamic: bool = False,
        racks: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
        network: Network | None = None,
    ) -> None:
        self._heap, self._jvm_flags = heap, jvm_flags
        replicas = min(size, 3)
        settings = {
            "default.replication.factor": str(replicas),
            "offsets.topic.replication.factor": str(replicas),
            "transaction.state.log.replication.factor": str(replicas),
            "min.insync.replicas": str((replicas + 1) // 2),
            "transaction.state.log.min.isr": str((replicas + 1) // 2),
            **(settings or {}),
        }
        super().__init__(
            directory, size, dynamic=dynamic, racks=racks, settings=settings, network=network
        )
        if dynamic:
            founders = ",".join(
                f"{number}@{node.controller_address}:{_directory_id(number)}"
                for number, node in self.nodes.items()
            )
            for node in self.nodes.values():
                assert isinstance(node, Kafka)
                node.format_options = ["--initial-controllers", founders]

    def stop(self) -> None:
        """Kills it: the last node would wait minutes for a quorum, and its files are complete."""
        self.check_running()
        self.kill()

    def _new_node(self, number: int, directory: Path) -> Broker:
        node = Kafka(directory, heap=self._heap, jvm_flags=self._jvm_flags)
        node.config = directory / "server.properties"
        node.format_options = ["--no-initial-controllers"] if self.dynamic else []
        return node


def _directory_id(number: int) -> str:
    return base64.urlsafe_b64encode(f"directory-{number:06}".encode()).decode().rstrip("=")
