//! Cases as the rows of a table, such as a spreadsheet saves.

use csv::{ReaderBuilder, StringRecord};
use serde::de::DeserializeOwned;

use super::Case;
use super::cell::{Cell, Fields};
use super::file::{BadLine, KEYS, Rows, folded, left_out, line_feeds};
use super::row::{check_quotes, is_rule, starts_as_total};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be among this many lines, not counting empty ones.
const HEADER_WITHIN: usize = 100;
/// The line breaks in its titles may spread the header over this many lines.
const HEADER_LINES: usize = 100;

pub(super) fn read<In: DeserializeOwned, Expected: DeserializeOwned>(
    text: &str,
) -> Result<Rows<In, Expected>, BadLine> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let header = Header::find(text)?;
    let body = &text[header.end..];
    let mut reader = reader(body, header.separator);
    let (mut rows, mut record) = (Vec::new(), StringRecord::new());
    let (mut next_line, mut start) = (line_feeds(&text[..header.end]) + 1, 0);
    let mut follows_header = true;
    loop {
        let is_read = reader.read_record(&mut record).map_err(|error| BadLine {
            line: next_line,
            cause: error.to_string(),
        })?;
        if !is_read {
            return Ok(rows);
        }
        // The reader passes over empty lines, and counts them as the start of the next record.
        let end = reader.position().byte() as usize;
        let (passed, written) = (&body[start..end], body[start..end].trim_start_matches('\n'));
        let line = next_line + (passed.len() - written.len());
        (next_line, start) = (next_line + line_feeds(passed), end);

        if record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let is_underline = follows_header && is_rule(&record, header.separator);
        follows_header = header.is_repeated_in(&record);
        if !is_underline && !follows_header {
            let case = check_quotes(written, &record, header.separator)
                .and_then(|()| header.check_is_case(&record))
                .and_then(|()| header.case(&record));
            rows.push((line, case.map_err(|cause| BadLine { line, cause })?));
        }
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(separator);
    builder.from_reader(text.as_bytes())
}

/// The first row of `text` and its length. A quote that is left open ends with the line.
fn first_row(text: &str, separator: u8) -> Option<(StringRecord, usize)> {
    let within = |lines: usize| {
        let length = text.split_inclusive('\n').take(lines).map(str::len).sum();
        let mut reader = reader(&text[..length], separator);
        let row = reader.records().next()?.ok()?;
        Some((row, reader.position().byte() as usize))
    };
    within(HEADER_LINES)
        .filter(|(row, length)| check_quotes(&text[..*length], row, separator).is_ok())
        .or_else(|| within(1))
}

/// A column's title: `input.subject` has the key `input` and the field `subject`.
#[derive(PartialEq)]
struct Column {
    key: String,
    field: Option<String>,
}

impl Column {
    fn new(title: &str) -> Self {
        let title = title.trim().trim_matches('"');
        let (key, field) = title.split_once('.').unzip();
        Self {
            key: folded(key.unwrap_or(title)),
            field: field.map(|field| field.trim().to_owned()),
        }
    }

    fn is_read(&self) -> bool {
        KEYS.contains(&self.key.as_str())
    }
}

struct Header {
    columns: Vec<Column>,
    separator: u8,
    line: usize,
    start: usize,
    /// The offset of the line after it.
    end: usize,
}

impl Header {
    /// Of the lines with a column `input`, the first that has rows under it or else the most
    /// columns of ours.
    fn find(text: &str) -> Result<Self, BadLine> {
        let lines = (1..)
            .zip(text.split_inclusive('\n'))
            .scan(0, |end, (line, written)| {
                *end += written.len();
                Some((line, written, *end - written.len()))
            });
        let lines = lines.filter(|(_, written, _)| !written.trim().is_empty());
        let readings = lines.take(HEADER_WITHIN).flat_map(|(line, _, start)| {
            SEPARATORS.into_iter().filter_map(move |separator| {
                let (titles, length) = first_row(&text[start..], separator)?;
                let columns = titles.iter().map(Column::new).collect();
                Some(Self {
                    columns,
                    separator,
                    line,
                    start,
                    end: start + length,
                })
            })
        });
        let has_input = |header: &Self| header.columns.iter().any(|column| column.key == "input");
        let mut headers = Vec::from_iter(readings.filter(has_input));
        let fullest = (0..headers.len())
            .min_by_key(|place| std::cmp::Reverse(headers[*place].read_columns().count()))
            .ok_or_else(|| BadLine {
                line: 1,
                cause: "no header has a column `input`; name the columns `name`, `input` and \
                        `expected`, with commas, semicolons, tabs or bars between them"
                    .to_owned(),
            })?;
        // A header that has rows of its own is no title, and to pass over it would lose them.
        let has_rows = |header: &Self| {
            let between = text.get(header.end..headers[fullest].start);
            header.read_columns().count() > 1
                && between.is_some_and(|rows| rows.contains(char::is_alphanumeric))
        };
        let first = headers.iter().position(has_rows).unwrap_or(fullest);
        let header = headers.swap_remove(first);
        header.check_distinct()?;
        Ok(header)
    }

    fn read_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.is_read())
    }

    fn check_distinct(&self) -> Result<(), BadLine> {
        for (place, column) in self.read_columns() {
            let overlaps = |other: &Column| {
                other.key == column.key
                    && (other.field.is_none() || column.field.is_none() || other == column)
            };
            if self.columns[..place].iter().any(overlaps) {
                let cause = format!("two columns give the same part of `{}`", column.key);
                return Err(BadLine {
                    line: self.line,
                    cause,
                });
            }
        }
        Ok(())
    }

    /// Files that were joined have a header each.
    fn is_repeated_in(&self, record: &StringRecord) -> bool {
        let titles = Vec::from_iter(record.iter().map(Column::new));
        let read = titles
            .iter()
            .enumerate()
            .filter(|(_, title)| title.is_read());
        match self.read_columns().count() {
            1 => titles.len() > 1 && titles == self.columns,
            _ => read.eq(self.read_columns()),
        }
    }

    fn check_is_case(&self, record: &StringRecord) -> Result<(), String> {
        let titles = Vec::from_iter(record.iter().map(Column::new).filter(Column::is_read));
        let has_input = titles.iter().any(|title| title.key == "input");
        if (has_input && titles.len() > 1) || titles == self.columns {
            return Err(format!(
                "this looks like a second header; remove it, and give the rows under it the \
                 columns of line {}",
                self.line
            ));
        }
        let is_stray = |(place, cell): &(usize, &str)| match self.columns.get(*place) {
            Some(column) => column.key.is_empty() && !cell.trim().is_empty(),
            // Even an empty cell here shows that those before it have moved.
            None => true,
        };
        // A first column with no title is the index that a data frame writes.
        if let Some((place, _)) = record.iter().enumerate().skip(1).find(is_stray) {
            return Err(format!(
                "cell {} has no column in the header; put a cell that has a {:?} in quotes",
                place + 1,
                char::from(self.separator)
            ));
        }
        // This is `None` if the header has no such column.
        let is_blank = |key: &str| {
            let columns = self.read_columns().filter(|(_, column)| column.key == key);
            let cells = columns.map(|(place, _)| record.get(place).map(str::trim));
            cells
                .map(|cell| cell == Some(""))
                .reduce(|all, next| all && next)
        };
        let blanks = [is_blank("input"), is_blank("expected")];
        if !blanks.contains(&Some(false))
            || (blanks.contains(&Some(true)) && starts_as_total(record))
        {
            return Err(
                "this looks like a footer or a heading, since its `input` or `expected` is \
                        empty; remove it, or write such a case in a JSON file"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn case<In: DeserializeOwned, Expected: DeserializeOwned>(
        &self,
        record: &StringRecord,
    ) -> Result<Case<In, Expected>, String> {
        Ok(Case {
            name: self.optional(record, "name")?.unwrap_or_default(),
            input: self.required(record, "input")?,
            expected: self.required(record, "expected")?,
            history: self
                .optional::<Option<_>>(record, "history")?
                .flatten()
                .unwrap_or_default(),
        })
    }

    fn required<T: DeserializeOwned>(&self, record: &StringRecord, key: &str) -> Result<T, String> {
        let value = self.optional(record, key)?.or_else(left_out);
        value.ok_or_else(|| format!("the header on line {} has no column `{key}`", self.line))
    }

    fn optional<T: DeserializeOwned>(
        &self,
        record: &StringRecord,
        key: &str,
    ) -> Result<Option<T>, String> {
        let mut fields = Vec::new();
        for (place, column) in self.read_columns().filter(|(_, column)| column.key == key) {
            let cell = record
                .get(place)
                .ok_or_else(|| format!("the row ends before its `{key}`"))?;
            let cell = Cell(cell.trim());
            match &column.field {
                Some(field) => fields.push((field.as_str(), cell)),
                None => {
                    return T::deserialize(cell)
                        .map(Some)
                        .map_err(|error| format!("`{key}`: {error}"));
                }
            }
        }
        if fields.is_empty() {
            return Ok(None);
        }
        serde_path_to_error::deserialize(Fields(fields))
            .map(Some)
            .map_err(|error| {
                let path = format!("{key}.{}", error.path());
                format!("`{}`: {}", path.trim_end_matches('.'), error.inner())
            })
    }
}
