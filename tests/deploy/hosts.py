"""Debian machines that boot systemd under systemd-nspawn, each with sshd and a blank disk.

They share this machine's kernel, and see its /proc/sys and /sys read-only, but for their own
network's sysctls. `FAKE_ROOT` stands in for the rest. Needs root.
"""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tests.harness.network import Network
from tests.harness.protocol import wait_for

FAKE_ROOT = "/srv/fake"

_PACKAGES = "systemd,systemd-sysv,dbus,python3,python3-apt,openssh-server,xfsprogs,ethtool"
_DISK_BYTES = 4 << 30
_FAKE_FILES = {
    "proc/sys/vm/swappiness": "60",
    "sys/kernel/mm/transparent_hugepage/enabled": "[always] madvise never",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "powersave",
}
_NAMESPACED = ("net/core/somaxconn", "net/ipv4/tcp_max_syn_backlog", "net/ipv4/tcp_rmem")
_CARD = f"{FAKE_ROOT}/sys/class/net/card"
_ETHTOOL = f"""#!/bin/sh
rm -r {_CARD}/queues
seq -f {_CARD}/queues/rx-%g "$4" | xargs mkdir -p
"""

CARD_QUEUES = 64


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


def bootstrap(root: Path) -> None:
    """Leaves a root that was made before as it is."""
    if not root.exists():
        unfinished = root.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", unfinished)
        unfinished.rename(root)


def _own_cgroups(name: str) -> list[Path]:
    """One in each hierarchy that systemd keeps its services in. Two must not share any."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    return [
        Path(path) / f"bobbin-test-{os.getpid()}-{name}"
        for _, path, kind, options, *_ in mounts
        if kind == "cgroup2" or "name=systemd" in options.split(",")
    ]


class Host:
    """`key` lets root log in."""

    def __init__(self, number: int, network: Network, base: Path, directory: Path, key: Path):
        self.number, self.name, self.address = number, f"node{number}", network.address(number)
        self.root = directory / self.name
        self._wrapper, self._base, self._key = network.add_host(number), base, key

    def __enter__(self) -> Self:
        with ExitStack() as self._held:
            self._held.callback(shutil.rmtree, self.root)
            run("cp", "-a", self._base, self.root)
            self.write("/root/.ssh/authorized_keys", self._key.with_suffix(".pub").read_text())
            self.write("/etc/fstab", "")
            for path, text in _FAKE_FILES.items():
                self.write(f"{FAKE_ROOT}/{path}", f"{text}\n")
            for name in _NAMESPACED:
                self._path(f"{FAKE_ROOT}/proc/sys/{name}").symlink_to(f"/proc/sys/{name}")
            self._path(f"{FAKE_ROOT}/run").symlink_to("/run")
            with (image := self.root / "disk.img").open("wb") as file:
                file.truncate(_DISK_BYTES)
            self.disk = run("losetup", "--find", "--show", "--direct-io=on", image)
            self._held.callback(run, "losetup", "--detach", self.disk)
            for group in _own_cgroups(self.name):
                group.mkdir()
                self._held.callback(run, "find", group, "-depth", "-type", "d", "-delete")
            self._held.callback(self.shut_down)
            self.boot()
            self._held = self._held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def boot(self) -> None:
        joins = [f"echo $$ >{group}/cgroup.procs;" for group in _own_cgroups(self.name)]
        command = ["sh", "-ec", f'{" ".join(joins)} exec "$@"', "sh", *self._wrapper]
        command += ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=passive"]
        command += ["--link-journal=no", f"--directory={self.root}", f"--bind={self.disk}"]
        with (self.root.parent / f"{self.name}.log").open("a") as log:
            self._process = subprocess.Popen(
                command,
                env=os.environ | {"SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: self.attempt("true").returncode == 0, f"{self.name} to boot")

    def shut_down(self) -> None:
        self._process.send_signal(signal.SIGTERM)
        self._process.wait()

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        ssh = ["ssh", *self.ssh_options(), f"root@{self.address}", script]
        return subprocess.run(
            ssh, check=False, text=True, capture_output=True, stdin=subprocess.DEVNULL
        )

    def run(self, script: str) -> str:
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def add_card(self) -> None:
        """A made-up one with a queue for each CPU, and an ethtool that changes their number."""
        self.write(f"{FAKE_ROOT}/sys/devices/system/cpu/online", f"0-{CARD_QUEUES - 1}\n")
        self.write(f"{FAKE_ROOT}/sbin/ethtool", _ETHTOOL)
        self.write(f"{_CARD}/operstate", "up\n")
        self.run(f"mkdir {_CARD}/device {_CARD}/queues; chmod +x {FAKE_ROOT}/sbin/ethtool")
        self.run(f"{FAKE_ROOT}/sbin/ethtool -L card combined {CARD_QUEUES}")

    def queues(self) -> int:
        return len(list(self._path(f"{_CARD}/queues").iterdir()))

    def inventory_entry(self) -> dict[str, object]:
        return {
            "ansible_host": self.address,
            "bobbin_node_id": self.number,
            "bobbin_rack": f"rack {self.number}",
            "bobbin_tuning_disks": [{"device": self.disk, "mount": "/srv/disk"}],
        }

    def ssh_options(self) -> list[str]:
        known = self._key.with_name("known_hosts")
        options = ["StrictHostKeyChecking=accept-new", f"UserKnownHostsFile={known}"]
        options += [f"IdentityFile={self._key}", "BatchMode=yes", "ConnectTimeout=5"]
        return [f"-o{option}" for option in options]

    def write(self, path: str, text: str) -> None:
        self._path(path).write_text(text)

    def _path(self, path: str) -> Path:
        inside = self.root / path.lstrip("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        return inside
