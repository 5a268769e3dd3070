"""No acknowledged record is lost when the file system stops dead under load."""

import os
import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import pytest
from confluent_kafka import Producer

from . import wire
from .clients.librdkafka import Librdkafka
from .loop_disk import loop_disk

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting a loop device needs root")

TOPIC = "power"
PARTITIONS = 64
# These get large batches between their small ones, so both write paths meet in one segment.
PARTITIONS_WITH_LARGE = 6
LARGE_BYTES = range(256 << 10, 700 << 10)
SMALL_BYTES = range(20, 3000)
SMALL_PER_LARGE = 300
# Here the load waits, and likewise at the matching number of small records.
MAX_UNANSWERED_LARGE = 4
JOURNAL_BYTES = 8 << 20
ROUNDS = 6
# Not every cut catches a broker that flushes in the background with something unflushed.
MAX_ROUNDS_TO_A_LOSS = 20
MAX_ROUND_S = 90


class Load:
    """Two producers, one of small batches and one of large, that note every acknowledgement."""

    def __init__(self, address, rng, ledger):
        self.rng = rng
        self.ledger = ledger
        self.small_bytes_acknowledged = 0
        self.large_acknowledged = 0
        self.is_light = False
        common = {"bootstrap.servers": address, "enable.idempotence": True, "linger.ms": 0}
        # The errors that follow a power cut are expected.
        common["log_level"] = 0
        self.small = Producer(common | {"batch.size": 16384})
        self.large = Producer(common)

    def keep_up(self, done):
        deadline = time.monotonic() + MAX_ROUND_S
        while not done():
            assert time.monotonic() < deadline, "the broker acknowledges too little"
            self.small.poll(0.001)
            self.large.poll(0)
            if self.is_light:
                if not len(self.small):
                    self._offer(self.small, PARTITIONS, SMALL_BYTES, 1)
            elif max(len(self.large), len(self.small) / SMALL_PER_LARGE) < MAX_UNANSWERED_LARGE:
                self._offer(self.large, PARTITIONS_WITH_LARGE, LARGE_BYTES, 1)
                self._offer(self.small, PARTITIONS, SMALL_BYTES, SMALL_PER_LARGE)

    def keep_up_for(self, seconds):
        end = time.monotonic() + seconds
        self.keep_up(lambda: time.monotonic() > end)

    def close(self):
        """Takes the acknowledgements still on their way, and drops the rest."""
        for producer in (self.small, self.large):
            producer.flush(0.2)
            producer.purge()
            producer.flush(1)
            producer.close()

    def _offer(self, producer, partitions, sizes, count):
        for _ in range(count):
            value = self.rng.randbytes(self.rng.choice(sizes))
            report = partial(self._note, fingerprint(value))
            producer.produce(
                TOPIC, value, partition=self.rng.randrange(partitions), on_delivery=report
            )

    def _note(self, sent, error, message):
        if error is None:
            self.ledger.append(((message.partition(), message.offset()), sent))
            if len(message) in LARGE_BYTES:
                self.large_acknowledged += 1
            else:
                self.small_bytes_acknowledged += len(message)


def fingerprint(value):
    return len(value), zlib.crc32(value)


def cut_power_under_load(broker, disk, rng, ledger, is_light):
    # Enough that each core's journal wraps.
    enough = rng.uniform(2.2, 3) * JOURNAL_BYTES
    load = Load(broker.address, rng, ledger)
    try:
        load.keep_up(lambda: load.small_bytes_acknowledged > enough and load.large_acknowledged)
        if is_light:
            # Under the full load a flush is nearly always under way, for a new segment or a
            # checkpoint. It takes all of the disk's cache along, and so hides a missing one.
            load.is_light = True
            load.keep_up_for(0.5)
        broker.check_running()
        with ThreadPoolExecutor() as beside:
            cut = beside.submit(disk.cut_power)
            load.keep_up(cut.done)
            cut.result()
        # The broker outlives its disk for a moment, and must not acknowledge a failed write.
        load.keep_up_for(0.3)
    finally:
        broker.kill()
        load.close()


def missing_or_altered(address, ledger):
    wire.wait_until_served(address, TOPIC)
    # A cut can empty one of Kafka's segments and spare the next. A consumer would then wait for
    # ever for as many records as the end offsets promise.
    count = sum(map(len, wire.stored_entries(address, TOPIC).values()))
    records = Librdkafka(address).consume([(TOPIC, index) for index in range(PARTITIONS)])
    stored = {
        (record.partition, record.offset): fingerprint(record.value)
        for record in islice(records, count)
    }
    losses = [place for place, sent in ledger if stored.get(place) != sent]
    assert losses or count == sum(wire.end_offsets(address, TOPIC).values()), "offsets have gaps"
    return losses


def losses_after_power_cuts(broker, disk, rounds):
    """The (partition, offset) of each acknowledged record that the first failing round lacks."""
    rng = random.Random(1)
    ledger = []
    for cuts in range(rounds + 1):
        with disk.mounted(), broker:
            if cuts == 0:
                wire.create_topic(broker.address, TOPIC, PARTITIONS, {"segment.bytes": "1048576"})
            else:
                losses = missing_or_altered(broker.address, ledger)
                print(f"power cut {cuts}: {len(losses)} of {len(ledger)} acknowledged records lost")
                if losses:
                    return losses
            if cuts < rounds:
                cut_power_under_load(broker, disk, rng, ledger, is_light=cuts % 2 == 0)
            else:
                segments = list((broker.data_dir / f"{TOPIC}-{PARTITIONS - 1}").glob("*.log"))
                assert len(segments) > 1, "the load is too small to roll a segment"
    return []


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path) as disk:
        yield disk


@pytest.mark.timeout(600)
def test_bobbin_keeps_every_acknowledged_record(brokers, disk):
    settings = {"journal.bytes": str(JOURNAL_BYTES)}
    broker = brokers.bobbin(data_dir=disk.mount_point / "data", settings=settings)
    assert losses_after_power_cuts(broker, disk, ROUNDS)[:20] == []


def test_the_same_check_finds_losses_in_kafka_which_does_not_flush(brokers, disk):
    broker = brokers.kafka(data_dir=disk.mount_point / "data")
    assert losses_after_power_cuts(broker, disk, MAX_ROUNDS_TO_A_LOSS)


def test_the_same_check_finds_losses_with_write_behind(brokers, disk):
    settings = {"journal.bytes": str(JOURNAL_BYTES), "write.behind": "true"}
    broker = brokers.bobbin(data_dir=disk.mount_point / "data", settings=settings)
    assert losses_after_power_cuts(broker, disk, MAX_ROUNDS_TO_A_LOSS)
