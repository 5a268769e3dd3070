"""What a node says about its cluster: brokers, leaders, in-sync sets and the quorum."""

from dataclasses import dataclass

from . import requests
from .protocol import call

# Each core of Bobbin is a broker, whose id is this much above the last one's.
_BROKER_ID_STRIDE = 10_000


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
