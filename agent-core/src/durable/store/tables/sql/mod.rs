//! The tables in SQL, for any database. Each row keeps its value as JSON, beside the columns that it
//! is found by.
//!
//! A statement names its tables as `store.runs` and its parameters as `$1`. A [`Connection`] puts
//! that into its own dialect.

mod adding;
mod listing;
mod queries;
mod statement;

pub(super) use statement::{Cell, Row, Statement, sql};

use crate::durable::store::backend::{Call, Stored};

pub(super) trait Connection: Send {
    /// The SQL that tests whether a number is in the list given as the parameter `$1`.
    const IN_LIST: &str;
    /// Whether one statement can write to several tables.
    const WRITES_IN_WITH: bool = false;

    /// How the transaction locks the rows that it reads.
    fn locking(&self) -> Locking {
        Locking::None
    }

    fn query(&mut self, statement: Statement) -> Call<'_, Vec<Row>>;
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(super) enum Locking {
    /// The transaction locks no row, since it only reads or has the whole database to itself.
    None,
    /// The transaction locks a run, waiting for it if need be, but not the run's session.
    Run,
    /// The transaction locks each run, session and page that it reads, waiting for it if need be.
    Wait,
    /// The transaction locks those rows too, but skips any that another transaction has locked.
    Skip,
}

impl Locking {
    /// The locking clause to append to a `SELECT`.
    fn clause(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Run | Self::Wait => "FOR UPDATE",
            Self::Skip => "FOR UPDATE SKIP LOCKED",
        }
    }
}

pub(super) struct Sql<C> {
    pub(super) connection: C,
    /// The writes that have not been sent yet.
    unsent: Vec<Statement>,
}

impl<C: Connection> Sql<C> {
    pub(super) fn new(connection: C) -> Self {
        Self {
            connection,
            unsent: Vec::new(),
        }
    }

    pub(super) async fn flush(&mut self) -> Stored<()> {
        for statement in std::mem::take(&mut self.unsent) {
            self.connection.query(statement).await?;
        }
        Ok(())
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn discard_unsent(&mut self) {
        self.unsent.clear();
    }

    fn locked(&self, select: &str) -> String {
        format!("{select} {}", self.connection.locking().clause())
    }

    fn execute(&mut self, statement: Statement) {
        self.unsent.push(statement);
    }

    fn all<T: Send + 'static>(
        &mut self,
        statement: Statement,
        read: impl Fn(Row) -> Stored<T> + Send + 'static,
    ) -> Call<'_, Vec<T>> {
        Box::pin(async move {
            self.flush().await?;
            let rows = self.connection.query(statement).await?;
            rows.into_iter().map(read).collect()
        })
    }

    fn first<T: Send + 'static>(
        &mut self,
        statement: Statement,
        read: fn(Row) -> Stored<T>,
    ) -> Call<'_, Option<T>> {
        let all = self.all(statement, read);
        Box::pin(async move { Ok(all.await?.into_iter().next()) })
    }

    /// As `all`, but a damaged row is left out, so that it does not hide the others.
    fn readable<T: Send + 'static>(
        &mut self,
        statement: Statement,
        read: fn(Row) -> Stored<T>,
    ) -> Call<'_, Vec<T>> {
        let all = self.all(statement, move |row| Ok(unless_damaged(read(row))));
        Box::pin(async move { Ok(all.await?.into_iter().flatten().collect()) })
    }
}

fn unless_damaged<T>(read: Stored<T>) -> Option<T> {
    read.inspect_err(|error| tracing::warn!("{error}")).ok()
}
