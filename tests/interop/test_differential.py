"""Gives tests/differential/ the two brokers whose replies it compares."""

import os
import re
import subprocess

import pytest

from tests.harness import REPOSITORY

from .listeners import add_authorizer, add_sasl_listener


@pytest.mark.timeout(900)
def test_replies_to_raw_requests_equal_kafkas(brokers):
    bobbin, kafka = brokers.bobbin(cores=1), brokers.kafka()
    addresses = {}
    for name, broker in (("BOBBIN_ADDR", bobbin), ("KAFKA_ADDR", kafka)):
        addresses |= {name: broker.address, f"SASL_{name}": add_sasl_listener(broker)}
    # Most of its time goes to waiting for the brokers' timers.
    compare(bobbin, kafka, addresses, "--test-threads", "4")


@pytest.mark.timeout(900)
def test_with_an_authorizer_each_api_takes_kafkas_rights(brokers):
    bobbin, kafka = brokers.bobbin(cores=1), brokers.kafka()
    addresses = {
        "SASL_BOBBIN_ADDR": add_authorizer(bobbin),
        "SASL_KAFKA_ADDR": add_authorizer(kafka),
    }
    compare(bobbin, kafka, addresses, "--ignored", "authorization::")


def compare(bobbin, kafka, addresses, *options):
    with bobbin, kafka:
        done = subprocess.run(
            ["cargo", "test", "--locked", "--test", "differential", "--", *options],
            env=os.environ | addresses,
            cwd=REPOSITORY,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        print(done.stdout)
        bobbin.check_running()
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", done.stdout), "no comparison ran"
