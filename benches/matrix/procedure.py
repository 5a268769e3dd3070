"""Takes one row through its columns. A column that fails does not stop the others."""

import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from ..measure import Figures
from ..site import FAILURES
from . import servers, stock, volumes
from .limits import Limits, limits_in
from .plan import Plan
from .plots import PLOTTED
from .pool import Pool
from .results import BOBBIN, FLUSHING, GOAL, KAFKAS, LIMITS, SHARES, Result
from .rows import BASE, Load
from .trial import Trial

# A loop device has the size of a run, and holds the topics of both Kafkas at once.
_VOLUME_RUN_SHARE = 0.25

# For the files of the limits.
_MIN_VOLUME_GB = 1.5

_LOGGED = ("mb_per_s", "cpu_s_per_gb", "client_cpu_percent", "produce_p99_ms", "e2e_p99_ms")


def obstacle(plan: Plan, load: Load) -> str | None:
    """Why this machine cannot run the load."""
    if load.file_system and not _named_directory(plan, load):
        return volumes.obstacle(load.file_system)
    if load.client == "librdkafka":
        try:
            stock.build_librdkafka(plan.librdkafka)
        except (OSError, subprocess.CalledProcessError):
            return f"it needs a C compiler, and librdkafka with its headers in {plan.librdkafka}"
    return None


def steady_load(load: Load) -> Load:
    """Loads that are equal in this share their figures of latency."""
    return load if load.client else replace(load, reads="", groups=max(load.groups, 1))


def measure(
    plan: Plan, pool: Pool, limits: Limits | None, result: Result, twin: Result | None
) -> None:
    """`twin` has been measured in this run, and has the same `steady_load`."""
    load = result.row.load
    with ExitStack() as stack:
        directory = _named_directory(plan, load)
        if load.file_system and not directory:
            size = int(max(plan.run_gb, _MIN_VOLUME_GB) * 1e9)
            directory = stack.enter_context(volumes.mounted(load.file_system, plan.data_dir, size))
            plan = replace(plan, run_gb=plan.run_gb * _VOLUME_RUN_SHARE)
        procedure = _Procedure(plan, pool, directory, result, twin)
        procedure.on_kafka()
        if BOBBIN in plan.columns:
            procedure.on_bobbin()
        if limits and not load.client:
            with procedure.attempt(LIMITS):
                limits = stack.enter_context(limits_in(plan, directory)) if directory else limits
                runs, size_of_requests = max(1, plan.latency_runs), _request_bytes(result)
                result.limits = [limits.of(load, size_of_requests, run) for run in range(runs)]


def _named_directory(plan: Plan, load: Load) -> Path | None:
    return {"ext4": plan.ext4_dir, "xfs": plan.xfs_dir}.get(load.file_system)


def _request_bytes(result: Result) -> float | None:
    steady = (runs for by_load in result.steady.values() for runs in by_load.values())
    every_run = (run for runs in (*result.top.values(), *steady) for run in runs)
    return next((run["request_bytes"] for run in every_run if "request_bytes" in run), None)


class _Procedure:
    def __init__(
        self, plan: Plan, pool: Pool, directory: Path | None, result: Result, twin: Result | None
    ) -> None:
        self._plan, self._pool, self._directory = plan, pool, directory
        self._result, self._twin = result, twin

    @contextmanager
    def attempt(self, column: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            # Also a mistake of the benchmark's own, which should not cost the other rows.
            text = str(error) if isinstance(error, FAILURES) else traceback.format_exc()
            self._result.errors.setdefault(column, text)
            print(f"{self._result.row.name}, {column}: {text}", file=sys.stderr)

    def on_kafka(self) -> None:
        result, trials = self._result, {}
        with ExitStack() as stack:
            for column in (each for each in KAFKAS if each in self._plan.columns):
                with self.attempt(column):
                    trial = stack.enter_context(self._opened(column))
                    with trial.server.awake():
                        self._top(column, trial)
                    trials[column] = trial
            if not trials:
                return
            better = max(trials, key=lambda column: _medians(result.top[column])["mb_per_s"])
            self._kafka_latency(trials, better)
            trial = trials[better]
            with self.attempt(better), trial.server.awake():
                self._sweep(better, trial)
            if FLUSHING in self._plan.columns and not result.row.load.reads:
                with self.attempt(FLUSHING):
                    each = map(self._flushing, trials.values())
                    result.top[FLUSHING] = max(each, key=lambda runs: _medians(runs)["mb_per_s"])

    def _flushing(self, trial: Trial) -> list[Figures]:
        """More I/O threads than CPUs cost Kafka time as a rule, but let its flushes overlap."""
        with trial.server.awake():
            trial.flush_every_message()
            runs = range(max(1, self._plan.latency_runs))
            return [self._logged(FLUSHING, trial.top()) for _ in runs]

    def on_bobbin(self) -> None:
        with self.attempt(BOBBIN), self._opened(BOBBIN) as trial:
            self._top(BOBBIN, trial)
            self._steady(BOBBIN, trial)
            self._sweep(BOBBIN, trial)

    @contextmanager
    def _opened(self, column: str) -> Iterator[Trial]:
        is_clean = False
        try:
            with ExitStack() as stack:
                server = self._pool.get(column)
                if self._directory:
                    server = stack.enter_context(servers.moved(self._plan, server, self._directory))
                trial = stock.new_trial(self._plan, server, self._result.row.load)
                with server.awake():
                    trial.open()
                yield trial
                with self.attempt(column), server.awake():
                    trial.close()
                    is_clean = True
        finally:
            # A broker that keeps a row's data would distort the next rows.
            if not is_clean:
                self._pool.drop(column)

    def _top(self, column: str, trial: Trial) -> None:
        if trial.load == BASE:
            trial.verify()
        if trial.needs_rehearsal:
            trial.top()
        self._result.top[column] = [
            self._logged(column, trial.top()) for _ in range(trial.top_runs)
        ]

    def _kafka_latency(self, trials: Mapping[str, Trial], better: str) -> None:
        result, trial = self._result, trials[better]
        # Earlier figures are of other rates.
        result.capacity, result.steady = 0, {}
        if not (self._plan.latency_runs and trial.has_latency):
            return
        if self._twin:
            result.capacity = self._twin.capacity
            result.steady |= {key: runs for key, runs in self._twin.steady.items() if key in KAFKAS}
            return
        with self.attempt(better), trial.server.awake():
            result.capacity = trial.capacity(_medians(result.top[better]))
        for column in trials if self._plan.latency_on == "both" else [better]:
            with self.attempt(column), trials[column].server.awake():
                self._steady(column, trials[column])

    def _steady(self, column: str, trial: Trial) -> None:
        result, twin = self._result, self._twin
        if not self._plan.latency_runs:
            return
        if twin and column in twin.steady and twin.capacity == result.capacity:
            result.steady[column] = twin.steady[column]
            return
        rates = {name: share * result.capacity for name, share in SHARES.items()}
        rates[GOAL] = result.row.goal / 2 if column == BOBBIN else 0
        for name, rate in rates.items():
            for _ in range(self._plan.latency_runs if rate else 0):
                figures = trial.steady(max(1, round(rate))) | {"rate": rate}
                runs = result.steady.setdefault(column, {}).setdefault(name, [])
                runs.append(self._logged(f"{column} at {name}", figures))

    def _sweep(self, column: str, trial: Trial) -> None:
        if self._plan.plots and self._result.row.name in PLOTTED:
            self._result.sweeps[column] = trial.sweep()

    def _logged(self, what: str, figures: Figures) -> Figures:
        values = ", ".join(f"{key} {figures[key]:,.2f}" for key in _LOGGED if key in figures)
        print(f"{self._result.row.name}, {what}: {values}", file=sys.stderr)
        return figures


def _medians(runs: list[Figures]) -> Figures:
    return {key: median(run[key] for run in runs if key in run) for key in runs[0]}
