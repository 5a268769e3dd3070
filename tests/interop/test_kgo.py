"""franz-go's own test of chained consumer groups passes in all its variants."""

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


def assert_passed(output):
    names = ["TestGroupETL", *(f"TestGroupETL/{variant}" for variant in VARIANTS)]
    assert kgo.outcomes(output) == dict.fromkeys(names, "PASS"), output[:10_000]
    assert kgo.UNCHECKED not in output
