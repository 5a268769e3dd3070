"""One load on one broker: its topic, and the runs that `bobbin bench` makes on it."""

import os

from tests.harness import requests
from tests.harness.protocol import call

from ..client import Report, launched, main_side
from ..measure import Figures
from .background import BACKGROUNDS
from .plan import Plan
from .rows import Load
from .servers import Server

# A batch of one record has a header and framing of about this size.
_OVERHEAD_BYTES = 90

# Of a run's bytes: what a topic is filled with to be read, what it may hold before a run, and
# what each of a sweep's eight steps may add.
_FILLED_SHARE, _KEPT_SHARE, _STEP_SHARE = 1 / 4, 1 / 2, 1 / 6

# For loads that are slow to settle, whose runs must take in checks of retention and checkpoints.
_SLOW_SECONDS_FACTOR = 2.5

# Creating 10,000 partitions leaves Kafka slow to answer.
_TIMEOUT = "--timeout 120"

_PERCENTILES = ("p50", "p99", "p99_9")


class Trial:
    """Its methods need the server awake. The topic is kept from run to run while it is small."""

    # Whether a rate can be set, which the figures of latency need.
    has_latency = True

    # Whether a first run is to be discarded.
    needs_rehearsal = True

    def __init__(self, plan: Plan, server: Server, load: Load) -> None:
        self.plan, self.server, self.load = plan, server, load
        self.topic = ""
        self._run_bytes = int(plan.run_gb * 1e9)
        self._background = BACKGROUNDS[load.background](server)
        self._settings = dict(self._background.settings)
        self._producing = ""
        self._filled_records = 0

    @property
    def top_runs(self) -> int:
        return self.plan.runs

    def open(self) -> None:
        self._background.prepare(int(self._run_bytes * _FILLED_SHARE))
        self._renew()

    def close(self) -> None:
        self.server.delete(*filter(None, [self.topic]), *self._background.topics)

    def flush_every_message(self) -> None:
        self._settings["flush.messages"] = "1"
        call(self.server.address, requests.incremental_alter_configs(self.topic, self._settings))

    def verify(self) -> None:
        load = self._producing.replace("--no-verify", "")
        self.server.bench(self.topic, f"produce {load} --duration {self.plan.ramp}", self.load.tls)

    def top(self) -> Figures:
        if not self.load.reads:
            return self._write(self._tailed() if self.load.groups else "produce", self.plan.seconds)
        load = f"consume {self.load.fetching()} --connections {self.load.producers}"
        if self.load.reads == "again":
            load += f" --repeat --duration {self.plan.seconds} --warm-up {self.plan.ramp}"
        elif self._filled_records:
            self._renew()
        self.fill()
        return self.server.bench(self.topic, load, self.load.tls).figures() | {"written_share": 0}

    def capacity(self, top: Figures) -> float:
        """The top rate of what `steady` runs, given that of `top`."""
        if self.load.groups:
            return top["records_per_s"]
        tailed = self._write(self._tailed(), self.plan.seconds)
        return min(top["records_per_s"], tailed["records_per_s"])

    def steady(self, rate: int) -> Figures:
        return self._write(f"{self._tailed()} --rate {rate}", self.plan.latency_seconds)

    def sweep(self) -> Report:
        """Latency at rising rates, up to this broker's own top rate."""
        self.make_room()
        load = f"sweep {self._producing} --step-bytes {int(self._run_bytes * _STEP_SHARE)}"
        load += f" --duration {self.plan.latency_seconds} --warm-up {self.plan.ramp}"
        with launched(self.server.site, self.server.nodes[0], self.topic, load) as client:
            return client.report()

    def fill(self) -> int:
        """Gives the topic records to be read, unless it has them. Returns their number."""
        if not self._filled_records:
            load = f"produce {self._producing} --records {self._records(_FILLED_SHARE)}"
            report = self.server.bench(self.topic, load).report
            self._filled_records = report["produce"]["whole_run"]["records"]
            if self.load.reads == "again":
                self.server.bench(self.topic, "consume")
        return self._filled_records

    def make_room(self) -> int:
        """Returns how much the topic then holds."""
        stored = self.server.stored_bytes(self.topic)
        if stored <= self._run_bytes * _KEPT_SHARE:
            return stored
        self._renew()
        return 0

    def _renew(self) -> None:
        if self.topic:
            self.server.delete(self.topic)
        self.topic, self._filled_records = "", 0
        self.topic = self.server.create(self.load.partitions, self.load.replicas, self._settings)
        producing = self.load.producing(self.server.least_led(self.topic))
        keys = self._background.options(self.load)
        self._producing = f"{producing} {keys} --no-verify {_TIMEOUT}"

    def _records(self, share: float) -> int:
        each = (self.load.record_bytes + _OVERHEAD_BYTES) * self.load.replicas
        return int(self._run_bytes * share / each)

    def _tailed(self) -> str:
        return f"e2e {self.load.fetching()}"

    def _write(self, command: str, seconds: float) -> Figures:
        if self.load.is_slow_to_settle:
            seconds = max(seconds, _SLOW_SECONDS_FACTOR * self.plan.seconds)
        command += f" {self._producing} --records {self._records(1)}"
        command += f" --duration {seconds} --warm-up {self.plan.ramp}"
        before = self.make_room()
        os.sync()
        with self._background.running(self.plan.ramp + seconds) as work:
            run = self.server.bench(self.topic, command, self.load.tls)
        if self.load.acks != "all":
            self.server.wait_until_still(self.topic)
        side, figures = main_side(run.report), run.figures()
        written, lasted = side["whole_run"]["bytes"], run.report["whole_run"]["seconds"]
        if self._background.settings:
            after = self.server.stored_bytes(self.topic)
            work.bytes = before + written * self.load.replicas - after
        if self.load.background:
            figures["background_mb_per_s"] = work.bytes / 1e6 / lasted
        moved = written + work.fetched_bytes
        figures |= {
            "mb_per_s": figures["mb_per_s"] * moved / written,
            "written_mb_per_s": figures["mb_per_s"],
            "written_share": written / moved,
            "cpu_s_per_gb": (run.others.cpu_seconds - work.client_cpu_seconds) / moved * 1e9,
            "request_bytes": written / side["whole_run"]["requests"],
            "samples": side["latency_ms"]["samples"],
        }
        if run.others.written_bytes:
            figures["device_bytes_per_byte"] = run.others.written_bytes / written
        figures |= _tail("produce", side["latency_ms"])
        return figures | _tail("e2e", run.report["end_to_end_ms"])


def _tail(prefix: str, latencies: Report | None) -> Figures:
    if not latencies or not latencies["samples"]:
        return {}
    return {f"{prefix}_{each}_ms": latencies[each] for each in _PERCENTILES}
