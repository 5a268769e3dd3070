"""Offset commits, and the time that a large group takes to settle."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tests.harness import requests
from tests.harness.protocol import wait_for

from ..loads import Figure
from ..measure import RAMP_S, Figures
from .members import ClassicMember, ConsumerMember, Group, Member
from .scenario import HEARTBEAT_MS, Bench, Scenario, new_name

_CONSUMERS = 64
_MEMBERS = 500
_PARTITIONS = 5000


def _commit(bench: Bench, runs: int) -> Iterator[Figures]:
    timed = f"--duration {bench.plan.seconds} --warm-up {RAMP_S}"
    with bench.topic(_CONSUMERS) as topic:
        for _ in range(runs):
            yield bench.client(topic, f"commit --connections {_CONSUMERS} {timed}").figures()


def _settle(bench: Bench, runs: int) -> Iterator[Figures]:
    with bench.topic(_PARTITIONS) as topic:
        for _ in range(runs):
            yield {
                "classic_s": _seconds_to_settle(bench, topic, ClassicMember),
                "consumer_s": _seconds_to_settle(bench, topic, ConsumerMember),
            }


def _seconds_to_settle(bench: Bench, topic: str, kind: type[Member]) -> float:
    group = Group(new_name(), topic, _PARTITIONS, HEARTBEAT_MS / 1000)
    bench.wait_for_coordinator(group.name, topic)
    members = [kind(bench.broker.address, group) for _ in range(_MEMBERS)]
    with ThreadPoolExecutor(_MEMBERS) as threads:
        running = [threads.submit(member.run) for member in members]

        def settled() -> bool:
            for ended in filter(lambda each: each.done(), running):
                ended.result()
            states = [member.state for member in members]
            if len({state.epoch for state in states}) > 1:
                return False
            owned = sorted(partition for state in states for partition in state.partitions)
            return owned == list(range(_PARTITIONS)) and all(state.partitions for state in states)

        began = time.monotonic()
        group.started.set()
        try:
            wait_for(settled, f"{_MEMBERS} of {kind.__name__} to settle", interval_s=0.05)
            seconds = max(member.state.since for member in members) - began
        finally:
            group.ended.set()
    for ended in running:
        ended.result()
    wait_for(lambda: bench.call(requests.delete_group(group.name)), "the group to be empty")
    return seconds


COMMITS = Scenario(
    "commits",
    f"offset commits from {_CONSUMERS} consumers",
    (
        Figure("requests_per_s", "commits/s", min_ratio=2),
        Figure("p99_ms", "p99, ms"),
        Figure("cpu_us_per_request", "CPU µs/commit"),
        Figure("client_cpu_percent", "client's CPU, %"),
    ),
    run=_commit,
    # As the first scenario, this one meets Kafka's JVM cold.
    warm_ups=8,
)

SETTLING = Scenario(
    "settling",
    f"{_MEMBERS} members settle on {_PARTITIONS:,} partitions",
    (
        Figure("classic_s", "classic protocol, s", max_ratio=1),
        Figure("consumer_s", "KIP-848 protocol, s", max_ratio=1),
    ),
    run=_settle,
)
