//! A partition's first segment. A byte chooses whether its index is rebuilt, or it is salvaged.

use std::path::Path;
use std::sync::LazyLock;

use super::{Files, exercise, specimen};
use crate::batches::seal;
use crate::tagged;

static SPECIMEN: LazyLock<Files> = LazyLock::new(|| specimen(true));

const SEGMENT: &str = "/t-0/00000000000000000000.log";

pub fn seeds() -> Vec<Vec<u8>> {
    Vec::from_iter((0..3).map(|tag| tagged(tag, &SPECIMEN[Path::new(SEGMENT)])))
}

pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else {
        return;
    };
    let (mut files, mut bytes) = (SPECIMEN.clone(), bytes.to_vec());
    let segment = Path::new(SEGMENT);
    if choice % 3 == 2 {
        files.remove(Path::new("/t-0/partition.state"));
        files.insert("/t-0/salvage".into(), Vec::new());
    } else {
        // Another size is refused before any byte is read.
        bytes.resize(files[segment].len(), 0);
    }
    if choice % 3 == 1 {
        files.remove(&segment.with_extension("index"));
    }
    seal(&mut bytes);
    files.insert(segment.into(), bytes);
    exercise(&files);
}
