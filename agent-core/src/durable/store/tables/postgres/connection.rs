//! Statements on a Postgres connection, inside a transaction.

use std::borrow::Cow;
use std::time::Duration;

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments as _, AssertSqlSafe, PgConnection, Row as _};

use crate::durable::store::StoreError;
use crate::durable::store::StoreErrorKind::{Invalid, Unavailable};
use crate::durable::store::backend::{Call, Stored};
use crate::durable::store::tables::sql::{Cell, Connection, Locking, Row, Statement};

/// A network that drops packets reports nothing, so a server that is silent this long counts as gone.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct InTransaction<'c> {
    pub(super) connection: &'c mut PgConnection,
    pub(super) locking: Locking,
    /// Whether prepared statements may be kept on the connection. Behind a pooler they may not.
    pub(super) keeps_statements: bool,
    /// Why the transaction can no longer be used.
    pub(super) failure: Option<StoreError>,
}

impl Connection for InTransaction<'_> {
    const IN_LIST: &'static str = "= ANY ($1)";
    const WRITES_IN_WITH: bool = true;

    fn locking(&self) -> Locking {
        self.locking
    }

    fn query(&mut self, statement: Statement) -> Call<'_, Vec<Row>> {
        Box::pin(async move {
            let text = AssertSqlSafe(statement.text.replace("store.", "agent_core."));
            let query = sqlx::query_with(text, arguments(statement.parameters?)?);
            let query = query.persistent(self.keeps_statements);
            let rows = answered(query.fetch_all(&mut *self.connection)).await;
            let rows = rows.inspect_err(|error| self.failure = Some(error.clone()))?;
            Ok(rows.iter().map(cells).collect())
        })
    }
}

fn arguments(parameters: Vec<Cell>) -> Stored<PgArguments> {
    let mut arguments = PgArguments::default();
    for parameter in parameters {
        let added = match parameter {
            Cell::Text(Some(text)) if text.contains('\0') => return Err(has_nul()),
            Cell::Text(text) => arguments.add(text),
            Cell::Integer(number) => arguments.add(number),
            Cell::List(numbers) => arguments.add(numbers),
        };
        added.map_err(|error| Invalid.because(error))?;
    }
    Ok(arguments)
}

/// The error for a NUL in a parameter. JSON escapes that character, so only the columns that a row
/// is found by can contain it.
pub(super) fn has_nul() -> StoreError {
    Invalid.because("Postgres cannot keep the character NUL in a key, a name, an id or a label")
}

fn cells(row: &PgRow) -> Row {
    let cell = |column| match row.try_get(column) {
        Ok(number) => Cell::Integer(number),
        Err(_) => Cell::Text(row.try_get(column).unwrap_or_default()),
    };
    Row(Vec::from_iter((0..row.len()).map(cell)).into_iter())
}

/// Waits for the server's answer. After an error the connection may be in any state.
pub(super) async fn answered<T>(request: impl Future<Output = sqlx::Result<T>>) -> Stored<T> {
    match tokio::time::timeout(PATIENCE, request).await {
        Ok(answer) => answer.map_err(|error| {
            let failure = Unavailable.because(in_words(&error));
            failure.with_sqlstate(sqlstate(&error).as_deref())
        }),
        Err(_) => Err(Unavailable.because(format_args!("it gave no answer in {PATIENCE:?}"))),
    }
}

pub(super) fn sqlstate(error: &sqlx::Error) -> Option<Cow<'_, str>> {
    error.as_database_error()?.code()
}

pub(super) fn in_words(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(refusal) => refusal.message().to_owned(),
        other => other.to_string(),
    }
}
