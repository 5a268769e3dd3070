//! What a checkpoint leaves: a partition's state, or one of its indexes. A byte chooses which.

use std::path::Path;
use std::sync::LazyLock;

use super::{Files, exercise, seal_envelope, specimen};
use crate::tagged;

static SPECIMEN: LazyLock<Files> = LazyLock::new(|| specimen(true));

const NAMES: [&str; 3] = [
    "/t-0/partition.state",
    "/t-0/00000000000000000000.index",
    "/t-0/00000000000000000000.timeindex",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(tag, name)| tagged(tag, &SPECIMEN[Path::new(name)]);
    (0..).zip(NAMES).map(seed).collect()
}

pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else {
        return;
    };
    let (mut files, mut bytes) = (SPECIMEN.clone(), bytes.to_vec());
    let name = NAMES.get(usize::from(choice)).unwrap_or(&NAMES[0]);
    if *name == NAMES[0] {
        seal_envelope(&mut bytes);
    }
    files.insert(name.into(), bytes);
    exercise(&files);
}
