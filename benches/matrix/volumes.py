"""A file system of a given kind, on a loop device that bypasses the page cache."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# The image keeps its blocks, and ext4 initializes its tables now and not during a run.
_MKFS_OPTIONS = {
    "ext4": ["-q", "-m0", "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0"],
    "xfs": ["-q", "-K"],
}


def obstacle(kind: str) -> str | None:
    if os.geteuid() != 0:
        return f"it needs root, or --{kind}-dir"
    missing = [each for each in ("losetup", f"mkfs.{kind}") if not shutil.which(each)]
    return f"it needs {' and '.join(missing)}, or --{kind}-dir" if missing else None


def kind_of(directory: Path) -> str:
    return _run("findmnt", "--first-only", "-n", "-o", "FSTYPE", "--target", directory)


@contextmanager
def mounted(kind: str, parent: Path, size: int) -> Iterator[Path]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        image, mount = scratch / "image", scratch / "mount"
        # Written in full, or each flush would also allocate in the file system below.
        blocks = [f"count={size >> 22}", "bs=4M", "oflag=direct", "conv=fsync", "status=none"]
        _run("dd", "if=/dev/zero", f"of={image}", *blocks)
        device = _run("losetup", "--find", "--show", "--direct-io=on", image)
        stack.callback(_run, "losetup", "--detach", device)
        _run(f"mkfs.{kind}", *_MKFS_OPTIONS[kind], device)
        mount.mkdir()
        _run("mount", device, mount)
        # After a failure, Kafka may still have files open there.
        stack.callback(_run, "umount", "--lazy", mount)
        yield mount


def _run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()
