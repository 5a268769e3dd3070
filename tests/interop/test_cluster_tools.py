"""Kafka's tools move replicas and leaders, and change the quorum and the cluster's nodes."""

import json
import re
from functools import partial

import pytest

from tests.harness import batches, requests
from tests.harness.protocol import call, wait_for
from tests.harness.topology import node_of

from . import wire

# Only the tools move anything.
SETTINGS = {"auto.leader.rebalance.enable": "false"}

RECORD_BYTES = 50_000


def second_directory(node):
    return node.directory / "data-second"


@pytest.fixture(scope="module")
def cluster(module_brokers):
    cluster = module_brokers.cluster(dynamic=True, settings=SETTINGS)
    for number, node in cluster.nodes.items():
        cluster.configure(number, {"log.dirs": f"{node.data_dir},{second_directory(node)}"})
    with cluster:
        yield cluster
        cluster.check_running()


@pytest.fixture
def tool(tools, cluster):
    return lambda name, *args, **options: tools(
        name, "--bootstrap-server", cluster.address, *args, **options
    )


@pytest.fixture
def reassign(tool, tmp_path):
    """Runs kafka-reassign-partitions with a plan, given as the entries of its partitions."""

    def run(plan, *args, **options):
        file = tmp_path / "plan.json"
        file.write_text(json.dumps({"version": 1, "partitions": plan}))
        arguments = ("--reassignment-json-file", file, *args)
        return tool("kafka-reassign-partitions", *arguments, **options).stdout

    return run


def fill(cluster, topic, assignment, count):
    """Returns what the topic then holds."""
    cluster.create_assigned_topic(topic, assignment)
    batch = batches.batch(b"x" * RECORD_BYTES)
    for index, replicas in enumerate(assignment):
        for _ in range(count):
            call(cluster[replicas[0]].address, requests.produce(topic, index, batch))
    return wire.stored_entries(cluster.address, topic)


def wait_until_placed(cluster, topic, assignment):
    def placed():
        partitions = cluster.wait_until_whole().topics[topic].values()
        return [list(each.replicas) for each in partitions] == assignment

    wait_for(placed, f"{topic} to be on {assignment}")


def wait_until_verified(reassign, plan):
    """Returns what the tool said when it found no move under way."""

    def done():
        printed = reassign(plan, "--verify")
        return "in progress" not in printed and printed

    return wait_for(done, "the end of the moves", interval_s=0.2)


def test_reassign_partitions_generates_executes_and_verifies_a_plan(
    cluster, tool, reassign, tmp_path
):
    written = fill(cluster, "planned", [[1, 2], [2, 1], [1, 2]], 3)
    topics = tmp_path / "topics.json"
    topics.write_text(json.dumps({"version": 1, "topics": [{"topic": "planned"}]}))
    options = ("--topics-to-move-json-file", topics, "--broker-list", "2,3")
    printed = tool("kafka-reassign-partitions", "--generate", *options).stdout
    current, plan = (json.loads(each)["partitions"] for each in re.findall(r"{.*}", printed))
    assert [each["replicas"] for each in current] == [[1, 2], [2, 1], [1, 2]]
    assert [sorted(each["replicas"]) for each in plan] == [[2, 3]] * 3

    assert "Successfully started partition reassignments" in reassign(plan, "--execute")
    wait_until_placed(cluster, "planned", [each["replicas"] for each in plan])
    assert wait_until_verified(reassign, plan).count("is completed.") == 3
    assert wire.stored_entries(cluster.address, "planned") == written
    wait_for(lambda: not any(cluster[1].directory.glob("data*/planned-?")), "the old files to go")


def test_a_throttled_reassignment_is_listed_cancelled_and_then_let_through(cluster, tool, reassign):
    # At this rate the move would take half an hour.
    written, rate = fill(cluster, "slow", [[1]], 400), 10_000
    plan = [{"topic": "slow", "partition": 0, "replicas": [2]}]
    listed = partial(tool, "kafka-reassign-partitions", "--list")
    settings = partial(tool, "kafka-configs", "--describe")

    assert f"throttle limit was set to {rate} B/s" in reassign(
        plan, "--execute", "--throttle", rate
    )
    assert f"follower.replication.throttled.rate={rate} " in settings("--broker", 2).stdout
    assert "follower.replication.throttled.replicas=0:2 " in settings("--topic", "slow").stdout
    assert "slow-0: replicas: 2,1. adding: 2. removing: 1." in listed().stdout
    assert "slow-0 is still in progress" in reassign(plan, "--verify")

    assert "Successfully cancelled partition reassignment for: slow-0" in reassign(plan, "--cancel")
    assert listed().stdout == "No partition reassignments found.\n"
    wait_until_placed(cluster, "slow", [[1]])

    reassign(plan, "--execute", "--throttle", rate)
    reassign(plan, "--execute", "--additional", "--throttle", 10**9)
    wait_until_placed(cluster, "slow", [[2]])
    assert "Clearing broker-level throttles" in wait_until_verified(reassign, plan)
    wait_for(lambda: "throttled" not in settings("--broker", 2).stdout, "the throttle to go")
    assert wire.stored_entries(cluster.address, "slow") == written


def test_reassign_partitions_moves_replicas_between_log_directories(cluster, tool, reassign):
    written = fill(cluster, "shelved", [[1, 2]], 10)

    def directories():
        printed = tool("kafka-log-dirs", "--describe", "--topic-list", "shelved").stdout
        return sorted(
            directory["logDir"]
            for broker in json.loads(printed.splitlines()[-1])["brokers"]
            for directory in broker["logDirs"]
            if directory["partitions"]
        )

    choices = [
        str(each) for n in (1, 2) for each in (cluster[n].data_dir, second_directory(cluster[n]))
    ]
    others = sorted(set(choices) - set(directories()))
    plan = [{"topic": "shelved", "partition": 0, "replicas": [1, 2], "log_dirs": others}]
    assert reassign(plan, "--execute").count("Successfully started moving log directory") == 2
    wait_for(lambda: directories() == others, "the replicas to arrive", interval_s=0.2)
    assert wait_until_verified(reassign, plan).count("completed successfully") == 2
    assert wire.stored_entries(cluster.address, "shelved") == written


def test_reassign_partitions_refuses_a_broker_that_does_not_exist(cluster, reassign):
    cluster.create_assigned_topic("stays", [[1, 2]])
    plan = [{"topic": "stays", "partition": 0, "replicas": [1, 77]}]
    assert "Unknown broker id 77" in reassign(plan, "--execute", status=1)


def test_leader_election_elects_the_preferred_replica(cluster, tool, reassign):
    cluster.create_assigned_topic("led", [[1, 2, 3]])
    reassign([{"topic": "led", "partition": 0, "replicas": [3, 2, 1]}], "--execute")
    wait_until_placed(cluster, "led", [[3, 2, 1]])
    assert cluster.topology().topics["led"][0].leader == 1

    options = ("--election-type", "preferred", "--topic", "led", "--partition", 0)
    elect = partial(tool, "kafka-leader-election", *options)
    assert (
        "Successfully completed leader election (PREFERRED) for partitions led-0" in elect().stdout
    )
    wait_for(lambda: cluster.topology().topics["led"][0].leader == 3, "the preferred leader")
    assert "Valid replica already elected for partitions led-0" in elect().stdout


def test_leader_election_elects_a_replica_that_is_behind_only_when_told_to(cluster, tool):
    cluster.create_assigned_topic("behind", [[2, 3]], {"min.insync.replicas": "1"})
    produce = partial(requests.produce, "behind", 0)

    def leader():
        return cluster.topology().topics["behind"][0].leader

    call(cluster[2].address, produce(batches.batch(b"kept")))
    cluster[3].stop()
    call(cluster[2].address, produce(batches.batch(b"given up")))
    # The quorum needs two nodes, so 3 is back before 2 goes. It must not catch up meanwhile.
    cluster[2].kill()
    cluster.start(3)
    wait_for(lambda: leader() == -1, "the partition to be offline")

    options = ("--election-type", "unclean", "--topic", "behind", "--partition", 0)
    assert "completed leader election (UNCLEAN)" in tool("kafka-leader-election", *options).stdout
    wait_for(lambda: leader() == 3, "the unclean leader")
    cluster.start(2)
    cluster.wait_until_whole()
    assert [each.value for each in wire.stored_entries(cluster.address, "behind")[0]] == [b"kept"]


def test_metadata_quorum_describes_the_status_and_the_replication(cluster, tool):
    quorum = partial(tool, "kafka-metadata-quorum", "describe")
    status = dict(re.findall(r"^(\w+): +(.*)$", quorum("--status").stdout, re.MULTILINE))
    assert int(status["LeaderId"]) == cluster.quorum().leader
    voters = {each["id"]: each["endpoints"] for each in json.loads(status["CurrentVoters"])}
    assert voters == {n: [f"CONTROLLER://{cluster[n].controller_address}"] for n in (1, 2, 3)}

    rows = quorum("--replication").table()
    assert sorted(int(row["NodeId"]) for row in rows) == [1, 2, 3]
    assert sorted(row["Status"] for row in rows) == ["Follower", "Follower", "Leader"]


def test_features_describes_levels_within_what_is_supported_and_refuses_one_beyond(tool):
    printed = tool("kafka-features", "describe").stdout
    pattern = r"Feature: (\S+)\s+SupportedMinVersion: (\d+)\s+SupportedMaxVersion: (\d+)\s+"
    rows = re.findall(pattern + r"FinalizedVersionLevel: (\d+)", printed)
    finalized = [(name, *map(int, levels)) for name, *levels in rows if levels[-1] != "0"]
    assert finalized, printed
    assert all(lowest <= level <= highest for _, lowest, highest, level in finalized)

    name, _, highest, _ = finalized[0]
    refused = tool("kafka-features", "upgrade", "--feature", f"{name}={highest + 1}", status=1)
    assert f"Could not upgrade {name} to {highest + 1}" in refused.stdout


def test_a_node_is_added_made_a_voter_removed_again_and_unregistered(cluster, tool, tools):
    number = cluster.add(controller=True)
    cluster.start(number)
    wait_for(lambda: number in cluster.quorum().observers, "the new node to follow the quorum")
    assert number in cluster.wait_until_whole().nodes

    config = cluster.configure(number, {})
    added = tool("kafka-metadata-quorum", "--command-config", config, "add-controller").stdout
    assert f"Added controller {number} " in added
    assert cluster.quorum().voters.keys() == {1, 2, 3, number}

    rows = tool("kafka-metadata-quorum", "describe", "--replication").table()
    (directory,) = (row["DirectoryId"] for row in rows if int(row["NodeId"]) == number)
    options = ("--controller-id", number, f"--controller-directory-id={directory}")
    assert "Removed" in tool("kafka-metadata-quorum", "remove-controller", *options).stdout
    wait_for(lambda: cluster.quorum().voters.keys() == {1, 2, 3}, "three voters")

    def registered():
        options = ("--bootstrap-server", cluster.address, "--include-fenced-brokers")
        rows = tools("kafka-cluster", "list-endpoints", *options).table()
        return {node_of(int(row["ID"])) for row in rows}

    cluster[number].stop()
    assert number in registered()
    options = ("--bootstrap-server", cluster.address, "--id", number)
    printed = tools("kafka-cluster", "unregister", *options).stdout
    assert printed == f"Broker {number} is no longer registered.\n"
    wait_for(lambda: registered() == {1, 2, 3}, "the node to be forgotten")
