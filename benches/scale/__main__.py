"""Measures how Bobbin scales, and prints a Markdown table for each part."""

import argparse
from pathlib import Path

from .. import machine, site
from . import amplification, brokers, partitions, sharing, soak

_PARTS = {
    "partitions": partitions.measure,
    "brokers": brokers.measure,
    "sharing": sharing.measure,
    "amplification": amplification.measure,
    "soak": soak.measure,
}

# For the journals, and for what a part writes beside `--gigabytes`.
_SPARE_DISK_GB = 4


def _parse_arguments() -> argparse.Namespace:
    parser = site.new_parser("benches.scale", __doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=_PARTS, default=list(_PARTS), help="what to run")
    add("--runs", type=site.count, default=3, help="of each measurement that is repeated")
    add("--seconds", type=site.positive, default=3, help="the length of a load")
    add("--partitions", type=site.count, default=50_000, help="for `partitions`")
    add("--gigabytes", type=site.positive, default=4, help="`partitions` retains this at last")
    add("--megabytes", type=site.count, default=100, help="in a round of `brokers`")
    add("--clients", nargs="+", choices=brokers.CLIENTS, default=brokers.CLIENTS, help="for it")
    add("--librdkafka", type=Path, default=Path("/usr"), help="holds its include/ and lib/")
    add("--minutes", type=site.positive, default=30, help="the length of `soak`")
    add("--intervals", type=site.count, default=30, help="the lines of its table")
    args = parser.parse_args()
    if args.intervals < soak.MIN_INTERVALS:
        parser.error(f"a trend needs at least {soak.MIN_INTERVALS} intervals")
    return args


def _measure(args: argparse.Namespace) -> None:
    where = site.prepare(args, args.gigabytes + _SPARE_DISK_GB)
    print(f"{machine.describe()}.", flush=True)
    for part in args.parts:
        print(f"\n{_PARTS[part](where, args)}", flush=True)


if __name__ == "__main__":
    site.run_to_end(lambda: _measure(_parse_arguments()))
