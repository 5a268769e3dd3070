"""MirrorMaker 2 moves topics and groups to Bobbin and back, as docs/migration.md tells it."""

import os
import re
from dataclasses import replace

import pytest

from tests.harness import REPOSITORY, requests
from tests.harness.maven import connectors_classpath
from tests.harness.protocol import call, wait_for
from tests.harness.tools import QUICK_START_FLAGS

from . import wire
from .daemon import Daemon, wait_on
from .programs import FRANZ_GO, JAVA, JAVA_RESOURCES, in_log_order
from .samples import assert_same, sample
from .transactor import Transactor

PARTITIONS = range(2)
SETTINGS = {
    "orders": {"retention.ms": "86400000", "max.message.bytes": "2000000"},
    "profiles": {"cleanup.policy": "compact", "min.compaction.lag.ms": "60000"},
}
QUICK_BROKER = {
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
}


def mirror_maker(directory, **addresses):
    """With the guide's file, for single nodes and with short intervals. The source comes first."""
    guide = (REPOSITORY / "docs" / "migration.md").read_text()
    text = re.search(r"```properties\n(.*?)```", guide, re.DOTALL)[1]
    source, target = addresses
    text = text.replace("kafka->bobbin", f"{source}->{target}")
    text = re.sub(r"(replication\.factor = )3", r"\g<1>1", text)
    text = re.sub(r"(interval\.seconds = )\d+", r"\g<1>1", text)
    for alias, address in addresses.items():
        text = re.sub(rf"({alias}\.bootstrap\.servers = ).*", rf"\g<1>{address}", text)
        text += f"{alias}.plugin.discovery = service_load\n"
    config = directory / f"to-{target}.properties"
    config.write_text(f"{text}plugin.discovery = service_load\n")
    classpath = os.pathsep.join([str(JAVA_RESOURCES), connectors_classpath()])
    program = ["java", *QUICK_START_FLAGS, "-cp", classpath]
    command = [*program, "org.apache.kafka.connect.mirror.MirrorMaker", str(config)]
    return Daemon(command, config.with_suffix(".log"))


def produce(broker, offsets):
    """The records have the offsets that they get in a copy."""
    records = [
        sample("orders", partition, offset) for partition in PARTITIONS for offset in offsets
    ]
    FRANZ_GO.produce(broker.address, [("lz4", record) for record in records])
    return records


def committed(broker, group):
    return wire.committed_offsets(broker.address, group, "orders")


@pytest.mark.timeout(600)
def test_topics_settings_and_groups_move_to_bobbin_and_back(brokers, members, tools, tmp_path):
    kafka, bobbin = brokers.kafka(settings=QUICK_BROKER), brokers.bobbin(settings=QUICK_BROKER)

    def settings(broker, topic):
        options = ("--bootstrap-server", broker.address, "--describe", "--topic", topic)
        printed = tools("kafka-configs", *options).stdout
        return dict(re.findall(r"^  (\S+?)=(\S*) sensitive", printed, re.MULTILINE))

    def consume(broker, client, expected):
        """Joins the group, which must get just these records, and leaves it at the end."""
        member = members.join(broker.address, "billing", "orders", client, "eager")
        wait_for(lambda: len(member.records()) >= len(expected), "the group's records", 0.1)
        ends = wire.end_offsets(broker.address, "orders")
        wait_for(lambda: committed(broker, "billing") == ends, "the group's commit", 0.1)
        member.leave()
        got = in_log_order(member.records())
        assert_same(*([replace(each, offset=0) for each in side] for side in (got, expected)))

    def wait_until_moved(mirror, target, records):
        ends = dict.fromkeys(PARTITIONS, len(records) // len(PARTITIONS))
        wait_on([mirror], lambda: wire.end_offsets(target.address, "orders") == ends, "the copy")
        wait_on([mirror], lambda: committed(target, "billing") == ends, "the group's offsets")
        assert_same(FRANZ_GO.consume(target.address, records), in_log_order(records))
        wait_on([mirror], lambda: wire.end_offsets(target.address, "profiles"), "the other topic")

    with kafka, bobbin:
        for topic, own in SETTINGS.items():
            wire.create_topic(kafka.address, topic, len(PARTITIONS), own)
        records = produce(kafka, range(20))
        consume(kafka, FRANZ_GO, records)
        coordinator = requests.coordinator(kafka.address, "laggard")
        call(coordinator, requests.offset_commit("laggard", "orders", PARTITIONS, 10))

        with mirror_maker(tmp_path, kafka=kafka.address, bobbin=bobbin.address) as mirror:
            # These are not copied, so that later records have other offsets in the copy.
            with Transactor("librdkafka", kafka.address, "aborter") as client:
                sends = (f"send orders {partition} aborted" for partition in PARTITIONS)
                client.do("init", "begin", *sends, "abort")
            marked = dict.fromkeys(PARTITIONS, 22)
            wait_for(lambda: wire.end_offsets(kafka.address, "orders") == marked, "the markers")
            wait_until_moved(mirror, bobbin, records)
            assert {topic: settings(bobbin, topic) for topic in SETTINGS} == SETTINGS

            # Records, commits and settings keep following.
            later = produce(kafka, range(20, 40))
            records += later
            coordinator = requests.coordinator(kafka.address, "billing")
            call(coordinator, requests.offset_commit("billing", "orders", PARTITIONS, 42))
            change = {"retention.ms": "172800000"}
            call(kafka.address, requests.incremental_alter_configs("orders", change))
            changed = SETTINGS | {"orders": SETTINGS["orders"] | change}
            wait_until_moved(mirror, bobbin, records)
            wait_on([mirror], lambda: settings(bobbin, "orders") == changed["orders"], "the change")

            # A group that is behind may get records again, and skips none.
            wait_on([mirror], lambda: min(committed(bobbin, "laggard").values()) >= 0, "a laggard")
            assert max(committed(bobbin, "laggard").values()) <= 10

        later = produce(bobbin, range(40, 60))
        records += later
        consume(bobbin, JAVA, later)

        # The way back.
        call(bobbin.address, requests.incremental_alter_configs("orders", {"write.behind": "true"}))
        for topic in SETTINGS:
            call(kafka.address, requests.delete_topic(topic))
        wait_for(lambda: not wire.leaders(kafka.address).keys() & SETTINGS, "the deletion")
        with mirror_maker(tmp_path, bobbin=bobbin.address, kafka=kafka.address) as mirror:
            wait_until_moved(mirror, kafka, records)
            assert {topic: settings(kafka, topic) for topic in SETTINGS} == changed
        consume(kafka, FRANZ_GO, produce(kafka, range(60, 80)))
