"""On a full file system only producers are refused, and they go on once there is space."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import cycle

import pytest

from tests.harness import batches, requests
from tests.harness.protocol import RefusedError, call, wait_for

from . import wire
from .loop_disk import fill, small_disk

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting a loop device needs root")

KAFKA_STORAGE_ERROR = 56
SETTINGS = {"log.retention.check.interval.ms": "100", "offsets.topic.num.partitions": "2"}
SEGMENTS = {"segment.bytes": str(4 << 20)}
PARTITIONS = 8
# One skips the journal, and the other stays in it.
LARGE, SMALL = batches.batch(bytes(500_000)), batches.batch(bytes(50_000))
# More than is drawn from the reserve, so that deleting them makes room for producers.
DELETED_BATCHES = 60


class Writer:
    """Counts what was acknowledged."""

    def __init__(self, address):
        self.address = address
        self.counts = Counter()

    def write(self, topic, partition, batch):
        leader = wire.leaders(self.address)[topic][partition]
        # Earlier versions do not know the error code.
        call(leader, replace(requests.produce(topic, partition, batch), version=4))
        self.counts[topic, partition] += 1
        return True

    def write_until_refused(self):
        with pytest.raises(RefusedError) as refusal:
            all(self.write("kept", partition, LARGE) for partition in cycle(range(PARTITIONS)))
        assert refusal.value.code == KAFKA_STORAGE_ERROR

    def check(self):
        stored = wire.stored_entries(self.address, "kept")
        for partition, entries in stored.items():
            assert len(entries) == self.counts["kept", partition]


def commit(address, offsets):
    coordinator = requests.coordinator(address, "group")
    wait_for(lambda: call(coordinator, requests.offset_fetch("group", "kept", [0])), "the group")
    for offset in offsets:
        call(coordinator, requests.offset_commit("group", "kept", [0], offset))


def has_one_segment_at_most(directory):
    return len(list(directory.glob("*.log"))) <= 1


@pytest.mark.parametrize("filler", ["produce", "another file"])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_only_producers_are_refused_until_there_is_space(brokers, tmp_path, kind, filler):
    with (
        small_disk(tmp_path, kind) as disk,
        brokers.bobbin(data_dir=disk / "data", settings=SETTINGS) as broker,
    ):
        address, writer = broker.address, Writer(broker.address)

        def run_out():
            if filler == "another file":
                fill(disk)
            writer.write_until_refused()

        for topic in ("expiring", "deleted"):
            wire.create_topic(address, topic, 1, SEGMENTS)
            for _ in range(DELETED_BATCHES):
                writer.write(topic, 0, LARGE)
        wire.create_topic(address, "kept", PARTITIONS, SEGMENTS)
        for count in range(5 * PARTITIONS):
            writer.write("kept", count % PARTITIONS, SMALL)
        run_out()
        writer.check()
        commit(address, range(100))
        assert "refuses records" in broker.log()
        assert "out of service" not in broker.log()

        broker.kill()
        if filler == "another file":
            fill(disk)
        broker.start()
        assert "Replayed" in broker.log()
        run_out()
        writer.check()
        assert wire.committed_offsets(address, "group", "kept")[0] == 99

        for topic, freeing in (
            ("expiring", requests.incremental_alter_configs("expiring", {"retention.ms": "1"})),
            ("deleted", requests.delete_topic("deleted")),
        ):
            call(address, freeing)
            directory = broker.data_dir / f"{topic}-0"
            wait_for(partial(has_one_segment_at_most, directory), f"{topic} to go")
            wait_for(lambda: writer.write("kept", 0, LARGE), "records to be taken again")
            run_out()

        broker.stop()
        broker.start()
        writer.check()


def test_a_follower_with_a_full_disk_holds_nobody_up_and_returns(brokers, tmp_path):
    cluster = brokers.bobbin_cluster(cores=1, settings=SETTINGS)
    with small_disk(tmp_path, "xfs") as disk:
        cluster[3].data_dir = disk / "data"
        cluster.configure(3, {})
        with cluster:
            cluster.create_assigned_topic("kept", [[1, 2, 3]], SEGMENTS)
            writer = Writer(cluster.address)
            for _ in range(DELETED_BATCHES):
                wait_for(lambda: writer.write("kept", 0, LARGE), "an acknowledgement")
            cluster.wait_until_whole()
            fill(disk)

            def goes_on_alone():
                writer.write("kept", 0, LARGE)
                return not cluster.topology().topics["kept"][0].is_whole

            wait_for(goes_on_alone, "the follower to leave the in-sync set")
            wait_for(lambda: "refuses records" in cluster[3].log(), "the follower to say why")
            # It still votes, and keeps the metadata.
            cluster.create_assigned_topic("other", [[3]])

            leader = wire.leaders(cluster.address)["kept"][0]
            call(leader, requests.delete_records("kept", [0], DELETED_BATCHES))
            cluster.wait_until_whole()
