//! `bobbin serve`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Context;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::Config;
use crate::loggers;

/// While this many log lines wait for standard error, more are dropped: a core never waits for it.
const MAX_QUEUED_LOG_LINES: usize = 4096;

/// `openraft` reports every failed call to a node that is down; the controller says what matters.
const DEFAULT_LEVELS: &str = "warn,bobbin=info,openraft=off";

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    settings: Settings,
    /// Only check the settings, keys and certificates, and end
    #[arg(long)]
    check: bool,
}

#[derive(clap::Args)]
pub(super) struct Settings {
    /// A Java properties file, such as Kafka's server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting, which overrides the file's; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Settings {
    pub fn load(&self) -> anyhow::Result<Config> {
        Ok(Config::load(self.config.as_deref(), &self.set)?)
    }
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let config = self.settings.load()?;
        if self.check {
            return crate::server::check(&config);
        }
        let (writer, _flushes_on_drop) =
            tracing_appender::non_blocking::NonBlockingBuilder::default()
                .buffered_lines_limit(MAX_QUEUED_LOG_LINES)
                .finish(std::io::stderr());
        let levels = std::env::var("RUST_LOG")
            .ok()
            .filter(|text| !text.is_empty());
        let levels = levels.as_deref().unwrap_or(DEFAULT_LEVELS).parse();
        let levels = levels.context("RUST_LOG is not a list such as warn,bobbin::storage=debug")?;
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(writer)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false);
        let subscriber = tracing_subscriber::registry().with(loggers::filter(levels));
        subscriber.with(lines).init();

        // A node with a dead core must not look alive.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
        crate::server::serve(config)
    }
}
