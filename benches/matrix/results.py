"""What is measured for a row, and the JSON file that keeps it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..client import Report
from ..measure import Figures
from .rows import Load, Row

SHIPPED, TUNED, FLUSHING, BOBBIN, LIMITS = "shipped", "tuned", "flush", "bobbin", "limits"
KAFKAS = (SHIPPED, TUNED)
COLUMNS = (*KAFKAS, FLUSHING, BOBBIN, LIMITS)

# The steady loads, as shares of Kafka's top rate. `GOAL` is the one at half a row's goal.
SHARES = {"50%": 0.5, "80%": 0.8}
GOAL = "goal"

# Rises when a field goes away or changes its meaning.
_FORMAT_VERSION = 1


@dataclass
class Result:
    """`top`, `steady`, `sweeps` and `errors` are by column, and `steady` then by its load.

    `capacity` is Kafka's top rate under the steady loads, in records per second.
    """

    row: Row
    top: dict[str, list[Figures]] = field(default_factory=dict)
    capacity: float = 0
    steady: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    sweeps: dict[str, Report] = field(default_factory=dict)
    limits: list[Figures] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    skipped: str = ""
    seconds: float = 0

    def forget(self, columns: Iterable[str]) -> None:
        for column in columns:
            for by_column in (self.top, self.steady, self.sweeps, self.errors):
                by_column.pop(column, None)
            self.skipped = ""
            if column == LIMITS:
                self.limits = []


@dataclass
class Results:
    """`warm_ups` has each JVM's rate in MB/s, round by round. `runs` has each run's options."""

    machine: str
    kafka: str
    runs: list[Mapping[str, Any]] = field(default_factory=list)
    warm_ups: dict[str, list[float]] = field(default_factory=dict)
    rows: dict[str, Result] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        draft = path.with_name(f"{path.name}.new")
        content = {"version": _FORMAT_VERSION, **asdict(self)}
        draft.write_text(json.dumps(content, indent=1, default=str) + "\n")
        draft.replace(path)


def load(path: Path) -> Results:
    """Raises ValueError if the file is something else."""
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("version")) != _FORMAT_VERSION:
            raise ValueError(f"its version is {version}, and not {_FORMAT_VERSION}")
        for name, result in content["rows"].items():
            row = Row(**result["row"] | {"load": Load(**result["row"]["load"])})
            content["rows"][name] = Result(**result | {"row": row})
        return Results(**content)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} has no results of the matrix: {error}") from error
