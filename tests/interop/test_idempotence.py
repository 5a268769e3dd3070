"""An idempotent producer that runs through kill -9 stores each record once, in order.

A kill at a random moment seldom falls between a commit and its reply. So the producer talks
through a relay that drops a reply before each kill, and has to retry a batch that is stored.
"""

import subprocess
from collections import Counter

import pytest

from tests.harness import HOST, REPOSITORY, free_port
from tests.harness.bobbin import PORT_STRIDE

from . import wire
from .programs import FRANZ_GO, JAVA, KAFKA_PYTHON, LIBRDKAFKA, in_log_order
from .relay import Relay
from .samples import assert_same, sample

TOPIC = "once"
PARTITIONS = 4
KILLS = 3
REPLIES_BEFORE_THE_LOSS = 25
MAX_RECORDS = 100_000


@pytest.mark.parametrize(
    "client", [JAVA, LIBRDKAFKA, FRANZ_GO, KAFKA_PYTHON], ids=lambda client: client.name
)
def test_retries_after_lost_acks_and_kills_are_stored_once(brokers, client):
    relay_port = free_port(2, PORT_STRIDE)
    address = f"{HOST}:{relay_port}"
    broker = brokers.under_test(settings={"advertised.listeners": f"PLAINTEXT://{address}"})
    routes = {relay_port + step: broker.port + step for step in (0, PORT_STRIDE)}
    broker.start()
    with Relay(routes):
        wire.create_topic(address, TOPIC, PARTITIONS)

    sent = []
    pipe = subprocess.PIPE
    command = client.command("produce", address)
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=REPOSITORY) as producer:
        try:
            for _ in range(KILLS):
                with Relay(routes, REPLIES_BEFORE_THE_LOSS) as relay:
                    while not relay.lost.wait(0.01):
                        send_to_each_partition(producer, sent)
                    broker.check_running()
                    broker.kill()
                broker.start()
            with Relay(routes):
                send_to_each_partition(producer, sent)
                acknowledged, _ = producer.communicate(timeout=90)
        finally:
            producer.kill()

    assert producer.returncode == 0
    with Relay(routes):
        assert wire.end_offsets(address, TOPIC) == Counter(record.partition for record in sent)
        assert_same(FRANZ_GO.consume(address, sent), in_log_order(sent))
    assert list(map(int, acknowledged.split())) == [record.offset for record in sent]


def send_to_each_partition(producer, sent):
    assert len(sent) < MAX_RECORDS, "the producer makes no progress"
    offset = len(sent) // PARTITIONS
    for partition in range(PARTITIONS):
        sent.append(sample(TOPIC, partition, offset, null_header_values=False))
        producer.stdin.write(f"lz4 {sent[-1].line()}\n")
    producer.stdin.flush()
