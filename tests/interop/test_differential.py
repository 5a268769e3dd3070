"""Gives tests/differential/ the two brokers whose replies it compares."""

import os
import re
import subprocess

import pytest

from tests.harness import REPOSITORY


@pytest.mark.timeout(900)
def test_replies_to_raw_requests_equal_kafkas(brokers):
    with brokers.bobbin(cores=1) as bobbin, brokers.kafka() as kafka:
        done = subprocess.run(
            ["cargo", "test", "--locked", "--test", "differential"],
            env=os.environ | {"BOBBIN_ADDR": bobbin.address, "KAFKA_ADDR": kafka.address},
            cwd=REPOSITORY,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        print(done.stdout)
        bobbin.check_running()
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", done.stdout), "no comparison ran"
