//! What a run shows of its progress.

use std::time::{Duration, Instant};

use indicatif::HumanCount;

use super::tally::Counts;
use crate::cli::line::Line;

const REFRESH: Duration = Duration::from_secs(1);

pub struct Progress {
    line: Line,
    phase: &'static str,
    began: Instant,
    shown: Instant,
    /// The load's counts when they were last shown.
    earlier: Option<(Instant, Counts)>,
}

impl Progress {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            line: Line::new(),
            phase: "",
            began: now,
            shown: now,
            earlier: None,
        }
    }

    pub fn begin(&mut self, phase: &'static str) {
        (self.phase, self.began) = (phase, Instant::now());
        self.earlier = None;
        self.draw(phase.to_owned());
    }

    /// Shows the rates since the last time, if that was long enough ago.
    pub fn show_load(&mut self, counts: Counts) {
        let now = Instant::now();
        let (then, earlier) = *self.earlier.get_or_insert((now, counts));
        if self.is_stale() {
            self.earlier = Some((now, counts));
            let (seconds, added) = ((now - then).as_secs_f64(), counts - earlier);
            self.show(format!(
                "{} records/s, {:.1} MB/s, {} records so far",
                HumanCount((added.records as f64 / seconds) as u64),
                added.bytes as f64 / 1e6 / seconds,
                HumanCount(counts.records)
            ));
        }
    }

    pub fn show_commits(&mut self, commits: u64) {
        if self.is_stale() {
            self.show(format!("{} commits so far", HumanCount(commits)));
        }
    }

    pub fn show_share(&mut self, records: u64, of: u64) {
        if self.is_stale() {
            self.show(format!(
                "{} of {} records",
                HumanCount(records),
                HumanCount(of)
            ));
        }
    }

    fn is_stale(&self) -> bool {
        self.shown.elapsed() >= REFRESH
    }

    fn show(&mut self, figures: String) {
        let seconds = self.began.elapsed().as_secs_f64();
        self.draw(format!("{} {seconds:.0} s: {figures}", self.phase));
    }

    fn draw(&mut self, text: String) {
        self.shown = Instant::now();
        self.line.draw(text);
    }
}
