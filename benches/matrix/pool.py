"""Starts a setup's brokers, warms them up, and replaces one that has failed."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from tests.harness import BrokerError

from ..machine import allowed_on
from ..site import FAILURES
from ..tls import Certificates
from . import servers
from .plan import Plan
from .rows import BASE, CODECS, KEYED, SMALL, Load
from .servers import Server

# The rate has stopped climbing once a round is no more than this above the best before it.
_LEVEL = 1.03

# A round of the warm-up, with each load's share of it. The first one's rate is watched.
_MIX: Sequence[tuple[str, Load, float]] = (
    ("produce", BASE, 0.2),
    ("e2e", BASE, 0.15),
    ("e2e", SMALL, 0.12),
    ("e2e", replace(KEYED, idempotent=True), 0.1),
    ("e2e", Load(tls=True), 0.15),
    ("e2e", Load(batch_bytes=256 << 10, acks="1"), 0.03),
    ("produce", Load(acks="0"), 0.03),
    *(("produce", Load(codec=codec), 0.03) for codec in CODECS),
    ("consume", Load(fetch_bytes=16 << 10), 0.1),
)

# Three JVMs have little time to compile in, so they get only what their rows need most.
_CLUSTER_MIX = (("produce", BASE, 0.6), ("e2e", BASE, 0.4))

_ROUNDS_IN_LEAST_TIME = 6
_BOBBIN_ROUND_S = 2


def is_level(rates: Sequence[float]) -> bool:
    return len(rates) > 1 and rates[-1] <= _LEVEL * max(rates[:-1])


class Pool:
    """`warm_ups` takes the rates of each JVM's warm-up."""

    def __init__(
        self, plan: Plan, nodes: int, tls: Certificates | None, warm_ups: dict[str, list[float]]
    ) -> None:
        self._plan, self._nodes, self._tls, self._warm_ups = plan, nodes, tls, warm_ups
        self._running: dict[str, tuple[Server, ExitStack]] = {}
        self._stillborn: dict[str, Exception] = {}

    def get(self, column: str) -> Server:
        """A broker that did not start is not tried again."""
        if column in self._stillborn:
            raise BrokerError(f"it did not start: {self._stillborn[column]}")
        if column not in self._running:
            with ExitStack() as stack:
                try:
                    server = stack.enter_context(
                        servers.start(self._plan, column, self._nodes, self._tls)
                    )
                    with server.awake():
                        self._warm_up(column, server)
                except FAILURES as error:
                    self._stillborn[column] = error
                    raise
                self._running[column] = server, stack.pop_all()
        return self._running[column][0]

    def drop(self, column: str) -> None:
        if column in self._running:
            self._running.pop(column)[1].close()

    def close(self) -> None:
        with ExitStack() as stack:
            for column in self._running:
                stack.callback(self.drop, column)

    def _warm_up(self, column: str, server: Server) -> None:
        if not server.is_kafka:
            # This touches its memory, and takes its journal round once.
            self._round(server, _CLUSTER_MIX, min(_BOBBIN_ROUND_S, 2 * self._plan.seconds))
            return
        least, most = self._plan.jvm_warm_up
        mix, began = _MIX if self._nodes == 1 else _CLUSTER_MIX, time.monotonic()
        name = column if self._nodes == 1 else f"{column}, {self._nodes} nodes"
        rates = self._warm_ups[name] = []
        # A JVM that is busy on one CPU leaves its compilers almost none of it.
        with allowed_on((node.pid for node in server.nodes), self._plan.cpus):
            while time.monotonic() - began < (least if is_level(rates) else most):
                rates.append(self._round(server, mix, least / _ROUNDS_IN_LEAST_TIME))
                print(f"warming up {name}: {rates[-1]:,.0f} MB/s", file=sys.stderr)

    def _round(
        self, server: Server, mix: Sequence[tuple[str, Load, float]], seconds: float
    ) -> float:
        topic, rates = server.create(BASE.partitions, self._nodes, {}), []
        for verb, load, share in mix:
            if load.tls and not self._tls:
                continue
            records = int(self._plan.run_gb * 1e9 * share / self._nodes / load.record_bytes)
            options = f"{load.producing(server.least_led(topic))} --records {records} --no-verify"
            if verb == "consume":
                options = f"{load.fetching()} --repeat"
            run = server.bench(topic, f"{verb} {options} --duration {seconds * share}", load.tls)
            rates.append(run.figures()["mb_per_s"])
        server.delete(topic)
        return rates[0]
