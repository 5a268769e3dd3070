"""Chooses the broker under test, and ends the brokers that tests start."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import TARGET, Bobbin, BobbinCluster, Kafka, KafkaCluster
from tests.harness.cluster import QUICK_KAFKA
from tests.harness.secured import SecuredCluster
from tests.harness.tools import QUICK_START_FLAGS

from .members import Members
from .tool_jvm import ToolJvm


def pytest_addoption(parser):
    parser.addoption(
        "--bobbin", type=Path, default=TARGET / "debug" / "bobbin", help="the binary to test"
    )
    parser.addoption(
        "--against-kafka",
        action="store_true",
        help="run the tests against Apache Kafka, to check the tests themselves",
    )


class Brokers:
    """Makes brokers in fresh directories. None is started."""

    def __init__(self, config, directories):
        self._config = config
        self._directories = directories
        self._made = []
        self._clusters = []

    def under_test(self, **options):
        """A two-core Bobbin, or Kafka in its place."""
        if self._config.getoption("against_kafka"):
            return self.kafka(**options)
        return self.bobbin(**options)

    def bobbin(self, cores=2, **options):
        if self._config.getoption("against_kafka"):
            pytest.skip("needs Bobbin")
        binary, directory = self._config.getoption("bobbin"), self._directories.mktemp("bobbin")
        self._made.append(Bobbin(binary, directory, cores=self.cpu_list(cores), **options))
        return self._made[-1]

    def kafka(self, **options):
        directory = self._directories.mktemp("kafka")
        self._made.append(Kafka(directory, heap="512m", jvm_flags=QUICK_START_FLAGS, **options))
        return self._made[-1]

    def cluster(self, size=3, **options):
        """Two-core Bobbin nodes, or Kafka's in their place."""
        if self._config.getoption("against_kafka"):
            return self.kafka_cluster(size, **options)
        return self.bobbin_cluster(size, **options)

    def bobbin_cluster(self, size=3, cores=2, **options):
        if self._config.getoption("against_kafka"):
            pytest.skip("needs Bobbin")
        binary, directory = self._config.getoption("bobbin"), self._directories.mktemp("bobbins")
        cores = self.cpu_list(cores)
        self._clusters.append(BobbinCluster(binary, directory, size, cores=cores, **options))
        return self._clusters[-1]

    def secured_cluster(self, **options):
        if self._config.getoption("against_kafka"):
            pytest.skip("needs Bobbin")
        binary, directory = self._config.getoption("bobbin"), self._directories.mktemp("secured")
        self._clusters.append(SecuredCluster(binary, directory, cores=self.cpu_list(2), **options))
        return self._clusters[-1]

    def kafka_cluster(self, size=3, settings=None, **options):
        directory, settings = self._directories.mktemp("kafkas"), QUICK_KAFKA | (settings or {})
        options |= {"heap": "512m", "jvm_flags": QUICK_START_FLAGS, "settings": settings}
        self._clusters.append(KafkaCluster(directory, size, **options))
        return self._clusters[-1]

    @staticmethod
    def cpu_list(cores):
        """A value for `cores` on the CPUs that this process may use, repeated if too few."""
        cpus = sorted(os.sched_getaffinity(0))
        return ",".join(str(cpus[core % len(cpus)]) for core in range(cores))

    def close(self):
        """Removes the data and keeps the logs."""
        nodes = [node for cluster in self._clusters for node in cluster.nodes.values()]
        for broker in self._made + nodes:
            broker.kill()
            for data in broker.directory.glob("data*"):
                shutil.rmtree(data, ignore_errors=True)


def _brokers(pytestconfig, tmp_path_factory):
    brokers = Brokers(pytestconfig, tmp_path_factory)
    yield brokers
    brokers.close()


brokers = pytest.fixture(_brokers, name="brokers")
module_brokers = pytest.fixture(_brokers, name="module_brokers", scope="module")


@pytest.fixture(scope="module")
def broker(module_brokers):
    """A running broker that a module's tests share."""
    with module_brokers.under_test() as broker:
        yield broker
        broker.stop()


@pytest.fixture(scope="session")
def tools():
    """Runs Kafka's command-line tools."""
    with closing(ToolJvm()) as jvm:
        yield jvm


@pytest.fixture
def tool(tools, broker):
    """Runs one of them on the module's broker."""
    return lambda name, *args, **options: tools(
        name, "--bootstrap-server", broker.address, *args, **options
    )


@pytest.fixture
def members(tmp_path):
    """Starts members of groups, and kills those that a test leaves running."""
    with closing(Members(tmp_path)) as started:
        yield started
