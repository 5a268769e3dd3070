"""The loads of stock clients: Kafka's two perf-test tools, and librdkafka.

Such a client uses several times the broker's CPU, and the machine's busy time is too coarse to
subtract that from. So the broker's CPU time is its processes' own, without the kernel's write-back.
"""

import functools
import os
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tests.harness import SHIPPED_JVM_FLAGS, java_command
from tests.harness.tools import MAIN_CLASSES

from ..clients import consuming, drivers, producing
from ..measure import Figures
from ..site import ClientError
from .plan import Plan
from .rows import Load
from .servers import Server
from .trial import Trial

# What the tools' scripts give them.
_JVM_FLAGS = ("-Xmx512M", *SHIPPED_JVM_FLAGS)
_TOOL_TIMEOUT_S = 300

# The tools and drivers take a number of records: so many for each second that a run is to last.
_RECORDS_PER_SECOND, _NATIVE_PER_SECOND = 100_000, 300_000
_JVM_WARM_UP_FACTOR = 2

_SUMMARY = re.compile(
    r"^\d+ (steady state )?records sent, ([\d.]+) records/sec.* (\d+) ms 99th, (\d+) ms 99.9th",
    re.MULTILINE,
)

# librdkafka's driver has no rate, so it is given this many records whenever they fall due.
_BURST_RECORDS = 256

# Without this, versions before 2.2 pause for a second whenever their queue is full.
_LONG_QUEUE = {"queued.min.messages": 10**7, "queued.max.messages.kbytes": 10**6}

build_librdkafka = functools.cache(drivers.build_librdkafka)


class _Stock(Trial):
    @contextmanager
    def _metered(self, records: int) -> Iterator[Figures]:
        """Completes figures that have `records_per_s`."""
        figures: Figures = {}
        os.sync()
        before = self.server.cpu_seconds()
        yield figures
        spent = self.server.cpu_seconds() - before
        figures["cpu_s_per_gb"] = spent / (records * self.load.record_bytes) * 1e9
        figures["mb_per_s"] = figures["records_per_s"] * self.load.record_bytes / 1e6


class _Java(_Stock):
    @property
    def top_runs(self) -> int:
        """Each has a new JVM to warm up."""
        return max(1, self.plan.latency_runs)

    def _tool(self, name: str, options: str, figures: Figures) -> str:
        def spent() -> float:
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            return used.ru_utime + used.ru_stime

        command = java_command(MAIN_CLASSES[name], flags=[*_JVM_FLAGS, "-Duser.language=en"])
        command += ["--bootstrap-server", self.server.address, "--topic", self.topic]
        began, before = time.monotonic(), spent()
        try:
            done = subprocess.run(
                [*command, *options.split()],
                capture_output=True,
                text=True,
                timeout=_TOOL_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise ClientError(f"{name} still ran after {_TOOL_TIMEOUT_S} s") from None
        if done.returncode != 0:
            raise ClientError(f"{name} failed:\n{done.stderr[-1000:]}")
        figures["client_cpu_percent"] = 100 * (spent() - before) / (time.monotonic() - began)
        return done.stdout


class _JavaProducer(_Java):
    needs_rehearsal = False

    def top(self) -> Figures:
        return self.steady(-1)

    def capacity(self, top: Figures) -> float:
        """With the warm-up, since the tool sends flat out until it has made up for that."""
        return top["whole_records_per_s"]

    def steady(self, rate: int) -> Figures:
        self.make_room()
        measured = round(_RECORDS_PER_SECOND * self.plan.latency_seconds)
        warm_up = _JVM_WARM_UP_FACTOR * measured
        options = f"--record-size {self.load.record_bytes} --throughput {rate}"
        options += f" --num-records {warm_up + measured} --warmup-records {warm_up}"
        with self._metered(warm_up + measured) as figures:
            output = self._tool("kafka-producer-perf-test", options, figures)
            if len(summaries := _SUMMARY.findall(output)) != 2:
                raise ClientError(f"kafka-producer-perf-test has no summary:\n{output[-1000:]}")
            whole, warmed = (list(map(float, each[1:])) for each in summaries)
            names = ("records_per_s", "produce_p99_ms", "produce_p99_9_ms")
            figures |= dict(zip(names, warmed, strict=True), whole_records_per_s=whole[0])
        return figures


class _JavaConsumer(_Java):
    has_latency = False

    def top(self) -> Figures:
        records = self.fill()
        with self._metered(records) as figures:
            options = f"--num-records {records} --group {self.topic}-{time.monotonic_ns()}"
            output = self._tool("kafka-consumer-perf-test", options, figures)
            table = (line.split(", ") for line in output.splitlines() if line.count(", ") > 5)
            summary = dict(zip(*list(table)[-2:], strict=True))
            if int(summary.get("data.consumed.in.nMsg", 0)) != records:
                raise ClientError(f"kafka-consumer-perf-test missed records:\n{output[-1000:]}")
            figures["records_per_s"] = float(summary["fetch.nMsg.sec"])
        return figures


class _Librdkafka(_Stock):
    def _rounds(
        self, verb: str, settings: Mapping[str, object], sizes: list[int]
    ) -> Iterator[drivers.Round]:
        arguments = [verb, self.topic, self.load.record_bytes, 0, 1]
        settings = {"bootstrap.servers": self.server.address, **settings}
        return drivers.run(build_librdkafka(self.plan.librdkafka), arguments, settings, sizes)

    def _last_round(self, verb: str, settings: Mapping[str, object], sizes: list[int]) -> Figures:
        with self._metered(sum(sizes)) as figures:
            *_, last = self._rounds(verb, settings, sizes)
            figures["records_per_s"] = last.records / last.seconds
            figures["client_cpu_percent"] = 100 * last.cpu_seconds / last.seconds
        return figures


class _LibrdkafkaProducer(_Librdkafka):
    def top(self) -> Figures:
        self.make_room()
        sizes = [round(_NATIVE_PER_SECOND * each) for each in (self.plan.ramp, self.plan.seconds)]
        return self._last_round("produce", self._client_settings(), sizes)

    def capacity(self, top: Figures) -> float:
        bursts = _RECORDS_PER_SECOND * self.plan.seconds / _BURST_RECORDS
        return self._bursts(round(bursts), 0)["records_per_s"]

    def steady(self, rate: int) -> Figures:
        interval_s = _BURST_RECORDS / rate
        return self._bursts(round(self.plan.latency_seconds / interval_s), interval_s)

    def _client_settings(self) -> Mapping[str, object]:
        if self.load.has_client_defaults:
            return {}
        return producing.client_settings("librdkafka", self.load.batch_bytes, self.load.idempotent)

    def _bursts(self, count: int, interval_s: float) -> Figures:
        """A burst's latency is from when it was due until its last record is acknowledged."""
        self.make_room()
        sizes = [round(_RECORDS_PER_SECOND * self.plan.ramp), *[_BURST_RECORDS] * max(count, 2)]
        with self._metered(sum(sizes)) as figures:
            rounds = self._rounds("produce", self._client_settings(), sizes)
            next(rounds)
            latencies_ms: list[float] = []
            began = due = ended = time.monotonic()
            for _ in rounds:
                ended = time.monotonic()
                latencies_ms.append(1e3 * (ended - due))
                due += interval_s
                time.sleep(max(0, due - time.monotonic()))
            figures["records_per_s"] = sum(sizes[1:]) / (ended - began)
        cuts = statistics.quantiles(latencies_ms, n=1000, method="inclusive")
        figures["samples"] = len(latencies_ms)
        return figures | {"produce_p99_ms": cuts[989], "produce_p99_9_ms": cuts[998]}


class _LibrdkafkaConsumer(_Librdkafka):
    has_latency = needs_rehearsal = False

    def top(self) -> Figures:
        settings = consuming.client_settings("librdkafka") | _LONG_QUEUE
        return self._last_round("consume", settings, [self.fill()] * 2)


_TRIALS: Mapping[tuple[str, bool], type[Trial]] = {
    ("java", False): _JavaProducer,
    ("java", True): _JavaConsumer,
    ("librdkafka", False): _LibrdkafkaProducer,
    ("librdkafka", True): _LibrdkafkaConsumer,
}


def new_trial(plan: Plan, server: Server, load: Load) -> Trial:
    return _TRIALS.get((load.client, bool(load.reads)), Trial)(plan, server, load)
