//! `bobbin top`: a live view of some nodes' metrics. The doc comments of the arguments are its help.

mod samples;
mod screen;

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use console::{Term, truncate_str};

use super::output::{Plain, print, unless_closed};
use super::seconds::positive_seconds;
use samples::{Page, Samples};

/// A node that takes longer is shown as silent.
const PATIENCE: Duration = Duration::from_secs(2);

/// A longer page is refused.
const MAX_PAGE_BYTES: u64 = 256 << 20;

/// To the top left corner; erase the rest of the line; erase all that follows.
const HOME: &str = "\x1b[H";
const END_LINE: &str = "\x1b[K";
const END_SCREEN: &str = "\x1b[J";

#[derive(clap::Args)]
pub struct Top {
    /// Each node's metrics.listener
    #[arg(
        value_name = "HOST:PORT",
        value_delimiter = ',',
        default_value = "127.0.0.1:9644"
    )]
    nodes: Vec<String>,
    /// The time that each view covers
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = positive_seconds)]
    interval: Duration,
    /// Print one view with every row, and end. So it does where the output is no terminal
    #[arg(long)]
    once: bool,
}

type Scrape = anyhow::Result<(Page, Instant)>;

impl Top {
    pub fn run(self) -> anyhow::Result<()> {
        let (terminal, mut before) = (Term::stdout(), self.scrape_all());
        if before.iter().all(Result::is_err) {
            return before.swap_remove(0).map(drop);
        }
        loop {
            thread::sleep(self.interval);
            let after = self.scrape_all();
            let (mut samples, mut head) = (Samples::default(), String::new());
            for (node, scrapes) in self.nodes.iter().zip(before.iter().zip(&after)) {
                match scrapes {
                    (Ok((before, then)), Ok((after, now))) => {
                        samples.add(node, before, after, (*now - *then).as_secs_f64());
                    }
                    (_, Err(error)) | (Err(error), _) => {
                        head += &format!("{}\n", Plain(&format!("{error:#}")));
                    }
                }
            }
            head += &format!("{}\n", screen::health(&samples));
            let view = |most| {
                [vec![head.clone()], screen::tables(&samples, most)]
                    .concat()
                    .join("\n")
            };
            if self.once || !terminal.is_term() {
                return print(view(usize::MAX));
            }
            let (rows, columns) = terminal.size();
            let fits = |view: &String| view.lines().count() <= rows.into();
            let sizes = (0..).map(|halvings| usize::from(rows) >> halvings);
            let fitting = sizes.take_while(|&most| most > 1).map(view).find(fits);
            let text = fitting.unwrap_or_else(|| view(1));
            let cut = |line| {
                format!(
                    "{}{END_LINE}",
                    truncate_str(line, usize::from(columns.max(2)) - 1, "")
                )
            };
            let lines = Vec::from_iter(text.lines().take(rows.into()).map(cut));
            print(format!("{HOME}{}{END_SCREEN}", lines.join("\n")))?;
            // The last line has no end, or the screen would scroll.
            unless_closed(io::stdout().flush())?;
            before = after;
        }
    }

    fn scrape_all(&self) -> Vec<Scrape> {
        thread::scope(|threads| {
            let scrapes = Vec::from_iter(self.nodes.iter().map(|node| {
                let blame = move || format!("cannot read http://{node}/metrics");
                threads.spawn(move || scrape(node).with_context(blame))
            }));
            scrapes
                .into_iter()
                .map(|each| each.join().expect("no panic"))
                .collect()
        })
    }
}

fn scrape(node: &str) -> Scrape {
    let request = ureq::get(format!("http://{node}/metrics")).config();
    let request = request
        .timeout_global(Some(PATIENCE))
        .proxy(None)
        .max_redirects(0);
    let mut body = request.build().call()?.into_body();
    let at = Instant::now();
    let page = Page::parse(&body.with_config().limit(MAX_PAGE_BYTES).read_to_string()?);
    ensure!(!page.is_empty(), "it has no metrics of Bobbin");
    Ok((page, at))
}
