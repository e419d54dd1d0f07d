//! Telling from its text that a row of a table is no case.

use csv::StringRecord;

use super::file::folded;

/// The reader takes any quoting, and would read the rows after an open quote as one cell.
pub(super) fn check_quotes(
    written: &str,
    record: &StringRecord,
    separator: u8,
) -> Result<(), String> {
    let is_quoted = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    // A file that was cut short can end inside its last cell, with no line break to show that.
    let is_cut = |cell: &str| {
        let before = written.strip_suffix(&format!("\"{}", cell.replace('"', "\"\"")));
        before.is_some_and(|it| it.is_empty() || it.ends_with(char::from(separator)))
    };
    for (place, cell) in (1..).zip(record) {
        if (cell.contains('\n') && !is_quoted(cell)) || (place == record.len() && is_cut(cell)) {
            return Err("a quote that opens on this line is not closed".to_owned());
        }
        if joins_rows(cell, written, record.len(), separator.into()) {
            return Err(
                "a quote on this line and one on a later line join whole rows into one \
                        cell; put each cell that has a quote in quotes, and double those inside it"
                    .to_owned(),
            );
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

/// Two stray quotes are valid quoting, but each line between them is a whole row by itself.
fn joins_rows(cell: &str, written: &str, cells: usize, separator: char) -> bool {
    // A doubled quote shows that the writer knew the rules.
    if !cell.contains('\n') || !cell.contains(separator) || cell.contains('"') {
        return false;
    }
    let mut after_separators = cell.split(separator).skip(1);
    let is_prose = separator != '\t' && after_separators.all(|rest| rest.starts_with([' ', '\n']));
    let mut lines = written.lines().filter(|line| !line.trim().is_empty());
    !is_prose && lines.all(|line| line.split(separator).count() == cells)
}

/// Whether this is a line that is drawn under a header, as in Markdown.
pub(super) fn is_rule(record: &StringRecord, separator: u8) -> bool {
    let shortest = if separator == b'|' { 1 } else { 3 };
    let mut cells = record.iter().map(str::trim).filter(|cell| !cell.is_empty());
    cells.all(|cell| {
        let line = cell.trim_matches(':');
        line.len() >= shortest && line.chars().all(|c| "-=+".contains(c))
    })
}

/// Whether the row starts as a footer does, with `Total` or `Count: 12`.
pub(super) fn starts_as_total(record: &StringRecord) -> bool {
    let first = record.iter().find(|cell| !cell.trim().is_empty());
    let words = folded(first.unwrap_or_default()).replace(|c: char| !c.is_alphabetic(), "");
    [
        "total",
        "totals",
        "subtotal",
        "grandtotal",
        "sum",
        "count",
        "rows",
    ]
    .contains(&words.as_str())
}
