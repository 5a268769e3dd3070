"""What a disk can flush, and read."""

import mmap
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_CALL_BYTES = 1 << 20
_FILE_BYTES = 128 << 20
_THREADS = 6
_SECONDS = 1


def megabytes_per_second(directory: Path) -> tuple[float, float]:
    """The best cases, in large direct calls: writes that flush themselves, and reads."""
    with (
        tempfile.TemporaryDirectory(dir=directory) as scratch,
        # Unlike bytes, a mapping is aligned as direct calls need it.
        mmap.mmap(-1, _CALL_BYTES) as data,
        ThreadPoolExecutor(_THREADS) as threads,
    ):
        data.write(os.urandom(_CALL_BYTES))

        def rate(call: Callable[[int, list[mmap.mmap], int], int], seconds: float) -> float:
            def go_over(number: int) -> int:
                """The whole file, and again until the time is up. Returns the bytes moved."""
                flags = os.O_RDWR | os.O_CREAT | os.O_DIRECT | os.O_DSYNC
                with open(os.open(f"{scratch}/{number}", flags), "r+b", buffering=0) as file:
                    moved = 0
                    while moved < _FILE_BYTES or time.monotonic() < began + seconds:
                        moved += call(file.fileno(), [data], moved % _FILE_BYTES)
                    return moved

            began = time.monotonic()
            return sum(threads.map(go_over, range(_THREADS))) / 1e6 / (time.monotonic() - began)

        # The first writes make the blocks.
        rate(os.pwritev, 0)
        return rate(os.pwritev, _SECONDS), rate(os.preadv, _SECONDS)
