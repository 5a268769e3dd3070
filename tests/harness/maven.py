"""Gets Apache Kafka's jars through Maven."""

import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from .paths import TARGET

_POM = Path(__file__).with_name("pom.xml")


def kafka_version() -> str:
    """The release that the pom names."""
    return ElementTree.parse(_POM).findall("{*}properties/{*}kafka.version")[0].text or ""


def kafka_classpath() -> str:
    """The classpath of Kafka's broker, tools and libraries. The first call downloads them."""
    return _classpath(_POM)


def connectors_classpath() -> str:
    """The classpath of MirrorMaker 2 and the file connectors. The first call downloads them."""
    return _classpath(_POM.with_name("connectors.xml"))


@functools.cache
def _classpath(pom: Path) -> str:
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    cache = TARGET / "kafka" / f"classpath-{digest}"
    if not cache.exists() or not all(map(os.path.exists, cache.read_text().split(os.pathsep))):
        cache.parent.mkdir(parents=True, exist_ok=True)
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={cache}"]
        subprocess.run(["mvn", "-B", "-q", "-f", pom, *goal], check=True, stdout=sys.stderr)
    return cache.read_text()
