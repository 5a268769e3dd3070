"""Kafka's console clients and its tool for groups print what they print with Kafka."""

import re
from datetime import UTC, datetime
from functools import partial

import pytest

from . import wire
from .members import wait_until_shared
from .programs import FRANZ_GO
from .steps import fill, kill_and_restart

SETTINGS = {"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3"}
PROTOCOLS = ["classic", "consumer"]


@pytest.fixture(scope="module")
def broker(module_brokers):
    with module_brokers.under_test(settings=SETTINGS) as broker:
        yield broker
        broker.stop()


def columns(output, *headings):
    return sorted(tuple(row[heading] for heading in headings) for row in output.table())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_console_consumer_goes_on_after_a_kill_where_it_stopped(broker, tool, protocol):
    topic = f"console-{protocol}"
    wire.create_topic(broker.address, topic, 4)
    lines = [f"key{number}\tvalue {number}" for number in range(100)]
    keyed = ("--reader-property", "parse.key=true")
    tool("kafka-console-producer", "--topic", topic, *keyed, stdin="\n".join(lines))

    def consume(count):
        output = tool(
            *("kafka-console-consumer", "--topic", topic, "--group", topic, "--from-beginning"),
            *("--command-property", f"group.protocol={protocol}"),
            *("--formatter-property", "print.key=true", "--max-messages", count),
        )
        assert f"Processed a total of {count} messages" in output.stderr
        return [line for line in output.stdout.splitlines() if line.startswith("key")]

    before = consume(40)
    kill_and_restart(broker, topic)
    assert sorted(before + consume(60)) == sorted(lines)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_consumer_perf_test_reads_everything(broker, tool, protocol):
    topic = f"perf-{protocol}"
    records = fill(broker, topic, [250] * 4)
    printed = tool(
        *("kafka-consumer-perf-test", "--topic", topic, "--num-records", len(records)),
        *("--command-property", f"group.protocol={protocol}", "--timeout", 60_000),
    )
    headings, figures = (line.split(", ") for line in printed.stdout.splitlines())
    report = dict(zip(headings, figures, strict=True))
    assert report["data.consumed.in.nMsg"] == str(len(records))
    size = sum(len(each.key or b"") + len(each.value or b"") for each in records)
    assert report["data.consumed.in.MB"] == f"{size / 2**20:.4f}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_consumer_groups_shows_a_live_group_and_will_not_change_it(broker, tool, members, protocol):
    name = f"live-{protocol}"
    wire.create_topic(broker.address, name, 4)
    style, assignor = ("eager", "range") if protocol == "classic" else ("consumer", "uniform")
    group = [members.join(broker.address, name, name, FRANZ_GO, style) for _ in range(2)]
    wait_until_shared(group, [(name, index) for index in range(4)])
    groups = partial(tool, "kafka-consumer-groups")
    describe = partial(groups, "--describe", "--group", name)

    listed = columns(groups("--list", "--state", "--type"), "GROUP", "TYPE", "STATE")
    assert (name, protocol.title(), "Stable") in listed
    assert name not in groups("--list", "--state", "Empty").stdout
    assert describe("--state").stdout.split()[-3:] == [assignor, "Stable", "2"]
    shares = columns(describe("--members"), "HOST", "CLIENT-ID", "#PARTITIONS")
    assert shares == [("/127.0.0.1", "kgo", "2")] * 2
    owners = {}
    for owner, partition in columns(describe(), "CONSUMER-ID", "PARTITION"):
        owners.setdefault(owner, set()).add((name, int(partition)))
    assert sorted(map(sorted, owners.values())) == sorted(sorted(each.owned()) for each in group)

    reset = groups("--reset-offsets", "--group", name, "--all-topics", "--to-latest", "--execute")
    assert "can only be reset if the group" in reset.stdout
    assert "GroupNotEmptyException" in groups("--delete", "--group", name).stdout
    kept = groups("--delete-offsets", "--group", name, "--topic", name)
    assert kept.stdout.count("is actively subscribed to it") == 4


def test_consumer_groups_resets_describes_and_deletes_offsets(broker, tool, tmp_path):
    records = fill(broker, "replayed", [20, 20])
    groups = partial(tool, "kafka-consumer-groups", "--group", "replay")

    def reset(*how, topic="replayed"):
        printed = groups("--reset-offsets", "--topic", topic, *how, "--execute")
        committed = wire.committed_offsets(broker.address, "replay", "replayed")
        for partition, offset in columns(printed, "PARTITION", "NEW-OFFSET"):
            assert committed[int(partition)] == int(offset)
        return [committed[0], committed[1]]

    assert reset("--to-latest") == [20, 20]
    assert reset("--shift-by", -3) == [17, 17]
    assert reset("--to-earliest") == [0, 0]
    time = records[10].timestamp
    when = datetime.fromtimestamp(time // 1000, UTC).strftime(f"%FT%T.{time % 1000:03}Z")
    assert reset("--to-datetime", when) == [
        next(each.offset for each in records if each.partition == index and each.timestamp >= time)
        for index in range(2)
    ]
    assert reset("--to-offset", 5) == [5, 5]
    assert reset("--to-offset", 8, topic="replayed:1") == [5, 8]
    planned = groups("--reset-offsets", "--all-topics", "--to-latest", "--dry-run")
    assert columns(planned, "NEW-OFFSET") == [("20",), ("20",)]

    def lags():
        described = groups("--describe")
        assert "has no active members" in described.stderr
        return columns(described, "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")

    kill_and_restart(broker, "replayed")
    assert lags() == [("0", "5", "20", "15"), ("1", "8", "20", "12")]
    assert "Successful" in groups("--delete-offsets", "--topic", "replayed:0").stdout
    assert lags() == [("1", "8", "20", "12")]
    assert "was successful" in groups("--delete").stdout
    kill_and_restart(broker, "replayed")
    assert wire.committed_offsets(broker.address, "replay", "replayed") == {0: -1, 1: -1}
    assert "replay" not in tool("kafka-consumer-groups", "--list").stdout.split()


@pytest.mark.parametrize(
    ("protocol", "group_records"),
    [("classic", {2}), ("consumer", {3, 5, 6, 7, 8})],
    ids=PROTOCOLS,
)
def test_dump_log_decodes_the_offsets_topic(broker, tool, tools, protocol, group_records):
    name = f"dumped-{protocol}"
    fill(broker, name, [3])
    tool(
        *("kafka-console-consumer", "--topic", name, "--group", name, "--from-beginning"),
        *("--command-property", f"group.protocol={protocol}", "--max-messages", 3),
    )
    broker.stop()
    files = ",".join(map(str, broker.data_dir.glob("__consumer_offsets-*/*.log")))
    dump = tools("kafka-dump-log", "--files", files, "--offsets-decoder")
    broker.start()

    assert dump.stderr == ""
    assert set(re.findall(r"isvalid: (\w+)", dump.stdout)) == {"true"}
    assert not re.search("Error at offset|Unknown record type", dump.stdout)
    lines = "\n".join(line for line in dump.stdout.splitlines() if f'"{name}"' in line)
    assert set(map(int, re.findall(r'key: {"type":"(\d+)"', lines))) >= group_records
    key = f'{{"type":"1","data":{{"group":"{name}","topic":"{name}","partition":0}}}}'
    assert re.search(re.escape(key) + r' payload: {"version":"\d","data":{"offset":3,', lines)
