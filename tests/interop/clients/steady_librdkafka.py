"""Works until its input ends, and reports all that happens. steady.py has the contract."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

_COMMIT_INTERVAL_MS = 500
_LOOKUP_TIMEOUT_S = 1
_TRANSACTION_RECORDS = 4
_ABORT_EVERY = 4
_DROP_EVERY = 25

# librdkafka gives up on a request after 60 s, so a commit this slow hangs in the library.
_HUNG_S = 90


def _now() -> int:
    return time.time_ns() // 10**6


def _report(*fields: object) -> None:
    print(" ".join(map(str, (_now(), *fields))), flush=True)


def _delivered(
    partition: int, value: str, sent: int, error: KafkaError | None, at: Message
) -> None:
    if error is None:
        offset = at.offset()
        _report("acked", partition, -1 if offset is None else offset, value, sent)
    else:
        _report("failed", partition, -1, value, sent, error.name())


def _produce(
    config: dict[str, Any],
    topic: str,
    name: str,
    partitions: list[int],
    pause_s: float,
    running: Callable[[], bool],
) -> None:
    producer = Producer(config)
    for number, partition in enumerate(itertools.cycle(partitions)):
        if not running():
            break
        value = f"{name}-{number}"
        delivered = partial(_delivered, partition, value, _now())
        producer.produce(topic, value.encode(), partition=partition, on_delivery=delivered)
        due = time.monotonic() + pause_s
        while (left := due - time.monotonic()) > 0:
            producer.poll(max(left, 0.001))
    producer.flush()


def _transact(
    config: dict[str, Any],
    topic: str,
    name: str,
    partitions: list[int],
    pause_s: float,
    running: Callable[[], bool],
) -> None:
    def run_transaction(producer: Producer, count: int) -> str:
        reason = ""
        producer.begin_transaction()
        try:
            for number in range((count - 1) * _TRANSACTION_RECORDS, count * _TRANSACTION_RECORDS):
                partition, value = partitions[number % len(partitions)], f"{name}-{number}"
                _report("sending", partition, -1, value)
                producer.produce(topic, value.encode(), partition=partition)
            producer.flush()
            time.sleep(pause_s)
            if count % _DROP_EVERY == 0:
                return _ended("dropped")
            if count % _ABORT_EVERY != 0:
                _report("committing", -1, -1)
                producer.commit_transaction()
                return _ended("committed")
        except KafkaException as error:
            reason = _cause(error)
        producer.abort_transaction()
        return _ended("aborted", reason)

    outcome = "dropped"
    for count in itertools.count(1):
        try:
            if outcome == "dropped":
                producer = Producer(config | {"transactional.id": name})
                producer.init_transactions()
            outcome = run_transaction(producer, count)
        except KafkaException as error:
            outcome = _ended("dropped", _cause(error))
        if outcome == "committed" and not running():
            break


def _ended(outcome: str, reason: str = "") -> str:
    _report(outcome, -1, -1, "-", 0, reason)
    return outcome


def _cause(error: KafkaException) -> str:
    print(_now(), error, file=sys.stderr)
    return str(error.args[0].name())


def _consume(config: dict[str, Any], topic: str, running: Callable[[], bool]) -> None:
    consumer = Consumer(config)
    consumer.subscribe([topic])
    following: dict[int, TopicPartition] = {}
    last_commit = 0
    while running():
        for message in consumer.consume(1000, 0.1):
            if message.error():
                raise KafkaException(message.error())
            partition, offset, value = message.partition(), message.offset(), message.value()
            assert partition is not None
            assert offset is not None
            _report("read", partition, offset, (value or b"").decode())
            following[partition] = TopicPartition(topic, partition, offset + 1)
        if following and _now() - last_commit > _COMMIT_INTERVAL_MS:
            _commit(consumer, list(following.values()))
            last_commit = _now()
    consumer.close()


def _commit(consumer: Consumer, offsets: list[TopicPartition]) -> None:
    def report_each(event: str, results: list[TopicPartition]) -> None:
        for each in results:
            if not each.error:
                _report(event, each.partition, max(each.offset, -1))

    watchdog = threading.Timer(_HUNG_S, _start_again)
    watchdog.start()
    try:
        asked = [TopicPartition(each.topic, each.partition) for each in offsets]
        report_each("found", consumer.committed(asked, _LOOKUP_TIMEOUT_S))
        report_each("committing", offsets)
        report_each("committed", consumer.commit(offsets=offsets, asynchronous=False))
    except KafkaException as error:
        print(f"no commit: {error}", file=sys.stderr)
    finally:
        watchdog.cancel()


def _start_again() -> None:
    """The new program has the same input and output, and goes on from the group's offsets."""
    print(f"a commit has hung for {_HUNG_S} s; starting again", file=sys.stderr, flush=True)
    os.execv(sys.executable, sys.orig_argv)


def main() -> None:
    role, name, topic, partitions, pause_ms, *settings = sys.argv[1:]
    config = dict(setting.split("=", 1) for setting in settings)
    more_input = threading.Thread(target=sys.stdin.read, daemon=True)
    more_input.start()
    if write := {"produce": _produce, "transact": _transact}.get(role):
        indexes = list(map(int, partitions.split(",")))
        write(config, topic, name, indexes, int(pause_ms) / 1000, more_input.is_alive)
    elif role == "consume":
        _consume(config, topic, more_input.is_alive)
    else:
        sys.exit(f"unknown role {role}")


if __name__ == "__main__":
    main()
