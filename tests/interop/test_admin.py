"""Every client's admin interface creates and deletes topics."""

import pytest

from tests.harness.protocol import wait_for

from . import wire
from .programs import CLIENTS, FRANZ_GO
from .samples import sample

NONE = 0
UNKNOWN_TOPIC_OR_PARTITION = 3
INVALID_TOPIC_EXCEPTION = 17
TOPIC_ALREADY_EXISTS = 36


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_topic_is_created_once_deleted_once_and_comes_back_empty(broker, client):
    address, topic = broker.address, f"admin-{client.name}"

    codes = client.ask("create", address, [(topic, 3), (topic, 5), ("not/a/name", 1)])
    assert codes == [NONE, TOPIC_ALREADY_EXISTS, INVALID_TOPIC_EXCEPTION]
    wire.wait_until_served(address, topic)
    FRANZ_GO.produce(address, [("none", sample(topic, partition, 0)) for partition in range(3)])
    assert wire.end_offsets(address, topic) == {0: 1, 1: 1, 2: 1}

    codes = client.ask("delete", address, [(topic,), (topic,)])
    assert codes == [NONE, UNKNOWN_TOPIC_OR_PARTITION]
    wait_for(lambda: topic not in wire.leaders(address), "the topic to leave the metadata")

    wire.create_topic(address, topic, 2)
    assert wire.end_offsets(address, topic) == {0: 0, 1: 0}
