"""Readings of the machine and its processes, and the warming of its free memory."""

import ctypes
import fcntl
import mmap
import os
import platform
import struct
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_HUGE_PAGE = 2 << 20

# /proc/diskstats counts these, whatever a device's own are.
_SECTOR_BYTES = 512

# From Linux's mman-common.h; Python's mmap module lacks it.
_MADV_COLD = 20

# The most that an ordinary user's pipe may hold.
_PIPE_PAGES = (1 << 20) // mmap.PAGESIZE


def busy_seconds() -> float:
    """CPU time since boot of all cores together, in processes, the kernel and interrupts."""
    fields = Path("/proc/stat").read_text().split(maxsplit=8)[1:8]
    user, nice, system, _idle, _iowait, irq, softirq = map(int, fields)
    return (user + nice + system + irq + softirq) / _TICKS_PER_SECOND


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float = 0
    written_bytes: int = 0

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(self.cpu_seconds - other.cpu_seconds, self.written_bytes - other.written_bytes)


def usage(directory: Path) -> Usage:
    """Since boot: the CPU time of all but this process, and the writes to the directory's device.

    A file system without a block device of its own, such as tmpfs or Btrfs, shows no writes.
    """
    device = directory.stat().st_dev
    numbers = [str(os.major(device)), str(os.minor(device))]
    lines = map(str.split, Path("/proc/diskstats").read_text().splitlines())
    sectors = sum(int(fields[9]) for fields in lines if fields[:2] == numbers)
    return Usage(busy_seconds() - time.process_time(), sectors * _SECTOR_BYTES)


def age_seconds(pid: int) -> float:
    """The time since the process was started, too long by up to one clock tick."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - _stat_seconds(pid, 22)


def process_seconds(pid: int) -> float:
    """The CPU time of all the process's threads, in user and kernel mode."""
    return _stat_seconds(pid, 14) + _stat_seconds(pid, 15)


def precise_process_seconds(pid: int) -> float:
    """`process_seconds` to the nanosecond, from the process's CPU clock."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def _stat_seconds(pid: int, field: int) -> float:
    """Fields have their numbers in proc(5). The second is the name, which may hold anything."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(after_name[field - 3]) / _TICKS_PER_SECOND


def resident_bytes(pid: int) -> int:
    return int(_field(f"/proc/{pid}/status", "VmRSS").split()[0]) * 1024


def peak_resident_bytes(pid: int) -> int:
    return int(_field(f"/proc/{pid}/status", "VmHWM").split()[0]) * 1024


def thread_count(pid: int) -> int:
    return int(_field(f"/proc/{pid}/status", "Threads"))


def open_files(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


@contextmanager
def allowed_on(pids: Iterable[int], cpus: Collection[int]) -> Iterator[None]:
    """Lets all threads of these processes run on these CPUs for a while."""

    def move(pid: int, allowed: Collection[int]) -> None:
        with suppress(FileNotFoundError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), allowed)

    with ExitStack() as stack:
        for pid in pids:
            stack.callback(move, pid, os.sched_getaffinity(pid))
            move(pid, cpus)
        yield


def give_way() -> None:
    """For a thread on the client's CPU, where each turn would count as the broker's delay."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def available_bytes() -> int:
    return int(_field("/proc/meminfo", "MemAvailable").split()[0]) * 1024


def describe() -> str:
    cpu = _field("/proc/cpuinfo", "model name") or platform.machine()
    gibibytes = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE / (1 << 30)
    tcp = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    system = f"Linux {platform.release()}, TCP {tcp}"
    return f"{cpu}, {os.cpu_count()} CPUs, {gibibytes:.0f} GiB, {system}"


@contextmanager
def warm_free_memory(size: int) -> Iterator[None]:
    """Leaves `size` bytes free, touched, and first in line for the page cache.

    In a virtual machine the first touch of a page can cost more than all of a broker's work on
    it, and the guest hands free blocks of 2 MiB or more back to the host within seconds, so
    touching and freeing is not enough. This holds on to one page in every 2 MiB. The pieces
    between are then too small to be handed back, and Linux uses its smallest free pieces first.
    """
    with ExitStack() as held:
        memory = held.enter_context(mmap.mmap(-1, max(size, _HUGE_PAGE), flags=mmap.MAP_PRIVATE))
        blocks = range(0, size, _HUGE_PAGE)
        # Huge pages make each block one aligned piece of physical memory.
        memory.madvise(mmap.MADV_HUGEPAGE)
        for page in range(0, size, mmap.PAGESIZE):
            memory[page] = 1
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for block in blocks:
            # Advice on a part splits a huge page, which would otherwise stay allocated as a whole.
            memory.madvise(_MADV_COLD, block, mmap.PAGESIZE)
            memory.madvise(mmap.MADV_DONTNEED, block + mmap.PAGESIZE, _HUGE_PAGE - mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for first in range(0, len(blocks), _PIPE_PAGES):
            _pin([start + block for block in blocks[first : first + _PIPE_PAGES]], held)
        yield


def _pin(addresses: list[int], held: ExitStack) -> None:
    """Lends pages to a pipe, so that compaction cannot move them and join the pieces again."""
    reader, writer = os.pipe()
    held.callback(os.close, reader)
    held.callback(os.close, writer)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_PAGES * mmap.PAGESIZE)
    iovecs = b"".join(struct.pack("PN", address, 1) for address in addresses)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.vmsplice(writer, iovecs, ctypes.c_size_t(len(addresses)), 0) != len(addresses):
        raise OSError(ctypes.get_errno(), "cannot pin memory with vmsplice")


def _field(path: str, name: str) -> str:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == name), "")
