"""Injects faults into a cluster under Java and librdkafka clients, and checks their history."""

import argparse
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.harness import TARGET, BobbinCluster, Cluster, KafkaCluster, Network, kafka_classpath
from tests.harness.cluster import QUICK_KAFKA
from tests.harness.tools import QUICK_START_FLAGS

from ..history import History, check
from .kinds import KINDS, schedule
from .run import RACKS, SETTINGS, run

_SHOWN_OF_EACH_KIND = 5


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m tests.interop.faults",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--faults", type=int, default=200, help="how many")
    add("--seed", type=int, default=random.randrange(10**6), help="decides the faults")
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="which")
    add("--acks", choices=["all", "1"], default="all", help="with 1, records should get lost")
    add("--dynamic", action="store_true", help="name the quorum by its bootstrap servers")
    add("--bobbin", type=Path, default=TARGET / "debug" / "bobbin", help="the binary to test")
    add("--against-kafka", action="store_true", help="test Apache Kafka instead")
    args = parser.parse_args()
    if args.faults < 0:
        parser.error("--faults cannot be negative")
    if not args.against_kafka and not args.bobbin.is_file():
        parser.error(f"there is no {args.bobbin}; build it with `cargo build`")
    if obstacle := Network.obstacle():
        parser.error(obstacle)
    return args


def _cluster(args: argparse.Namespace, directory: Path, network: Network) -> Cluster:
    options = {"dynamic": args.dynamic, "racks": RACKS, "network": network}
    if args.against_kafka:
        settings = SETTINGS | QUICK_KAFKA
        return KafkaCluster(
            directory, heap="512m", jvm_flags=QUICK_START_FLAGS, settings=settings, **options
        )
    cores = ",".join(map(str, (sorted(os.sched_getaffinity(0)) * 2)[:2]))
    return BobbinCluster(args.bobbin, directory, cores=cores, settings=SETTINGS, **options)


def _report(topic: str, history: History) -> bool:
    """Returns whether all is well."""
    written = Counter(f"{event.kind} {event.error}".strip() for event in history.sent())
    kinds = [event.kind for events in history.consumers.values() for event in events]
    reads, commits = kinds.count("read"), kinds.count("committed")
    print(f"{topic}: {reads} records read, {commits} offsets committed; producers' events:")
    print(" ", ", ".join(f"{count} {event}" for event, count in written.most_common()))
    details = defaultdict(list)
    for problem in check(history):
        details[problem.kind].append(problem.detail)
    for kind, each in details.items():
        print(f"{kind}: {len(each)}", *each[:_SHOWN_OF_EACH_KIND], sep="\n  ")
    return not details


def main() -> None:
    args = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # This may download, which nothing can from inside the private network.
    kafka_classpath()
    directory = Path(tempfile.mkdtemp(prefix="faults-"))
    print(f"seed {args.seed}; logs, data and events stay in {directory} unless the run passes")
    sys.stdout.flush()

    began = time.monotonic()
    with Network() as network, _cluster(args, directory, network) as cluster:
        faults = itertools.islice(schedule(args.seed, args.kinds, cluster.founders), args.faults)
        histories = run(cluster, faults, acks=args.acks)
    print(f"{args.faults} faults in {time.monotonic() - began:.0f} s")
    verdicts = [_report(topic, history) for topic, history in histories.items()]
    if not all(verdicts):
        sys.exit(f"seed {args.seed} failed")
    shutil.rmtree(directory)
    print(f"seed {args.seed} passed")


if __name__ == "__main__":
    main()
