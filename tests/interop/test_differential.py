"""Gives tests/differential/ the two brokers whose replies it compares."""

import os
import re
import subprocess

import pytest

from tests.harness import REPOSITORY, Kafka, free_port

from .logins import jaas


def add_sasl_listener(broker):
    address = f"{broker.host}:{free_port()}"
    listeners = f"PLAINTEXT://{broker.address},SASL_PLAINTEXT://{address}"
    if isinstance(broker, Kafka):
        listeners += f",CONTROLLER://{broker.controller_address}"
    own = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "plain.sasl.jaas.config": jaas("PLAIN", user_ann="ann", user_bob="bob"),
        "scram-sha-256.sasl.jaas.config": jaas("SCRAM-SHA-256"),
        "connections.max.reauth.ms": "3600000",
    }
    broker.settings |= {f"listener.name.sasl_plaintext.{key}": own[key] for key in own}
    broker.settings |= {"listeners": listeners, "advertised.listeners": listeners}
    return address


@pytest.mark.timeout(900)
def test_replies_to_raw_requests_equal_kafkas(brokers):
    bobbin, kafka = brokers.bobbin(cores=1), brokers.kafka()
    addresses = {}
    for name, broker in (("BOBBIN_ADDR", bobbin), ("KAFKA_ADDR", kafka)):
        addresses |= {name: broker.address, f"SASL_{name}": add_sasl_listener(broker)}
    with bobbin, kafka:
        done = subprocess.run(
            ["cargo", "test", "--locked", "--test", "differential"],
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
