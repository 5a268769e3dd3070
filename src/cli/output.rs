//! What commands print: tables for people, and JSON for programs.

use std::fmt::{self, Display, Write as _};
use std::io::{self, ErrorKind, Write as _};

use anyhow::Context;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Rises when a field of any command's JSON goes away or changes its meaning.
pub const JSON_VERSION: u32 = 1;

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON instead of a table
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// The JSON is an object with the version, and with `content` under `name`.
    pub fn show<T: Serialize + ?Sized>(
        self,
        name: &str,
        content: &T,
        text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        if !self.json {
            return print(text(content));
        }
        let mut json = Vec::new();
        let mut serializer = serde_json::Serializer::pretty(&mut json);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("version", &JSON_VERSION)?;
        object.serialize_entry(name, content)?;
        object.end()?;
        json.push(b'\n');
        print(json)
    }
}

/// A reader that has left is no failure, and the command's work goes on.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    unless_closed(io::stdout().write_all(text.as_ref()))
}

/// Prints one line.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    print(format!("{text}\n"))
}

pub fn unless_closed(printed: io::Result<()>) -> anyhow::Result<()> {
    match printed {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot print"),
    }
}

/// Prints one line on standard error, if anybody reads that.
pub fn remark(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Gives each cause too, on the same line.
pub fn report(level: &str, error: impl Into<anyhow::Error>) {
    remark(format!("{level}: {:#}", error.into()));
}

/// Text that a client chose, with its control characters spelled out so that no terminal obeys them.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => c.escape_default().fmt(f),
            false => f.write_char(c),
        })
    }
}

/// An empty cell shows as `-`, so that every row has as many fields.
pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let shown = |cell: String| match cell.as_str() {
        "" => "-".into(),
        text if text.contains(char::is_control) => Plain(text).to_string(),
        _ => cell,
    };
    let rows = [head.map(String::from)].into_iter().chain(rows);
    let rows = Vec::from_iter(rows.map(|row| row.map(shown)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        let mut gap = 0;
        for (cell, width) in row.iter().zip(widths) {
            text.extend(std::iter::repeat_n(' ', gap));
            text.push_str(cell);
            gap = width - cell.chars().count() + 2;
        }
        text.push('\n');
    }
    text
}

/// The values with commas between them. No value, as in `None`, gives an empty cell.
pub fn cell(values: impl IntoIterator<Item = impl Display>) -> String {
    joined(values, ",")
}

/// For a sentence.
pub fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    joined(values, ", ")
}

fn joined(values: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(separator)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
