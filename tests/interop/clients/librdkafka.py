"""The client program for librdkafka, through confluent-kafka."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property
from typing import cast

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..records import Header, Record
from .contract import Partition, run


class Librdkafka:
    def __init__(self, address: str) -> None:
        self._config = {"bootstrap.servers": address}

    def produce(self, records: Iterable[tuple[str, Record]]) -> list[int]:
        producers: dict[str, Producer] = {}
        reports: dict[int, Message] = {}
        for number, (codec, record) in enumerate(records):
            if codec not in producers:
                # Unlike the other libraries, librdkafka is not idempotent unless asked.
                settings = {"compression.type": codec, "enable.idempotence": True}
                producers[codec] = Producer({**self._config, **settings})

            def report(_: object, message: Message, number: int = number) -> None:
                reports[number] = message

            producers[codec].produce(
                record.topic,
                partition=record.partition,
                timestamp=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
                on_delivery=report,
            )
            producers[codec].poll(0)
        for producer in producers.values():
            producer.flush()
        return [_record(reports[number]).offset for number in sorted(reports)]

    def consume(self, partitions: list[Partition]) -> Iterator[Record]:
        self._consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in partitions])
        while True:
            if (message := self._consumer.poll(1)) is not None:
                yield _record(message)

    def offset_for_time(self, partition: Partition, timestamp: int) -> int:
        (found,) = self._consumer.offsets_for_times([TopicPartition(*partition, timestamp)])
        if found.error:
            raise KafkaException(found.error)
        return found.offset

    def create_topic(self, topic: str, partitions: int) -> int:
        return _error_code(self._admin.create_topics([NewTopic(topic, partitions)])[topic])

    def delete_topic(self, topic: str) -> int:
        return _error_code(self._admin.delete_topics([topic])[topic])

    @cached_property
    def _consumer(self) -> Consumer:
        # The binding insists on a group id. With manual assignment the group is never joined.
        settings = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
        return Consumer({**self._config, **settings, "auto.offset.reset": "error"})

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient({**self._config})


def _record(message: Message) -> Record:
    if message.error():
        raise KafkaException(message.error())
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    if topic is None or partition is None or offset is None:
        raise ValueError(f"a record without a place: {topic} {partition} {offset}")
    headers = tuple(cast(list[Header], message.headers() or []))
    timestamp = message.timestamp()[1]
    return Record(topic, partition, offset, timestamp, message.key(), message.value(), headers)


def _error_code(result: Future[None]) -> int:
    try:
        result.result()
    except KafkaException as error:
        return int(error.args[0].code())
    return 0


if __name__ == "__main__":
    run(Librdkafka)
