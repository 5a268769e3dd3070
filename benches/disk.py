"""What a disk can flush."""

import mmap
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_WRITE_BYTES = 1 << 20
_FILE_BYTES = 128 << 20
_WRITERS = 6
_SECONDS = 1


def flushed_megabytes_per_second(directory: Path) -> float:
    """The best case: large direct writes that flush themselves, over blocks that exist."""
    with (
        tempfile.TemporaryDirectory(dir=directory) as scratch,
        # Unlike bytes, a mapping is aligned as direct writes need it.
        mmap.mmap(-1, _WRITE_BYTES) as data,
        ThreadPoolExecutor(_WRITERS) as threads,
    ):
        data.write(os.urandom(_WRITE_BYTES))

        def write(number: int, seconds: float) -> int:
            """Goes over the whole file until the time is up, and returns the bytes written."""
            flags = os.O_WRONLY | os.O_CREAT | os.O_DIRECT | os.O_DSYNC
            with open(os.open(f"{scratch}/{number}", flags), "wb", buffering=0) as file:
                deadline, written = time.monotonic() + seconds, 0
                while written < _FILE_BYTES or time.monotonic() < deadline:
                    written += os.pwrite(file.fileno(), data, written % _FILE_BYTES)
                return written

        list(threads.map(write, range(_WRITERS), [0] * _WRITERS))
        began = time.monotonic()
        written = sum(threads.map(write, range(_WRITERS), [_SECONDS] * _WRITERS))
        return written / 1e6 / (time.monotonic() - began)
