"""Starts three nodes for a load, and says what a load can do with them."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from tests.harness import Bobbin, BobbinCluster, Broker, Cluster, KafkaCluster, Network, requests
from tests.harness.protocol import call

from ..client import Run, run_bench
from ..loads import Load
from ..measure import PROMPT_DELETION, Figures, Plan, await_deletion, calm_disk
from ..site import Site, cpu_list

# For both brokers. The first is Bobbin's default, and spares a wait of minutes between faults.
_SETTINGS = {
    "leader.imbalance.check.interval.seconds": "5",
    "log.retention.check.interval.ms": "1000",
}

_numbers = itertools.count()


class Setup(Enum):
    # On loopback, and off the client's CPU.
    BUSY = auto()
    # On loopback, and on every CPU.
    QUIET = auto()
    # In network namespaces, and on every CPU.
    FAULTY = auto()


@dataclass
class Rig:
    plan: Plan
    cluster: Cluster

    @property
    def is_kafka(self) -> bool:
        return isinstance(self.cluster, KafkaCluster)

    def client(self, topic: str, arguments: str) -> Run:
        try:
            return run_bench(self.plan, self.cluster[1], topic, arguments)
        finally:
            self.cluster.check_running()

    def create(self, partitions: int, settings: Mapping[str, str] | None = None) -> str:
        """Returns the name of a new topic with three replicas."""
        topic = f"cluster{next(_numbers)}"
        self.cluster.create_topic(topic, partitions, settings)
        return topic

    def delete(self, topic: str) -> None:
        call(self.cluster.address, requests.delete_topic(topic))
        for node in self.cluster.nodes.values():
            await_deletion(node, topic)
        calm_disk()


@dataclass(frozen=True, kw_only=True)
class ClusterLoad(Load):
    """`run` warms the cluster up, and then yields the figures of each measured run."""

    setup: Setup
    run: Callable[[Rig], Iterator[Figures]]
    # Such a load runs only if it is named.
    is_long: bool = False


@contextmanager
def started(plan: Plan, name: str, setup: Setup) -> Iterator[Rig]:
    cpus = [cpu for cpu in plan.cpus if cpu not in plan.client_cpus or setup is not Setup.BUSY]
    with ExitStack() as stack:
        network = stack.enter_context(Network()) if setup is Setup.FAULTY else None
        yield Rig(plan, stack.enter_context(three_nodes(plan, name, cpus, _SETTINGS, network)))


@contextmanager
def three_nodes(
    site: Site,
    name: str,
    cpus: Sequence[int],
    settings: Mapping[str, str],
    network: Network | None = None,
    adjust: Callable[[Broker], None] = lambda _: None,
) -> Iterator[Cluster]:
    """Each node has a CPU of its own if there are enough, and otherwise all share them."""
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=site.data_dir) as scratch:
        cluster: Cluster
        if name == "kafka":
            settings = {**PROMPT_DELETION, **settings}
            cluster = KafkaCluster(Path(scratch), settings=settings, network=network)
        else:
            settings = {**settings, **site.bobbin_settings}
            cluster = BobbinCluster(site.binary, Path(scratch), settings=settings, network=network)
        for node, cpu in zip(cluster.nodes.values(), itertools.cycle(cpus), strict=False):
            allowed = [cpu] if len(cpus) >= len(cluster.nodes) else cpus
            node.wrapper = [*node.wrapper, "taskset", "-c", cpu_list(allowed)]
            if isinstance(node, Bobbin):
                node.cores = str(cpu)
            adjust(node)
        with cluster:
            yield cluster
