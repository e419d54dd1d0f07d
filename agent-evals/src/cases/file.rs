//! Reading a file of cases as text, whatever its format.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use agent_core::ReplayError;
use serde::de::DeserializeOwned;

use super::{Case, json, table};
use crate::text::one_line;

/// The keys or columns that are read.
pub(super) const KEYS: [&str; 4] = ["name", "input", "expected", "history"];

/// Why a file cannot be read or written. It names the file, and the line if there is one.
#[derive(Clone, thiserror::Error)]
#[error("{}", one_line(.message))]
pub struct FileError {
    message: String,
    line: Option<usize>,
}

impl FileError {
    pub(crate) fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self {
            message: format!("{}: {cause}", path.display()),
            line: None,
        }
    }

    pub(super) fn of_replay(error: ReplayError) -> Self {
        Self {
            message: error.to_string(),
            line: None,
        }
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

// A test that unwraps the error prints this.
impl fmt::Debug for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What is wrong with one line.
pub(super) struct BadLine {
    pub(super) line: usize,
    pub(super) cause: String,
}

/// Each case with the line on which it starts. A case that the file does not name has no name yet.
pub(super) type Rows<In, Expected> = Vec<(usize, Case<In, Expected>)>;

pub(super) fn load<In: DeserializeOwned, Expected: DeserializeOwned>(
    path: &Path,
) -> Result<Vec<Case<In, Expected>>, FileError> {
    let bytes = std::fs::read(path).map_err(|error| FileError::new(path, error))?;
    let rows = decode(&bytes).and_then(|text| match is_json(path, &text) {
        true => json::read(&text),
        false => table::read(&text),
    });
    let cases = rows
        .and_then(named)
        .map_err(|BadLine { line, cause }| FileError {
            message: format!("{}, line {line}: {cause}", path.display()),
            line: Some(line),
        })?;
    if cases.is_empty() {
        return Err(FileError::new(path, "it has no cases"));
    }
    Ok(cases)
}

/// UTF-8, or UTF-16 after a byte order mark, with every line end as a line feed.
fn decode(bytes: &[u8]) -> Result<String, BadLine> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text
        .replace("\r\r\n", "\n")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        // Files that were joined have a byte order mark each.
        .replace("\n\u{feff}", "\n");
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(at) => Err(BadLine {
            line: line_feeds(&text[..at]) + 1,
            cause: "this is not UTF-8 text; save the file as UTF-8, which a spreadsheet calls \
                    \"CSV UTF-8\""
                .to_owned(),
        }),
    }
}

fn is_json(path: &Path, text: &str) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["json", "jsonl", "ndjson"]
        .iter()
        .any(|json| extension == *json)
        || text.trim_start().starts_with('{')
}

/// Numbers the cases that have no name, and refuses a name that stands twice.
fn named<In, Expected>(rows: Rows<In, Expected>) -> Result<Vec<Case<In, Expected>>, BadLine> {
    let (mut cases, mut lines) = (Vec::with_capacity(rows.len()), HashMap::new());
    for (line, mut case) in rows {
        if case.name.is_empty() {
            case.name = format!("case {}", cases.len() + 1);
        }
        if let Some(first) = lines.insert(case.name.clone(), line) {
            let cause = format!("the name `{}` is on line {first} too", case.name);
            return Err(BadLine { line, cause });
        }
        cases.push(case);
    }
    Ok(cases)
}

pub(super) fn line_feeds(text: &str) -> usize {
    text.matches('\n').count()
}

/// A key or a name without the differences in how people spell it: case, spaces, `_` and `-`.
pub(super) fn folded(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || c == '_' || c == '-', "")
        .to_lowercase()
}

/// Only a type that holds nothing, as `()`, may be left out. Were an `Option` read as `None`, a
/// misspelt key would go unseen.
pub(super) fn left_out<T: DeserializeOwned>() -> Option<T> {
    let nothing = serde_json::from_value(serde_json::Value::Null).ok();
    nothing.filter(|_| size_of::<T>() == 0)
}
