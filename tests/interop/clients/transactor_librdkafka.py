"""Runs the steps of transactions as they are read. transactor.py has the contract."""

import sys
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

# The longest that the test keeps a transaction open.
_TRANSACTION_TIMEOUT_MS = 300_000


def _value(message: Message) -> str:
    if message.error():
        raise KafkaException(message.error())
    return (message.value() or b"").decode()


def _delivered(error: KafkaError | None, _: Message) -> None:
    if error is not None:
        raise KafkaException(error)


class Transactor:
    def __init__(self, bootstrap: str, name: str) -> None:
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "transactional.id": name,
                "transaction.timeout.ms": _TRANSACTION_TIMEOUT_MS,
            }
        )
        self._reading: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "group.id": name,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
        }
        self._member: Consumer | None = None

    def run(self, words: list[str]) -> list[str]:
        match words:
            case ["init"]:
                self._producer.init_transactions()
            case ["begin"]:
                self._producer.begin_transaction()
            case ["commit"]:
                self._producer.commit_transaction()
            case ["abort"]:
                self._producer.abort_transaction()
                if self._member is not None:
                    self._member.close()
                    self._member = None
            case ["send", topic, partition, value]:
                self._producer.produce(
                    topic, value.encode(), partition=int(partition), on_delivery=_delivered
                )
                self._producer.flush()
            case ["take", topic, count]:
                return self._take(topic, int(count))
            case ["read", topic, partition]:
                return self._read(topic, int(partition))
            case _:
                sys.exit(f"unknown step {words}")
        return []

    def _take(self, topic: str, count: int) -> list[str]:
        if self._member is None:
            self._member = Consumer(self._reading)
            self._member.subscribe([topic])
        values = list(map(_value, self._member.consume(count)))
        offsets = self._member.position(self._member.assignment())
        self._producer.send_offsets_to_transaction(offsets, self._member.consumer_group_metadata())
        return values

    def _read(self, topic: str, partition: int) -> list[str]:
        consumer = Consumer(self._reading | {"enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        values: list[str] = []
        while True:
            (message,) = consumer.consume()
            if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                consumer.close()
                return values
            values.append(_value(message))


def main() -> None:
    transactor = Transactor(*sys.argv[1:])
    for line in sys.stdin:
        try:
            answer = transactor.run(line.split())
        except KafkaException as error:
            if error.args[0].code() != KafkaError._FENCED:
                raise
            answer = ["fenced"]
        print(*answer, flush=True)


if __name__ == "__main__":
    main()
