//! Cases as the rows of a table, such as a spreadsheet saves.

use csv::{ReaderBuilder, StringRecord};
use serde::de::DeserializeOwned;

use super::Case;
use super::cell::{Cell, Fields};
use super::file::{BadLine, Rows, folded, left_out, line_feeds};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be among this many lines, not counting empty ones.
const HEADER_WITHIN: usize = 100;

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
    let (mut next_line, mut start) = (header.line + 1, 0);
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

        let is_empty = record.iter().all(|cell| cell.trim().is_empty());
        if !is_empty && !header.is_repeated_in(&record) {
            let case = check_quotes(written, &record).and_then(|()| header.case(&record));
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

/// The reader takes any quoting, and would read the rows after an open quote as one cell.
fn check_quotes(written: &str, record: &StringRecord) -> Result<(), String> {
    let is_quoted = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    for cell in record {
        if cell.contains('\n') && !is_quoted(cell) {
            return Err("a quote that opens on this line is not closed".to_owned());
        }
        if cell.starts_with(' ') && cell.trim_start().starts_with('"') && !is_quoted(cell) {
            return Err("a space stands before a cell's opening quote; remove it".to_owned());
        }
        if !written.contains(cell) && !is_quoted(cell) {
            let advice = "put the whole cell in quotes, and double those inside it";
            return Err(format!("a cell goes on after its closing quote; {advice}"));
        }
    }
    Ok(())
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
        ["name", "input", "expected", "history"].contains(&self.key.as_str())
    }
}

struct Header {
    columns: Vec<Column>,
    separator: u8,
    line: usize,
    /// The offset of the line after it.
    end: usize,
}

impl Header {
    /// Of the lines with a column `input`, the first that has the most columns of ours.
    fn find(text: &str) -> Result<Self, BadLine> {
        let lines = (1..)
            .zip(text.split_inclusive('\n'))
            .scan(0, |end, (line, written)| {
                *end += written.len();
                Some((line, written, *end))
            });
        let lines = lines.filter(|(_, written, _)| !written.trim().is_empty());
        let readings = lines.take(HEADER_WITHIN).flat_map(|(line, written, end)| {
            SEPARATORS.into_iter().filter_map(move |separator| {
                let titles = reader(written, separator).into_records().next()?.ok()?;
                let columns = titles.iter().map(Column::new).collect();
                Some(Self {
                    columns,
                    separator,
                    line,
                    end,
                })
            })
        });
        let header = readings
            .filter(|header| header.columns.iter().any(|column| column.key == "input"))
            .min_by_key(|header| std::cmp::Reverse(header.read_columns().count()))
            .ok_or_else(|| BadLine {
                line: 1,
                cause: "no header has a column `input`; name the columns `name`, `input` and \
                        `expected`, with commas, semicolons, tabs or bars between them"
                    .to_owned(),
            })?;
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
        let has_title = |(place, column): (usize, &Column)| {
            record
                .get(place)
                .is_some_and(|cell| Column::new(cell) == *column)
        };
        self.read_columns().count() > 1 && self.read_columns().all(has_title)
    }

    fn case<In: DeserializeOwned, Expected: DeserializeOwned>(
        &self,
        record: &StringRecord,
    ) -> Result<Case<In, Expected>, String> {
        let is_untitled = |place: usize| {
            self.columns
                .get(place)
                .is_none_or(|column| column.key.is_empty())
        };
        // A first column with no title is the index that a data frame writes.
        let mut cells = record.iter().enumerate().skip(1);
        if let Some((place, _)) =
            cells.find(|(place, cell)| is_untitled(*place) && !cell.trim().is_empty())
        {
            return Err(format!(
                "cell {} has no column in the header; put a cell that has a {:?} in quotes",
                place + 1,
                char::from(self.separator)
            ));
        }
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
