"""Steps a Java or librdkafka client through transactions, one call at a time.

Both programs run as `PROGRAM BOOTSTRAP ID`, where `ID` is the transactional id and the group. They
answer each line with one line, and end at any error but a fencing, which they answer with `fenced`.

| Line                         | Effect                                                     |
| `init`, `begin`, `commit`    | The producer's call of that name                           |
| `abort`                      | Also leaves the group, to go on from its committed offsets |
| `send TOPIC PARTITION VALUE` | Waits for the acknowledgement                              |
| `take TOPIC COUNT`           | Answers with the group's next values, and adds its offsets |
| `read TOPIC PARTITION`       | Answers with the values up to the last stable offset       |
"""

import subprocess
import sys
from typing import Self

from tests.harness import REPOSITORY

from .programs import java_program


class Transactor:
    """As a context manager it is killed on exit."""

    def __init__(self, library: str, bootstrap: str, name: str) -> None:
        if library == "java":
            program = java_program("Transactor")
        else:
            program = [sys.executable, "-m", f"{__package__}.clients.transactor_{library}"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [*program, bootstrap, name], stdin=pipe, stdout=pipe, cwd=REPOSITORY, text=True
        )

    def ask(self, line: str) -> list[str]:
        assert self._process.stdout
        print(line, file=self._process.stdin, flush=True)
        answer: str = self._process.stdout.readline()
        if not answer:
            raise RuntimeError(f"the client exited with {self._process.wait()} at `{line}`")
        return answer.split()

    def do(self, *lines: str) -> None:
        """For lines whose answer is empty."""
        for line in lines:
            if answer := self.ask(line):
                raise RuntimeError(f"the client answered `{line}` with {answer}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
