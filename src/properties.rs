//! Reads Java properties files, for brokers and clients alike.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesError, PropertiesIter};

/// A larger file is refused: it is something else, such as a segment.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// It has no `Debug`, since the value may be a secret.
pub struct Entry {
    pub key: String,
    pub value: String,
    pub line: usize,
}

pub enum Error {
    Read(io::Error),
    Syntax(PropertiesError),
}

pub fn read(path: &Path) -> Result<Vec<Entry>, Error> {
    let bytes = contents(path).map_err(Error::Read)?;
    // The parser drops a last line that ends in a backslash, unless a line break follows.
    let text = UTF_8.decode(&bytes).0 + "\n";
    let mut entries = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match line {
            Ok(parsed) => {
                let line = parsed.line_number();
                if let LineContent::KVPair(key, value) = parsed.consume_content() {
                    entries.push(Entry { key, value, line });
                }
            }
            // Unlike Java, the parser looks for escapes in comments too, as in `# C:\users`.
            Err(error) if error.line_number().is_some_and(|n| is_comment(&text, n)) => {}
            Err(error) => return Err(Error::Syntax(error)),
        }
    }
    Ok(entries)
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let problem = format!("a properties file has at most {MAX_FILE_BYTES} bytes");
        return Err(io::Error::other(problem));
    }
    Ok(bytes)
}

fn is_comment(text: &str, line_number: usize) -> bool {
    let line = text.lines().nth(line_number - 1);
    line.is_some_and(|line| line.trim_start().starts_with(['#', '!']))
}
