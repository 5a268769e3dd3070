"""Bobbin's client library: its tests against Apache Kafka, and its examples."""

import os
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.harness import HOST, REPOSITORY

from .programs import run_example, run_program

SETTINGS = {
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": "200",
    "group.consumer.min.heartbeat.interval.ms": "200",
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}
# The truncation test waits for two more of Kafka's restarts, so it runs only on request.
TEST_OPTIONS = os.environ.get("CLIENT_TEST_OPTIONS", "--test-threads 4 --skip truncation").split()
RACKS = ["rack-1", "rack-2", "rack-3"]


@contextmanager
def remote_control(cluster):
    """Lets the tests kill and start nodes. Yields the address to ask at."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            verb, number = self.rfile.readline().split()
            node = cluster[int(number)]
            {b"kill": node.kill, b"start": node.start}[verb]()
            self.wfile.write(b"done\n")

    with socketserver.TCPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.timeout(900)
def test_the_clients_tests_pass_against_kafka(brokers):
    with (
        brokers.kafka_cluster(settings=SETTINGS, racks=RACKS) as cluster,
        remote_control(cluster) as control,
    ):
        done = subprocess.run(
            ["cargo", "test", "--locked", "--test", "client", "--", *TEST_OPTIONS],
            env=os.environ | {"CLIENT_BOOTSTRAP": cluster.bootstrap, "CLIENT_CONTROL": control},
            cwd=REPOSITORY,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        print(done.stdout)
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", done.stdout), "no test ran"


@pytest.mark.parametrize(
    ("example", "stored"),
    [
        ("produce", ["forgotten ", "called back ", "waited for "]),
        ("produce_async", [f'{{"spools":{n}}} origin=shop' for n in (1, 2, 3)]),
        ("transact", ["-5 ", "+5 "]),
    ],
)
def test_an_example_stores_what_it_says(broker, example, stored):
    run_example(example, broker.address, example)
    read = run_program(["kcat", "-b", broker.address, "-Ceqt", example, "-f", r"%s %h\n"])
    assert read.decode().splitlines() == stored


def test_the_consuming_example_prints_each_record_once_over_two_runs(broker):
    def consume(lines):
        run_program(["kcat", "-b", broker.address, "-Pt", "consume", "-p0"], lines)
        return run_example("consume", broker.address, "consume").decode().splitlines()

    assert consume(b"a\nb\n") == ["consume-0 at 0: a", "consume-0 at 1: b"]
    assert consume(b"c\n") == ["consume-0 at 2: c"]


def test_the_admin_example_sets_offsets_and_leaves_nothing_behind(broker):
    assert run_example("admin", broker.address).count(b"at offset 0") == 3
    assert b"admin-example" not in run_program(["kcat", "-b", broker.address, "-L"])
