//! The question before a command destroys something.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};

use super::output::remark;

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    /// Fails unless the user agrees to `action`, such as "delete topic x".
    pub fn obtain(&self, action: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        // A script's input is not an answer.
        ensure!(
            io::stdin().is_terminal(),
            "nothing was changed; add --yes to {action}"
        );
        remark(format!("Really {action}? [y/N]"));
        let mut answer = String::new();
        (io::stdin().read_line(&mut answer)).context("cannot read the answer")?;
        let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agrees, "nothing was changed");
        Ok(())
    }
}
