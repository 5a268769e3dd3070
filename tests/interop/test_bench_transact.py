"""What `bobbin bench transact` counts is what consumers get."""

import json

import pytest

from .programs import run_program


@pytest.fixture
def bench(broker, pytestconfig, tmp_path):
    def run(options):
        common = ["--bootstrap-server", broker.address, "--json", tmp_path / "report.json"]
        common += ["--topic", tmp_path.name]
        run_program([pytestconfig.getoption("bobbin"), "bench", *options.split(), *common])
        return json.loads((tmp_path / "report.json").read_text())

    return run


@pytest.mark.parametrize("producers", ["", "--short-lived"])
def test_only_read_uncommitted_gets_the_aborted_records(bench, producers):
    report = bench(f"transact --transactions 100 --abort-percent 30 {producers}")
    assert report["transact"]["aborts"] == 30
    assert report["transact"]["producer_ids"] == (100 if producers else 4)
    assert report["verified_records"] == 700

    for level, records in ("read_committed", 700), ("read_uncommitted", 1000):
        read = bench(f"consume --isolation-level {level} --partition-max-bytes 2000")["consume"]
        assert read["whole_run"]["records"] == records
        # Each transaction has a batch and a marker in each partition.
        assert read["whole_run"]["batches"] == 100 * 2 * 4


def test_idempotent_producers_write_no_markers(bench):
    bench("transact --transactions 100 --short-lived --idempotent --transaction-records 1")
    read = bench("consume")["consume"]["whole_run"]
    assert read["records"] == read["batches"] == 100
