//! `bobbin serve`.

use std::io::IsTerminal;
use std::path::PathBuf;

use tracing_subscriber::EnvFilter;

use crate::config::Config;

/// While this many log lines wait for standard error, more are dropped: a core never waits for it.
const MAX_QUEUED_LOG_LINES: usize = 4096;

#[derive(clap::Args)]
pub struct Serve {
    /// A Java properties file, such as Kafka's server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting, which overrides the file's; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let config = Config::load(self.config.as_deref(), &self.set)?;
        let (writer, _flushes_on_drop) =
            tracing_appender::non_blocking::NonBlockingBuilder::default()
                .buffered_lines_limit(MAX_QUEUED_LOG_LINES)
                .finish(std::io::stderr());
        let filter =
            EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,bobbin=info".into());
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(writer)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .init();

        // A node with a dead core must not look alive.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
        crate::server::serve(config)
    }
}
