//! What a core runs on: its executor, its ring, its buffers, and files and sockets on top of them.
//!
//! This is the only module with unsafe code. Apart from the blocking file traits and
//! [`unpinned`], everything here belongs to the one thread that called [`run`].

mod aligned;
mod budget;
mod buffer;
mod disk;
mod effort;
mod executor;
mod files;
mod frames;
mod leisure;
mod memory;
mod ring;
mod sharing;
mod signal;
mod socket;
mod tasks;
mod timer;
mod tls;
pub mod unpinned;

pub use aligned::Aligned;
pub use budget::{Budget, Charge, Meter, Queue, Reservation};
pub use buffer::{Buffer, Pool, Slice};
pub use disk::{Disk, RingDisk};
pub use effort::{add_effort, timed};
pub use executor::{StartError, offload, probe, run};
pub use files::{Access, File, FileSystem, RealFileSystem, Space};
pub use frames::{BadLength, FrameMemory, Frames};
pub use leisure::at_leisure;
pub use ring::{enters, hold_until_drained};
pub use signal::Signal;
pub use socket::{FileRange, Listener, Piece, Port, Socket};
pub use tasks::{Load, end_of_turn, load, next_turn, spawn, uninterrupted, yield_if_due};
pub use timer::{lately, now, sleep, sleep_until, timeout};
pub use tls::{TlsFailure, TlsMemory, begins_tls};

/// Direct I/O needs addresses, positions and lengths that are multiples of this.
pub const BLOCK: usize = 4096;
