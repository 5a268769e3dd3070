"""The client program for kafka-python."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
)
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import BrokerResponseError, KafkaConnectionError

from ..records import Record
from .contract import Membership, Partition, report, run

_ASSIGNORS = {"eager": RangePartitionAssignor, "cooperative": CooperativeStickyAssignor}


class _Reporter(ConsumerRebalanceListener):  # type: ignore[misc]  # The base class has no types.
    def on_partitions_assigned(self, assigned: Iterable[Partition]) -> None:
        report("assigned", assigned)

    def on_partitions_revoked(self, revoked: Iterable[Partition]) -> None:
        report("revoked", revoked)


class KafkaPython:
    def __init__(self, address: str) -> None:
        self._address = address

    def produce(self, records: Iterable[tuple[str, Record]]) -> list[int]:
        producers: dict[str, KafkaProducer] = {}
        results = []
        for codec, record in records:
            if codec not in producers:
                compression = None if codec == "none" else codec
                producers[codec] = KafkaProducer(
                    bootstrap_servers=self._address, compression_type=compression
                )
            result = producers[codec].send(
                record.topic,
                partition=record.partition,
                timestamp_ms=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
            )
            results.append(result)
        for producer in producers.values():
            producer.close()
        return [result.get().offset for result in results]

    def consume(self, partitions: list[Partition]) -> Iterator[Record]:
        self._consumer.assign([TopicPartition(*each) for each in partitions])
        self._consumer.seek_to_beginning()
        return map(_record, self._consumer)

    def offset_for_time(self, partition: Partition, timestamp: int) -> int:
        (found,) = self._consumer.offsets_for_times(
            {TopicPartition(*partition): timestamp}
        ).values()
        return -1 if found is None else int(found.offset)

    def create_topic(self, topic: str, partitions: int) -> int:
        options = {"num_partitions": partitions}
        return _error_code(lambda: self._admin.create_topics({topic: options}))

    def delete_topic(self, topic: str) -> int:
        return _error_code(lambda: self._admin.delete_topics([topic]))

    def member(self, membership: Membership, stay: Callable[[], bool]) -> Iterator[Record]:
        consumer = KafkaConsumer(
            bootstrap_servers=self._address,
            group_id=membership.group,
            group_instance_id=membership.instance,
            auto_offset_reset="earliest",
            auto_commit_interval_ms=200,
            partition_assignment_strategy=[_ASSIGNORS[membership.style]],
        )
        consumer.subscribe([membership.topic], listener=_Reporter())
        # A leader that joins before it has metadata assigns nothing and joins again. If a poll ends
        # during that second SyncGroup, the library drops the assignment and never asks for another.
        consumer.partitions_for_topic(membership.topic)
        while stay():
            # While the broker is down, the search for the coordinator can raise this.
            with suppress(KafkaConnectionError):
                for records in consumer.poll(timeout_ms=100).values():
                    yield from map(_record, records)
        consumer.close()

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        return KafkaConsumer(bootstrap_servers=self._address, auto_offset_reset="none")

    @cached_property
    def _admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(bootstrap_servers=self._address)


def _record(got: ConsumerRecord) -> Record:
    place = (got.topic, got.partition, got.offset)
    return Record(*place, got.timestamp, got.key, got.value, tuple(got.headers))


def _error_code(call: Callable[[], object]) -> int:
    try:
        call()
    except BrokerResponseError as error:
        return int(error.errno)
    return 0


if __name__ == "__main__":
    run(KafkaPython)
