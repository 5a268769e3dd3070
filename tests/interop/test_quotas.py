"""kafka-configs manages quotas, and stock clients keep to them."""

import re
import time
from functools import partial

import pytest

from tests.harness.protocol import wait_for

from . import wire

RATE = 100_000
# One second of it is saved up, and the last request is not waited for.
RECORDS = 450
LEAST_S = 2


@pytest.fixture(scope="module")
def broker(module_brokers):
    with module_brokers.under_test(settings={"quota.window.num": "2"}) as broker:
        yield broker
        broker.stop()


def test_configs_sets_describes_and_deletes_quotas(tool):
    configs = partial(tool, "kafka-configs")
    entities = {
        ("--user", "alice"): "user-principal 'alice' are request_percentage=12.5",
        ("--user", "alice", "--client", "app"): "client-id 'app' are producer_byte_rate=1024.0",
        ("--user-defaults", "--client", "other"): "are consumer_byte_rate=2048.0",
        ("--ip", "192.0.2.1"): "ip '192.0.2.1' are connection_creation_rate=5.0",
    }
    for entity, line in entities.items():
        key, value = line.split()[-1].removesuffix(".0").split("=")
        described = partial(configs, "--describe", *entity)
        configs("--alter", *entity, "--add-config", f"{key}={value}")
        wait_for(lambda line=line, shown=described: line in shown().stdout, "the quota")
        configs("--alter", *entity, "--delete-config", key)
        wait_for(lambda key=key, shown=described: key not in shown().stdout, "the quota to go")


def test_java_clients_are_told_their_throttles_and_lose_nothing(broker, tool):
    wire.create_topic(broker.address, "metered", 2)
    rates = f"producer_byte_rate={RATE},consumer_byte_rate={RATE}"
    tool("kafka-configs", "--alter", "--client", "metered", "--add-config", rates)
    metered = ("--print-metrics", "--command-property", "client.id=metered")

    began = time.monotonic()
    produced = tool(
        "kafka-producer-perf-test",
        *("--topic", "metered", "--num-records", RECORDS, "--record-size", 1000),
        *("--throughput", -1, *metered, "max.request.size=20000"),
    )
    assert time.monotonic() - began > LEAST_S
    assert metric(produced, "produce-throttle-time-max") > 0
    assert sum(wire.end_offsets(broker.address, "metered").values()) == RECORDS

    began = time.monotonic()
    consumed = tool(
        "kafka-consumer-perf-test",
        *("--topic", "metered", "--num-records", RECORDS, "--timeout", 60_000),
        *("--fetch-size", 20_000, *metered),
    )
    assert time.monotonic() - began > LEAST_S
    assert metric(consumed, "fetch-throttle-time-max") > 0
    assert metric(consumed, "records-consumed-total") == RECORDS


def metric(output, name):
    return float(re.search(rf":{name}:\{{client-id=metered\}}\s*: (\S+)", output.stdout)[1])
