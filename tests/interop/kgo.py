"""Runs franz-go's own `kgo` tests on Bobbin and on Apache Kafka, and prints how each fared."""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness import TARGET, Bobbin, Broker, Kafka

_BINARY = TARGET / "interop" / "kgo.test"
_OUTCOMES = ("PASS", "FAIL", "SKIP")
_RECORDS = 2000
_TIMEOUT_S = 150
_TESTS_AT_ONCE = 4

# Alone, this one skips KIP-848: only a test before it learns that the broker has that.
_WITH_EARLIER_TEST = {"TestGroupSimple": "TestClient_ProduceLargeMessages|TestGroupSimple"}

# TestGroupETL logs this and passes without its final checks, if a commit had a stale epoch.
UNCHECKED = "skipping validation"


@functools.cache
def _source_directory() -> str:
    """One test reads the package's source."""
    command = ["go", "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo"]
    module = Path(__file__).parent / "clients" / "go"
    return subprocess.check_output(command, cwd=module, text=True).strip()


def run_test(name: str, address: str, replicas: int = 1) -> str:
    """Runs one test with its subtests, and returns the output."""
    settings = {
        "KGO_SEEDS": address,
        "KGO_TEST_RF": str(replicas),
        "KGO_TEST_RECORDS": str(_RECORDS),
    }
    flags = [
        "-test.v",
        f"-test.run=^({_WITH_EARLIER_TEST.get(name, name)})$",
        f"-test.timeout={_TIMEOUT_S}s",
    ]
    return subprocess.run(
        [_BINARY, *flags],
        # The caller's own KGO_ variables could name other brokers.
        env={**settings, "KGO_LOG_LEVEL": "none"},
        cwd=_source_directory(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    ).stdout


def outcomes(output: str) -> dict[str, str]:
    """PASS, FAIL or SKIP for each test and subtest that ended."""
    return {name: how for how, name in re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", output)}


def _run_all(broker: Broker, names: list[str], logs: Path) -> dict[str, str]:
    """Each test has a process of its own, so that one that hangs or panics fails alone."""
    logs.mkdir(parents=True, exist_ok=True)

    def run(name: str) -> str:
        output = run_test(name, broker.address)
        (logs / f"{name}.log").write_text(output)
        ended = outcomes(output)
        outcome = ended.get(name, "FAIL")
        if outcome == "PASS" and ("SKIP" in ended.values() or UNCHECKED in output):
            outcome = "SKIP"
        print(f"{logs.name} {name}: {outcome}", file=sys.stderr)
        return outcome

    with broker, ThreadPoolExecutor(_TESTS_AT_ONCE) as pool:
        results = dict(zip(names, pool.map(run, names), strict=True))
        broker.check_running()
        return results


def _isolate() -> None:
    """Some tests dial fixed ports. In a network of their own, they find only their broker."""
    if "KGO_ISOLATED" not in os.environ:
        unshare = ["unshare", "--net", "--map-root-user", *sys.orig_argv]
        os.execvpe(unshare[0], unshare, os.environ | {"KGO_ISOLATED": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.interop.kgo", description=__doc__)
    parser.add_argument("--bobbin", type=Path, default=TARGET / "debug" / "bobbin")
    parser.add_argument("--run", default="^Test", help="a pattern for the tests' names")
    brokers = ["kafka", "bobbin"]
    parser.add_argument("--brokers", nargs="+", choices=brokers, default=brokers)
    args = parser.parse_args()
    _isolate()

    names = subprocess.check_output([_BINARY, "-test.list", args.run], text=True).split()
    cores = ",".join(map(str, (sorted(os.sched_getaffinity(0)) * 2)[:2]))
    results = {}
    for name in args.brokers:
        with tempfile.TemporaryDirectory(prefix=f"{name}-") as directory:
            home = Path(directory)
            broker = Kafka(home) if name == "kafka" else Bobbin(args.bobbin, home, cores=cores)
            results[name] = _run_all(broker, names, TARGET / "kgo" / name)

    counts = [Counter(result.values()) for result in results.values()]
    rows = [["", *results], ["---"] * (len(results) + 1)]
    rows += [[outcome, *(str(each[outcome]) for each in counts)] for outcome in _OUTCOMES]
    for name in names:
        fared = [result[name] for result in results.values()]
        if set(fared) != {"PASS"}:
            rows.append([name, *fared])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
