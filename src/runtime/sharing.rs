//! Asking the kernel who else uses a file. Where it will not say, somebody may.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// From Linux's `fcntl.h` and `unistd.h`; the `libc` crate lacks them.
const F_SETSIG: libc::c_int = 10;
const SYS_CACHESTAT: libc::c_long = 451;

/// Whether no process has opened or mapped the file but through `file`. Only then is a write
/// lease granted.
pub(super) fn is_only_opener(file: &File) -> bool {
    // SAFETY: these commands take a number, and the descriptor is open.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // Opening a leased file signals the holder, by default with a signal that ends it.
    set(F_SETSIG, libc::SIGURG) == 0
        && set(libc::F_SETLEASE, libc::F_WRLCK) == 0
        && set(libc::F_SETLEASE, libc::F_UNLCK) == 0
}

/// How many bytes of `range` the page cache has, in whole pages. Linux tells since 6.5.
pub(super) fn cached_bytes(file: &File, range: Range<u64>) -> Option<u64> {
    let (range, mut counts) = ([range.start, range.end - range.start], [0u64; 5]);
    let (range, out) = (range.as_ptr(), counts.as_mut_ptr());
    // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
    let outcome = unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), range, out, 0) };
    (outcome == 0).then(|| counts[0] * rustix::param::page_size() as u64)
}
