"""Stock clients' transactions under both protocols, and what kafka-transactions does to them."""

import pytest

from tests.harness import batches, requests
from tests.harness.protocol import call, wait_for
from tests.harness.topology import describe

from . import kcat, wire
from .steady import LIBRARIES
from .steps import kill_and_restart
from .transactor import Transactor


@pytest.fixture(scope="module")
def broker(module_brokers):
    with module_brokers.under_test(settings={"group.initial.rebalance.delay.ms": "0"}) as broker:
        yield broker
        broker.stop()


def write_plainly(broker, topic, partition, value):
    leader = wire.leaders(broker.address)[topic][partition]
    call(leader, requests.produce(topic, partition, batches.batch(value.encode())))


def wait_for_markers(broker, topic, counts):
    """EndTxn is answered before its markers are written."""

    def markers():
        logs = wire.stored_entries(broker.address, topic).values()
        return [sum(entry.is_control for entry in log) for log in logs]

    wait_for(lambda: markers() == counts, f"the markers of {topic}")


@pytest.mark.parametrize(("library", "epochs"), [("java", [0, 1, 2]), ("librdkafka", [0, 0, 0])])
def test_records_and_offsets_count_once_their_transaction_commits(broker, library, epochs):
    name, source, sink = f"{library}-copier", f"{library}-source", f"{library}-sink"
    wire.create_topic(broker.address, source, 1)
    wire.create_topic(broker.address, sink, 2)
    for value in "abcd":
        write_plainly(broker, source, 0, value)

    with Transactor(library, broker.address, name) as client:

        def copy(expected):
            client.do("begin")
            assert client.ask(f"take {source} 2") == list(expected)
            client.do(*(f"send {sink} {index} {value}" for index, value in enumerate(expected)))

        def visible():
            return ["".join(client.ask(f"read {sink} {index}")) for index in range(2)]

        def committed():
            return wire.committed_offsets(broker.address, name, source)[0]

        client.do("init")
        copy("ab")
        assert (visible(), committed()) == (["", ""], -1)
        client.do("commit")
        wait_for_markers(broker, sink, [1, 1])
        wait_for(lambda: committed() == 2, "the first offsets")
        assert visible() == ["a", "b"]

        # An open transaction also holds back what others write after it.
        copy("cd")
        write_plainly(broker, sink, 0, "x")
        assert (visible(), committed()) == (["a", "b"], 2)
        client.do("abort")
        wait_for_markers(broker, sink, [2, 2])
        assert (visible(), committed()) == (["ax", "b"], 2)

        copy("cd")
        kill_and_restart(broker, sink)
        assert (visible(), committed()) == (["ax", "b"], 2)
        client.do("commit")
        wait_for_markers(broker, sink, [3, 3])
        wait_for(lambda: committed() == 4, "the last offsets")
        assert visible() == ["axc", "bd"]

    # Only version 2 of the protocol gives each transaction an epoch of its own.
    written = [each for each in wire.stored_entries(broker.address, sink)[1] if not each.is_control]
    assert [each.value for each in written] == [b"b", b"d", b"d"]
    assert [each.producer_epoch for each in written] == epochs


@pytest.mark.parametrize(("first", "second"), [LIBRARIES, LIBRARIES[::-1]])
def test_a_successor_under_the_other_protocol_aborts_and_fences_a_producer(broker, first, second):
    name = f"{first}-then-{second}"
    wire.create_topic(broker.address, name, 1)
    with (
        Transactor(first, broker.address, name) as old,
        Transactor(second, broker.address, name) as new,
    ):
        old.do("init", "begin", f"send {name} 0 kept", "commit", "begin", f"send {name} 0 dropped")
        new.do("init", "begin", f"send {name} 0 new")
        assert old.ask("commit") == ["fenced"]
        new.do("commit")
        wait_for_markers(broker, name, [3])
        assert new.ask(f"read {name} 0") == ["kept", "new"]


def test_kafka_transactions_lists_describes_and_aborts(broker, tool):
    def table(*args):
        return tool("kafka-transactions", *args).table()

    def visible(partition):
        records = kcat.consume(broker.address, "held")
        return [each.value for each in records if each.partition == partition]

    wire.create_topic(broker.address, "held", 2)
    write_plainly(broker, "held", 0, "before")
    with Transactor("librdkafka", broker.address, "holder") as client:
        client.do("init", "begin", "send held 0 open", "send held 1 open")
    for partition in range(2):
        write_plainly(broker, "held", partition, "after")

    (listed,) = (row for row in table("list") if row["TransactionalId"] == "holder")
    assert listed["TransactionState"] == "Ongoing"
    assert int(listed["Coordinator"]) in describe(broker.address).addresses
    assert table("list", "--transactional-id-pattern", "hold.*") == [listed]
    assert table("list", "--duration-filter", 3_600_000) == []

    (described,) = table("describe", "--transactional-id", "holder")
    assert described["CoordinatorId"] == listed["Coordinator"]
    assert described["ProducerId"] == listed["ProducerId"]
    assert described["TransactionState"] == "Ongoing"
    assert described["TransactionTimeoutMs"] == "300000"
    assert 0 <= int(described["TransactionDurationMs"]) < 300_000
    assert sorted(described["TopicPartitions"].split(",")) == ["held-0", "held-1"]

    place = ("--topic", "held", "--partition", 0)
    (producer,) = table("describe-producers", *place)
    assert producer["ProducerId"] == listed["ProducerId"]
    assert producer["CurrentTransactionStartOffset"] == "1"
    # Its coordinator knows the transaction, so that it does not hang however old it is.
    assert table("find-hanging", *place, "--max-transaction-timeout", 0) == []

    assert visible(0) == [b"before"]
    tool("kafka-transactions", "abort", *place, "--start-offset", 1)
    assert (visible(0), visible(1)) == ([b"before", b"after"], [])
    assert table("describe-producers", *place)[0]["CurrentTransactionStartOffset"] == "None"

    tool("kafka-transactions", "forceTerminateTransaction", "--transactionalId", "holder")
    wait_for(lambda: visible(1) == [b"after"], "the other partition's marker")
    assert table("describe", "--transactional-id", "holder")[0]["TransactionState"] == "Empty"
