//! `bobbin log`: reads a data directory offline. The doc comments of the arguments are its help.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base64::prelude::*;
use clap::Subcommand;
use serde::Serialize;

use super::NO;
use super::output::{Format, JSON_VERSION, Plain, cell, counted, remark, table, unless_closed};
use crate::batch::{self, HEADER_BYTES, Header, Marker, Outcome, Record};
use crate::model::{Offset, Timestamp};
use crate::storage::{CheckedBatch, StorageError, StoredLog, Survey};

#[derive(Subcommand)]
pub enum Log {
    /// Print each batch in the segments, and its records
    ///
    /// The status is 3 if something is damaged.
    Dump {
        /// A data directory, a partition's directory, or a .log file
        dir: PathBuf,
        /// Leave out the records
        #[arg(long)]
        batches: bool,
        /// Leave out the batches that end before this offset
        #[arg(long, value_name = "OFFSET", default_value_t = 0)]
        from_offset: i64,
        /// Print a line of JSON for each batch
        #[arg(long)]
        json: bool,
    },
    /// Check journals, partitions' states, and every batch's checksum, offsets and records
    ///
    /// The status is 3 if something is damaged.
    Verify {
        /// A data directory, a partition's directory, or a .log file
        dir: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Default, Serialize)]
struct Findings {
    partitions: Vec<Summary>,
    /// Partitions that only a journal knows of, which names their topics by id.
    unnamed_partitions: Vec<Unnamed>,
    has_journals: bool,
    problems: Vec<String>,
}

#[derive(Default, Serialize)]
struct Summary {
    name: String,
    segments: usize,
    batches: u64,
    /// Markers count too.
    records: u64,
    bytes: u64,
    start_offset: Option<Offset>,
    end_offset: Option<Offset>,
    journal_bytes: u64,
}

#[derive(Serialize)]
struct Unnamed {
    topic_id: String,
    partition: i32,
    journal_bytes: u64,
}

/// Why the reading of a segment ends early.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Records(#[from] batch::Damage),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl Log {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut findings = Findings::default();
        match self {
            Self::Dump {
                dir,
                batches,
                from_offset,
                json,
            } => {
                let mut out = BufWriter::new(io::stdout().lock());
                let show = |name: &str, batch: &CheckedBatch| match (json, !batches) {
                    _ if batch.header.last_offset().0 < from_offset => Ok(()),
                    (true, with_records) => write_json(&mut out, name, batch, with_records),
                    (false, with_records) => write_text(&mut out, name, batch, with_records),
                };
                let printed = findings.gather(Survey::of(&dir)?, show);
                unless_closed(printed.and_then(|()| out.flush()))?;
            }
            Self::Verify { dir, format } => {
                let check = |_: &str, batch: &CheckedBatch| {
                    Ok(batch::for_each_record(batch.bytes, |_| {})?)
                };
                findings.gather(Survey::of(&dir)?, check)?;
                format.show("log", &findings, Findings::table)?;
            }
        }
        findings.notes().iter().for_each(remark);
        for problem in &findings.problems {
            remark(format!("error: {problem}"));
        }
        Ok(ExitCode::from(if findings.problems.is_empty() {
            0
        } else {
            NO
        }))
    }
}

impl Findings {
    /// Damage ends the reading of its segment only. A failure to print ends it all.
    fn gather(
        &mut self,
        survey: Survey,
        mut visit: impl FnMut(&str, &CheckedBatch) -> Result<(), Stop>,
    ) -> io::Result<()> {
        self.problems = survey.problems.iter().map(ToString::to_string).collect();
        for StoredLog { name, segments } in &survey.logs {
            let mut summary = Summary {
                name: name.clone(),
                segments: segments.len(),
                ..Summary::default()
            };
            for segment in segments {
                let mut position = 0;
                let read = segment.read(|batch| {
                    position = batch.position;
                    visit(name, &batch).map(|()| summary.count(&batch.header))
                });
                match read {
                    Ok(bytes) => summary.journal_bytes += bytes,
                    Err(Stop::Output(error)) => return Err(error),
                    Err(Stop::Storage(problem)) => self.problems.push(problem.to_string()),
                    Err(Stop::Records(damage)) => self.problems.push(format!(
                        "{} is damaged: the batch at byte {position}: {damage}",
                        segment.path.display()
                    )),
                }
            }
            self.partitions.push(summary);
        }
        let unnamed = survey.unnamed.iter().map(|(id, &journal_bytes)| Unnamed {
            topic_id: id.topic.to_string(),
            partition: id.index,
            journal_bytes,
        });
        self.unnamed_partitions = unnamed.collect();
        self.has_journals = survey.has_journals;
        Ok(())
    }

    /// What the segments do not show.
    fn notes(&self) -> Vec<String> {
        let named = self.partitions.iter().map(|each| each.journal_bytes);
        let unnamed = self
            .unnamed_partitions
            .iter()
            .map(|each| each.journal_bytes);
        let pending = Vec::from_iter(named.chain(unnamed).filter(|&bytes| bytes > 0));
        let mut notes = Vec::new();
        if !pending.is_empty() {
            notes.push(format!(
                "note: up to {} bytes of {} are still only in a journal, and are not shown. The \
                 broker did not stop cleanly; its next start writes them to the segments.",
                pending.iter().sum::<u64>(),
                counted(pending.len(), "partition")
            ));
        }
        if !self.has_journals && !self.partitions.is_empty() {
            let note = "note: there is no journal beside these files, so their newest records may \
                        be elsewhere.";
            notes.push(note.into());
        }
        notes
    }

    fn table(&self) -> String {
        let head = [
            "partition",
            "segments",
            "batches",
            "records",
            "bytes",
            "start",
            "end",
            "only-in-journal",
        ];
        let named = self.partitions.iter().map(|log| {
            [
                log.name.clone(),
                log.segments.to_string(),
                log.batches.to_string(),
                log.records.to_string(),
                log.bytes.to_string(),
                cell(log.start_offset),
                cell(log.end_offset),
                log.journal_bytes.to_string(),
            ]
        });
        let unnamed = self.unnamed_partitions.iter().map(|log| {
            let mut row: [String; 8] = Default::default();
            row[0] = format!("id:{}-{}", log.topic_id, log.partition);
            row[7] = log.journal_bytes.to_string();
            row
        });
        let verdict = match self.problems.len() {
            0 => "Nothing is damaged.".into(),
            count => format!("Found {}.", counted(count, "problem")),
        };
        format!("{}\n{verdict}\n", table(head, named.chain(unnamed)))
    }
}

impl Summary {
    fn count(&mut self, header: &Header) {
        self.batches += 1;
        self.records += header.record_count().max(0) as u64;
        self.bytes += header.size() as u64;
        self.start_offset.get_or_insert(header.base_offset());
        self.end_offset = Some(header.last_offset().next());
    }
}

fn marker(batch: &CheckedBatch) -> Option<&'static str> {
    match Marker::read(&batch.header, &batch.bytes[HEADER_BYTES..])?.outcome {
        Outcome::Commit => Some("commit"),
        Outcome::Abort => Some("abort"),
    }
}

fn write_text(
    out: &mut impl Write,
    name: &str,
    batch: &CheckedBatch,
    with_records: bool,
) -> Result<(), Stop> {
    let header = &batch.header;
    write!(
        out,
        "{} offsets={}..{} records={} position={} bytes={} codec={} leader-epoch={}",
        Plain(name),
        header.base_offset(),
        header.last_offset(),
        header.record_count(),
        batch.position,
        header.size(),
        header.codec(),
        header.leader_epoch()
    )?;
    if header.has_producer_id() {
        let (id, epoch) = (header.producer_id(), header.producer_epoch());
        write!(
            out,
            " producer={id} epoch={epoch} sequence={}",
            header.base_sequence()
        )?;
    }
    match marker(batch) {
        Some(outcome) => writeln!(out, " marker={outcome}")?,
        None if header.is_transactional() => writeln!(out, " transactional")?,
        None => writeln!(out)?,
    }
    let mut written = Ok(());
    if with_records && !header.is_control() {
        batch::for_each_record(batch.bytes, |record| {
            if written.is_ok() {
                let (offset, time) = (record.offset, record.timestamp);
                let (key, value) = (quoted(record.key), quoted(record.value));
                written = writeln!(out, "  offset={offset} time={time} key={key} value={value}");
            }
        })?;
    }
    Ok(written?)
}

/// Text stays readable, and other bytes are spelled out.
fn quoted(bytes: Option<&[u8]>) -> String {
    match bytes.map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => "null".into(),
        Some((_, Ok(text))) => format!("{text:?}"),
        Some((bytes, Err(_))) => format!("\"{}\"", bytes.escape_ascii()),
    }
}

#[derive(Serialize)]
struct DumpedRecord {
    offset: Offset,
    timestamp: Timestamp,
    key: Option<Content>,
    value: Option<Content>,
}

/// JSON has no place for bytes that are not text.
#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Bytes { base64: String },
}

fn write_json(
    out: &mut impl Write,
    name: &str,
    batch: &CheckedBatch,
    with_records: bool,
) -> Result<(), Stop> {
    let content = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => Content::Text(text.into()),
        Err(_) => Content::Bytes {
            base64: BASE64_STANDARD.encode(bytes),
        },
    };
    let (header, mut records) = (&batch.header, Vec::new());
    if with_records && !header.is_control() {
        batch::for_each_record(batch.bytes, |record: Record| {
            records.push(DumpedRecord {
                offset: record.offset,
                timestamp: record.timestamp,
                key: record.key.map(content),
                value: record.value.map(content),
            });
        })?;
    }
    let line = serde_json::json!({
        "version": JSON_VERSION,
        "partition": name,
        "base_offset": header.base_offset(),
        "last_offset": header.last_offset(),
        "record_count": header.record_count(),
        "position": batch.position,
        "bytes": header.size(),
        "codec": header.codec().to_string(),
        "leader_epoch": header.leader_epoch(),
        "producer_id": header.producer_id(),
        "producer_epoch": header.producer_epoch(),
        "base_sequence": header.base_sequence(),
        "transactional": header.is_transactional(),
        "marker": marker(batch),
        "records": with_records.then_some(records),
    });
    Ok(writeln!(out, "{line}")?)
}
