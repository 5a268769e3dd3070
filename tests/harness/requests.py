"""Raw requests about one topic or one group, each at its simplest version."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .protocol import (
    COMPACT_NULL,
    NO_TAGS,
    NULL_ARRAY,
    NULL_STRING,
    TIMEOUT_S,
    Request,
    array,
    call,
    compact_array,
    compact_string,
    int32,
    sized,
    string,
    wait_for,
)

_TIMEOUT = int32(TIMEOUT_S * 1000)
_FALSE, _TRUE = b"\0", b"\1"
_TOPIC_RESOURCE = b"\2"
_SET = b"\0"
_NOT_A_REPLICA = int32(-1)

EARLIEST, LATEST = -2, -1

STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


@dataclass(frozen=True)
class Acl:
    """Allows everything on a topic, from any host."""

    principal: str
    topic: str
    prefixed: bool = False


def create_acls(acls: Iterable[Acl]) -> Request:
    def encode(acl: Acl) -> bytes:
        pattern_type, all_allowed = b"\4" if acl.prefixed else b"\3", b"\2\3"
        pattern = _TOPIC_RESOURCE + string(acl.topic) + pattern_type
        return pattern + string(acl.principal) + string("*") + all_allowed

    return Request(30, 1, array(map(encode, acls)), "ii")


def coordinator(address: str, group: str) -> str:
    """The address of the group's coordinator, once there is one."""
    reply = wait_for(lambda: call(address, Request(10, 0, string(group), "")), "a coordinator")
    reply.skip("i")
    return f"{reply.string()}:{reply.number('i')}"


def produce(topic: str, partition: int, batch: bytes, acks: int = -1) -> Request:
    return replace(produce_to_each(topic, [partition], batch, acks), before_error="iSii")


def produce_to_each(topic: str, partitions: Iterable[int], batch: bytes, acks: int = -1) -> Request:
    records = _in_topic(topic, (int32(index) + sized(batch) for index in partitions))
    return Request(0, 3, NULL_STRING + struct.pack(">h", acks) + _TIMEOUT + records)


def fetch(topic: str, partition: int, offset: int, max_bytes: int) -> Request:
    limits = struct.pack(">iiib", 0, 0, max_bytes, 0)
    wanted = _in_topic(topic, [struct.pack(">iqi", partition, offset, max_bytes)])
    return Request(1, 4, _NOT_A_REPLICA + limits + wanted, "iiSii")


def fetch_from_replica(
    topic: str, partition: int, offset: int, leader_epoch: int = -1, rack: str = ""
) -> Request:
    """At the first version that a follower serves."""
    max_bytes, no_session = 1 << 20, struct.pack(">ii", 0, -1)
    limits = struct.pack(">iiib", 0, 0, max_bytes, 0) + no_session
    wanted = struct.pack(">iiqqi", partition, leader_epoch, offset, -1, max_bytes)
    body = _NOT_A_REPLICA + limits + _in_topic(topic, [wanted]) + array([]) + string(rack)
    return Request(1, 11, body, "ihiiSii")


def list_offsets(topic: str, partitions: Iterable[int], timestamp: int) -> Request:
    wanted = _in_topic(topic, (struct.pack(">iq", index, timestamp) for index in partitions))
    return Request(2, 1, _NOT_A_REPLICA + wanted, "iSii")


def last_stable_offset(topic: str, partition: int) -> Request:
    read_committed, wanted = b"\1", _in_topic(topic, [struct.pack(">iq", partition, LATEST)])
    return Request(2, 2, _NOT_A_REPLICA + read_committed + wanted, "iiSii")


def metadata() -> Request:
    return Request(3, 1, NULL_ARRAY)


def metadata_with_epochs() -> Request:
    return Request(3, 7, NULL_ARRAY + _FALSE)


def offset_commit(group: str, topic: str, partitions: Iterable[int], offset: int) -> Request:
    no_member = int32(-1) + string("")
    default_retention = struct.pack(">q", -1)
    offsets = (struct.pack(">iq", index, offset) + string("") for index in partitions)
    body = string(group) + no_member + default_retention + _in_topic(topic, offsets)
    return Request(8, 2, body, "iSii")


def offset_fetch(group: str, topic: str, partitions: Iterable[int]) -> Request:
    return Request(9, 1, string(group) + _in_topic(topic, map(int32, partitions)), "iSiiqS")


def describe_group(group: str) -> Request:
    return Request(15, 0, array([string(group)]), "i")


def list_groups() -> Request:
    return Request(16, 0, b"", "")


def create_topic(
    topic: str, partitions: int, settings: Mapping[str, str] | None = None, replicas: int = 1
) -> Request:
    return _create_topic(topic, struct.pack(">ih", partitions, replicas) + array([]), settings)


def create_assigned_topic(
    topic: str, assignment: Sequence[Sequence[int]], settings: Mapping[str, str] | None = None
) -> Request:
    """`assignment` has the broker ids of each partition's replicas."""
    places = array(int32(index) + array(map(int32, ids)) for index, ids in enumerate(assignment))
    return _create_topic(topic, struct.pack(">ih", -1, -1) + places, settings)


def _create_topic(topic: str, placement: bytes, settings: Mapping[str, str] | None) -> Request:
    configs = array(string(key) + string(value) for key, value in (settings or {}).items())
    entry = string(topic) + placement + configs
    return Request(19, 2, array([entry]) + _TIMEOUT + _FALSE, "iiS")


def delete_topic(topic: str) -> Request:
    return Request(20, 1, array([string(topic)]) + _TIMEOUT, "iiS")


def delete_records(topic: str, partitions: Iterable[int], before: int) -> Request:
    offsets = _in_topic(topic, (struct.pack(">iq", index, before) for index in partitions))
    return Request(21, 0, offsets + _TIMEOUT, "iiSiiq")


def offset_for_leader_epoch(topic: str, partition: int, epoch: int, current: int = -1) -> Request:
    return Request(
        23, 2, _in_topic(topic, [struct.pack(">iii", partition, current, epoch)]), "iiSi"
    )


def describe_configs(topic: str) -> Request:
    return Request(32, 1, array([_TOPIC_RESOURCE + string(topic) + NULL_ARRAY]) + _TRUE, "ii")


def alter_configs(topic: str, settings: Mapping[str, str]) -> Request:
    configs = array(string(key) + string(value) for key, value in settings.items())
    return Request(33, 0, array([_TOPIC_RESOURCE + string(topic) + configs]) + _FALSE, "ii")


def describe_log_dirs(topic: str, partitions: Iterable[int]) -> Request:
    return Request(35, 1, _in_topic(topic, map(int32, partitions)), "ii")


def create_partitions(topic: str, total: int) -> Request:
    entry = string(topic) + int32(total) + NULL_ARRAY
    return Request(37, 0, array([entry]) + _TIMEOUT + _FALSE, "iiS")


def delete_group(group: str) -> Request:
    return Request(42, 0, array([string(group)]), "iiS")


def incremental_alter_configs(topic: str, settings: Mapping[str, str]) -> Request:
    configs = array(string(key) + _SET + string(value) for key, value in settings.items())
    return Request(44, 0, array([_TOPIC_RESOURCE + string(topic) + configs]) + _FALSE, "ii")


def reassign(topic: str, partitions: Iterable[int], brokers: Sequence[int]) -> Request:
    """Without brokers, it cancels what is under way."""
    replicas = compact_array(map(int32, brokers)) if brokers else COMPACT_NULL
    entries = compact_array(int32(index) + replicas + NO_TAGS for index in partitions)
    body = _TIMEOUT + compact_array([compact_string(topic) + entries + NO_TAGS]) + NO_TAGS
    return Request(45, 0, body, "i", flexible=True)


def offset_delete(group: str, topic: str, partitions: Iterable[int]) -> Request:
    return Request(47, 0, string(group) + _in_topic(topic, map(int32, partitions)), "")


def describe_quorum() -> Request:
    partition = compact_array([int32(0) + NO_TAGS])
    topics = compact_array([compact_string("__cluster_metadata") + partition + NO_TAGS])
    return Request(55, 0, topics + NO_TAGS, "", flexible=True)


def describe_cluster() -> Request:
    return Request(60, 0, _FALSE + NO_TAGS, "i", flexible=True)


def describe_producers(topic: str, partitions: Iterable[int]) -> Request:
    entry = compact_string(topic) + compact_array(map(int32, partitions)) + NO_TAGS
    return Request(61, 0, compact_array([entry]) + NO_TAGS, "iVCVi", flexible=True)


def consumer_group_describe(group: str) -> Request:
    body = compact_array([compact_string(group)]) + _FALSE + NO_TAGS
    return Request(69, 0, body, "iV", flexible=True)


def list_config_resources() -> Request:
    return Request(74, 1, compact_array([]) + NO_TAGS, "i", flexible=True)


def describe_topic_partitions(topic: str) -> Request:
    """For the first page, of Kafka's default size."""
    page_size, no_cursor = int32(2000), b"\xff"
    body = compact_array([compact_string(topic) + NO_TAGS]) + page_size + no_cursor + NO_TAGS
    return Request(75, 0, body, "iV", flexible=True)


def _in_topic(topic: str, partitions: Iterable[bytes]) -> bytes:
    return array([string(topic) + array(partitions)])
