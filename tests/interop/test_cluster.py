"""What an operator does to a cluster, as docs/cluster.md tells it, while clients keep working."""

import json
import re
import subprocess
from collections import Counter
from functools import partial

import pytest

from tests.harness import batches, requests
from tests.harness.protocol import call, wait_for
from tests.harness.topology import node_of

from . import history, wire
from .programs import FRANZ_GO
from .samples import assert_same
from .steady import LIBRARIES, Workload
from .steps import fill

SETTINGS = {
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "group.initial.rebalance.delay.ms": "0",
}


@pytest.fixture(scope="module")
def running(module_brokers):
    with module_brokers.cluster(racks="abc", settings=SETTINGS) as cluster:
        yield cluster
        cluster.stop()


@pytest.fixture
def cluster(running):
    """A test that fails with a node down does not fail the next."""
    running.start()
    running.wait_until_whole()
    return running


def described(topics, *options):
    """The leader, the replicas and the in-sync set of each partition, as nodes."""
    printed = topics("--describe", *options).stdout
    rows = re.findall(r"\tLeader: (\d+)\tReplicas: (\S+)\tIsr: (\S+)", printed)
    nodes = [[[node_of(int(id)) for id in cell.split(",")] for cell in row] for row in rows]
    return [(leader, replicas, set(in_sync)) for (leader,), replicas, in_sync in nodes]


def test_the_drill_a_killed_leader_is_replaced_and_then_rejoins_and_leads_again(
    cluster, tools, tmp_path
):
    topics = partial(tools, "kafka-topics", "--bootstrap-server", cluster.bootstrap)
    topics("--create", "--topic", "drill", "--partitions", 3, "--replication-factor", 3)
    wait_for(lambda: "drill" in cluster.wait_until_whole().topics, "the topic")
    before = described(topics, "--topic", "drill")
    assert sorted(leader for leader, _, _ in before) == [1, 2, 3]
    for leader, replicas, in_sync in before:
        assert (replicas[0], sorted(replicas), in_sync) == (leader, [1, 2, 3], {1, 2, 3})

    with Workload(tmp_path, cluster.bootstrap, "drill") as workload:
        producer, consumer = workload.produce("java", range(3)), workload.consume("java")
        consumer.wait_until_read(dict.fromkeys(range(3), 0))
        victim = before[0][0]
        cluster[victim].kill()

        producer.wait_for_acks()
        acked = [event for event in producer.events() if event.kind == "acked"]
        consumer.wait_until_read({event.partition: event.offset for event in acked})
        during = described(topics, "--topic", "drill", "--under-replicated-partitions")
        assert [in_sync for _, _, in_sync in during] == [{1, 2, 3} - {victim}] * 3
        assert victim not in [leader for leader, _, _ in during]

        cluster.start(victim)
        cluster.wait_until_whole(preferred=True)
        assert described(topics, "--topic", "drill") == before
        producer.wait_for_acks()
        assert history.check(history.finish(cluster, workload)) == []


def test_a_rolling_restart_fails_no_record_of_a_default_producer(cluster, tmp_path):
    cluster.create_topic("rolled", 6)
    with Workload(tmp_path, cluster.bootstrap, "rolled") as workload:
        for library in LIBRARIES:
            workload.produce(library, range(6), pause_ms=2)
        workload.wait_for_acks()
        for number in cluster.nodes:
            cluster.restart(number)
            cluster.wait_until_whole()
            workload.wait_for_acks()
        problems = history.check(history.finish(cluster, workload))

    # By default librdkafka is not idempotent, so its retries may double or reorder records.
    def is_excused(problem):
        return problem.kind in ("doubled", "reordered") and "librdkafka" in problem.detail

    assert [problem for problem in problems if not is_excused(problem)] == []


def test_a_single_node_grows_into_a_cluster_that_outlives_it(brokers, tools, tmp_path):
    cluster = brokers.bobbin_cluster()
    with brokers.bobbin(data_dir=cluster[1].data_dir) as single:
        records = fill(single, "grown", [30])
        coordinator = requests.coordinator(single.address, "readers")
        commit = requests.offset_commit("readers", "grown", [0], 7)
        wait_for(lambda: call(coordinator, commit), "a commit")
        single.stop()

    def has_three_replicas_of_everything():
        return all(len(each.in_sync) == 3 for each in cluster.wait_until_whole().partitions())

    with cluster:
        plan = tmp_path / "plan.json"
        partitions = [{"topic": "grown", "partition": 0, "replicas": [1, 2, 3]}]
        plan.write_text(json.dumps({"version": 1, "partitions": partitions}))
        options = ("--execute", "--additional", "--reassignment-json-file", plan)
        tools("kafka-reassign-partitions", "--bootstrap-server", cluster.address, *options)
        wait_for(has_three_replicas_of_everything, "the new replicas")
        assert cluster.quorum().voters.keys() == {1, 2, 3}

        cluster[1].kill()
        wait_for(lambda: cluster.topology().nodes == {2, 3}, "the others to take over")
        assert_same(FRANZ_GO.consume(cluster.address, records), records)
        assert wire.committed_offsets(cluster.address, "readers", "grown") == {0: 7}


def received_bytes(pid):
    """What the process's open connections have received, by the address of their other end."""
    listed = subprocess.check_output(["ss", "-HOtinp"], text=True).replace("[::ffff:", "")
    received = Counter()
    for line in listed.replace("]:", ":").splitlines():
        if f"pid={pid}," in line and (count := re.search(r"bytes_received:(\d+)", line)):
            received[line.split()[4]] += int(count[1])
    return received


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_consumer_with_a_rack_fetches_from_the_follower_there(cluster, tmp_path, library):
    topic, count, size = f"near-{library}", 100, 10_000
    cluster.create_assigned_topic(topic, [[1, 2, 3]])
    request = requests.produce(topic, 0, batches.batch(b"x" * size))
    for _ in range(count):
        call(cluster[1].address, request)

    with Workload(tmp_path, cluster.bootstrap, topic) as workload:
        consumer = workload.consume(library, {"client.rack": "c"})
        consumer.wait_until_read({0: count - 1})
        received = received_bytes(consumer.pid)
    assert received[cluster[3].address] > count * size
    assert received[cluster[1].address] < count * size // 2
