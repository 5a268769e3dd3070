"""Runs the client programs."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness import REPOSITORY, TARGET, java_command
from tests.harness.tools import QUICK_START_FLAGS

from .records import Record

_BUILT = TARGET / "interop"
JAVA_RESOURCES = Path(__file__).parent / "clients" / "java"
_TIMEOUT_S = 90


def java_program(main_class: str, flags: Sequence[str] = ()) -> list[str]:
    flags = [*QUICK_START_FLAGS, *flags]
    return java_command(main_class, flags=flags, classes=[_BUILT / "java", JAVA_RESOURCES])


def run_program(command: Sequence[str], stdin: bytes = b"") -> bytes:
    """Returns the output. A failure or a hang is reported with what the program said."""
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            cwd=REPOSITORY,
            timeout=_TIMEOUT_S,
            check=False,
        )
    except subprocess.TimeoutExpired as hang:
        said = (hang.stderr or b"").decode(errors="replace")
        raise RuntimeError(f"the client still ran after {_TIMEOUT_S} s:\n{said}") from None
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace")
        raise RuntimeError(f"the client exited with {done.returncode}:\n{said}")
    return done.stdout


def run_example(name: str, *arguments: str | Path) -> bytes:
    """Runs one of examples/."""
    return run_program([str(TARGET / "debug" / "examples" / name), *map(str, arguments)])


def in_log_order(records: Iterable[Record]) -> list[Record]:
    """Groups by partition. The order within each is kept, so that tests see a wrong one."""
    return sorted(records, key=lambda record: (record.topic, record.partition))


@dataclass(frozen=True)
class Client:
    name: str
    idempotent: bool = True
    null_header_values: bool = True

    def command(self, verb: str, address: str) -> list[str]:
        if self.name == "java":
            program = java_program("Client")
        elif self.name == "bobbin":
            program = [str(TARGET / "debug" / "examples" / "member")]
        elif self.name in ("librdkafka", "kafka-python"):
            program = [sys.executable, "-m", f"{__package__}.clients.{self.name.replace('-', '_')}"]
        else:
            program = [str(_BUILT / "go-client"), self.name]
        return [*program, verb, address]

    def produce(self, address: str, records: Iterable[tuple[str, Record]]) -> list[int]:
        """Sends each record with its codec, and returns the acknowledged offsets."""
        return self.ask("produce", address, ((codec, each.line()) for codec, each in records))

    def consume(self, address: str, like: Iterable[Record]) -> list[Record]:
        """Reads the partitions that `like` is in, until it has as many records."""
        counts = Counter((record.topic, record.partition) for record in like)
        lines = self._run("consume", address, ((*at, count) for at, count in counts.items()))
        return in_log_order(Record.parse(line.split()) for line in lines)

    def ask(self, verb: str, address: str, lines: Iterable[Sequence[object]]) -> list[int]:
        """Runs a command that answers each line with a number."""
        return list(map(int, self._run(verb, address, lines)))

    def _run(self, verb: str, address: str, lines: Iterable[Sequence[object]]) -> list[str]:
        text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
        return run_program(self.command(verb, address), text.encode()).decode().splitlines()


JAVA = Client("java")
LIBRDKAFKA = Client("librdkafka")
FRANZ_GO = Client("franz-go")
SARAMA = Client("sarama", idempotent=False)
SARAMA_NEWEST = Client("sarama-newest")
KAFKA_PYTHON = Client("kafka-python", null_header_values=False)
# It has only the `member` command.
BOBBIN = Client("bobbin")
CLIENTS = (JAVA, LIBRDKAFKA, FRANZ_GO, SARAMA, SARAMA_NEWEST, KAFKA_PYTHON)
