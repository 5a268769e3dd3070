"""The secure cluster of docs/security.md, started from the text of that page."""

import re
from collections.abc import Mapping
from pathlib import Path

from .bobbin import PORT_STRIDE
from .certificates import Authority
from .cluster import BobbinCluster
from .paths import REPOSITORY
from .ports import HOST, free_port


def documented(language: str) -> list[str]:
    """The page's blocks in this language, with continued lines joined."""
    page = (REPOSITORY / "docs" / "security.md").read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    return [re.sub(r"\\\n\s*", "", block) for block in blocks]


def _properties(text: str) -> dict[str, str]:
    lines = (line for line in text.splitlines() if line and not line.startswith("#"))
    return dict(line.split("=", 1) for line in lines)


class SecuredCluster(BobbinCluster):
    """Only addresses and paths are replaced. `listeners` are further ones, with their protocols.

    It has no listener for raw requests, so it is started with `start`, and asked through clients.
    """

    def __init__(
        self,
        binary: Path,
        directory: Path,
        *,
        cores: str = "0",
        listeners: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.authority = Authority(directory / "certificates")
        self._listeners = dict(listeners or {})
        self._ports: dict[tuple[int, str], int] = {}
        super().__init__(binary, directory, cores=cores, settings=settings)

    def listener(self, name: str, number: int = 1) -> str:
        """The address of one of a node's listeners, other than the controller's."""
        if name == "CLIENTS":
            return self[number].address
        if (number, name) not in self._ports:
            self._ports[number, name] = free_port(self._cores.count(",") + 1, PORT_STRIDE)
        return f"{HOST}:{self._ports[number, name]}"

    def admin_properties(self) -> dict[str, str]:
        return _properties(self._localise(documented("properties")[1]))

    def _localise(self, text: str) -> str:
        for number in self.founders:
            host = f"node{number}.example.com"
            text = text.replace(f"{host}:9092", self.listener("CLIENTS", number))
            text = text.replace(f"{host}:9093", self.listener("NODES", number))
            text = text.replace(f"{host}:9094", self[number].controller_address)
        return text.replace("/etc/bobbin/ca.pem", str(self.authority.certificate))

    def _usual(self, number: int) -> dict[str, str]:
        node = self[number]
        store = node.directory / "node.pem"
        if not store.exists():
            own = self.authority.issue(f"node{number}")
            store.write_text(own.key.read_text() + own.certificate.read_text())
        text = documented("properties")[0].replace("node.id=1", f"node.id={number}")
        text = text.replace("://node1.", f"://node{number}.")
        text = text.replace("/etc/bobbin/node.pem", str(store))
        settings = _properties(self._localise(text.replace("/var/lib/bobbin", str(node.data_dir))))
        for name, protocol in self._listeners.items():
            settings["listeners"] += f",{name}://{self.listener(name, number)}"
            settings["listener.security.protocol.map"] += f",{name}:{protocol}"
        return settings
