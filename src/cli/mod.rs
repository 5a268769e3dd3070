//! The command line: parses the arguments, runs one command and reports its failure.

mod bench;
mod cluster;
mod line;
mod seconds;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker
    Serve(serve::Serve),
    /// Put load on any Kafka-protocol broker, and measure it
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Look at a cluster, or empty one of its nodes
    #[command(subcommand)]
    Cluster(cluster::Operation),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(serve) => serve.run()?,
            Self::Bench(bench) => bench.run()?,
            Self::Cluster(operation) => return operation.run(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs the command that the process's arguments name.
///
/// The status is 1 if the command fails, and 2 if the arguments are wrong.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(status) => status,
        Err(error) => {
            // The alternate form appends each cause, on the same line.
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
