"""What the hardware allows for a load: the disk, loopback, and the bare loop of `bare.c`."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.harness import TARGET

from .. import disk
from ..machine import usage
from ..measure import Figures, calm_disk
from ..site import ClientError
from .plan import Plan
from .rows import Load

# As large as a journal, and far larger than a CPU's cache.
_FILE_MIB = 256

# Requests whose sizes agree in so many digits share their measurements.
_SIZE_DIGITS = 2


@functools.cache
def _program() -> Path:
    program = TARGET / "matrix" / "bare"
    program.parent.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("bare.c")
    subprocess.run(["cc", "-O2", "-Wall", "-Wextra", source, "-o", program], check=True)
    return program


class Limits:
    """Those of one file system. Each measurement is made once for each number of a run."""

    def __init__(self, plan: Plan, file: Path) -> None:
        self._plan, self._file = plan, file
        self._bare = functools.cache(self._run_bare)
        self._disk = functools.cache(self._run_disk)

    def of(self, load: Load, request_bytes: float | None, run: int) -> Figures:
        """`request_bytes` is the size of the load's produce requests, if it had any."""
        figures: Figures = {}
        # The loop has one core, and a broker with more could do as much on each.
        cores = len(self._plan.broker_cpus)
        if load.reads or load.background == "backlog":
            shape = (load.fetch_bytes, load.producers, 1, 0, run)
            ways = [self._bare(mode, *shape) for mode in ("send", "sendfile")]
            figures["send_mb_per_s"] = cores * max(each["mb_per_s"] for each in ways)
            figures["send_cpu_s_per_gb"] = min(each["cpu_s_per_gb"] for each in ways)
        if load.reads == "first" or load.background == "backlog":
            figures["disk_read_mb_per_s"] = self._disk(run)[1]
        if request_bytes is None:
            return figures
        size = int(float(f"{request_bytes:.{_SIZE_DIGITS}g}"))
        alone = self._bare("write", size, 1, 1, 0, run)
        figures |= {key: alone[key] for key in ("p99_ms", "p99_9_ms")}
        if not load.reads:
            requests = (size, load.producers, 0 if load.acks == "0" else load.in_flight)
            followers = load.replicas - 1
            readers = load.groups + followers
            flushing = self._bare("write", *requests, readers, run)
            cost = flushing["cpu_s_per_gb"]
            if not (followers or load.background):
                figures["bare_mb_per_s"] = cores * flushing["mb_per_s"]
            if followers:
                cost += followers * self._bare("write", *requests, 0, run)["cpu_s_per_gb"]
            figures["write_cpu_s_per_gb"] = cost
            dropped = self._bare("drop", *requests, readers, run)
            figures["receive_mb_per_s"] = cores * dropped["mb_per_s"]
            figures["disk_mb_per_s"] = self._disk(run)[0]
        return figures

    def _run_disk(self, _run: int) -> tuple[float, float]:
        rates = disk.megabytes_per_second(self._file.parent)
        calm_disk()
        return rates

    def _run_bare(
        self, mode: str, size: int, connections: int, in_flight: int, readers: int, _run: int
    ) -> Figures:
        plan = self._plan
        seconds = plan.latency_seconds if connections == in_flight == 1 else plan.seconds
        arguments = [mode, self._file, size, connections, in_flight, readers, plan.ramp, seconds]
        command = [str(each) for each in (_program(), *arguments, plan.broker_cpus[0])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                lines = [(line, usage(self._file)) for line in process.stdout or ()]
            finally:
                process.kill()
        if len(lines) != 2 or lines[1][0].startswith("0 "):
            raise ClientError(f"`{' '.join(command)}` moved nothing")
        (_, before), (summary, after) = lines
        moved, lasted, client_cpu, p99, p99_9 = map(float, summary.split())
        return {
            "mb_per_s": moved / 1e6 / lasted,
            "cpu_s_per_gb": ((after - before).cpu_seconds - client_cpu) / moved * 1e9,
            "p99_ms": 1e3 * p99,
            "p99_9_ms": 1e3 * p99_9,
        }


@contextmanager
def limits_in(plan: Plan, directory: Path) -> Iterator[Limits]:
    with tempfile.NamedTemporaryFile(prefix="bare-", dir=directory) as file:
        file.writelines([os.urandom(1 << 20)] * _FILE_MIB)
        file.flush()
        os.fsync(file.fileno())
        yield Limits(plan, Path(file.name))
