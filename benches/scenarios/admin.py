"""How long admin calls take, and whether a producer has to wait for them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.harness import requests
from tests.harness.protocol import Connection, Request, wait_for

from ..loads import Figure
from ..measure import Figures
from .members import ConsumerMember, Group
from .scenario import Bench, Scenario, new_name

_CREATED_PARTITIONS = 1000
_ONE_RECORD_EACH = (
    f"produce --records {_CREATED_PARTITIONS} --batches-per-request {_CREATED_PARTITIONS}"
    " --batch-size 0 --connections 1"
)
_SIZES = (10, 10_000)
_PROBE_PAUSE_S = 0.001
_QUIET_S = 0.5

# The probe also runs for this long before and after a call, whose work may outlast its reply.
_MARGIN_S = 0.05


def _create_and_delete(bench: Bench, runs: int) -> Iterator[Figures]:
    for _ in range(runs):
        topic = new_name()
        created = _seconds(partial(bench.create, topic, _CREATED_PARTITIONS))
        written = bench.client(topic, _ONE_RECORD_EACH).report["whole_run"]["seconds"]
        # Until Bobbin stops or its journal fills, it has no directories to delete.
        bench.restart_bobbin()
        yield {
            "create_s": created,
            "written_s": created + written,
            "delete_s": _seconds(partial(bench.delete, topic)),
        }


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _calls(topic: str, size: int, group: str, live_group: str) -> dict[str, Request]:
    """Each concerns all of the topic's partitions, if it can. They work in this order."""
    partitions = range(size)
    return {
        "Metadata": requests.metadata(),
        "DescribeCluster": requests.describe_cluster(),
        "DescribeTopicPartitions": requests.describe_topic_partitions(topic),
        "ListOffsets": requests.list_offsets(topic, partitions, requests.LATEST),
        "DescribeLogDirs": requests.describe_log_dirs(topic, partitions),
        "DescribeProducers": requests.describe_producers(topic, partitions),
        "DeleteRecords": requests.delete_records(topic, partitions, 0),
        "OffsetCommit": requests.offset_commit(group, topic, partitions, 0),
        "OffsetFetch": requests.offset_fetch(group, topic, partitions),
        "ListGroups": requests.list_groups(),
        "DescribeGroups": requests.describe_group(group),
        "ConsumerGroupDescribe": requests.consumer_group_describe(live_group),
        "OffsetDelete": requests.offset_delete(group, topic, partitions[: size // 2]),
        "DeleteGroups": requests.delete_group(group),
        "ListConfigResources": requests.list_config_resources(),
        "DescribeConfigs": requests.describe_configs(topic),
        "AlterConfigs": requests.alter_configs(topic, {"retention.ms": "-1"}),
        "IncrementalAlterConfigs": requests.incremental_alter_configs(
            topic, {"retention.ms": "86400000"}
        ),
    }


class _Probe:
    """Produces one small record after another, and keeps the longest wait."""

    def __init__(self, bench: Bench, topic: str) -> None:
        bench.client(topic, "produce --records 1 --record-size 100 --batch-size 0")
        fetched = bench.call(requests.fetch(topic, 0, 0, 1))
        fetched.skip("qqi")
        self._request = requests.produce(topic, 0, fetched.sized())
        self._address = bench.broker.address

    def time(self, work: Callable[[], object]) -> tuple[float, float]:
        """The milliseconds that `work` takes, and the worst latency of a produce meanwhile."""
        done = threading.Event()

        def produce() -> float:
            worst = 0.0
            with Connection(self._address) as connection:
                while not done.wait(_PROBE_PAUSE_S) or not worst:
                    worst = max(worst, _seconds(partial(connection.call, self._request)))
            return worst

        with ThreadPoolExecutor(1) as thread:
            producing = thread.submit(produce)
            try:
                time.sleep(_MARGIN_S)
                seconds = _seconds(work)
                time.sleep(_MARGIN_S)
            finally:
                done.set()
        return seconds * 1000, producing.result() * 1000


def _admin(bench: Bench, runs: int) -> Iterator[Figures]:
    results: list[Figures] = [{} for _ in range(runs)]
    with bench.topic(1) as probed:
        probe = _Probe(bench, probed)
        for size in _SIZES:
            for figures, timed in zip(results, _time_calls(bench, probe, size, runs), strict=True):
                for name, (milliseconds, worst) in timed.items():
                    figures[f"{name}_{size}_ms"] = milliseconds
                    figures[f"{name}_{size}_worst_produce_ms"] = worst
                figures[f"{size}_worst_produce_ms"] = max(worst for _, worst in timed.values())
        for figures in results:
            figures["quiet_worst_produce_ms"] = probe.time(partial(time.sleep, _QUIET_S))[1]
    yield from results


def _time_calls(
    bench: Bench, probe: _Probe, size: int, runs: int
) -> list[dict[str, tuple[float, float]]]:
    """The runs share one topic, and so the figures of its creation, growth and deletion."""
    topic = new_name()
    # Kafka refuses to make 10,000 in one step.
    once = {"CreateTopics": probe.time(partial(bench.create, topic, size - 2))}
    once["CreatePartitions"] = probe.time(
        partial(bench.call, requests.create_partitions(topic, size))
    )
    bench.wait_until_served(topic, size)

    group = Group(new_name(), topic, size, heartbeat_s=1)
    bench.wait_for_coordinator(group.name, topic)
    member = ConsumerMember(bench.broker.address, group)
    timed = []
    with ThreadPoolExecutor(1) as thread, Connection(bench.broker.address) as connection:
        running = thread.submit(member.run)
        group.started.set()
        try:
            wait_for(lambda: member.state.partitions or running.done(), "an assignment")
            for _ in range(runs):
                idle_group = new_name()
                bench.wait_for_coordinator(idle_group, topic)
                calls = _calls(topic, size, idle_group, group.name)
                timed.append(
                    {
                        name: probe.time(partial(connection.call, each))
                        for name, each in calls.items()
                    }
                )
        finally:
            group.ended.set()
        running.result()

    once["DeleteTopics"] = probe.time(partial(bench.delete, topic))
    return [each | once for each in timed]


_NAMES = ["CreateTopics", "CreatePartitions", *_calls("", 0, "", ""), "DeleteTopics"]

TOPICS = Scenario(
    "topics",
    f"a topic of {_CREATED_PARTITIONS:,} partitions",
    (
        Figure("create_s", "created and served after, s", max_ratio=0.5),
        Figure("written_s", "with a record in each after, s"),
        Figure("delete_s", "deleted and off the disk after, s", max_ratio=0.5),
    ),
    run=_create_and_delete,
)

ADMIN = Scenario(
    "admin",
    "admin calls, by the topic's partitions",
    (
        *(
            Figure(f"{name}_{size}_ms", f"{name}, {size:,}, ms")
            for name in _NAMES
            for size in _SIZES
        ),
        Figure("quiet_worst_produce_ms", "worst produce without them, ms"),
        *(
            Figure(f"{size}_worst_produce_ms", f"worst produce meanwhile, {size:,}, ms")
            for size in _SIZES
        ),
    ),
    run=_admin,
)
