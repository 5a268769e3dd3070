"""A stateful Kafka Streams application counts exactly while brokers and its instances die."""

import re
from collections import Counter, defaultdict

import pytest

from . import kcat, wire
from .daemon import Daemon, wait_on
from .programs import java_program
from .steady import Workload

PARTITIONS = 3

APPLICATION = {
    "application.id": "tally",
    "processing.guarantee": "exactly_once_v2",
    "replication.factor": "3",
    # Every count is then written, so that one which is doubled or skipped shows.
    "statestore.cache.max.bytes": "0",
    # The rest only shortens waits.
    "repartition.purge.interval.ms": "1000",
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "500",
}


def instance(cluster, directory):
    settings = APPLICATION | {"bootstrap.servers": cluster.bootstrap, "state.dir": str(directory)}
    command = [*java_program("Tally"), "events", "counts", *map("=".join, settings.items())]
    return Daemon(command, directory.with_suffix(".log"))


def stored_values(cluster, topic):
    """Those of open and aborted transactions too."""
    logs = wire.stored_entries(cluster.address, topic).values()
    return [entry.value.decode() for log in logs for entry in log if not entry.is_control]


@pytest.mark.timeout(600)
def test_counts_are_exact_while_brokers_and_instances_are_killed(brokers, tmp_path):
    cluster = brokers.cluster(settings={"group.initial.rebalance.delay.ms": "0"})
    instances = first, second = [instance(cluster, tmp_path / name) for name in ("first", "second")]

    def committed():
        return [each.value.decode() for each in kcat.consume(cluster.bootstrap, "counts")]

    def wait_for_counts(total):
        wait_on(instances, lambda: len(committed()) >= total, f"{total} counts")

    def keep_counting():
        producer.wait_for_acks()
        wait_for_counts(sum(event.kind == "acked" for event in producer.events()))

    def restart_brokers():
        cluster.start()
        cluster.wait_until_whole()

    def kill_within_a_transaction(victim):
        """Returns a count that it wrote and did not commit."""

        def stalled():
            return re.search(r"stalled after (\S+)\n", victim.log.read_text())

        victim.tell("stall")
        count = wait_on(instances, stalled, "the stall")[1]
        wait_on(instances, lambda: count in stored_values(cluster, "counts"), "its last count")
        victim.kill()
        return count

    with cluster, Workload(tmp_path, cluster.bootstrap, "events") as workload:
        cluster.create_topic("events", PARTITIONS)
        cluster.create_topic("counts", PARTITIONS)
        producer = workload.produce("librdkafka", range(PARTITIONS), {"enable.idempotence": "true"})
        with first:
            keep_counting()
            cluster[1].kill()
            keep_counting()
            restart_brokers()

            # The other instance has only the changelog, and waits for the transaction's timeout.
            aborted = kill_within_a_transaction(first)
            with second:
                cluster[2].kill()
                keep_counting()
                first.start()
                restart_brokers()
                keep_counting()

                # This one comes back with the same transactional id, and fences its former self.
                cluster[3].kill()
                second.kill()
                second.start()
                keep_counting()
                restart_brokers()

                producer.finish()
                expected = Counter(value[-1] for value in stored_values(cluster, "events"))
                wait_for_counts(expected.total())

                def is_purged():
                    topic, address = "tally-characters-repartition", cluster.address
                    return all(wire.start_offsets(address, topic).values())

                wait_on(instances, is_purged, "the repartition topic to lose what was counted")

        counts = defaultdict(list)
        for value in committed():
            counts[value[0]].append(int(value[2:]))
        assert counts == {key: list(range(1, total + 1)) for key, total in expected.items()}
        assert stored_values(cluster, "counts").count(aborted) > 1
        assert len(kcat.consume(cluster.bootstrap, "tally-counts-changelog")) == expected.total()
        cluster.check_running()
