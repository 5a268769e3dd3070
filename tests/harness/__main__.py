"""Starts Apache Kafka on a free loopback port, prints its address, and runs until interrupted."""

import argparse
import contextlib
import signal
import tempfile
import time
from pathlib import Path

from .kafka import SHIPPED_HEAP, Kafka


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.harness", description=__doc__)
    parser.add_argument("--cpus", help="pin Kafka to these CPUs, in taskset's form")
    parser.add_argument("--heap", default=SHIPPED_HEAP, help="JVM heap (default: %(default)s)")
    parser.add_argument("--data-dir", type=Path, help="keep the data here (default: discard it)")
    parser.add_argument("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kafka-") as directory,
        Kafka(
            Path(directory),
            cpus=args.cpus,
            heap=args.heap,
            settings=dict(args.set),
            data_dir=args.data_dir and args.data_dir.resolve(),
        ) as kafka,
    ):
        print(kafka.address, flush=True)
        while True:
            kafka.check_running()
            time.sleep(1)


if __name__ == "__main__":
    main()
