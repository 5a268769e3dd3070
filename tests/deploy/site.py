"""An inventory, and the playbooks run on it."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.harness import REPOSITORY


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    text: str

    @property
    def changes(self) -> int:
        return sum(map(int, re.findall(r" changed=(\d+) ", self.text)))


class Site:
    """`hosts` and `variables` are the group's, and may be changed between runs."""

    def __init__(self, directory: Path, variables: dict[str, object]) -> None:
        self.directory, self.variables = directory, variables
        self.hosts: dict[str, dict[str, object]] = {}
        self.log = directory / "ansible.log"

    def attempt(self, playbook: str, *options: str, **overrides: object) -> Outcome:
        inventory = self.directory / "inventory.json"
        inventory.write_text(json.dumps({"bobbin": {"hosts": self.hosts, "vars": self.variables}}))
        program = Path(sys.executable).with_name("ansible-playbook")
        done = subprocess.run(
            [
                program,
                "-i",
                inventory,
                "-e",
                json.dumps(overrides),
                *options,
                REPOSITORY / playbook,
            ],
            env=os.environ | {"ANSIBLE_HOME": str(self.directory), "ANSIBLE_PIPELINING": "true"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        with self.log.open("a") as log:
            log.write(done.stdout)
        return Outcome(done.returncode == 0, done.stdout)

    def play(self, playbook: str, *options: str, **overrides: object) -> Outcome:
        outcome = self.attempt(playbook, *options, **overrides)
        assert outcome.succeeded, outcome.text[-6000:]
        return outcome
