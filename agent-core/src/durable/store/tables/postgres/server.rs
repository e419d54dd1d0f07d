//! The connections that a store keeps to its server. They are its own, so nothing that the user's
//! code does with a pool can hold up a lease.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions as _, PgConnection, Row as _};
use tokio::sync::{Notify, Semaphore};

use super::connection::{InTransaction, answered, in_words, sqlstate};
use crate::durable::store::StoreErrorKind::{Damaged, Unavailable, Unusable};
use crate::durable::store::backend::Stored;
use crate::durable::store::tables::sql::{Locking, Sql};
use crate::durable::store::tables::{Access, Work};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::sync::unpoisoned;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A firewall may drop a connection that lies idle for longer, and tell nobody.
const KEEP_IDLE: Duration = Duration::from_secs(60);

/// The settings of every transaction. Sequential scans are off because a statement's plan is kept,
/// and a plan made for an empty table would still scan it once it is full. The lock time-out makes
/// a transaction that meets a lock give its connection up and be tried again, so that it holds up
/// nothing else. The idle time-out ends the transaction of a frozen process, which would otherwise
/// keep its runs from other workers.
macro_rules! settings {
    () => {
        "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL lock_timeout = '50ms'; \
         SET LOCAL idle_in_transaction_session_timeout = '10s';"
    };
}

const BEGIN_READ: &str = concat!(
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;",
    settings!(),
    "SELECT agent_core.now()"
);
const BEGIN_WRITE: &str = concat!(
    "BEGIN ISOLATION LEVEL READ COMMITTED;",
    settings!(),
    "SELECT agent_core.begin_write()"
);

/// Gives the options for each new connection anew, since a pool's password may change.
pub(crate) type Options = Box<dyn Fn() -> PgConnectOptions + Send + Sync>;

pub(super) struct Server {
    options: Options,
    /// Whether the store connects without a pooler, so that what is set on a connection stays
    /// there.
    pub(super) is_direct: bool,
    /// The idle connections, each with when it was last used. The most recently used is last.
    idle: Mutex<Vec<(PgConnection, Instant)>>,
    /// Each kind of transaction has its share of the connections, so that those which wait for a lock
    /// hold up no reader and no lease.
    reads: Semaphore,
    steps: Semaphore,
    writes: Semaphore,
    pub(super) has_written: Notify,
}

impl Server {
    pub(super) fn new(options: Options, is_direct: bool) -> Arc<Self> {
        Arc::new(Self {
            options,
            is_direct,
            idle: Mutex::default(),
            reads: Semaphore::new(2),
            steps: Semaphore::new(1),
            writes: Semaphore::new(4),
            has_written: Notify::new(),
        })
    }

    pub(super) fn options(&self) -> PgConnectOptions {
        own_options(&self.options)
    }

    /// Opens a connection for a store that is already open. Every failure counts as `Unavailable`,
    /// since a server that refuses the password now may be in the middle of a change of passwords.
    pub(super) async fn connect(&self) -> Stored<PgConnection> {
        let connected = connect(&self.options).await;
        connected.map_err(|error| Unavailable.because(&error).with_sqlstate(error.sqlstate()))
    }

    /// Takes a connection and sends `sql` on it. Gives the connection, and the store's time if
    /// `sql` selects it. If an idle connection fails, `sql` is sent again on a new one, so it must
    /// be safe to send twice.
    pub(super) async fn start(&self, sql: &'static str) -> Stored<(PgConnection, Option<Millis>)> {
        let mut idle = self.take_idle();
        loop {
            let is_new = idle.is_none();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            match answered(sqlx::raw_sql(sql).fetch_all(&mut connection)).await {
                Ok(rows) => {
                    let now = rows.last().and_then(|row| row.try_get::<i64, _>(0).ok());
                    return Ok((connection, now.map(i64::unsigned_abs)));
                }
                Err(error) if is_new => return Err(error),
                // The server has closed this one while it lay idle, and likely the others too.
                Err(_) => unpoisoned(self.idle.lock()).clear(),
            }
        }
    }

    fn take_idle(&self) -> Option<PgConnection> {
        let mut idle = unpoisoned(self.idle.lock());
        idle.retain(|(_, used)| used.elapsed() < KEEP_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }

    pub(super) fn put_back(&self, connection: PgConnection) {
        unpoisoned(self.idle.lock()).push((connection, Instant::now()));
    }

    /// Does the work in one transaction. After a failed statement the connection is dropped, which
    /// ends the transaction. If the statement only met a lock, the transaction is rolled back and
    /// the connection is kept.
    pub(super) async fn transact(&self, access: Access, work: Work) -> Stored<()> {
        let (share, begin, locking) = match access {
            Access::Read => (&self.reads, BEGIN_READ, Locking::None),
            Access::Draft | Access::Step => (&self.steps, BEGIN_WRITE, Locking::Run),
            Access::Claim => (&self.writes, BEGIN_WRITE, Locking::Skip),
            Access::Write => (&self.writes, BEGIN_WRITE, Locking::Wait),
        };
        let _turn = share.acquire().await;
        let (mut connection, now) = self.start(begin).await?;
        let now = now.ok_or_else(|| Damaged.because("it gave no time"))?;
        let mut tables = Sql::new(InTransaction {
            connection: &mut connection,
            locking,
            keeps_statements: self.is_direct,
            failure: None,
        });
        let succeeded = work(&mut tables, now).await;
        let mut written = tables.connection.failure.take().map_or(Ok(()), Err);
        if succeeded && written.is_ok() {
            written = tables.flush().await;
        }
        if written.as_ref().is_err_and(|error| !error.is_busy()) {
            return written;
        }
        let commits = succeeded && written.is_ok();
        let end = if commits { "COMMIT" } else { "ROLLBACK" };
        answered(sqlx::raw_sql(end).execute(&mut connection)).await?;
        self.put_back(connection);
        if commits && access != Access::Read {
            self.has_written.notify_one();
        }
        written
    }
}

/// PgBouncer refuses `extra_float_digits` unless it is told to ignore that, and the store has no floats.
fn own_options(options: &Options) -> PgConnectOptions {
    let options = options().extra_float_digits(None);
    match options.get_application_name() {
        Some(_) => options.disable_statement_logging(),
        None => (options.application_name("agent-core")).disable_statement_logging(),
    }
}

pub(super) async fn connect(options: &Options) -> Stored<PgConnection> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, own_options(options).connect()).await;
    let silent = |_| Unavailable.because(format_args!("no server answered in {CONNECT_TIMEOUT:?}"));
    connected.map_err(silent)?.map_err(|error| {
        let code = sqlstate(&error);
        let is_lasting = match (&error, &code) {
            (sqlx::Error::Tls(_) | sqlx::Error::Configuration(_), _) => true,
            // This is how rustls refuses a certificate.
            (sqlx::Error::Io(error), _) => error.kind() == std::io::ErrorKind::InvalidData,
            // These are the classes of a wrong role or password, a missing database and missing rights.
            (_, Some(code)) => ["28", "3D", "42"].iter().any(|it| code.starts_with(it)),
            _ => false,
        };
        let kind = if is_lasting { Unusable } else { Unavailable };
        let failure = kind.because(format_args!("cannot connect: {}", in_words(&error)));
        failure.with_sqlstate(code.as_deref())
    })
}
