"""Draws latency against throughput, with Kafka and Bobbin in one picture."""

import json
import subprocess
import tempfile
from pathlib import Path

from .results import BOBBIN, Result

PLOTTED = ("base", "small", "keyed-1000")


def draw(binary: Path, result: Result, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(binary), "bench", "plot", f"--plot={directory / result.row.name}.svg"]
        for column, sweep in result.sweeps.items():
            Path(scratch, column).write_text(json.dumps(sweep))
            label = "Bobbin" if column == BOBBIN else f"Kafka, {column}"
            command.append(f"{label}={Path(scratch, column)}")
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
