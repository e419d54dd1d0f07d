//! Statements on a SQLite connection.

use rusqlite::types::{Value, ValueRef};

use crate::durable::store::backend::{Call, Stored};
use crate::durable::store::tables::sql::{Cell, Connection, Row, Statement};
use crate::durable::store::{StoreError, StoreErrorKind};

impl Connection for rusqlite::Connection {
    const IN_LIST: &str = "IN (SELECT value FROM json_each($1))";

    fn query(&mut self, statement: Statement) -> Call<'_, Vec<Row>> {
        Box::pin(std::future::ready(rows(self, statement)))
    }
}

pub(super) fn rows(connection: &rusqlite::Connection, statement: Statement) -> Stored<Vec<Row>> {
    let text = statement.text.replace("store.", "").replace('$', "?");
    let parameters = statement.parameters?.into_iter().map(value);
    let mut prepared = connection.prepare_cached(&text).map_err(failure)?;
    let columns = prepared.column_count();
    let rows = prepared.query_map(rusqlite::params_from_iter(parameters), |row| {
        let cells = (0..columns).map(|column| row.get_ref(column).map(cell));
        Ok(Row(cells.collect::<Result<Vec<_>, _>>()?.into_iter()))
    });
    rows.and_then(Iterator::collect).map_err(failure)
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Integer(number) => number.into(),
        Cell::Text(text) => text.into(),
        Cell::List(numbers) => serde_json::Value::from(numbers).to_string().into(),
    }
}

/// A value that is neither an integer nor text becomes a null, which `Row` then reports as damaged.
fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Integer(number) => Cell::Integer(Some(number)),
        other => Cell::Text(other.as_str().ok().map(str::to_owned)),
    }
}

/// This is a function because an `impl From` would put rusqlite in the public API.
pub(super) fn failure(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::NotADatabase) => {
            StoreErrorKind::Unusable.because("it is not an agent-core store")
        }
        _ => StoreErrorKind::Unavailable.because(error),
    }
}
