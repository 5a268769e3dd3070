"""Stock consumers in groups share partitions, commit, and carry on when the broker is killed."""

from collections import Counter

import pytest

from tests.harness.protocol import wait_for

from . import wire
from .members import wait_until_shared
from .programs import (
    BOBBIN,
    FRANZ_GO,
    JAVA,
    KAFKA_PYTHON,
    LIBRDKAFKA,
    SARAMA,
    SARAMA_NEWEST,
    in_log_order,
)
from .records import CODECS
from .samples import assert_same, sample
from .steps import kill_and_restart

PARTITIONS = 6

RECORDS_PER_ROUND = 2

QUICK_REBALANCES = {
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": "500",
    "group.consumer.min.heartbeat.interval.ms": "500",
}

# The groups of a protocol run side by side, since they spend most of their time waiting.
GROUPS = {
    "classic": [
        *((client, "eager") for client in (JAVA, LIBRDKAFKA, FRANZ_GO, KAFKA_PYTHON)),
        *((client, "eager") for client in (SARAMA, SARAMA_NEWEST)),
        *((client, "cooperative") for client in (JAVA, LIBRDKAFKA, FRANZ_GO, KAFKA_PYTHON)),
        *((BOBBIN, style) for style in ("eager", "cooperative")),
    ],
    "consumer": [(client, "consumer") for client in (JAVA, LIBRDKAFKA, FRANZ_GO, BOBBIN)],
}


class Topic:
    def __init__(self, broker, name):
        self.address, self.name = broker.address, name
        self.partitions = [(name, index) for index in range(PARTITIONS)]
        self.end = 0
        wire.create_topic(self.address, name, PARTITIONS)

    def write_round(self, codecs=("none",)):
        """Adds records to every partition, and returns them."""
        offsets = range(self.end, self.end + RECORDS_PER_ROUND)
        records = [
            sample(*partition, offset, null_header_values=False)
            for partition in self.partitions
            for offset in offsets
        ]
        FRANZ_GO.produce(
            self.address, [(codecs[each.partition % len(codecs)], each) for each in records]
        )
        self.end = offsets.stop
        return records

    def is_committed(self, group):
        return set(wire.committed_offsets(self.address, group, self.name).values()) == {self.end}

    def wait_until_committed(self, group):
        wait_for(lambda: self.is_committed(group), f"{group} to commit", interval_s=0.1)


def read_by(group):
    return [record for member in group for record in member.records()]


def assert_read_once(group, records):
    # A library may commit a record just before its program prints it.
    wait_for(lambda: len(read_by(group)) >= len(records), f"{group} to read", interval_s=0.1)
    assert_same(in_log_order(read_by(group)), in_log_order(records))


@pytest.fixture(scope="module")
def broker(module_brokers):
    with module_brokers.under_test(settings=QUICK_REBALANCES) as broker:
        yield broker
        broker.stop()


@pytest.mark.parametrize("protocol", GROUPS)
def test_members_share_commit_and_resume_after_a_kill(broker, members, protocol):
    topic = Topic(broker, protocol)
    kinds = {f"{client.name}-{style}": (client, style) for client, style in GROUPS[protocol]}

    def join(name):
        return members.join(broker.address, name, topic.name, *kinds[name])

    groups = {name: [join(name), join(name)] for name in kinds}
    for group in groups.values():
        wait_until_shared(group, topic.partitions)
    first = topic.write_round()
    for name, group in groups.items():
        topic.wait_until_committed(name)
        assert_read_once(group, first)
        for member in group:
            assert {(each.topic, each.partition) for each in member.records()} == member.owned()

    # Running members carry on. One that rejoins may read again what it had not committed.
    kill_and_restart(broker, topic.name)
    second = topic.write_round()
    for name, group in groups.items():
        topic.wait_until_committed(name)
        wait_for(lambda group=group: {*read_by(group)} == {*first, *second}, f"{name} to read")
        assert_same(in_log_order(each for each in read_by(group) if each in first), first)

    for group in groups.values():
        group[0].leave()
    for group in groups.values():
        wait_until_shared(group[1:], topic.partitions)
        group[1].leave()

    # With no member left to commit them again, the offsets can only come from the log.
    kill_and_restart(broker, topic.name)
    assert [name for name in groups if not topic.is_committed(name)] == []
    third = topic.write_round()
    for name, member in {name: join(name) for name in kinds}.items():
        topic.wait_until_committed(name)
        assert_read_once([member], third)


def test_five_libraries_share_one_classic_group(broker, members):
    topic = Topic(broker, "five")
    clients = (JAVA, LIBRDKAFKA, FRANZ_GO, SARAMA_NEWEST, KAFKA_PYTHON)
    group = [members.join(broker.address, "five", topic.name, each, "eager") for each in clients]
    wait_until_shared(group, topic.partitions)
    records = topic.write_round()
    topic.wait_until_committed("five")
    assert_read_once(group, records)


@pytest.mark.parametrize("kind", ["bobbin", "kafka"])
def test_bobbins_consumer_shares_a_group_with_javas_as_leader_and_as_follower(
    brokers, members, kind
):
    """The oldest member leads a classic group. The styles run side by side."""
    with getattr(brokers, kind)(settings=QUICK_REBALANCES) as broker:
        topic, records = Topic(broker, "mixed"), []
        groups = {style: [] for style in ("eager", "roundrobin", "cooperative", "consumer")}

        def join(client):
            for style, group in groups.items():
                group.append(members.join(broker.address, style, topic.name, client, style))

        def leave(index):
            for group in groups.values():
                group[index].leave()

        def settle(first):
            for group in groups.values():
                wait_until_shared(group[first:], topic.partitions)

        def read_round():
            records.extend(topic.write_round(CODECS))
            for style, group in groups.items():
                topic.wait_until_committed(style)
                wait_for(lambda group=group: len(read_by(group)) >= len(records), "the records")
                assert Counter(read_by(group)) == Counter(records)

        join(BOBBIN)
        settle(0)
        read_round()
        join(JAVA)
        settle(0)
        read_round()
        assert groups["eager"][0].owned() in [{*topic.partitions[:3]}, {*topic.partitions[3:]}]
        assert groups["roundrobin"][0].owned() in [{*topic.partitions[odd::2]} for odd in (0, 1)]
        for ours, javas in (groups["cooperative"], groups["consumer"]):
            revoked = [partition for event, partition in ours.rebalances() if event == "revoked"]
            assert sorted(revoked) == sorted(javas.owned())

        leave(0)
        settle(1)
        join(BOBBIN)
        settle(1)
        read_round()
        leave(1)
        settle(2)
        read_round()


@pytest.mark.parametrize("style", ["cooperative", "consumer"])
def test_a_new_member_takes_its_share_and_nothing_else_is_revoked(broker, members, style):
    topic = Topic(broker, f"incremental-{style}")
    first = members.join(broker.address, topic.name, topic.name, JAVA, style)
    wait_until_shared([first], topic.partitions)
    second = members.join(broker.address, topic.name, topic.name, JAVA, style)
    wait_until_shared([first, second], topic.partitions)
    revoked = [partition for event, partition in first.rebalances() if event == "revoked"]
    assert sorted(revoked) == sorted(second.owned())


@pytest.mark.parametrize("style", ["eager", "consumer"])
def test_a_static_member_returns_to_its_partitions_without_a_rebalance(broker, members, style):
    topic = Topic(broker, f"static-{style}")

    def join(instance):
        return members.join(broker.address, topic.name, topic.name, JAVA, style, instance)

    steady, restarted = join("steady"), join("restarted")
    wait_until_shared([steady, restarted], topic.partitions)
    topic.write_round()
    topic.wait_until_committed(topic.name)
    rebalances, share = steady.rebalances(), restarted.owned()

    restarted.leave()
    records = topic.write_round()
    returned = join("restarted")
    topic.wait_until_committed(topic.name)
    assert (steady.rebalances(), returned.owned()) == (rebalances, share)
    expected = [each for each in records if (each.topic, each.partition) in share]
    assert_read_once([returned], expected)


def test_a_consumer_protocol_regex_takes_in_matching_topics_as_they_appear(broker, members):
    old, _other = Topic(broker, "regex-old"), Topic(broker, "no-regex-match")
    group = [
        members.join(broker.address, "regex", "regex-", client, "regex")
        for client in (JAVA, LIBRDKAFKA)
    ]
    wait_until_shared(group, old.partitions)
    new = Topic(broker, "regex-new")
    wait_until_shared(group, old.partitions + new.partitions)
    records = new.write_round() + old.write_round()
    for topic in (old, new):
        topic.wait_until_committed("regex")
    assert_read_once(group, records)


def test_a_live_group_moves_to_the_consumer_protocol_and_back(broker, members, tools):
    topic = Topic(broker, "moving")
    everyone, records = [], []

    def join(style):
        everyone.append(members.join(broker.address, "moving", topic.name, JAVA, style))
        return everyone[-1]

    def works_as(group_type, *group):
        wait_until_shared(list(group), topic.partitions)
        records.extend(topic.write_round())
        topic.wait_until_committed("moving")
        assert Counter(read_by(everyone)) == Counter(records)
        listed = tools(
            "kafka-consumer-groups", "--bootstrap-server", broker.address, "--list", "--type"
        )
        assert {"GROUP": "moving", "TYPE": group_type} in listed.table()

    old = join("eager")
    works_as("Classic", old)
    new = join("consumer")
    works_as("Consumer", old, new)
    old.leave()
    works_as("Consumer", new)
    old = join("cooperative")
    works_as("Consumer", old, new)
    new.leave()
    works_as("Classic", old)
