"""An authority and its certificates, made with openssl in the formats that operators have."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "changeit"
LOOPBACK = ("DNS:localhost", "IP:127.0.0.1")


def openssl(*arguments: str | Path) -> None:
    done = subprocess.run(["openssl", *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"openssl failed: {done.stderr}")


@dataclass(frozen=True)
class Credential:
    """An unencrypted key and its certificate as PEM, and both as PKCS#12 under `PASSWORD`."""

    key: Path
    certificate: Path
    store: Path


class Authority:
    """Keeps its files, and those of what it issues, in `directory`."""

    def __init__(self, directory: Path, name: str = "authority") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.key = directory / f"{name}.key"
        self.certificate = directory / f"{name}.crt"
        self._request(f"/CN={name}", self.key, self.certificate, "-addext", "keyUsage=keyCertSign")

    def issue(
        self, name: str, names: Sequence[str] = LOOPBACK, subject: str | None = None
    ) -> Credential:
        """`names` are alternative names, and `subject` is `/CN=name` unless it is given."""
        own = Credential(*(self.directory / f"{name}.{kind}" for kind in ("key", "crt", "p12")))
        options: list[str | Path] = ["-CA", self.certificate, "-CAkey", self.key]
        options += ["-addext", "basicConstraints=CA:FALSE"]
        if names:
            options += ["-addext", f"subjectAltName={','.join(names)}"]
        self._request(subject or f"/CN={name}", own.key, own.certificate, *options)
        inputs: list[str | Path] = ["-inkey", own.key, "-in", own.certificate]
        openssl("pkcs12", "-export", *inputs, "-passout", f"pass:{PASSWORD}", "-out", own.store)
        return own

    def settings(self, own: Credential | None = None) -> dict[str, str]:
        """For a broker or a Java client that trusts this authority and shows `own`."""
        settings = {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(self.certificate)}
        if own is not None:
            settings["ssl.keystore.type"] = "PKCS12"
            settings["ssl.keystore.location"] = str(own.store)
            settings["ssl.keystore.password"] = PASSWORD
        return settings

    def librdkafka_settings(self, own: Credential | None = None) -> dict[str, str]:
        settings = {"ssl.ca.location": str(self.certificate)}
        if own is not None:
            settings["ssl.key.location"] = str(own.key)
            settings["ssl.certificate.location"] = str(own.certificate)
        return settings

    @staticmethod
    def _request(subject: str, key: Path, certificate: Path, *options: str | Path) -> None:
        kind = ["-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30", "-utf8"]
        openssl("req", *kind, "-subj", subject, "-keyout", key, "-out", certificate, *options)
