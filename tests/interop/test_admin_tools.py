"""Kafka's tools for topics, settings and logs print what they print with Kafka."""

import json
import re
from functools import partial

import pytest

from tests.harness import Kafka
from tests.harness.protocol import wait_for

from . import wire
from .programs import FRANZ_GO
from .samples import assert_same, sample
from .steps import fill, kill_and_restart


@pytest.fixture(scope="module")
def broker(module_brokers):
    settings = {"log.retention.check.interval.ms": "100", "log.initial.task.delay.ms": "100"}
    with module_brokers.under_test(settings=settings) as broker:
        yield broker
        broker.stop()


def test_topics_creates_grows_describes_lists_and_deletes(broker, tool):
    topics = partial(tool, "kafka-topics")
    create = ("--create", "--topic", "orders", "--partitions", 3, "--config", "retention.ms=-1")
    assert topics(*create).stdout == "Created topic orders.\n"
    assert "Topic 'orders' already exists" in topics(*create, status=1).stdout
    topics("--alter", "--topic", "orders", "--partitions", 5)
    wait_for(lambda: len(wire.end_offsets(broker.address, "orders")) == 5, "the new partitions")
    shrink = topics("--alter", "--topic", "orders", "--partitions", 4, status=1)
    assert "has 5 partition" in shrink.stdout
    kill_and_restart(broker, "orders")

    assert "orders" in topics("--list").stdout.split()
    # The small page makes the tool follow DescribeTopicPartitions' cursor.
    described = topics("--describe", "--topic", "orders", "--partition-size-limit-per-response", 2)
    summary, *partitions = described.stdout.splitlines()
    pattern = r"Topic: orders\tTopicId: \S{22}\tPartitionCount: 5\tReplicationFactor: 1\tConfigs: "
    assert re.match(pattern + r".*retention\.ms=-1", summary)
    pattern = r"\tTopic: orders\tPartition: (\d)\tLeader: (\d+)\tReplicas: \2\tIsr: \2\t"
    assert [re.match(pattern, line)[1] for line in partitions] == list("01234")
    for trouble in ("--under-replicated-partitions", "--unavailable-partitions"):
        assert topics("--describe", trouble).stdout == ""

    topics("--delete", "--topic", "orders")
    wait_for(lambda: "orders" not in topics("--list").stdout.split(), "the topic to go")
    assert "does not exist" in topics("--describe", "--topic", "orders", status=1).stdout


def test_configs_sets_describes_and_deletes_at_every_level(broker, tool):
    wire.create_topic(broker.address, "tuned", 1)
    configs = partial(tool, "kafka-configs")
    topic = ("--topic", "tuned")
    levels = {
        ("--broker-defaults",): "DYNAMIC_DEFAULT_BROKER_CONFIG:message.max.bytes=3000000",
        ("--broker", "1"): "DYNAMIC_BROKER_CONFIG:message.max.bytes=2000000",
        topic: "DYNAMIC_TOPIC_CONFIG:max.message.bytes=1000",
    }
    synonyms = ["DEFAULT_CONFIG:message.max.bytes=1048588"]

    def in_force():
        value = synonyms[0].partition("=")[2]
        line = f"  max.message.bytes={value} sensitive=false synonyms={{{', '.join(synonyms)}}}"
        return line in configs("--describe", "--all", *topic).stdout.splitlines()

    for entity, synonym in levels.items():
        done = configs("--alter", *entity, "--add-config", synonym.partition(":")[2])
        assert done.stdout.startswith("Completed updating")
        synonyms.insert(0, synonym)
        wait_for(in_force, synonym)
        assert synonym in configs("--describe", *entity).stdout
    too_large = tool("kafka-console-producer", *topic, "--sync", stdin="x" * 2000, status=1)
    assert "RecordTooLargeException" in too_large.stderr

    refused = configs("--alter", *topic, "--add-config", "max.message.bytes=many", status=1)
    assert re.search(r"InvalidConfigurationException.*max\.message\.bytes", refused.stderr)
    kill_and_restart(broker, "tuned")
    assert in_force()

    for entity, synonym in reversed(levels.items()):
        configs("--alter", *entity, "--delete-config", re.split("[:=]", synonym)[1])
        synonyms.remove(synonym)
        wait_for(in_force, f"the end of {synonym}")


def test_configs_sets_a_group_and_a_logger(tool):
    configs = partial(tool, "kafka-configs")
    setting = "consumer.session.timeout.ms=50000"
    configs("--alter", "--group", "tuned", "--add-config", setting)
    wait_for(lambda: setting in configs("--describe", "--group", "tuned").stdout, setting)
    assert setting in configs("--describe", "--entity-type", "groups").stdout

    def loggers():
        described = configs("--describe", "--broker-logger", 1).stdout
        return dict(re.findall(r"^  (\S+)=(\w+) ", described, re.MULTILINE))

    name = min(loggers().keys() - {"root"})
    configs("--alter", "--broker-logger", 1, "--add-config", f"{name}=ERROR")
    assert loggers()[name] == "ERROR"


def test_configs_makes_a_topic_recompress(broker, tool):
    wire.create_topic(broker.address, "squeezed", 1)
    configs = partial(tool, "kafka-configs", "--topic", "squeezed")
    configs("--alter", "--add-config", "compression.type=zstd")
    wait_for(lambda: "compression.type=zstd" in configs("--describe").stdout, "the setting")
    records = [sample("squeezed", 0, offset) for offset in range(20)]
    FRANZ_GO.produce(broker.address, [("gzip", record) for record in records])
    assert {batch.codec for batch in wire.stored_batches(broker.address, "squeezed")[0]} == {"zstd"}
    assert_same(FRANZ_GO.consume(broker.address, records), records)


def test_get_offsets_finds_both_ends_and_times(broker, tool):
    records = fill(broker, "timed", [30, 0])

    def offsets(time):
        return tool("kafka-get-offsets", "--topic", "timed", "--time", time).stdout.split()

    assert offsets("earliest") == ["timed:0:0", "timed:1:0"]
    assert offsets("latest") == ["timed:0:30", "timed:1:0"]
    newest = max(records, key=lambda record: record.timestamp)
    assert offsets("max-timestamp") == [f"timed:0:{newest.offset}"]
    time = records[15].timestamp
    first = next(record for record in records if record.timestamp >= time)
    assert offsets(time) == [f"timed:0:{first.offset}"]


def test_log_dirs_reports_the_size_of_every_partition(broker, tool):
    fill(broker, "sized", [30, 5, 0])
    printed = tool("kafka-log-dirs", "--describe", "--topic-list", "sized").stdout
    directories = [
        directory
        for each in json.loads(printed.splitlines()[-1])["brokers"]
        for directory in each["logDirs"]
    ]
    assert {(each["logDir"], each["error"]) for each in directories} == {
        (str(broker.data_dir), None)
    }
    sizes = [(p["partition"], p["size"]) for each in directories for p in each["partitions"]]
    stored = wire.stored_batches(broker.address, "sized")
    assert sorted(sizes) == [
        (f"sized-{index}", sum(batch.size for batch in stored[index])) for index in range(3)
    ]


def test_delete_records_moves_the_start_for_good(broker, tool, tmp_path):
    records = fill(broker, "trimmed", [20, 20, 20])
    wanted = [
        {"topic": "trimmed", "partition": partition, "offset": offset}
        for partition, offset in enumerate([12, -1, 21])
    ]
    (tmp_path / "offsets.json").write_text(json.dumps({"version": 1, "partitions": wanted}))
    printed = tool("kafka-delete-records", "--offset-json-file", tmp_path / "offsets.json").stdout
    assert "partition: trimmed-0\tlow_watermark: 12\n" in printed
    assert "partition: trimmed-1\tlow_watermark: 20\n" in printed
    assert re.search(r"partition: trimmed-2\terror: .*OffsetOutOfRangeException", printed)

    if isinstance(broker, Kafka):
        # It notes the new start on disk only once a minute, and when it stops.
        broker.stop()
    kill_and_restart(broker, "trimmed")
    assert wire.start_offsets(broker.address, "trimmed") == {0: 12, 1: 20, 2: 0}
    left = records[12:20] + records[40:]
    assert_same(FRANZ_GO.consume(broker.address, left), left)


def test_retention_that_configs_sets_removes_records_by_size_and_by_time(broker, tool):
    records = fill(broker, "aging", [2000], {"segment.bytes": "1048576"})
    configs = partial(tool, "kafka-configs", "--alter", "--topic", "aging", "--add-config")

    def start():
        return wire.start_offsets(broker.address, "aging")[0]

    configs("retention.bytes=1500000")
    wait_for(start, "retention by size")
    assert start() < len(records) - 500

    # The samples are an hour old.
    configs("retention.ms=60000")
    wait_for(lambda: start() == len(records), "retention by time")
    kill_and_restart(broker, "aging")
    assert wire.end_offsets(broker.address, "aging") == {0: len(records)}
    wait_for(lambda: start() == len(records), "the start of the empty log")
