"""The checker passes a good history, and names what is wrong with each bad one."""

from dataclasses import replace

import pytest

from tests.harness.batches import Entry

from .history import History, check
from .steady import Event

VALUES = ["a-0", "b-0", "a-1", "a-2"]


def log(values, epoch=0):
    return [Entry(offset, epoch, value.encode()) for offset, value in enumerate(values)]


def events(kind, values):
    return [Event(0, kind, 0, offset, value) for offset, value in enumerate(values)]


def history(stored=VALUES, acked=None, read=None, commits=(), follower=None):
    """What is not given agrees with `stored`."""
    consumer = events("read", read or stored) + [Event(0, kind, 0, at) for kind, at in commits]
    replicas = {0: {1: log(stored), 2: follower or log(stored)}}
    producers = {"all": events("acked", acked or stored)}
    return History(producers, {"reader": consumer}, {0: log(stored)}, replicas)


def with_failure(base, value):
    failure = Event(0, "failed", 0, -1, value, error="OutOfOrderSequenceException")
    return replace(base, producers={**base.producers, "other": [failure]})


COMMITS = [("found", -1), ("committing", 2), ("committed", 2), ("committing", 4)]

BAD = {
    "lost": history(stored=VALUES[:3], acked=VALUES),
    "moved": history(acked=["b-0", "a-0", "a-1", "a-2"]),
    "doubled": history(stored=[*VALUES, "a-2"], acked=VALUES),
    "reordered": history(stored=["a-0", "b-0", "a-2", "a-1"]),
    "invented": history(stored=[*VALUES, "c-0"], acked=VALUES),
    "failed": with_failure(history(), "c-0"),
    "vanished": history(read=[*VALUES, "a-3"]),
    "skipped": history(read=VALUES[:3]),
    "uncommitted": history(commits=[*COMMITS, ("found", -1)]),
    "diverged": history(follower=log(VALUES[:3])),
}


@pytest.mark.parametrize("found", [2, 4])
def test_a_good_history_passes_whether_or_not_an_unanswered_commit_took_effect(found):
    assert check(history(commits=[*COMMITS, ("found", found)])) == []


@pytest.mark.parametrize("kind", BAD)
def test_each_kind_of_problem_is_found_and_no_other(kind):
    assert {problem.kind for problem in check(BAD[kind])} == {kind}


def test_replicas_with_the_same_values_in_other_epochs_have_diverged():
    assert [each.kind for each in check(history(follower=log(VALUES, epoch=1)))] == ["diverged"]


@pytest.mark.parametrize(
    ("producer", "epoch", "kinds"),
    [("librdkafka", 1, []), ("librdkafka", 0, ["doubled"]), ("java", 1, ["doubled"])],
)
def test_only_librdkafka_may_repeat_a_record_and_only_in_a_new_epoch(producer, epoch, kinds):
    value = f"{producer}-0"
    logs = {0: [Entry(0, 0, value.encode(), 0), Entry(1, 0, value.encode(), epoch)]}
    found = check(History({producer: events("acked", [value])}, {}, logs))
    assert [each.kind for each in found] == kinds


def test_a_record_that_was_acknowledged_without_an_offset_must_still_be_there():
    def kinds(value):
        acked = [*events("acked", VALUES[:3]), Event(0, "acked", 0, -1, value)]
        return {each.kind for each in check(replace(history(), producers={"all": acked}))}

    assert kinds("a-2") == set()
    assert "lost" in kinds("a-3")


def transaction(told, markers, read, stable=None):
    """One transaction has a record in each of two partitions, and then their `markers`."""
    sent = [Event(0, "sending", index, -1, f"t-{index}") for index in range(2)]
    producer = sent + [Event(0, kind, -1, -1) for kind in told.split()]
    consumer = [Event(0, "read", index, 0, f"t-{index}") for index in read]
    logs = {index: [Entry(0, 0, f"t-{index}".encode(), transaction_of=7)] for index in range(2)}
    for index, marker in enumerate(markers.split()):
        logs[index].append(Entry(1, 0, b"", 0, True, 7, commits=marker == "commit"))
    stable = stable or dict.fromkeys(logs, 2)
    found = check(History({"t": producer}, {"reader": consumer}, logs, stable=stable))
    return {problem.kind for problem in found}


@pytest.mark.parametrize(
    ("told", "markers", "read", "kinds"),
    [
        ("committing committed", "commit commit", [0, 1], set()),
        ("aborted", "abort abort", [], set()),
        ("committing dropped", "commit commit", [0, 1], set()),
        ("committing dropped", "abort abort", [], set()),
        ("aborted", "abort abort", [0, 1], {"aborted-read", "vanished"}),
        ("aborted", "commit commit", [0, 1], {"aborted-read"}),
        ("committing aborted", "commit commit", [0, 1], {"aborted-read"}),
        ("dropped", "commit commit", [0, 1], {"aborted-read"}),
        ("committing dropped", "commit abort", [0], {"torn"}),
        ("committing committed", "commit commit", [0], {"torn", "skipped"}),
        ("committing committed", "abort abort", [], {"lost-commit"}),
        ("committing committed", "commit abort", [0], {"lost-commit", "torn"}),
    ],
)
def test_a_transaction_must_end_everywhere_as_its_producer_was_told(told, markers, read, kinds):
    assert transaction(told, markers, read) == kinds


@pytest.mark.parametrize("markers", ["abort", "abort abort"])
def test_a_last_stable_offset_that_stays_behind_is_found_with_or_without_a_marker(markers):
    assert transaction("aborted", markers, [], stable={0: 2, 1: 0}) == {"stuck"}
