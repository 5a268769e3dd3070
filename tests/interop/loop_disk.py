"""An XFS file system on a loop device, whose power a test can cut. Needs root."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .wire import wait_for

_IMAGE_BYTES = 3 << 30


@dataclass(frozen=True)
class LoopDisk:
    device: str
    mount_point: Path

    def cut_power(self) -> None:
        """Fails all further I/O. Dirty pages and XFS's unwritten log never reach the device."""
        # On a plain directory this would shut down the file system that holds it.
        if not self.mount_point.is_mount():
            raise RuntimeError(f"{self.mount_point} is not mounted")
        _run("xfs_io", "-x", "-c", "shutdown", self.mount_point)

    @contextmanager
    def mounted(self) -> Iterator[None]:
        """Whatever uses the file system must have ended when the block does."""
        _run("mount", "-t", "xfs", self.device, self.mount_point)
        try:
            yield
        finally:
            self._unmount()

    def _unmount(self) -> None:
        # A killed process's io_uring lets go of its files a little after the process has gone.
        try:
            wait_for(lambda: _succeeds("umount", self.mount_point), "the mount to be idle")
        except TimeoutError:
            _run("umount", "--lazy", self.mount_point)
            raise


@contextmanager
def loop_disk(directory: Path) -> Iterator[LoopDisk]:
    """A formatted disk, backed by a sparse file in `directory`."""
    image, mount_point = directory / "xfs.img", directory / "mount"
    mount_point.mkdir()
    with ExitStack() as undo:
        with image.open("xb") as file:
            undo.callback(image.unlink)
            file.truncate(_IMAGE_BYTES)
        _run("mkfs.xfs", "-q", image)
        device = _run("losetup", "--find", "--show", image).strip()
        undo.callback(_run, "losetup", "--detach", device)
        yield LoopDisk(device, mount_point)


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
