//! Storage on the fake disk. `docs/testing.md` says how to run more seeds, or one again.

mod janitor;
mod ledger;
pub(crate) mod load;
pub(crate) mod node;
mod removals;
mod replica;

mod checkpoints;
mod commits;
mod compaction;
mod cuts;
mod damage;
mod formats;
mod limits;
mod locking;
mod membership;
mod random;
mod recovery;
mod retention;
mod scrub;
mod transactions;
mod watermark;

use std::panic::{AssertUnwindSafe, catch_unwind};

/// A test stops once this many seeds have failed.
const MAX_FAILURES: usize = 10;

/// The first `count` seeds, or those in `BOBBIN_SEEDS`: one, or a range like `0..500`.
pub(crate) fn seeds(count: u64) -> std::ops::Range<u64> {
    let number = |text: &str| text.trim().parse::<u64>().expect("BOBBIN_SEEDS=N or A..B");
    match std::env::var("BOBBIN_SEEDS") {
        Err(_) => 0..count,
        Ok(seeds) => match seeds.split_once("..") {
            Some((first, end)) => number(first)..number(end),
            None => number(&seeds)..number(&seeds) + 1,
        },
    }
}

/// Runs `test` with each of the [`seeds`].
pub(crate) fn for_seeds(count: u64, mut test: impl FnMut(u64)) {
    // Fails if another test was first, which serves as well.
    let _ = tracing_subscriber::fmt().with_test_writer().try_init();
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| test(seed))).is_err();
    let failed: Vec<u64> = seeds(count).filter(fails).take(MAX_FAILURES).collect();
    assert!(failed.is_empty(), "these BOBBIN_SEEDS fail: {failed:?}");
}
