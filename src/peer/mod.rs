//! What nodes say to each other.

mod stream;
pub mod version;

pub use stream::{
    Caller, Garbled, Marks, Pace, Position, Progress, REPLICATION_KEY, Stop, StreamId, ToFollower,
    ToLeader, decode, encode,
};
