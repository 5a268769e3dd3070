"""What follows for a play from the answer of `bobbin cluster status --json`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

# A broker's id is its node's, plus this for each core before it.
_CORE_STRIDE = 10000


def lags(
    result: Mapping[str, Any],
    own: str,
    hosts: Iterable[str],
    hostvars: Mapping[str, Mapping[str, Any]],
) -> list[str]:
    """What `own` and the hosts that were found running still lack. `result` is the command's."""
    if not result.get("stdout"):
        return [f"The cluster cannot be asked: {result.get('stderr') or result.get('msg')}"]
    status = json.loads(result["stdout"])
    if status["quorum"] is None:
        return [f"The quorum does not answer: {status['quorum_error']}"]
    watched = [host for host in hosts if host == own or hostvars[host].get("bobbin_is_running")]
    return [
        f"{host} {lag}."
        for host in watched
        for lag in _of_node(status, int(hostvars[host]["bobbin_node_id"]))
    ]


def _of_node(status: Mapping[str, Any], node: int) -> Iterator[str]:
    def is_in(brokers: Iterable[int]) -> bool:
        return any(broker % _CORE_STRIDE == node for broker in brokers)

    if not any(each["id"] == node and each["state"] == "up" for each in status["nodes"]):
        yield "is down"
    if node in status["quorum"]["lagging"]:
        yield "is behind the quorum"
    # A replica that a move is still adding has never been counted on.
    behind = {
        f"{each['topic']}-{each['partition']}"
        for each in status["offline"] + status["under_replicated"] + status["moving"]
        if is_in(each["replicas"]) and not is_in(each["adding"])
        if each["leader"] is None or not is_in(each["in_sync"])
    }
    if behind:
        yield f"has replicas that are offline or behind: {len(behind)}, such as {min(behind)}"


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"bobbin_lags": lags}
