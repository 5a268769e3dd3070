"""One run: clients at work, faults one after another, healing, and the history of it all."""

import sys
from collections.abc import Iterable

from tests.harness import Cluster
from tests.harness.protocol import wait_for

from .. import history
from ..history import History
from ..steady import Workload, now_ms
from .kinds import KINDS, Fault

_PARTITIONS = range(6)

RACKS = ("a", "b", "c")

SETTINGS = {
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "4",
    "transaction.state.log.num.partitions": "4",
    # So that a cut between two nodes, which fences neither, also changes in-sync sets.
    "replica.lag.time.max.ms": "2000",
}

# A producer gives up on a silent node within a fault, and so retries batches that may be stored.
_IMPATIENT = {
    "request.timeout.ms": "1500",
    "reconnect.backoff.max.ms": "200",
    "retry.backoff.max.ms": "200",
}
_PERSISTENT = {"delivery.timeout.ms": "600000"}
_PRODUCERS = {
    "java": {"metadata.max.age.ms": "1000"},
    "librdkafka": {"socket.timeout.ms": "2000", "topic.metadata.refresh.interval.ms": "1000"},
}

# A transaction outlasts one fault, but may time out in several that follow each other.
_TRANSACTIONAL = {"transaction.timeout.ms": "10000"}
_OPEN_MS = 20

# The first reads from the leaders, the second from the replicas in one rack.
_CONSUMERS = {
    "java": {"group.protocol": "consumer"},
    "librdkafka": {"client.rack": RACKS[0]},
}


def run(cluster: Cluster, faults: Iterable[Fault], *, acks: str = "all") -> dict[str, History]:
    """Returns each topic's history. The cluster is running, on a `Network`. It is left stopped."""
    assert cluster.network
    with _workload(cluster, "plain") as plain, _workload(cluster, "transactions") as transactional:
        safety = {"acks": acks, "enable.idempotence": str(acks == "all").lower()}
        for library, settings in _PRODUCERS.items():
            plain.produce(library, _PARTITIONS, _IMPATIENT | settings | _PERSISTENT | safety)
            settings = _IMPATIENT | settings | _TRANSACTIONAL
            transactional.produce(library, _PARTITIONS, settings, _OPEN_MS, role="transact")
        for workload, level in (plain, "read_uncommitted"), (transactional, "read_committed"):
            for library, settings in _CONSUMERS.items():
                common = {"reconnect.backoff.max.ms": "200", "isolation.level": level}
                workload.consume(library, common | settings)
        for consumer in plain.consumers + transactional.consumers:
            consumer.wait_until_read(dict.fromkeys(_PARTITIONS, 0))

        for number, fault in enumerate(faults, 1):
            if KINDS[fault.kind].is_fatal_on_top:
                _heal(cluster, plain, transactional)
            what = f"{fault.kind} {' '.join(map(str, fault.nodes))} for {fault.seconds:.1f} s"
            print(f"{now_ms()} fault {number}: {what}", file=sys.stderr)
            fault.inject(cluster, cluster.network)
            cluster.check_running()
            if fault.heals:
                _heal(cluster, plain, transactional)
        _heal(cluster, plain, transactional)
        recorded = {each.topic: history.finish(cluster, each) for each in (plain, transactional)}
    return history.with_replicas(recorded, cluster)


def _workload(cluster: Cluster, topic: str) -> Workload:
    cluster.create_topic(topic, len(_PARTITIONS))
    directory = cluster.directory / topic
    directory.mkdir()
    return Workload(directory, cluster.bootstrap, topic)


def _heal(cluster: Cluster, plain: Workload, transactional: Workload) -> None:
    """Raises unless writes and commits resume, and every replica and voter catches up."""
    since = now_ms()
    plain.wait_for_acks()
    for producer in transactional.producers:
        producer.wait_for_commit(since)
    cluster.wait_until_whole()
    committed = cluster.quorum().high_watermark

    def voters_caught_up() -> bool:
        ends = cluster.quorum().voters
        return all(ends.get(number, -1) >= committed for number in cluster.founders)

    wait_for(voters_caught_up, "every voter to have the metadata")
