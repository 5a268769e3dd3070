//! How fast a disk flushes, measured as the journal writes: direct, flushed overwrites of one file.
//! The file never has a name, so nothing is left however the process ends.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use serde::Serialize;

use super::hardware::nearest_existing;
use crate::runtime::BLOCK;

const FILE_BYTES: u64 = 64 << 20;
const LARGE_WRITE: usize = 1 << 20;

/// As many as a journal has commits in flight.
const WRITERS: u64 = 4;

/// A disk with less free space is not measured, since a running node may need it.
const MIN_FREE_BYTES: u64 = 8 * FILE_BYTES;

/// Of each of the two measurements.
const DURATION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Serialize)]
pub struct DiskSpeed {
    pub flush_median_microseconds: u64,
    pub flush_p99_microseconds: u64,
    pub flushed_megabytes_per_second: u64,
}

impl DiskSpeed {
    pub fn measure(directory: &Path) -> io::Result<Self> {
        let directory = nearest_existing(directory);
        let space = rustix::fs::statvfs(directory)?;
        if space.f_bavail * space.f_frsize < MIN_FREE_BYTES {
            let needed = MIN_FREE_BYTES >> 20;
            return Err(io::Error::other(format!("less than {needed} MiB are free")));
        }
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::DIRECT | OFlags::DSYNC;
        let file = File::from(rustix::fs::open(directory, flags, Mode::WUSR)?);
        let mut memory = vec![0; LARGE_WRITE + BLOCK];
        fastrand::fill(&mut memory);
        let bytes = &memory[memory.as_ptr().align_offset(BLOCK)..][..LARGE_WRITE];
        for position in (0..FILE_BYTES).step_by(LARGE_WRITE) {
            file.write_all_at(bytes, position)?;
        }

        let mut flushes = overwrite(&file, &bytes[..BLOCK], 0)?;
        flushes.sort_unstable();
        let quantile = |percent: usize| flushes[flushes.len() * percent / 100].as_micros() as u64;
        let (file, began) = (&file, Instant::now());
        let writes: io::Result<usize> = std::thread::scope(|threads| {
            let start = |part| threads.spawn(move || overwrite(file, bytes, part));
            let writers = Vec::from_iter((0..WRITERS).map(start)).into_iter();
            writers
                .map(|w| Ok(w.join().expect("no panic")?.len()))
                .sum()
        });
        let megabytes = (writes? * LARGE_WRITE) as f64 / 1e6;
        Ok(Self {
            flush_median_microseconds: quantile(50),
            flush_p99_microseconds: quantile(99),
            flushed_megabytes_per_second: (megabytes / began.elapsed().as_secs_f64()) as u64,
        })
    }
}

/// Goes round one writer's part of the file. Returns the time of each write, and at least one.
fn overwrite(file: &File, bytes: &[u8], part: u64) -> io::Result<Vec<Duration>> {
    let (size, began, mut times) = (FILE_BYTES / WRITERS, Instant::now(), Vec::new());
    for position in (part * size..(part + 1) * size)
        .step_by(bytes.len())
        .cycle()
    {
        let write_began = Instant::now();
        file.write_all_at(bytes, position)?;
        times.push(write_began.elapsed());
        if began.elapsed() >= DURATION {
            break;
        }
    }
    Ok(times)
}
