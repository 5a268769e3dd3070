"""How long and how often the matrix measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..site import Site


@dataclass(frozen=True, kw_only=True)
class Plan(Site):
    """The fields are the program's options."""

    columns: Sequence[str]
    runs: int
    seconds: float
    latency_runs: int
    latency_seconds: float
    latency_on: str
    ramp: float
    jvm_warm_up: Sequence[float]
    tuned_heap: str
    run_gb: float
    librdkafka: Path
    ext4_dir: Path | None
    xfs_dir: Path | None
    plots: Path | None
