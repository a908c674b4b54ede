//! The lines of a JSON Lines file, read one at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use sendoff::{Message, limits};

use super::json_line;
use crate::error::{Error, Result};

/// The largest payload, and room for the other columns even if every character is escaped.
const LONGEST_LINE: usize = limits::PAYLOAD_BYTES + 128 * 1024;

pub struct Lines {
    name: String,
    reader: Box<dyn BufRead>,
    number: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, reader): (_, Box<dyn BufRead>) = if path == Path::new("-") {
            ("stdin".to_owned(), Box::new(io::stdin().lock()))
        } else {
            let name = path.display().to_string();
            let unreadable = |e| Error::Failed(format!("cannot open {name}: {e}; check --file"));
            let file = File::open(path).map_err(unreadable)?;
            (name, Box::new(BufReader::new(file)))
        };
        Ok(Self {
            name,
            reader,
            number: 0,
        })
    }

    /// The next message and its line number, or `None` at the end.
    pub fn next_message(&mut self) -> Result<Option<(u64, Message)>> {
        self.next_parsed(|line| json_line::parse(line)?.into_message())
    }

    /// What `parse` makes of the next line that is not blank, and its number.
    pub fn next_parsed<T>(
        &mut self,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<(u64, T)>> {
        loop {
            self.number += 1;
            let refuse = |lines: &Self, why| lines.refusal(lines.number..=lines.number, why);
            let Some(line) = self.next_line().map_err(|why| refuse(self, why))? else {
                return Ok(None);
            };
            // On any line, because files get joined.
            let line = line.trim_start_matches('\u{feff}').trim_end();
            if !line.is_empty() {
                let item = parse(line).map_err(|why| refuse(self, why))?;
                return Ok(Some((self.number, item)));
            }
        }
    }

    /// The error for a fault somewhere in these lines.
    pub fn refusal(&self, numbers: RangeInclusive<u64>, why: impl Display) -> Error {
        let (first, last) = numbers.into_inner();
        let lines = if first == last {
            format!("line {first}")
        } else {
            format!("lines {first} to {last}")
        };
        Error::Failed(format!("{}, {lines}: {why}\nNothing was saved.", self.name))
    }

    fn next_line(&mut self) -> Result<Option<String>, String> {
        let mut bytes = Vec::new();
        let mut bounded = self.reader.by_ref().take(LONGEST_LINE as u64 + 1);
        match bounded.read_until(b'\n', &mut bytes) {
            Err(error) => Err(format!("cannot read it: {error}")),
            Ok(0) => Ok(None),
            Ok(length) if length > LONGEST_LINE => Err(format!(
                "this line has over {LONGEST_LINE} bytes; put each message on a line of its own, \
                 with a payload of at most {} bytes",
                limits::PAYLOAD_BYTES
            )),
            Ok(_) => match String::from_utf8(bytes) {
                Ok(line) => Ok(Some(line)),
                Err(_) => Err("this is not UTF-8; save the file as UTF-8".to_owned()),
            },
        }
    }
}
