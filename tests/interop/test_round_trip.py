"""Every client writes with every codec and reads what every client wrote, through restarts.

One node lives through the stages in turn. At each, every writer appends to its own topic, and the
tests then check all that has been written so far.
"""

import time
from dataclasses import replace

import pytest

from tests.harness import Bobbin

from . import kcat, wire
from .programs import CLIENTS, LIBRDKAFKA, in_log_order
from .records import CODECS, Record
from .samples import assert_same, sample

# Two neighbouring partitions per codec, so that each codec meets two cores.
PARTITION_CODECS = [codec for codec in CODECS for _ in range(2)]
RECORDS_PER_STAGE = 40

# Name: how the node is ended before the stage, and its cores afterwards.
STAGES = {
    "fresh": (None, 2),
    "killed": ("kill", 2),
    "killed-then-three-cores": ("kill", 3),
    "stopped-then-one-core": ("stop", 1),
}

TOPICS = [client.name for client in CLIENTS] + ["kcat"]

each_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)


class Story:
    def __init__(self, brokers):
        self.brokers = brokers
        self.broker = brokers.under_test()
        self.address = self.broker.address
        self.stages_done = 0
        self.cores = 1
        self.written = {topic: [] for topic in TOPICS}
        self.acknowledged = {topic: [] for topic in TOPICS}
        self.failures = {}

    def advance_to(self, stage):
        stages = list(STAGES)
        assert stages.index(stage) >= self.stages_done - 1, "the stages must run in order"
        for name in stages[self.stages_done : stages.index(stage) + 1]:
            self._restart(*STAGES[name])
            first = self.stages_done * RECORDS_PER_STAGE
            offsets = range(first, first + RECORDS_PER_STAGE)
            self._write_with_kcat(offsets)
            for client in CLIENTS:
                self._write(client, offsets)
            self.stages_done += 1

    def records_of(self, topic):
        if topic in self.failures:
            raise self.failures[topic]
        return self.written[topic]

    def all_records(self):
        """Without those of a writer that failed, whose own tests report it."""
        topics = self.written.keys() - self.failures.keys()
        return in_log_order(record for topic in topics for record in self.written[topic])

    def _restart(self, ending, cores):
        if ending:
            self.broker.check_running()
            getattr(self.broker, ending)()
        if isinstance(self.broker, Bobbin):
            self.cores = cores
            self.broker.cores = self.brokers.cpu_list(cores)
        self.broker.start()
        for topic in TOPICS:
            if ending:
                wire.wait_until_served(self.address, topic)
            else:
                wire.create_topic(self.address, topic, len(PARTITION_CODECS))

    def _write(self, client, offsets):
        records = [
            sample(client.name, partition, offset, null_header_values=client.null_header_values)
            for offset in offsets
            for partition in range(len(PARTITION_CODECS))
        ]
        with_codecs = [(PARTITION_CODECS[record.partition], record) for record in records]
        self.written[client.name] += records
        try:
            self.acknowledged[client.name] += client.produce(self.address, with_codecs)
        except RuntimeError as failure:
            self.failures[client.name] = failure

    def _write_with_kcat(self, offsets):
        began = int(time.time() * 1000)
        records = []
        for partition, codec in enumerate(PARTITION_CODECS):
            batch = [kcat_sample(partition, offset) for offset in offsets]
            kcat.produce(self.address, codec, batch)
            records += batch
        # kcat stamps records itself, so its timestamps are learned from a first read.
        read = LIBRDKAFKA.consume(self.address, self.written["kcat"] + records)
        stamps = {(record.partition, record.offset): record.timestamp for record in read}
        for record in records:
            timestamp = stamps[record.partition, record.offset]
            assert began <= timestamp <= time.time() * 1000
            self.written["kcat"].append(replace(record, timestamp=timestamp))


def kcat_sample(partition, offset):
    text = f"record {offset} of partition {partition}. ".encode() * 30
    key, value = [(b"key", text), (None, text), (text, None)][offset % 3]
    return Record("kcat", partition, offset, 0, key, value, kcat.HEADERS)


@pytest.fixture(scope="module")
def whole_story(module_brokers):
    return Story(module_brokers)


@pytest.fixture(scope="module", params=STAGES)
def story(request, whole_story):
    whole_story.advance_to(request.param)
    return whole_story


def test_every_core_leads_partitions(story):
    leaders = wire.leaders(story.address)
    assert len({leader for topic in TOPICS for leader in leaders[topic].values()}) == story.cores


@each_client
def test_acknowledgements_carry_the_stored_offsets(story, client):
    expected = [record.offset for record in story.records_of(client.name)]
    assert story.acknowledged[client.name] == expected


@pytest.mark.parametrize("topic", TOPICS)
def test_batches_are_stored_once_with_the_writers_codec(story, topic):
    count = len(story.records_of(topic)) // len(PARTITION_CODECS)
    idempotent = any(client.idempotent for client in CLIENTS if client.name == topic)
    stored = wire.stored_batches(story.address, topic)
    for partition, codec in enumerate(PARTITION_CODECS):
        batches = stored[partition]
        assert [offset for batch in batches for offset in batch.offsets] == list(range(count))
        assert {(batch.codec, batch.idempotent) for batch in batches} == {(codec, idempotent)}


@each_client
def test_client_reads_what_every_client_wrote(story, client):
    expected = story.all_records()
    assert_same(client.consume(story.address, expected), expected)


def test_kcat_reads_what_every_client_wrote(story):
    expected = list(map(kcat.with_printed_headers, story.all_records()))
    topics = sorted({record.topic for record in expected})
    assert_same([each for topic in topics for each in kcat.consume(story.address, topic)], expected)


@each_client
def test_offsets_for_times_finds_the_first_record_at_or_after(story, client):
    logs = {}
    for record in story.all_records():
        logs.setdefault((record.topic, record.partition), []).append(record.timestamp)
    # One partition per writer and codec. The times are exact, just after a record, and past all.
    queries = [
        (topic, partition, timestamp)
        for (topic, partition), log in logs.items()
        if partition % 2 == 0
        for timestamp in (log[len(log) // 3], log[-8] + 1, max(log) + 1)
    ]
    expected = [
        next((offset for offset, at in enumerate(logs[topic, partition]) if at >= timestamp), -1)
        for topic, partition, timestamp in queries
    ]
    found = client.ask("offsets", story.address, queries)
    assert dict(zip(queries, found, strict=True)) == dict(zip(queries, expected, strict=True))
