"""A node's settings and ports as they follow from the inventory, and what is wrong with it."""

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict

from ansible.errors import AnsibleFilterError
from ansible.module_utils.parsing.convert_bool import boolean

_MAX_NODE_ID = 9999
_MAX_CORES_WITHOUT_SPARE = 4
_OLDEST_KERNEL = (6, 1)
_MECHANISM = "SCRAM-SHA-512"
_VOTERS = "controller.quorum.voters"
_LOGIN = "sasl.jaas.config"
# Each node assumes its own value of the others.
_SHARED_VARIABLES = ("bobbin_client_port", "bobbin_controller_port")
_PACKAGE_KINDS = {b"!<ar": ".deb", b"\xed\xab": ".rpm", b"\x1f\x8b": ".tar.gz", b"\x7fELF": ""}


class Member(TypedDict):
    host: str
    id: int
    address: str
    is_voter: bool


class Node(TypedDict):
    id: int | str
    members: list[Member]
    rack: str
    cpus: list[int]
    data_dirs: list[str]
    client_port: int
    controller_port: int
    replication_port: int
    port_stride: int
    metrics_address: str
    metrics_port: int
    admin_password: str | None
    node_password: str | None
    settings: Mapping[str, object]


def members(hosts: Iterable[str], hostvars: Mapping[str, Mapping[str, Any]]) -> list[Member]:
    """Of the whole inventory, also under --limit. Fails unless they can be a cluster."""
    found = sorted((_member(host, hostvars[host]) for host in hosts), key=lambda each: each["id"])
    for what, values in (
        ("bobbin_node_id", [str(each["id"]) for each in found]),
        ("address", [each["address"].lower() for each in found]),
    ):
        for value, count in Counter(values).items():
            if count > 1:
                raise AnsibleFilterError(f"{count} hosts have the {what} {value}.")
    for name in _SHARED_VARIABLES:
        if len({str(hostvars[each["host"]].get(name)) for each in found}) > 1:
            raise AnsibleFilterError(f"The hosts differ in {name}. Set it for the whole group.")
    voters = sum(each["is_voter"] for each in found)
    if voters == 0:
        raise AnsibleFilterError("There is no quorum: every host has bobbin_voter: false.")
    if voters % 2 == 0:
        raise AnsibleFilterError(
            f"The quorum would have {voters} voters, and an even number outlasts no more failures "
            "than one fewer. Set bobbin_voter so that 1, 3 or 5 hosts vote."
        )
    return found


def _member(host: str, variables: Mapping[str, Any]) -> Member:
    node_id = str(variables.get("bobbin_node_id", "")).strip()
    if not (node_id.isdecimal() and int(node_id) <= _MAX_NODE_ID):
        raise AnsibleFilterError(f"{host} needs a bobbin_node_id from 0 to {_MAX_NODE_ID}.")
    address = str(variables.get("bobbin_address", variables.get("ansible_host", host)))
    if not re.fullmatch(r"[A-Za-z0-9:][A-Za-z0-9.:-]*", address):
        raise AnsibleFilterError(
            f"The address {address!r} of {host} is no host name or IP address."
        )
    is_voter = boolean(variables.get("bobbin_voter", True))
    return {"host": host, "id": int(node_id), "address": address, "is_voter": is_voter}


def cpus(lscpu: str, given: object, most: int | str, numa_node: int | str | None) -> list[int]:
    """`lscpu` has the CPU, core and NUMA node of each line."""
    rows = [line.split(",") for line in lscpu.splitlines() if not line.startswith("#")]
    if given not in ("", None):
        return _listed_cpus(_text(given), {int(cpu) for cpu, _, _ in rows})
    first_of_core: dict[str, int] = {}
    for cpu, core, node in rows:
        if numa_node in ("", None) or str(numa_node) == (node or "0"):
            first_of_core.setdefault(core, int(cpu))
    physical = list(first_of_core.values())
    chosen = physical[len(physical) > _MAX_CORES_WITHOUT_SPARE :][: int(most)]
    if not chosen:
        raise AnsibleFilterError("bobbin_numa_node and bobbin_max_cores leave no CPU.")
    return chosen


def _listed_cpus(text: str, online: set[int]) -> list[int]:
    listed: list[int] = []
    for item in text.split(","):
        ends = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", item)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or not online.issuperset(span):
            raise AnsibleFilterError(
                f"bobbin_cores has {item!r}; expected CPUs or ranges out of {sorted(online)}."
            )
        listed.extend(span)
    return listed


def package_kind(path: str) -> str | None:
    """The usual ending of such a file, whatever this one is called. None if it is no package."""
    with open(path, "rb") as file:
        start = file.read(4)
    return next((kind for magic, kind in _PACKAGE_KINDS.items() if start.startswith(magic)), None)


def _own(node: Node) -> Member:
    return next(each for each in node["members"] if each["id"] == int(node["id"]))


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def ports(node: Node) -> dict[str, list[int]]:
    """By who must reach them."""
    offsets = [core * node["port_stride"] for core in range(len(node["cpus"]))]
    quorum = [node["controller_port"]] if _own(node)["is_voter"] else []
    return {
        "clients": [node["client_port"] + offset for offset in offsets],
        "nodes": quorum + [node["replication_port"] + offset for offset in offsets],
        "prometheus": [node["metrics_port"]],
    }


def _login(user: str, password: str) -> str:
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    return f'{module} required username="{user}" password="{password}";'


def _derived(node: Node) -> dict[str, object]:
    own, password = _own(node), node["node_password"]
    listeners = {"CLIENTS": node["client_port"], "NODES": node["replication_port"]}
    if own["is_voter"]:
        listeners["CONTROLLER"] = node["controller_port"]
    protocol = "PLAINTEXT" if password is None else "SASL_SSL"
    settings: dict[str, object] = {
        "node.id": own["id"],
        "process.roles": "broker,controller" if own["is_voter"] else "broker",
        "cores": node["cpus"],
        "log.dirs": node["data_dirs"],
        _VOTERS: [
            f"{each['id']}@{_endpoint(each['address'], node['controller_port'])}"
            for each in node["members"]
            if each["is_voter"]
        ],
        # Every interface: a host's own name often resolves to loopback on that host.
        "listeners": [f"{name}://:{port}" for name, port in listeners.items()],
        "advertised.listeners": [
            f"{name}://{_endpoint(own['address'], port)}" for name, port in listeners.items()
        ],
        "listener.security.protocol.map": [
            f"{name}:{protocol}" for name in ("CLIENTS", "NODES", "CONTROLLER")
        ],
        "inter.broker.listener.name": "NODES",
        "controller.listener.names": "CONTROLLER",
        "core.port.stride": node["port_stride"],
        "metrics.listener": _endpoint(node["metrics_address"], node["metrics_port"]),
    }
    if node["rack"] != "":
        settings["broker.rack"] = node["rack"]
    if password is not None:
        settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "/etc/bobbin/node.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "/etc/bobbin/ca.pem",
            "sasl.mechanism.inter.broker.protocol": _MECHANISM,
            "sasl.mechanism.controller.protocol": _MECHANISM,
            _LOGIN: _login("node", password),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "peer.principals": "User:node",
        }
    return settings


def server_properties(node: Node) -> str:
    settings: dict[str, object] = {"socket.listen.backlog.size": 32768}
    given = dict(node["settings"])
    if node["admin_password"] is not None:
        first_user = f'{_MECHANISM}=[name=admin,password="{node["admin_password"]}"]'
        settings["sasl.enabled.mechanisms"] = [_MECHANISM, "SCRAM-SHA-256"]
        # An operator's own are added to these.
        for key, needed, separator in (
            ("super.users", "User:node;User:admin", ";"),
            ("sasl.scram.initial.users", first_user, ","),
        ):
            own = [_text(given.pop(key))] if key in given else []
            settings[key] = separator.join([needed, *own])
    return _properties(_derived(node) | settings | given)


def admin_properties(node: Node, authority: str) -> str:
    servers = [_endpoint(each["address"], node["client_port"]) for each in node["members"]]
    settings: dict[str, object] = {"bootstrap.servers": servers}
    if node["admin_password"] is not None:
        settings |= {
            "security.protocol": "SASL_SSL",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": authority,
            "sasl.mechanism": _MECHANISM,
            _LOGIN: _login("admin", node["admin_password"]),
        }
    return _properties(settings)


def targets(node: Node) -> list[dict[str, list[str]]]:
    """For the `file_sd_configs` of Prometheus."""
    port = node["metrics_port"]
    return [{"targets": [_endpoint(each["address"], port) for each in node["members"]]}]


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _escaped(value: object) -> str:
    return _text(value).strip().translate({0x5C: "\\\\", 0x0A: "\\n", 0x0D: "\\r"})


def _properties(settings: Mapping[str, object]) -> str:
    lines = "".join(f"{key}={_escaped(value)}\n" for key, value in settings.items())
    return f"# Written by Ansible, which undoes any change.\n{lines}"


def problems(node: Node, kernel: str, installed: str) -> list[str]:
    """`installed` is the server.properties that the node has now, if any. No secret is shown."""
    return [*_of_machine(kernel), *_of_ports(node), *_of_text(node), *_of_change(node, installed)]


def _of_machine(kernel: str) -> Iterator[str]:
    if tuple(map(int, re.findall(r"\d+", kernel)[:2])) < _OLDEST_KERNEL:
        yield f"The kernel is {kernel}, and Bobbin needs Linux 6.1 or newer."


def _of_ports(node: Node) -> Iterator[str]:
    for port, count in Counter(port for each in ports(node).values() for port in each).items():
        if count > 1:
            yield f"Port {port} is needed {count} times. Change a port, or bobbin_port_stride."
        if not 1024 <= port <= 65535:
            yield f"Port {port} is not between 1024 and 65535."
    try:
        ipaddress.ip_address(node["metrics_address"])
    except ValueError:
        yield "bobbin_metrics_address is no IP address."


def _of_text(node: Node) -> Iterator[str]:
    for name, password in (("admin", node["admin_password"]), ("node", node["node_password"])):
        if password is not None and not re.fullmatch(r'(?:(?!["\\]|\$\{)[ -~])+', str(password)):
            yield f'bobbin_{name}_password must be printable ASCII, without ", \\ and ${{.'
    for path in node["data_dirs"]:
        if not re.fullmatch(r"(/[\w+@-][\w.+@-]*)+", path, re.ASCII):
            yield f"The data directory {path!r} must be a full path of letters, digits and ._+@-."
    for key in node["settings"]:
        if not re.fullmatch(r"[\w.-]+", key):
            yield f"bobbin_settings has {key!r}, which is no name of a setting."
        elif key in _derived(node):
            yield f"bobbin_settings has {key}, which the role sets from its own variables."


def _of_change(node: Node, installed: str) -> Iterator[str]:
    old = dict(line.split("=", 1) for line in installed.splitlines() if "=" in line)
    new = {key: _escaped(value) for key, value in _derived(node).items()}
    # The package's own file is no node's yet.
    if _VOTERS not in old:
        return
    if old.get("node.id") != new["node.id"]:
        yield f"This machine is node {old.get('node.id')}, and a node's id cannot change."
    if (_LOGIN in old) != (_LOGIN in new):
        yield "bobbin_secure has changed, and this node could no longer talk to the others."
    elif old.get(_LOGIN) != new.get(_LOGIN):
        yield (
            "bobbin_node_password is not the one that this node has. "
            "If it was generated, restore bobbin_local_dir from its backup."
        )
    before, after = (set(re.findall(r"(\d+)@", each[_VOTERS])) for each in (old, new))
    if 2 * len(before & after) <= len(before):
        yield (
            f"The quorum would be lost: its voters are {sorted(before)}, and no majority of them "
            "would be left. Replace one voter at a time."
        )
    if new["node.id"] in before - after:
        yield "This node votes, and gives that up only when remove-node.yml removes it."
    if old.get("log.dirs") and not set(old["log.dirs"].split(",")) & set(node["data_dirs"]):
        yield f"The node's data is in {old['log.dirs']}, and bobbin_data_dirs has none of that."


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        public: list[Callable[..., object]] = [members, cpus, ports, targets, problems]
        public += [server_properties, admin_properties, package_kind]
        return {f"bobbin_{function.__name__}": function for function in public}
