"""The client program for kafka-python."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import BrokerResponseError

from ..records import Record
from .contract import Partition, run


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
        for got in self._consumer:
            place = (got.topic, got.partition, got.offset)
            yield Record(*place, got.timestamp, got.key, got.value, tuple(got.headers))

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

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        return KafkaConsumer(bootstrap_servers=self._address, auto_offset_reset="none")

    @cached_property
    def _admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(bootstrap_servers=self._address)


def _error_code(call: Callable[[], object]) -> int:
    try:
        call()
    except BrokerResponseError as error:
        return int(error.errno)
    return 0


if __name__ == "__main__":
    run(KafkaPython)
