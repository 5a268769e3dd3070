//! The command line: parses the arguments, runs one command and reports its failure.

mod access;
mod acls;
mod bench;
mod cluster;
mod configs;
mod consent;
mod consume;
mod groups;
mod line;
mod log;
mod machine;
mod output;
mod produce;
mod seconds;
mod serve;
mod setting;
mod top;
mod topics;
mod users;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::access::Remote;

/// The exit status of a check that was made, and whose answer is no.
const NO: u8 = 3;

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
    /// Send the lines of standard input to a topic, one record for each
    ///
    /// The status is 0 only if every record was acknowledged.
    Produce(produce::Produce),
    /// Create, list, describe, alter and delete topics
    Topics(Remote<topics::Topics>),
    /// Print a topic's records, one on each line
    Consume(consume::Consume),
    /// List groups, show their lag, reset their offsets, and delete them
    Groups(Remote<groups::Groups>),
    /// Show and change settings, log levels and client quotas
    Configs(Remote<configs::Configs>),
    /// List, add and delete ACLs
    Acls(Remote<acls::Acls>),
    /// List SCRAM users, and set and delete their passwords
    Users(Remote<users::Users>),
    /// Look at a cluster, or empty one of its nodes
    Cluster(Remote<cluster::Operation>),
    /// Read a data directory, without a broker and without changing it
    #[command(subcommand)]
    Log(log::Log),
    /// Show cores, requests, topics and lag as they change, until Ctrl-C
    Top(top::Top),
    /// Compare this machine with a hardware profile, and measure its data disks
    ///
    /// It changes nothing. The status is 0 without findings, and 3 with some.
    Doctor(machine::Doctor),
    /// Give the kernel a hardware profile's settings, until the next boot
    Tune(machine::Tune),
    /// Put load on any Kafka-protocol broker, and measure it
    Bench(Remote<bench::Bench>),
    /// Print a shell's script for completing commands and options
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(serve) => serve.run()?,
            Self::Produce(produce) => produce.run()?,
            Self::Topics(Remote { command, access }) => command.run(&access.admin()?)?,
            Self::Consume(consume) => consume.run()?,
            Self::Groups(Remote { command, access }) => command.run(&access.admin()?)?,
            Self::Configs(Remote { command, access }) => command.run(&access.admin()?)?,
            Self::Acls(Remote { command, access }) => command.run(&access.admin()?)?,
            Self::Users(Remote { command, access }) => command.run(&access.admin()?)?,
            Self::Cluster(Remote { command, access }) => return command.run(&access),
            Self::Log(log) => return log.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Top(top) => top.run()?,
            Self::Tune(tune) => tune.run()?,
            Self::Bench(Remote { command, access }) => command.run(&access)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "bobbin", &mut script);
                output::print(script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs the command that the process's arguments name.
///
/// The status is 1 if the command fails, 2 if the arguments are wrong, and 3 if a check says no.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(status) => status,
        Err(error) => {
            output::report("error", error);
            ExitCode::FAILURE
        }
    }
}
