"""Every client, and kafka-dump-log, reads what compaction leaves."""

import random
import re
from dataclasses import replace

import pytest

from tests.harness.protocol import wait_for

from . import kcat, wire
from .programs import CLIENTS, FRANZ_GO, JAVA
from .records import CODECS
from .samples import assert_same, sample
from .steps import kill_and_restart

TOPIC = "compacted"
PARTITIONS = 2
KEYS = 150
RECORDS_PER_WRITE = 60
SETTINGS = {
    "cleanup.policy": "compact",
    "segment.bytes": "1048576",
    "min.cleanable.dirty.ratio": "0",
}


class Log:
    """Writes the same keys to each partition, and knows what must survive."""

    def __init__(self, address):
        self._address = address
        self._end = 0
        self._latest = {}

    def write(self, client, codec, keys, **fields):
        records = [
            replace(sample(TOPIC, index, offset, null_header_values=False), key=key, **fields)
            for index in range(PARTITIONS)
            for offset, key in enumerate(keys, self._end)
        ]
        client.produce(self._address, [(codec, record) for record in records])
        self._end += len(keys)
        self._latest |= {(record.partition, record.key): record for record in records}

    def survivors(self):
        return sorted(self._latest.values(), key=lambda record: (record.partition, record.offset))


@pytest.fixture(scope="module")
def compacted(module_brokers):
    """A broker that was killed after it compacted the topic, and the records that are left."""
    with module_brokers.under_test(settings={"log.cleaner.backoff.ms": "100"}) as broker:
        wire.create_topic(broker.address, TOPIC, PARTITIONS, SETTINGS)
        log, rng = Log(broker.address), random.Random(1)
        keys = [b"key %d" % number for number in range(KEYS)]
        # Nothing of this producer survives, so the log starts with a gap and an empty batch.
        log.write(JAVA, "none", keys[:10], value=b"replaced")
        log.write(FRANZ_GO, "none", keys, value=b"first")
        for codec in CODECS:
            # The samples have null values, which are tombstones.
            log.write(FRANZ_GO, codec, rng.choices(keys, k=RECORDS_PER_WRITE))
        # No segment holds both of these, so all that came before is in closed ones.
        for key in (b"large", b"last"):
            log.write(FRANZ_GO, "none", [key], value=rng.randbytes(600_000))
        survivors = log.survivors()

        def stored():
            batches = wire.stored_batches(broker.address, TOPIC).values()
            return sum(batch.records for each in batches for batch in each)

        wait_for(lambda: stored() == len(survivors), "compaction", interval_s=0.1)
        kill_and_restart(broker, TOPIC)
        wait_for(lambda: stored() == len(survivors), "the compacted log", interval_s=0.1)
        yield broker, survivors
        broker.stop()


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_client_reads_the_latest_of_each_key_at_its_offset(compacted, client):
    broker, survivors = compacted
    assert_same(client.consume(broker.address, survivors), survivors)


def test_kcat_reads_to_the_end(compacted):
    broker, survivors = compacted
    assert_same(kcat.consume(broker.address, TOPIC), [*map(kcat.with_printed_headers, survivors)])


def test_dump_log_reads_a_compacted_segment_and_its_indexes(compacted, tools):
    broker, survivors = compacted
    *closed, active = sorted((broker.data_dir / f"{TOPIC}-0").glob("*.log"))
    suffixes = (".log", ".index", ".timeindex")
    files = ",".join(str(each.with_suffix(suffix)) for each in closed for suffix in suffixes)
    dump = tools("kafka-dump-log", "--files", files, "--deep-iteration")

    gaps = r"Non-consecutive offsets in .*\n(  -?\d+ is followed by \d+\n)+"
    assert re.fullmatch(f"({gaps})+", dump.stderr), dump.stderr
    assert set(re.findall(r"isvalid: (\w+)", dump.stdout)) == {"true"}
    assert set(re.findall(r"compresscodec: (\w+)", dump.stdout)) == set(CODECS)
    assert re.search(r"deleteHorizonMs: OptionalLong\[\d+\]", dump.stdout)
    listed = re.findall(r"^\| offset: (\d+) CreateTime: (\d+)", dump.stdout, re.MULTILINE)
    assert listed == [
        (str(record.offset), str(record.timestamp))
        for record in survivors
        if record.partition == 0 and record.offset < int(active.stem)
    ]
