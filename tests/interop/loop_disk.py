"""File systems on loop devices, which a test can fill or cut the power of. Needs root.

A loop device keeps its writes in its backing file's dirty pages until it is told to flush, as a
disk does in its cache. So the backing file lies on a second XFS, and a cut shuts down both.
"""

import errno
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.protocol import wait_for

_IMAGE_BYTES = 2 << 30
_OUTER_IMAGE_BYTES = 3 << 30
# The least that mkfs.xfs takes.
_SMALL_IMAGE_BYTES = 300 << 20
# Without blocks that only root may use, the broker meets what an ordinary user's does.
_MKFS = {"xfs": ("mkfs.xfs", "-q"), "ext4": ("mkfs.ext4", "-q", "-b", "4096", "-m", "0")}


@dataclass(frozen=True)
class LoopDisk:
    image: Path
    mount_point: Path

    def cut_power(self) -> None:
        """Fails all further I/O, and drops whatever has not been flushed."""
        for mount_point in (self.mount_point, self.image.parent):
            # On a plain directory this would shut down the file system that holds it.
            if not mount_point.is_mount():
                raise RuntimeError(f"{mount_point} is not mounted")
            _run("xfs_io", "-x", "-c", "shutdown", mount_point)

    @contextmanager
    def mounted(self) -> Iterator[None]:
        """Whatever uses the file system must have ended when the block does."""
        outer = self.image.parent
        with _mounted(outer.with_suffix(".img"), outer), _mounted(self.image, self.mount_point):
            yield


@contextmanager
def loop_disk(directory: Path) -> Iterator[LoopDisk]:
    """A formatted disk, backed by a sparse file in `directory`."""
    outer = directory / "outer"
    outer_image = outer.with_suffix(".img")
    disk = LoopDisk(outer / "disk.img", directory / "mount")
    outer.mkdir()
    disk.mount_point.mkdir()
    try:
        _format(outer_image, _OUTER_IMAGE_BYTES)
        with _mounted(outer_image, outer):
            _format(disk.image, _IMAGE_BYTES)
        yield disk
    finally:
        outer_image.unlink(missing_ok=True)


@contextmanager
def small_disk(directory: Path, kind: str) -> Iterator[Path]:
    """The mount point of an `xfs` or `ext4`, backed by a sparse file in `directory`."""
    image, mount_point = directory / "small.img", directory / "small"
    mount_point.mkdir()
    try:
        _format(image, _SMALL_IMAGE_BYTES, kind)
        with _mounted(image, mount_point, kind):
            yield mount_point
    finally:
        image.unlink(missing_ok=True)


def fill(mount_point: Path) -> None:
    """Grows a file until the file system refuses one more byte."""
    # On a plain directory this would fill the file system that holds it.
    if not mount_point.is_mount():
        raise RuntimeError(f"{mount_point} is not mounted")
    with (mount_point / "filler").open("ab", buffering=0) as file:
        for step in (1 << 20, 1 << 12, 1):
            try:
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, step)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


def _format(image: Path, size: int, kind: str = "xfs") -> None:
    with image.open("xb") as file:
        file.truncate(size)
    _run(*_MKFS[kind], image)


@contextmanager
def _mounted(image: Path, mount_point: Path, kind: str = "xfs") -> Iterator[None]:
    with ExitStack() as undo:
        device = _run("losetup", "--find", "--show", image).strip()
        undo.callback(_run, "losetup", "--detach", device)
        _run("mount", "-t", kind, device, mount_point)
        undo.callback(_unmount, mount_point)
        yield


def _unmount(mount_point: Path) -> None:
    # A killed process's io_uring, and a detached loop device, let go of their files a little late.
    try:
        wait_for(lambda: _succeeds("umount", mount_point), "the mount to be idle")
    except TimeoutError:
        _run("umount", "--lazy", mount_point)
        raise


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
