//! Live progress on standard error: one line that is redrawn on a terminal, plain lines elsewhere.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish};

/// On a terminal it vanishes when it is dropped.
pub struct Line(ProgressBar);

impl Line {
    pub fn new() -> Self {
        Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
    }

    pub fn draw(&self, text: String) {
        if self.0.is_hidden() {
            // Work is not given up because nobody reads its progress.
            let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
        } else {
            self.0.set_message(text);
            self.0.tick();
        }
    }
}
