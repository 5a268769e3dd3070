//! What the fuzz targets do. Each module has `run`, which panics at a finding, and `seeds`.
//!
//! Checksums are set right before an input is used, or hardly any would get past them.

pub mod batches;
pub mod controller;
pub mod frames;
pub mod jaas;
pub mod produce;
pub mod replication;
pub mod sasl;
mod storage;

#[allow(dead_code, unused_imports, reason = "no fault is planned here")]
#[path = "../../src/storage/sim/mod.rs"]
mod fake_disk;

use std::path::Path;

// The fake disk looks for it here.
use bobbin::runtime;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use storage::{checkpoint, journal, segment};

#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::plant(stringify!($name), $crate::$name::seeds()),
            |input: &[u8]| $crate::$name::run(input)
        );
    };
}

/// Puts seeds where `cargo fuzz run` has the target look for them.
pub fn plant(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus");
    std::fs::create_dir_all(corpus.join(target)).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(corpus.join(format!("{target}/seed-{number}")), seed).unwrap();
    }
}

/// A seed for a target whose first byte chooses what the rest is.
fn tagged(tag: u8, rest: impl AsRef<[u8]>) -> Vec<u8> {
    [&[tag], rest.as_ref()].concat()
}

fn encoded(tag: u8, message: &impl Serialize) -> Vec<u8> {
    tagged(tag, postcard::to_stdvec(message).unwrap())
}

/// Decodes a peer's message. What is taken must survive being passed on.
fn message<M: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<M> {
    let (message, _): (M, _) = bobbin::peer::decode(bytes).ok()?;
    let passed_on = postcard::to_stdvec(&message).unwrap();
    let again: M = postcard::from_bytes(&passed_on).unwrap();
    assert_eq!(postcard::to_stdvec(&again).unwrap().len(), passed_on.len());
    Some(message)
}
