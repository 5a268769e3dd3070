//! `bobbin bench`: a load generator for any Kafka-protocol broker, on one thread.
//!
//! The client library has the connections and the requests. Here is what to send and when, and what
//! became of it.

mod clock;
mod cluster;
mod committers;
mod consumers;
mod keys;
mod ledger;
mod load;
mod options;
mod pace;
mod picker;
mod plot;
mod producer;
mod producers;
mod progress;
mod report;
mod routes;
mod run;
mod stock;
mod sweep;
mod tally;
mod target;
mod transactor;
mod transactors;
mod transit;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Context;
use serde::Serialize;
use tokio::runtime;

pub use self::options::Bench;
use self::{cluster::Cluster, options::Run, progress::Progress};
use crate::cli::{access::Access, output::say};

impl Bench {
    pub fn run(&self, access: &Access) -> anyhow::Result<()> {
        let mut runtime = runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build_local(Default::default())?;
        runtime.block_on(async {
            match self {
                Self::Run(run) => run_once(run, access).await,
                Self::Sweep(sweep) => sweep.run(access).await,
                Self::Plot { plot, sweeps } => plot::redraw(sweeps, plot),
            }
        })
    }
}

async fn run_once(run: &Run, access: &Access) -> anyhow::Result<()> {
    run.check()?;
    let common = run.common();
    let json = Output::create(common.json.as_deref())?;
    let cluster = Rc::new(Cluster::connect(access)?);
    let report = (run.measure(&cluster, &run.timing(), &mut Progress::new())).await?;
    json.write_json(&report)?;
    say(&report)?;
    if common.delete_topic {
        cluster.admin.delete_topic(&common.topic).wait()?;
    }
    Ok(())
}

/// A file for results, if one is wanted. It is made before the run, so that a bad path does not
/// cost a run, nor a failed run leave old results.
struct Output(Option<(File, PathBuf)>);

impl Output {
    fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        let file = File::create(path).with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self(Some((file, path.into()))))
    }

    fn write(self, text: &str) -> anyhow::Result<()> {
        self.0.map_or(Ok(()), |(mut file, path)| {
            writeln!(file, "{}", text.trim_end()).with_context(|| format!("cannot write {path:?}"))
        })
    }

    fn write_json(self, results: &impl Serialize) -> anyhow::Result<()> {
        self.write(&serde_json::to_string_pretty(results)?)
    }
}
