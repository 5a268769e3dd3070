import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import REPOSITORY, TARGET
from tests.harness.network import Network

from .hosts import FAKE_ROOT, Host, bootstrap, run
from .site import Site


def pytest_addoption(parser):
    parser.addoption("--binary", type=Path, required=True)
    parser.addoption("--earlier-binary", type=Path, required=True)


@pytest.fixture(scope="session")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="session")
def packages(request, directory):
    """The paths of the earlier and the current build's, by their kind."""

    def build(option, release):
        command = [REPOSITORY / "packaging/build", request.config.getoption(option), directory]
        made = subprocess.check_output(command, env=os.environ | {"BOBBIN_RELEASE": release})
        return {Path(path).suffix: path for path in made.decode().splitlines()}

    return build("--earlier-binary", "1"), build("--binary", "2")


@pytest.fixture(scope="session")
def hosts(directory, packages):
    base, key = TARGET / "deploy" / "debian", directory / "key"
    bootstrap(base)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    with ExitStack() as held:
        network = held.enter_context(Network())
        yield [held.enter_context(Host(n, network, base, directory, key)) for n in range(1, 6)]


@pytest.fixture(scope="session")
def site(directory, hosts, packages):
    variables = {
        "ansible_user": "root",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_common_args": " ".join(hosts[0].ssh_options()),
        "bobbin_package": packages[0][".deb"],
        "bobbin_tuning_root": FAKE_ROOT,
        "bobbin_settings": {"memory.bytes": 256 << 20},
        "bobbin_timeout": 120,
    }
    site = Site(directory, variables)
    for host in hosts[:3]:
        site.hosts[host.name] = host.inventory_entry()
    return site
