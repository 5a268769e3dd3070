"""A private network in which the path between any two hosts can be cut. Needs root.

Every host is a network namespace, with a cable to a bridge in one more. The namespaces have no
names, and only file descriptors and processes hold them. So runs cannot collide, nothing is left
however a run ends, and the machine's own interfaces and rules are never touched.
"""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

# The host of whatever the calling thread does and starts. The others have their node's id.
CLIENTS = 254

_CLONE_NEWNET = 0x40000000
_OWN_NAMESPACE = "/proc/thread-self/ns/net"

# Dropping at the bridge is silent. A rule in the sender's own namespace would fail its call.
_RULES = """
table bridge faults {
    set cut { type ipv4_addr . ipv4_addr; }
    chain forward { type filter hook forward priority 0; ip saddr . ip daddr @cut drop; }
}
"""


class Network:
    """Inside its `with` block, the calling thread is on the host `CLIENTS`."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._namespaces: dict[int, str] = {}

    @staticmethod
    def obstacle() -> str | None:
        """Why there can be no such network here."""
        if os.geteuid() != 0:
            return "network namespaces need root"
        if not (shutil.which("ip") and shutil.which("nft")):
            return "network faults need iproute2 and nftables"
        return None

    @staticmethod
    def address(host: int) -> str:
        return f"10.0.0.{host}"

    def add_host(self, host: int) -> list[str]:
        """Returns a wrapper that runs a command there, and kills it if the calling thread ends."""
        namespace = self._namespaces[host] = self._new_namespace()
        cable = f"link add host{host} up master switch type veth peer name cable netns {namespace}"
        _run(self._switch, ["ip", "-batch", "-"], cable)
        setup = f"link set lo up\nlink set cable up\naddress add {self.address(host)}/24 dev cable"
        _run(namespace, ["ip", "-batch", "-"], setup)
        return ["setpriv", "--pdeathsig", "KILL", "nsenter", f"--net={namespace}"]

    def cut(self, paths: Iterable[tuple[int, int]]) -> None:
        """Drops every packet from the first host of each pair to the second."""
        pairs = ", ".join(f"{self.address(source)} . {self.address(to)}" for source, to in paths)
        _run(self._switch, ["nft", "-f", "-"], f"add element bridge faults cut {{ {pairs} }}")

    def separate(self, host: int, others: Iterable[int]) -> None:
        """Cuts both directions."""
        self.cut(path for other in others for path in ((host, other), (other, host)))

    def isolate(self, host: int) -> None:
        """Separates a host from all others, the clients' included."""
        self.separate(host, self._namespaces.keys() - {host})

    def heal(self) -> None:
        _run(self._switch, ["nft", "-f", "-"], "flush set bridge faults cut")

    def __enter__(self) -> Self:
        with ExitStack() as self._held:
            self._home = self._hold_own_namespace()
            self._switch = self._new_namespace()
            _run(self._switch, ["ip", "-batch", "-"], "link add switch up type bridge")
            _run(self._switch, ["nft", "-f", "-"], _RULES)
            self.add_host(CLIENTS)
            _enter(self._namespaces[CLIENTS])
            self._held.callback(_enter, self._home)
            self._held = self._held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _new_namespace(self) -> str:
        previous = self._hold_own_namespace()
        _libc("unshare", _CLONE_NEWNET)
        try:
            return self._hold_own_namespace()
        finally:
            _enter(previous)

    def _hold_own_namespace(self) -> str:
        """Returns a path by which other processes can open it too."""
        descriptor = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        self._held.callback(os.close, descriptor)
        return f"/proc/{os.getpid()}/fd/{descriptor}"


def _enter(namespace: str) -> None:
    with open(namespace, "rb") as file:
        _libc("setns", file.fileno(), _CLONE_NEWNET)


def _libc(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _run(namespace: str, command: list[str], script: str) -> None:
    subprocess.run(
        ["nsenter", f"--net={namespace}", *command], input=f"{script}\n", text=True, check=True
    )
