//! **Feature `postgres`.** Writing to your own Postgres database exactly once.
//!
//! The feature also gives [`Store::postgres`] and [`Durable::submit_in`]. It needs Rust 1.94, as sqlx
//! does.

mod once;

use std::fmt;

pub use once::{once, prune_receipts};
use sqlx::postgres::PgConnectOptions;
use sqlx::{PgConnection, PgPool};

use super::agent::{Durable, Storable};
use super::store::StoreErrorKind::{Invalid, Unsupported};
use super::store::tables::OnTables;
use super::store::tables::postgres::{IfMissing, Postgres, submit_in};
use super::store::{Store, StoreError};
use super::submission::Submission;

impl Store {
    /// **Feature `postgres`.** Opens the store in the schema `agent_core` of this database, and makes
    /// its tables if there are none. The URL is as sqlx reads it, such as
    /// `postgres://desk:password@db.example.com/shop?sslmode=verify-full`.
    ///
    /// # Errors
    ///
    /// This fails if the server cannot be reached, the role lacks a right, or a later release made
    /// the tables. The message names the cause, and never contains the password.
    pub async fn postgres(url: &str) -> Result<Self, StoreError> {
        Self::postgres_at(url, IfMissing::Create).await
    }

    /// **Feature `postgres`.** As [`postgres`](Self::postgres), for the database of your pool. The
    /// store opens connections of its own with the pool's options, so it takes none of the pool's and
    /// runs none of its `after_connect`.
    pub async fn postgres_on(pool: &PgPool) -> Result<Self, StoreError> {
        let pool = pool.clone();
        let options = Box::new(move || PgConnectOptions::clone(&pool.connect_options()));
        let database = Postgres::open(options, IfMissing::Create).await?;
        Ok(Self::on(OnTables(database)))
    }

    pub(crate) async fn postgres_at(url: &str, if_missing: IfMissing) -> Result<Self, StoreError> {
        let options = parse(url.trim())?;
        let database = Postgres::open(Box::new(move || options.clone()), if_missing).await?;
        Ok(Self::on(OnTables(database)))
    }
}

/// Parses a Postgres URL. No error quotes the URL, since it may contain a password.
fn parse(url: &str) -> Result<PgConnectOptions, StoreError> {
    let rest = (url.strip_prefix("postgres://")).or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or_else(|| Invalid.because("a Postgres URL begins with `postgres://`"))?;
    // A password that contains `/`, `?` or `#` would be read as a port and a database, and errors
    // do quote those.
    if let Some((host, after)) = rest.split_once(['/', '?', '#'])
        && after.contains('@')
        && host.contains(':')
    {
        return Err(Invalid.because(
            "the Postgres URL has an `@` after its host; write `/`, `?`, `#` and `@` in a password \
             or a name as %2F, %3F, %23 and %40",
        ));
    }
    if (rest.split('?').next()).is_some_and(|path| path.contains("password=")) {
        return Err(Invalid.because("the Postgres URL has a parameter before its `?`"));
    }
    let invalid = |error| Invalid.because(format_args!("the Postgres URL cannot be read: {error}"));
    url.parse().map_err(invalid)
}

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// **Feature `postgres`.** As [`submit_with`](Self::submit_with), inside your own transaction in
    /// the store's database. The run exists only if that commits, and a worker finds it within 250 ms.
    ///
    /// If the run has a session, no other run of that session begins or ends until your transaction
    /// has ended. So keep the transaction short.
    ///
    /// # Errors
    ///
    /// An error that has a [`sqlstate`](StoreError::sqlstate) has ended your transaction. If the
    /// store refuses the submission, as for a key that has another input, you can go on with the
    /// transaction. You can also go on if this future is dropped, and the transaction then has
    /// either the whole run or none of it.
    pub async fn submit_in(
        &self,
        tx: &mut PgConnection,
        key: impl fmt::Display,
        input: In,
        submission: Submission,
    ) -> Result<(), StoreError> {
        let identity = (self.store.backend.extras()).and_then(|extras| extras.identity());
        let identity = identity.ok_or_else(|| {
            Unsupported
                .because("`submit_in` needs a store on Postgres; use `submit_with` for any other")
        })?;
        let (head, input) = self.new_run(&key.to_string(), input, submission)?;
        submit_in(tx, identity, head, input).await
    }
}
