"""Kafka's own tools and configuration file work with Bobbin."""

import re
import shutil

import pytest

from tests.harness import free_port, shipped_settings

from . import wire
from .programs import FRANZ_GO, JAVA
from .records import CODECS
from .samples import assert_same, sample

PERF_RECORDS = 5000
SUFFIXES = (".log", ".index", ".timeindex")


def test_producer_perf_test_writes_with_every_codec_and_survives_a_kill(brokers, tools, tmp_path):
    payload = b"the same words again, " * 20
    (tmp_path / "payload").write_bytes(payload)
    broker = brokers.under_test(settings={"num.partitions": "4"})
    broker.start()

    # Nothing creates these topics but the tool's first request for their metadata.
    for codec in CODECS:
        report = tools(
            "kafka-producer-perf-test",
            *("--bootstrap-server", broker.address, "--topic", codec),
            *("--num-records", str(PERF_RECORDS), "--throughput", "-1"),
            *("--payload-file", tmp_path / "payload"),
            *("--command-property", f"compression.type={codec}"),
        )
        assert report.stdout.splitlines()[-1].startswith(f"{PERF_RECORDS} records sent")
    broker.kill()
    broker.start()

    for codec in CODECS:
        wire.wait_until_served(broker.address, codec)
        stored = wire.stored_batches(broker.address, codec)
        assert {batch.codec for batches in stored.values() for batch in batches} == {codec}
        places = [
            sample(codec, partition, 0)
            for partition, batches in stored.items()
            for batch in batches
            for _ in batch.offsets
        ]
        values = [record.value for record in FRANZ_GO.consume(broker.address, places)]
        assert (len(values), set(values)) == (PERF_RECORDS, {payload})


@pytest.fixture(scope="module")
def closed_segment(module_brokers):
    """The first segment's path without a suffix, and the records in it."""
    with module_brokers.under_test() as broker:
        wire.create_topic(broker.address, "dump", 1, {"segment.bytes": "1048576"})
        records = []
        for codec in (*reversed(CODECS), "none"):
            more = [sample("dump", 0, len(records) + step) for step in range(600)]
            JAVA.produce(broker.address, [(codec, record) for record in more])
            records += more
        broker.stop()
    first, second, *_ = sorted((broker.data_dir / "dump-0").glob("*.log"))
    return first.with_suffix(""), records[: int(second.stem)]


def dump_log(tools, segment, suffixes, *options):
    files = ",".join(str(segment.with_suffix(suffix)) for suffix in suffixes)
    return tools("kafka-dump-log", "--files", files, *options)


def test_dump_log_reads_a_closed_segment_and_its_indexes(tools, closed_segment):
    segment, records = closed_segment
    dump = dump_log(tools, segment, SUFFIXES, "--deep-iteration")
    assert dump.stderr == ""
    _, log, index, time_index = dump.stdout.split("Dumping ")

    listed = re.findall(r"^\| offset: (\d+) CreateTime: (\d+)", log, re.MULTILINE)
    assert listed == [(str(record.offset), str(record.timestamp)) for record in records]
    assert set(re.findall(r"isvalid: (\w+)", log)) == {"true"}
    assert "invalid bytes" not in log
    assert len(re.findall(r"^offset: \d+ position: \d+$", index, re.MULTILINE)) > 1
    times = re.findall(r"^timestamp: (\d+) offset: \d+$", time_index, re.MULTILINE)
    assert int(times[-1]) == max(record.timestamp for record in records)

    sanity = dump_log(tools, segment, SUFFIXES[1:], "--index-sanity-check")
    assert (sanity.stdout.count("passed sanity check"), sanity.stderr) == (2, "")


def test_dump_log_would_complain_of_a_wrong_index(tools, closed_segment, tmp_path):
    segment, _ = closed_segment
    copy = shutil.copytree(segment.parent, tmp_path / "dump-0") / segment.name
    index = bytearray(copy.with_suffix(".index").read_bytes())
    index[4:8] = index[-4:]
    copy.with_suffix(".index").write_bytes(index)
    assert "Mismatches" in dump_log(tools, copy, [".index"]).stderr


def test_shipped_server_properties_saved_with_crlf_starts_a_node(brokers, tmp_path):
    config = tmp_path / "server.properties"
    broker = brokers.bobbin(config=config)
    lines = []
    for key, value in shipped_settings(broker.port, free_port(), broker.data_dir).items():
        lines += [f"# A comment about {key}", f"{key}={value}", ""]
    config.write_text("\n".join(lines), newline="\r\n")
    broker.start()

    wire.create_topic(broker.address, "shipped", 2)
    records = [sample("shipped", partition, 0) for partition in range(2)]
    FRANZ_GO.produce(broker.address, [("none", record) for record in records])
    assert_same(FRANZ_GO.consume(broker.address, records), records)
    broker.stop()
    assert (broker.data_dir / "shipped-0").is_dir()
