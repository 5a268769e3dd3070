//! Cuts a stream into lines, which stay where they were read.

use std::io::{ErrorKind, Read};

use anyhow::{Context, bail, ensure};

const READ_BYTES: usize = 256 << 10;

/// A longer line ends the input with an error, and is not gathered further. By default a broker
/// takes no request of this size.
const MAX_LINE_BYTES: usize = 100 << 20;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

pub struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    /// This much of the buffer has been read, and this much of that handed out.
    filled: usize,
    taken: usize,
    is_first: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: vec![0; READ_BYTES],
            filled: 0,
            taken: 0,
            is_first: true,
        }
    }

    /// The lines that have arrived, without their ends. It waits only while there is none.
    pub fn next_run(&mut self) -> anyhow::Result<Option<impl Iterator<Item = &[u8]>>> {
        self.buffer.copy_within(self.taken..self.filled, 0);
        self.filled -= self.taken;
        self.taken = self.fill()?;
        let mut run = &self.buffer[..self.taken];
        if std::mem::take(&mut self.is_first) {
            run = run.strip_prefix(UTF8_MARK).unwrap_or(run);
            if UTF16_MARKS.iter().any(|mark| run.starts_with(mark)) {
                bail!("the input begins as UTF-16 text does; convert it to UTF-8");
            }
        }
        let body = run.strip_suffix(b"\n").unwrap_or(run);
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', body)
            .chain([body.len()])
            .map(move |end| {
                let line = &body[std::mem::replace(&mut start, end + 1)..end];
                line.strip_suffix(b"\r").unwrap_or(line)
            });
        Ok((!run.is_empty()).then_some(lines))
    }

    /// Returns where the last whole line ends, or at the end of the input where that does.
    fn fill(&mut self) -> anyhow::Result<usize> {
        loop {
            let old = self.filled;
            ensure!(
                old <= MAX_LINE_BYTES,
                "a line has more than {MAX_LINE_BYTES} bytes"
            );
            if old == self.buffer.len() {
                self.buffer.resize(2 * old, 0);
            }
            self.filled += match self.input.read(&mut self.buffer[old..]) {
                Ok(0) => return Ok(old),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.context("cannot read standard input")?,
            };
            if let Some(last) = memchr::memrchr(b'\n', &self.buffer[old..self.filled]) {
                return Ok(old + last + 1);
            }
        }
    }
}
