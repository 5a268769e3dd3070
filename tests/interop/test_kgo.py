"""franz-go's own tests of chained consumer groups and transactions pass in all their variants."""

from . import kgo

VARIANTS = (
    "range",
    "cooperative-sticky",
    "cooperative-sticky/static",
    "range/848",
    "sticky/848",
    "sticky/848/static",
)


def test_group_etl_passes_with_every_balancer_and_protocol(broker):
    assert_passed(kgo.run_test("TestGroupETL", broker.address))


def test_group_etl_passes_with_three_replicas(brokers):
    with brokers.cluster(settings={"group.initial.rebalance.delay.ms": "0"}) as cluster:
        assert_passed(kgo.run_test("TestGroupETL", cluster.bootstrap, replicas=3))
        cluster.check_running()


def test_txn_etl_passes_with_every_balancer_and_protocol(broker):
    assert_passed(kgo.run_test("TestTxnEtl", broker.address), "TestTxnEtl")


def test_txn_etl_passes_with_three_replicas(brokers):
    with brokers.cluster(settings={"group.initial.rebalance.delay.ms": "0"}) as cluster:
        assert_passed(kgo.run_test("TestTxnEtl", cluster.bootstrap, replicas=3), "TestTxnEtl")
        cluster.check_running()


def assert_passed(output, test="TestGroupETL"):
    names = [test, *(f"{test}/{variant}" for variant in VARIANTS)]
    assert kgo.outcomes(output) == dict.fromkeys(names, "PASS"), output[:10_000]
    assert kgo.UNCHECKED not in output
