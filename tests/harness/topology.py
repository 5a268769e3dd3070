"""What a node says about its cluster: brokers, leaders, in-sync sets and the quorum."""

import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from . import requests
from .protocol import RefusedError, call, wait_for

# Each core of Bobbin is a broker, whose id is this much above the last one's.
_BROKER_ID_STRIDE = 10_000

# A partition's part of a ListOffsets reply: its index, the error code, a time and the offset.
_LISTED = struct.Struct(">ihqq")


def node_of(broker: int) -> int:
    return broker % _BROKER_ID_STRIDE if broker >= 0 else broker


@dataclass(frozen=True)
class Partition:
    """The ids are those of brokers. `leader` is -1 if there is none."""

    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    in_sync: tuple[int, ...]

    @property
    def is_whole(self) -> bool:
        return self.leader >= 0 and set(self.in_sync) == set(self.replicas)


@dataclass(frozen=True)
class Topology:
    addresses: dict[int, str]
    topics: dict[str, dict[int, Partition]]

    @property
    def nodes(self) -> set[int]:
        return set(map(node_of, self.addresses))

    def partitions(self) -> list[Partition]:
        return [each for partitions in self.topics.values() for each in partitions.values()]

    def leader_address(self, topic: str, partition: int) -> str:
        return self.addresses[self.topics[topic][partition].leader]

    def by_leader(self, topic: str) -> dict[str, list[int]]:
        """The partitions that each address leads. Those without a leader are left out."""
        led: dict[str, list[int]] = {}
        for index, partition in self.topics[topic].items():
            if partition.leader in self.addresses:
                led.setdefault(self.addresses[partition.leader], []).append(index)
        return led


@dataclass(frozen=True)
class Quorum:
    """`voters` and `observers` have the end of each node's metadata log."""

    leader: int
    epoch: int
    high_watermark: int
    voters: dict[int, int]
    observers: dict[int, int]


def describe(address: str) -> Topology:
    reply = call(address, requests.metadata_with_epochs())

    def broker() -> tuple[int, str]:
        number, host, port = reply.number("i"), reply.string(), reply.number("i")
        reply.skip("S")
        return number, f"{host}:{port}"

    def partition() -> tuple[int, Partition]:
        reply.skip("h")
        index, leader, epoch = reply.number("i"), reply.number("i"), reply.number("i")
        replicas, in_sync, _offline = reply.numbers(), reply.numbers(), reply.numbers()
        return index, Partition(leader, epoch, replicas, in_sync)

    def topic() -> tuple[str, dict[int, Partition]]:
        reply.check_error()
        name = reply.string()
        reply.skip("?")
        return name, dict(sorted(reply.array(partition), key=lambda each: each[0]))

    reply.skip("i")
    addresses = dict(reply.array(broker))
    reply.skip("Si")
    return Topology(addresses, dict(reply.array(topic)))


def end_offsets(address: str, topic: str, partitions: Iterable[int]) -> dict[int, int]:
    """Raises RefusedError unless this broker serves them all."""
    reply = call(address, requests.list_offsets(topic, partitions, requests.LATEST))
    reply.seek(-struct.calcsize(">ih"), os.SEEK_CUR)
    listed = list(_LISTED.iter_unpack(reply.read()))
    if code := next((error for _, error, _, _ in listed if error), 0):
        raise RefusedError(code)
    return {index: offset for index, _, _, offset in listed}


def wait_until_served(
    addresses: Sequence[str], topic: str, partitions: int, interval_s: float
) -> None:
    """Waits until all these brokers know the topic, and each partition's leader serves it."""

    def served() -> bool:
        views = [describe(address) for address in addresses]
        if not all(topic in view.topics for view in views):
            return False
        led = views[0].by_leader(topic).items()
        return sum(len(end_offsets(leader, topic, its)) for leader, its in led) == partitions

    wait_for(served, f"the partitions of {topic}", interval_s)


def stored_bytes(address: str, topic: str) -> int:
    """The size of all the topic's replicas, on every broker that this one knows."""
    view = describe(address)
    request = requests.describe_log_dirs(topic, view.topics[topic])

    def on(broker: str) -> int:
        reply = call(broker, replace(request, before_error=None))
        reply.skip("i")

        def replica() -> int:
            reply.skip("i")
            size = reply.number("q")
            reply.skip("q?")
            return size

        def its_topic() -> int:
            reply.skip("S")
            return sum(reply.array(replica))

        def directory() -> int:
            reply.check_error()
            reply.skip("S")
            return sum(reply.array(its_topic))

        return sum(reply.array(directory))

    return sum(map(on, view.addresses.values()))


def describe_quorum(address: str) -> Quorum:
    reply = call(address, requests.describe_quorum())

    def replica() -> tuple[int, int]:
        node, end = reply.number("i"), reply.number("q")
        reply.skip("V")
        return node, end

    reply.skip("VCVi")
    reply.check_error()
    leader, epoch, high_watermark = reply.number("i"), reply.number("i"), reply.number("q")
    voters, observers = dict(reply.compact_array(replica)), dict(reply.compact_array(replica))
    return Quorum(leader, epoch, high_watermark, voters, observers)
