"""What `bobbin bench commit` counts is what the broker has."""

import json

from . import wire
from .programs import run_program

CONSUMERS = 3


def test_groups_have_one_offset_for_each_counted_commit(broker, pytestconfig, tmp_path):
    wire.create_topic(broker.address, "counted", 2)
    options = f"--topic counted --connections {CONSUMERS} --duration 0.3".split()
    options += ["--bootstrap-server", broker.address, "--json", tmp_path / "report.json"]
    run_program([pytestconfig.getoption("bobbin"), "bench", "commit", *options])

    report = json.loads((tmp_path / "report.json").read_text())
    last = [
        wire.committed_offsets(broker.address, f"bobbin-bench-counted-{n}", "counted")[n % 2]
        for n in range(CONSUMERS)
    ]
    assert min(last) >= 0
    assert sum(last) + CONSUMERS == report["commit"]["whole_run"]["requests"]
