"""What it costs stock clients that each core is a broker."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from tests.harness import Bobbin, requests, topology
from tests.harness.protocol import call

from ..clients import consuming, drivers, producing
from ..machine import precise_process_seconds
from ..measure import started_bobbin
from ..site import Site
from ..table import grid, median_and_range

CLIENTS = ["java", "librdkafka"]

_BROKERS = (1, 2, 8)
_PARTITIONS = 64
_RECORD_BYTES, _KEY_BYTES = 1000, 16
_BATCH_BYTES = 16 << 10
_WARM_UP_ROUNDS = {"java": 5, "librdkafka": 1}
_TOPIC = "keyed"
_POLL_S = 0.01

_TITLES = ["Client", "Brokers:", "Records/s:", "Client's CPU s/GB:", "Broker's CPU s/GB:"]
_TITLES += ["Client's threads:", "Client's RSS, MB:"]


def _rounds(
    node: Bobbin,
    driver: drivers.Driver,
    verb: str,
    settings: Mapping[str, object],
    sizes: list[int],
    measured: int,
) -> list[str | float]:
    """The figures of the last `measured` rounds."""
    arguments = [verb, _TOPIC, _RECORD_BYTES, _KEY_BYTES, 1]
    settings = {"bootstrap.servers": node.address, **settings}
    rounds, marks = [], [precise_process_seconds(node.pid)]
    for each in drivers.run(driver, arguments, settings, sizes):
        rounds.append(each)
        marks.append(precise_process_seconds(node.pid))
    rounds, spent = rounds[-measured:], marks[-1] - marks[-measured - 1]
    gigabytes = sizes[-1] * _RECORD_BYTES / 1e9
    return [
        median_and_range([each.records / each.seconds for each in rounds]),
        median(each.cpu_seconds for each in rounds) / gigabytes,
        spent / measured / gigabytes,
        rounds[-1].threads,
        rounds[-1].peak_bytes / 1e6,
    ]


def measure(site: Site, args: argparse.Namespace) -> str:
    records = args.megabytes * 10**6 // _RECORD_BYTES
    lines: list[list[str | float]] = []
    for client in args.clients:
        is_java = client == "java"
        driver = drivers.build_java() if is_java else drivers.build_librdkafka(args.librdkafka)
        rounds = _WARM_UP_ROUNDS[client] + args.runs
        produced, consumed = [], []
        for count in _BROKERS:
            with started_bobbin(replace(site, broker_cpus=[site.broker_cpus[0]] * count)) as node:
                call(node.address, requests.create_topic(_TOPIC, _PARTITIONS))
                topology.wait_until_served([node.address], _TOPIC, _PARTITIONS, _POLL_S)
                # As in each client's defaults.
                settings = producing.client_settings(client, _BATCH_BYTES, idempotent=is_java)
                figures = _rounds(node, driver, "produce", settings, [records] * rounds, args.runs)
                produced.append([f"{driver.title}, producer", count, *figures])
                settings, sizes = consuming.client_settings(client), [records * rounds] * rounds
                figures = _rounds(node, driver, "consume", settings, sizes, args.runs)
                consumed.append([f"{driver.title}, consumer", count, *figures])
        lines += produced + consumed
    return (
        f"Keyed {_RECORD_BYTES:,} B records over {_PARTITIONS} partitions of one node, all of whose"
        f" cores share one CPU. Medians of {args.runs} rounds.\n\n" + grid(_TITLES, lines)
    )
