"""Runs Kafka's command-line tools in one JVM, where each takes a fraction of a JVM's start."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from tests.harness.tools import MAIN_CLASSES

from .programs import java_program


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str

    def table(self) -> list[dict[str, str]]:
        """The rows under the first line, by its headings. No cell may hold a space."""
        headings, *rows = (line.split() for line in self.stdout.splitlines() if line.strip())
        return [dict(zip(headings, row, strict=False)) for row in rows]


class ToolJvm:
    def __init__(self, flags: Sequence[str] = ()) -> None:
        self._command = java_program("Tools", flags)
        self._jvm: subprocess.Popen[str] | None = None

    def __call__(self, name: str, *args: object, stdin: str = "", status: int = 0) -> Output:
        """Runs a tool by its script's name. Raises unless it exits with `status`."""
        words = (stdin, MAIN_CLASSES[name], *map(str, args))
        exited, *streams = self._exchange(" ".join(word.encode().hex() for word in words))
        output = Output(*(bytes.fromhex(each).decode(errors="replace") for each in streams))
        if int(exited) != status:
            raise RuntimeError(f"{name} exited with {exited}:\n{output.stdout}{output.stderr}")
        return output

    def close(self) -> None:
        if self._jvm is not None:
            self._jvm.kill()
            self._jvm.communicate()
            self._jvm = None

    def _exchange(self, line: str) -> list[str]:
        if self._jvm is None:
            pipe = subprocess.PIPE
            self._jvm = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, text=True)
        assert self._jvm.stdin
        assert self._jvm.stdout
        try:
            print(line, file=self._jvm.stdin, flush=True)
            return self._jvm.stdout.readline().split(" ")
        except BaseException:
            # A tool that hangs until its test times out must not take later tests with it.
            self.close()
            raise
