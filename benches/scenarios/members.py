"""Group members that speak the raw protocols and fetch nothing, so that hundreds fit on a core."""

import struct
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.harness.protocol import (
    COMPACT_NULL,
    NO_TAGS,
    NULL_ARRAY,
    NULL_STRING,
    Connection,
    RefusedError,
    Reply,
    Request,
    array,
    compact_array,
    compact_string,
    int32,
    sized,
    string,
)

_JOIN_GROUP, _HEARTBEAT, _LEAVE_GROUP, _SYNC_GROUP = 11, 12, 13, 14
_CONSUMER_GROUP_HEARTBEAT = 68

_REBALANCE_IN_PROGRESS, _MEMBER_ID_REQUIRED = 27, 79

_SESSION_TIMEOUT = int32(45_000)
_REBALANCE_TIMEOUT = int32(60_000)
_CONSUMER_PROTOCOL_VERSION = struct.pack(">h", 0)
_TOPIC_ID_BYTES = 16


@dataclass(frozen=True)
class Group:
    """Its members join when `started` is set, and leave when `ended` is."""

    name: str
    topic: str
    partitions: int
    heartbeat_s: float
    started: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class State:
    epoch: int = 0
    partitions: tuple[int, ...] = ()
    since: float = field(default_factory=time.monotonic, compare=False)


class Member(ABC):
    def __init__(self, address: str, group: Group) -> None:
        self.state = State()
        self._group = group
        self._connection = Connection(address)

    def run(self) -> None:
        with self._connection:
            self._group.started.wait()
            self._join()
            while not self._group.ended.wait(self._group.heartbeat_s):
                self._heartbeat()
            self._leave()

    @abstractmethod
    def _join(self) -> None: ...

    @abstractmethod
    def _heartbeat(self) -> None: ...

    @abstractmethod
    def _leave(self) -> None: ...


class ClassicMember(Member):
    """Rebalances eagerly. As the leader it deals the partitions out in turn."""

    _id = ""

    def _join(self) -> None:
        self.state = State()
        while not self.state.epoch and not self._group.ended.is_set():
            self._unless_rebalancing(self._join_and_sync)

    def _heartbeat(self) -> None:
        request = Request(_HEARTBEAT, 3, self._identity(self.state.epoch), "i")
        if not self._unless_rebalancing(lambda: self._connection.call(request)):
            self._join()

    def _leave(self) -> None:
        body = string(self._group.name) + string(self._id)
        self._connection.call(Request(_LEAVE_GROUP, 1, body, "i"))

    def _join_and_sync(self) -> None:
        group = self._group
        subscription = _CONSUMER_PROTOCOL_VERSION + array([string(group.topic)]) + NULL_ARRAY
        body = string(group.name) + _SESSION_TIMEOUT + _REBALANCE_TIMEOUT + string(self._id)
        body += NULL_STRING + string("consumer") + array([string("turns") + sized(subscription)])
        reply = self._connection.call(Request(_JOIN_GROUP, 5, body))
        reply.skip("i")
        code, generation = reply.number("h"), reply.number("i")
        if code not in (0, _MEMBER_ID_REQUIRED):
            raise RefusedError(code)
        reply.skip("SS")
        self._id = reply.string()
        if code:
            return

        ids = [
            each
            for each, *_ in reply.array(lambda: (reply.string(), reply.string(), reply.sized()))
        ]
        shares = (
            string(member) + self._assignment(range(place, group.partitions, len(ids)))
            for place, member in enumerate(ids)
        )
        sync = Request(_SYNC_GROUP, 3, self._identity(generation) + array(shares), "i")
        mine = Reply(self._connection.call(sync).sized())
        mine.skip("hiS")
        self.state = State(generation, tuple(mine.array(lambda: mine.number("i"))))

    def _assignment(self, partitions: range) -> bytes:
        topics = array([string(self._group.topic) + array(map(int32, partitions))])
        return sized(_CONSUMER_PROTOCOL_VERSION + topics + NULL_ARRAY)

    def _identity(self, generation: int) -> bytes:
        return string(self._group.name) + int32(generation) + string(self._id) + NULL_STRING

    @staticmethod
    def _unless_rebalancing(step: Callable[[], object]) -> bool:
        try:
            step()
        except RefusedError as error:
            if error.code != _REBALANCE_IN_PROGRESS:
                raise
            return False
        return True


class ConsumerMember(Member):
    """Speaks KIP-848's protocol, and acknowledges each new assignment at once."""

    def __init__(self, address: str, group: Group) -> None:
        super().__init__(address, group)
        self._id = str(uuid.uuid4())

    def _join(self) -> None:
        topics = compact_array([compact_string(self._group.topic)])
        self._exchange(0, _REBALANCE_TIMEOUT, topics, owned=compact_array([]))

    def _heartbeat(self) -> None:
        self._exchange(self.state.epoch)

    def _leave(self) -> None:
        self._exchange(-1)

    def _exchange(
        self,
        epoch: int,
        timeout: bytes = int32(-1),
        topics: bytes = COMPACT_NULL,
        owned: bytes = COMPACT_NULL,
    ) -> None:
        """The defaults mean that nothing has changed."""
        no_instance_or_rack = no_regex_or_assignor = COMPACT_NULL * 2
        body = compact_string(self._group.name) + compact_string(self._id) + int32(epoch)
        body += no_instance_or_rack + timeout + topics + no_regex_or_assignor + owned + NO_TAGS
        request = Request(_CONSUMER_GROUP_HEARTBEAT, 1, body, "i", flexible=True)
        reply = self._connection.call(request)
        reply.skip("CC")
        epoch, _interval, has_assignment = (reply.number(letter) for letter in "iib")
        before = partitions = self.state.partitions
        if has_assignment > 0:
            # Its array of at most one topic is also the form in which it is acknowledged.
            start, partitions = reply.tell(), ()
            if reply.varint() > 1:
                reply.read(_TOPIC_ID_BYTES)
                partitions = tuple(sorted(reply.compact_array(lambda: reply.number("i"))))
                reply.skip("V")
            owned = reply.getvalue()[start : reply.tell()]
        if State(epoch, partitions) != self.state:
            self.state = State(epoch, partitions)
        if partitions != before and epoch > 0:
            self._exchange(epoch, owned=owned)
