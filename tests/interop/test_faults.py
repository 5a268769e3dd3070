"""A short share of the fault harness, and the proof that it can find a loss."""

import itertools

import pytest

from tests.harness import Network, kafka_classpath

from .faults.kinds import KINDS, Fault, schedule
from .faults.run import RACKS, SETTINGS, run
from .history import check

pytestmark = pytest.mark.skipif(bool(Network.obstacle()), reason=str(Network.obstacle()))


@pytest.fixture
def cluster(brokers):
    kafka_classpath()
    with (
        Network() as network,
        brokers.cluster(racks=RACKS, settings=SETTINGS, network=network) as cluster,
    ):
        yield cluster


@pytest.mark.timeout(600)
def test_nothing_is_lost_through_one_fault_of_each_kind(cluster):
    faults = itertools.islice(schedule(1, list(KINDS), cluster.founders), len(KINDS))
    histories = run(cluster, faults)
    assert [problem for each in histories.values() for problem in check(each)][:10] == []
    outcomes = {each.outcome for each in histories["transactions"].transactions()}
    assert outcomes >= {"committed", "aborted"}


def test_the_harness_finds_what_acks_1_loses_when_a_leader_is_split_off(cluster):
    split = Fault("split", cluster.founders, seconds=7, heals=True)
    history = run(cluster, [split], acks="1")["plain"]
    assert "lost" in {problem.kind for problem in check(history)}
