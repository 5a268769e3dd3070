"""What a scenario is, and what it can do with the running broker."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tests.harness import Bobbin, Broker, requests, topology
from tests.harness.protocol import Reply, Request, call, wait_for

from ..client import Run, run_bench
from ..loads import Load
from ..measure import Figures, Plan, await_deletion

HEARTBEAT_MS = 200

# For both brokers, so that the figures show work and not the wait for a timer.
SETTINGS = {
    "log.cleaner.backoff.ms": "100",
    "log.retention.check.interval.ms": "500",
    "add.partitions.to.txn.retry.backoff.ms": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": str(HEARTBEAT_MS),
    "group.consumer.min.heartbeat.interval.ms": str(HEARTBEAT_MS),
}

_numbers = itertools.count()


def new_name() -> str:
    """For a topic or a group."""
    return f"scenario{next(_numbers)}"


@dataclass(frozen=True)
class Bench:
    """The broker has one core, so its one address leads every partition and every group."""

    plan: Plan
    broker: Broker

    def call(self, request: Request) -> Reply:
        return call(self.broker.address, request)

    def client(self, topic: str, arguments: str) -> Run:
        return run_bench(self.plan, self.broker, topic, arguments)

    def create(
        self, topic: str, partitions: int, settings: Mapping[str, str] | None = None
    ) -> None:
        """Returns once every partition is served."""
        self.call(requests.create_topic(topic, partitions, settings))
        self.wait_until_served(topic, partitions)

    def wait_until_served(self, topic: str, partitions: int) -> None:
        # Asking for all of them again and again would slow the broker's work on them.
        for asked in ([partitions - 1], range(partitions)):
            self._wait_for_offsets(topic, asked)

    def delete(self, topic: str) -> None:
        """Returns once the topic's directories are gone."""
        self.call(requests.delete_topic(topic))
        await_deletion(self.broker, topic)

    @contextmanager
    def topic(self, partitions: int, settings: Mapping[str, str] | None = None) -> Iterator[str]:
        name = new_name()
        self.create(name, partitions, settings)
        yield name
        self.delete(name)

    def restart_bobbin(self) -> None:
        """Kafka is left running, since it would lose its compiled code."""
        if isinstance(self.broker, Bobbin):
            self.broker.stop()
            self.broker.start()

    def wait_for_coordinator(self, group: str, topic: str) -> None:
        requests.coordinator(self.broker.address, group)
        wait_for(lambda: self.call(requests.offset_fetch(group, topic, [0])), "the coordinator")

    def _wait_for_offsets(self, topic: str, partitions: Sequence[int]) -> None:
        wait_for(
            lambda: topology.end_offsets(self.broker.address, topic, partitions),
            "the partitions",
            interval_s=0.005,
        )


@dataclass(frozen=True, kw_only=True)
class Scenario(Load):
    """`run` yields the figures of as many runs as it is asked for. Long ones limit that number."""

    run: Callable[[Bench, int], Iterator[Figures]]
    max_runs: int = 3
    warm_ups: int = 1
