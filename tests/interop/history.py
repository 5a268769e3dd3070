"""What clients recorded and what the logs hold in the end, and the rules that relate the two."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

from tests.harness import Cluster, batches, topology
from tests.harness.batches import Entry
from tests.harness.protocol import wait_for

from . import wire
from .steady import Event, Workload

Log = Sequence[Entry]


@dataclass(frozen=True)
class Transaction:
    """`outcome` is what its producer knows: committed, aborted, or unknown."""

    values: tuple[str, ...]
    outcome: str


@dataclass(frozen=True)
class History:
    """Events are by client. `logs` are by partition, as served; `replicas` also by node.

    `stable` has the last stable offsets, once they have had time to reach the logs' ends.
    """

    producers: Mapping[str, Sequence[Event]]
    consumers: Mapping[str, Sequence[Event]]
    logs: Mapping[int, Log]
    replicas: Mapping[int, Mapping[int, Log]] = field(default_factory=dict)
    stable: Mapping[int, int] = field(default_factory=dict)

    def sent(self) -> list[Event]:
        return [event for events in self.producers.values() for event in events]

    def stored(self) -> dict[tuple[int, int], str]:
        """The values that consumers should get, by partition and offset, in the logs' order."""
        return {
            (partition, entry.offset): entry.value.decode()
            for partition, log in self.logs.items()
            for entry in _committed(log)
        }

    def transactions(self) -> Iterator[Transaction]:
        for events in self.producers.values():
            values: list[str] = []
            # One that is dropped can commit only if that was asked for.
            if_dropped = "aborted"
            for event in events:
                if event.kind == "sending":
                    values.append(event.value)
                elif event.kind == "committing":
                    if_dropped = "unknown"
                elif event.kind in ("committed", "aborted", "dropped") and values:
                    outcome = if_dropped if event.kind == "dropped" else event.kind
                    yield Transaction(tuple(values), outcome)
                    values, if_dropped = [], "aborted"

    def read(self) -> dict[str, set[str]]:
        """The values that each consumer got."""
        return {
            name: {event.value for event in events if event.kind == "read"}
            for name, events in self.consumers.items()
        }


def _committed(log: Log) -> Log:
    """The records outside transactions, and those whose producer's next marker commits."""
    commits: dict[int | None, bool] = {None: True}
    kept = []
    for entry in reversed(log):
        if entry.is_control:
            commits[entry.transaction_of] = entry.commits
        elif commits.get(entry.transaction_of):
            kept.append(entry)
    return kept[::-1]


@dataclass(frozen=True)
class Problem:
    kind: str
    detail: str


def finish(cluster: Cluster, workload: Workload) -> History:
    """Ends the clients, once the consumers have read all that the producers wrote."""
    producers = {each.name: each.finish() for each in workload.producers}
    cluster.wait_until_whole()
    stable = _await_stable_offsets(cluster.address, workload.topic)
    logs = wire.stored_entries(cluster.address, workload.topic)
    history = History(producers, {}, logs, stable=stable)
    last_offsets = {index: offset for index, offset in history.stored() if offset < stable[index]}
    for consumer in workload.consumers:
        consumer.wait_until_read(last_offsets)
    return replace(history, consumers={each.name: each.finish() for each in workload.consumers})


def _await_stable_offsets(address: str, topic: str) -> dict[int, int]:
    """One that stays behind its log's end is for the rules to report."""
    stable: dict[int, int] = {}

    def at_ends() -> bool:
        stable.update(wire.stable_offsets(address, topic))
        return stable == wire.end_offsets(address, topic)

    with suppress(TimeoutError):
        wait_for(at_ends, "every transaction to end")
    return stable


def with_replicas(histories: Mapping[str, History], cluster: Cluster) -> dict[str, History]:
    """Stops the cluster, which completes its segments, and reads those of each history's topic."""
    topics = cluster.wait_until_whole().topics
    cluster.stop()

    def replicas(topic: str) -> dict[int, dict[int, Log]]:
        return {
            index: {
                node: _read_segments(cluster[node].data_dir / f"{topic}-{index}")
                for node in map(topology.node_of, partition.replicas)
            }
            for index, partition in topics[topic].items()
        }

    return {topic: replace(each, replicas=replicas(topic)) for topic, each in histories.items()}


def _read_segments(directory: Path) -> Log:
    segments = sorted(directory.glob("*.log"))
    return [entry for segment in segments for entry in batches.entries(segment.read_bytes())]


def check(history: History) -> list[Problem]:
    return [problem for rule in RULES for problem in rule(history)]


def _every_record_is_acknowledged(history: History) -> Iterator[Problem]:
    """The producers outwait every fault, so only an error that ends retries can fail a record."""
    for event in history.sent():
        if event.kind == "failed":
            yield Problem("failed", f"{event.value} got {event.error}")


def _acknowledged_records_are_where_they_were_put(history: History) -> Iterator[Problem]:
    stored = history.stored()
    values = set(stored.values())
    for event in history.sent():
        place = (event.partition, event.offset)
        # There is no offset for an old duplicate, nor for one that a later reply vouches for.
        is_there = event.value in values if event.offset < 0 else stored.get(place) == event.value
        if event.kind == "acked" and not is_there:
            kind = "moved" if event.value in values else "lost"
            yield Problem(kind, f"{event.value} was acknowledged at {place}, at {event.time_ms}")


def _logs_hold_only_what_was_sent(history: History) -> Iterator[Problem]:
    sent = {(event.partition, event.value) for event in history.sent()}
    for (partition, offset), value in history.stored().items():
        if (partition, value) not in sent:
            yield Problem("invented", f"nobody sent {value}, which is at {partition, offset}")


def _no_record_is_stored_twice(history: History) -> Iterator[Problem]:
    """librdkafka may send a stored record again in a new epoch, which no broker can notice."""
    copies = Counter(
        (entry.value.decode(), entry.value.startswith(b"librdkafka") and entry.producer_epoch)
        for log in history.logs.values()
        for entry in log
        if not entry.is_control
    )
    for (value, _), count in copies.items():
        if count > 1:
            yield Problem("doubled", f"{value} is stored {count} times")


def _each_producers_records_are_in_order(history: History) -> Iterator[Problem]:
    acked = {event.value for event in history.sent() if event.kind == "acked"}
    acked.update(value for each in history.transactions() for value in each.values)
    latest: dict[tuple[str, int], int] = {}
    for (partition, offset), value in history.stored().items():
        if value in acked:
            # Only the first copy counts.
            acked.remove(value)
            producer, _, number = value.rpartition("-")
            if int(number) < latest.get((producer, partition), 0):
                yield Problem("reordered", f"{value} at {partition, offset} follows a later one")
            latest[producer, partition] = int(number)


def _consumers_read_the_logs_and_nothing_else(history: History) -> Iterator[Problem]:
    stored = history.stored()
    for name, events in history.consumers.items():
        reads = [event for event in events if event.kind == "read"]
        for event in reads:
            if stored.get(place := (event.partition, event.offset)) != event.value:
                yield Problem("vanished", f"{name} read {event.value} at {place}")
        for place in sorted(stored.keys() - {(each.partition, each.offset) for each in reads}):
            yield Problem("skipped", f"{name} never read {place}")


def _acknowledged_commits_stay(history: History) -> Iterator[Problem]:
    for name, events in history.consumers.items():
        committed: dict[int, int] = defaultdict(lambda: -1)
        # A commit without an answer may take effect at any later time.
        unanswered: Counter[tuple[int, int]] = Counter()
        for event in events:
            place = (event.partition, event.offset)
            if event.kind == "committing":
                unanswered[place] += 1
            elif event.kind == "committed":
                unanswered[place] -= 1
                committed[event.partition] = event.offset
            elif event.kind == "found":
                last = committed[event.partition]
                if event.offset != last and not unanswered[place]:
                    found = f"{name} found {place} at {event.time_ms}"
                    yield Problem("uncommitted", f"{found}, after it committed {last}")


def _nobody_reads_what_was_aborted(history: History) -> Iterator[Problem]:
    aborted = [each for each in history.transactions() if each.outcome == "aborted"]
    for name, read in history.read().items():
        for transaction in aborted:
            if seen := read.intersection(transaction.values):
                yield Problem("aborted-read", f"{name} read {sorted(seen)}")


def _transactions_are_whole_or_absent(history: History) -> Iterator[Problem]:
    for name, values in {"the log": set(history.stored().values()), **history.read()}.items():
        for transaction in history.transactions():
            if 0 < len(seen := values.intersection(transaction.values)) < len(transaction.values):
                yield Problem("torn", f"{name} has only {sorted(seen)} of {transaction.values}")


def _committed_transactions_stay(history: History) -> Iterator[Problem]:
    stored = set(history.stored().values())
    for transaction in history.transactions():
        if transaction.outcome == "committed" and (missing := set(transaction.values) - stored):
            yield Problem("lost-commit", f"no log has {sorted(missing)} as committed")


def _last_stable_offsets_reach_the_ends(history: History) -> Iterator[Problem]:
    for partition, stable in history.stable.items():
        if held := [entry for entry in history.logs[partition] if entry.offset >= stable]:
            yield Problem("stuck", f"partition {partition} is stable only up to {held[0]}")


def _replicas_agree(history: History) -> Iterator[Problem]:
    for partition, replicas in history.replicas.items():
        for node, log in replicas.items():
            pairs = zip_longest(log, history.logs[partition])
            if pair := next(((own, served) for own, served in pairs if own != served), None):
                where = f"node {node} has {pair[0]} in partition {partition}"
                yield Problem("diverged", f"{where}, and the leader served {pair[1]}")


RULES: list[Callable[[History], Iterator[Problem]]] = [
    _every_record_is_acknowledged,
    _acknowledged_records_are_where_they_were_put,
    _logs_hold_only_what_was_sent,
    _no_record_is_stored_twice,
    _each_producers_records_are_in_order,
    _consumers_read_the_logs_and_nothing_else,
    _acknowledged_commits_stay,
    _nobody_reads_what_was_aborted,
    _transactions_are_whole_or_absent,
    _committed_transactions_stay,
    _last_stable_offsets_reach_the_ends,
    _replicas_agree,
]
