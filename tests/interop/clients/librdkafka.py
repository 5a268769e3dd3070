"""The client program for librdkafka, through confluent-kafka."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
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
from .contract import Membership, Partition, report, run

_STYLES = {
    "eager": {"partition.assignment.strategy": "range"},
    "cooperative": {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
    "regex": {"group.protocol": "consumer"},
}


class Librdkafka:
    def __init__(self, address: str) -> None:
        self._config = {
            "bootstrap.servers": address,
            **json.loads(os.getenv("CLIENT_SECURITY", "{}")),
        }

    def produce(self, records: Iterable[tuple[str, Record]]) -> list[int]:
        producers: dict[str, Producer] = {}
        reports: dict[int, Message] = {}
        for number, (codec, record) in enumerate(records):
            if codec not in producers:
                # Unlike the other libraries, librdkafka is not idempotent unless asked.
                settings = {"compression.type": codec, "enable.idempotence": True}
                producers[codec] = Producer({**self._config, **settings})

            def delivered(_: object, message: Message, number: int = number) -> None:
                reports[number] = message

            producers[codec].produce(
                record.topic,
                partition=record.partition,
                timestamp=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
                on_delivery=delivered,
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

    def member(self, membership: Membership, stay: Callable[[], bool]) -> Iterator[Record]:
        settings = {
            "group.id": membership.group,
            "group.instance.id": membership.instance,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 200,
        }
        consumer = Consumer({**self._config, **settings, **_STYLES[membership.style]})
        consumer.subscribe(
            [f"^{membership.topic}.*" if membership.style == "regex" else membership.topic],
            on_assign=lambda _, got: report("assigned", ((p.topic, p.partition) for p in got)),
            on_revoke=lambda _, got: report("revoked", ((p.topic, p.partition) for p in got)),
        )
        while stay():
            if (message := consumer.poll(0.1)) is not None:
                yield _record(message)
        consumer.close()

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
