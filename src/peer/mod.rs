//! What nodes say to each other.

mod calls;
mod stream;
pub mod version;

pub use calls::{CALLS_KEY, Call, Codes, Enlist, Mark, Order};
pub use stream::{
    Caller, Garbled, Marks, Pace, Position, Progress, REPLICATION_KEY, Stop, StreamId, ToFollower,
    ToLeader, decode, encode,
};
