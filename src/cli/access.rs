//! The options by which every command finds a cluster and logs in. The doc comments of the
//! arguments are their help.

use std::path::PathBuf;
use std::time::Duration;

use super::output::{cell, remark};
use super::seconds::positive_seconds;
use crate::client::{Address, Admin, Config, ConfigError};

const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";
const DEFAULT_SERVER: &str = "localhost:9092";

const API_TIMEOUT: &str = "default.api.timeout.ms";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Access {
    /// Brokers to ask first, separated by commas [default: those of the file, or localhost:9092]
    #[arg(long, global = true, value_name = "HOST:PORT", value_delimiter = ',')]
    bootstrap_server: Vec<Address>,
    /// Kafka's client properties, such as those for TLS and SASL
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Fail when the cluster keeps us waiting for this long [default: 30]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = positive_seconds)]
    timeout: Option<Duration>,
}

impl Access {
    /// An option overrides the file.
    pub fn config(&self) -> Result<Config, ConfigError> {
        let mut config = match &self.command_config {
            Some(path) => Config::from_shared_file(path, |unknown| {
                remark(format!("warning: {unknown}, and is ignored"));
            })?,
            None => Config::default(),
        };
        if !self.bootstrap_server.is_empty() {
            config.set(BOOTSTRAP_SERVERS, cell(&self.bootstrap_server))?;
        } else if config.get(BOOTSTRAP_SERVERS).is_none() {
            config.set(BOOTSTRAP_SERVERS, DEFAULT_SERVER)?;
        }
        let millis = self.timeout().as_millis().max(1);
        if self.timeout.is_some() {
            config.set("request.timeout.ms", millis)?;
        }
        if self.timeout.is_some() || config.get(API_TIMEOUT).is_none() {
            config.set(API_TIMEOUT, millis)?;
        }
        Ok(config)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn admin(&self) -> anyhow::Result<Admin> {
        Self::connect(&self.config()?)
    }

    /// Fails at once if no broker takes the connection: a person should not wait out a wrong address.
    pub fn connect(config: &Config) -> anyhow::Result<Admin> {
        let admin = Admin::new(config)?;
        admin.connect().wait()?;
        Ok(admin)
    }
}

/// A family of commands, which take the options before or after their own name.
#[derive(clap::Args)]
pub struct Remote<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: C,
    #[command(flatten)]
    pub access: Access,
}
