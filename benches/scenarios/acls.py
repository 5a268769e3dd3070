"""What 10,000 ACLs cost the smallest produce requests, and what it takes to create one more."""

import time
from collections.abc import Iterator, Sequence
from statistics import median

from tests.harness import Bobbin, requests
from tests.harness.protocol import Connection
from tests.harness.requests import Acl

from ..loads import SMALL, Figure
from ..measure import RAMP_S, Figures, started
from .scenario import SETTINGS, Bench, Scenario

_ACLS = 10_000
# So many of the first and of the last are created one by one, and timed.
_TIMED = 200
_PARTITIONS = 16

# Kafka's own broker and controller are anonymous too, and must reach each other. The load's topic
# has ACLs, so it is not open to everyone.
_AUTHORIZER = {
    "authorizer.class.name": requests.STANDARD_AUTHORIZER,
    "allow.everyone.if.no.acl.found": "true",
}


def _acls(topic: str) -> list[Acl]:
    """Of 1,000 users, half of them prefixed. Every hundredth takes in the topic."""
    names = (topic if n % 100 < 1 else f"{topic}-{n}" for n in range(1, _ACLS))
    others = [Acl(f"User:u{n // 10}", name, prefixed=n % 2 == 0) for n, name in enumerate(names)]
    return [*others, Acl("User:ANONYMOUS", topic)]


def _median_ms(connection: Connection, acls: Sequence[Acl]) -> float:
    def seconds(acl: Acl) -> float:
        began = time.monotonic()
        connection.call(requests.create_acls([acl]))
        return time.monotonic() - began

    return 1000 * median(map(seconds, acls))


def _create(bench: Bench, acls: Sequence[Acl]) -> Figures:
    with Connection(bench.broker.address) as connection:
        first = _median_ms(connection, acls[:_TIMED])
        connection.call(requests.create_acls(acls[_TIMED:-_TIMED]))
        return {"first_ms": first, "last_ms": _median_ms(connection, acls[-_TIMED:])}


def _produce(plain: Bench, runs: int) -> Iterator[Figures]:
    plan, name = plain.plan, "bobbin" if isinstance(plain.broker, Bobbin) else "kafka"
    load = f"produce {SMALL} --no-verify"
    load += f" --duration {plan.seconds} --warm-up {RAMP_S}"
    with started(plan, name, SETTINGS | _AUTHORIZER) as broker, plain.topic(_PARTITIONS) as topic:
        guarded = Bench(plan, broker)
        guarded.create(topic, _PARTITIONS)
        creation = _create(guarded, _acls(topic))
        for run in range(runs):
            # Each goes first in turn, so that a drift of the machine favours neither.
            turns = (plain, guarded) if run % 2 else (guarded, plain)
            ran = {bench.broker: bench.client(topic, load).figures() for bench in turns}
            off, on = ran[plain.broker], ran[broker]
            yield {
                **on,
                **creation,
                **{f"off_{key}": value for key, value in off.items()},
                "kept_percent": 100 * on["requests_per_s"] / off["requests_per_s"],
            }


ACLS = Scenario(
    "acls",
    f"one 100 B record per request, {_ACLS:,} ACLs",
    (
        Figure("off_requests_per_s", "requests/s without an authorizer"),
        Figure("requests_per_s", "requests/s with the ACLs"),
        Figure("kept_percent", "the second in % of the first", min_value=97),
        Figure("off_cpu_us_per_request", "CPU µs/request without"),
        Figure("cpu_us_per_request", "CPU µs/request with"),
        Figure("first_ms", "creating one of the first ACLs, ms"),
        Figure("last_ms", "creating one of the last, ms"),
    ),
    run=_produce,
    max_runs=20,
    warm_ups=5,
)
