//! A store in a schema of a Postgres database, which many machines can share.
//!
//! All its work is done on the library's own thread, so a tool that blocks the user's runtime never
//! does so inside one of its transactions.

mod bell;
mod connection;
pub(in crate::durable) mod schema;
mod server;
mod steps;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use connection::{InTransaction, answered, has_nul, sqlstate};
pub(crate) use schema::IfMissing;
pub(crate) use server::Options;
use server::Server;
use sqlx::PgConnection;
use steps::{Step, Writer};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

use super::rules::runs;
use super::sql::{Locking, Sql};
use super::{Access, Database, Work};
use crate::durable::store::StoreErrorKind::{Invalid, TooLarge, Unavailable};
use crate::durable::store::backend::{Call, RunKey, Stored};
use crate::durable::store::head::Head;
use crate::durable::store::request::{News, Write};
use crate::durable::store::{StoreError, own_runtime};
use crate::vocabulary::approval::Millis;

/// An entry of a Postgres index holds at most about 2,700 bytes, and must fit an agent's name
/// together with a key or a session's id.
const MAX_KEY_BYTES: usize = 1_000;

pub(crate) struct Postgres {
    server: Arc<Server>,
    /// The server and the database, with no password.
    address: String,
    identity: String,
    steps: mpsc::UnboundedSender<Step>,
    bell: watch::Sender<()>,
    _ringing: AbortOnDropHandle<Infallible>,
    /// The task that listens for notifications. It starts when somebody first asks for the bell.
    listening: OnceLock<AbortOnDropHandle<Infallible>>,
}

fn named(address: &str, error: &StoreError) -> StoreError {
    let named = error.kind().because(format_args!("{address}: {error}"));
    named.with_sqlstate(error.sqlstate())
}

/// Runs `work` on the library's own runtime. The work goes on if the caller is dropped, so no
/// connection is left in the middle of a request.
async fn on_own_thread<T: Send + 'static>(
    work: impl Future<Output = Stored<T>> + Send + 'static,
) -> Stored<T> {
    let done = own_runtime().spawn(work.with_current_subscriber()).await;
    done.map_err(|lost| Unavailable.because(lost))?
}

impl Postgres {
    pub(crate) async fn open(options: Options, if_missing: IfMissing) -> Stored<Self> {
        let given = options();
        let database = given.get_database().unwrap_or(given.get_username());
        let host = given.get_socket().map(|path| path.display().to_string());
        let host = host.unwrap_or_else(|| given.get_host().to_owned());
        let address = format!("Postgres at {host}:{}/{database}", given.get_port());
        let opening = on_own_thread(async move {
            let mut connection = server::connect(&options).await?;
            let opened = schema::open(&mut connection, if_missing).await?;
            let server = Server::new(options, opened.is_direct);
            server.put_back(connection);
            Ok((server, opened.identity))
        });
        let (server, identity) = opening.await.map_err(|error| named(&address, &error))?;
        let ((steps, waiting), bell) = (mpsc::unbounded_channel(), watch::Sender::new(()));
        own_runtime().spawn(Writer::new(server.clone()).serve(waiting));
        let ringing = own_runtime().spawn(bell::ring(server.clone(), bell.clone()));
        Ok(Self {
            server,
            address,
            identity,
            steps,
            bell,
            _ringing: AbortOnDropHandle::new(ringing),
            listening: OnceLock::new(),
        })
    }
}

impl Database for Postgres {
    fn transact(&self, access: Access, work: Work) -> Call<'_, ()> {
        let server = self.server.clone();
        Box::pin(async move {
            let done = on_own_thread(async move { server.transact(access, work).await });
            done.await.map_err(|error| named(&self.address, &error))
        })
    }

    fn step(&self, run: &RunKey, write: &Arc<Write>) -> Call<'_, Option<News>> {
        let (run, write, (done, outcome)) = (run.clone(), write.clone(), oneshot::channel());
        Box::pin(async move {
            if !write.keeps_run() {
                return Ok(None);
            }
            let _ = self.steps.send(Step { run, write, done });
            let outcome = outcome.await.unwrap_or(Ok(None));
            outcome.map_err(|error| named(&self.address, &error))
        })
    }

    fn check_fits(&self, head: &Head) -> Stored<()> {
        check_fits(head)
    }

    fn identity(&self) -> Option<&str> {
        Some(&self.identity)
    }

    fn bell(&self) -> watch::Receiver<()> {
        // Behind a pooler the store does not listen, since the pooler would leave the `LISTEN` on a
        // connection that it then gives to other clients.
        if self.server.is_direct {
            self.listening.get_or_init(|| {
                let listening = bell::listen(self.server.clone(), self.bell.clone());
                AbortOnDropHandle::new(own_runtime().spawn(listening))
            });
        }
        self.bell.subscribe()
    }

    fn describe(&self) -> String {
        self.address.clone()
    }
}

fn check_fits(head: &Head) -> Stored<()> {
    let labels = head.labels.iter().flat_map(|(name, value)| [name, value]);
    for name in [&head.agent, &head.key]
        .into_iter()
        .chain(&head.session)
        .chain(labels)
    {
        if name.contains('\0') {
            return Err(has_nul());
        }
        if name.len() > MAX_KEY_BYTES {
            return Err(TooLarge.because(format_args!(
                "on Postgres a key, a session's id or an agent's name has at most {MAX_KEY_BYTES} bytes"
            )));
        }
    }
    Ok(())
}

/// Submits a run over the user's connection, which must be to the store with this identity.
///
/// One statement writes the whole run, so the caller may be dropped at any point. Several
/// statements inside a savepoint would not be safe, since sqlx rolls the whole transaction back if
/// it is dropped while it makes the savepoint.
pub(in crate::durable) async fn submit_in(
    connection: &mut PgConnection,
    identity: &str,
    head: Head,
    input: String,
) -> Stored<()> {
    check_fits(&head)?;
    let now = time_in_transaction(connection, identity).await?;
    let mut tables = Sql::new(InTransaction {
        connection,
        locking: Locking::Wait,
        keeps_statements: false,
        failure: None,
    });
    runs::submit(&mut tables, head, &input, now).await
}

/// Gives the store's time, if the connection is in a transaction in the store's database.
async fn time_in_transaction(connection: &mut PgConnection, identity: &str) -> Stored<Millis> {
    // The server refuses a savepoint outside a transaction, so this shows whether the connection is
    // in one.
    const PROBE: &str = "SAVEPOINT agent_core; RELEASE agent_core; \
        SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'agent_core'";
    let elsewhere = || Invalid.because("the transaction is in another database than the store");
    match answered(sqlx::raw_sql(PROBE).fetch_all(&mut *connection)).await {
        Err(error) if error.sqlstate() == Some("25P01") => {
            return Err(Invalid.because(
                "`submit_in` needs a connection that is in a transaction; pass `&mut tx` from \
                 `pool.begin()`",
            ));
        }
        Ok(schemas) if schemas.is_empty() => return Err(elsewhere()),
        probed => probed?,
    };
    let found = sqlx::query_as("SELECT store, agent_core.now() FROM agent_core.format");
    let (store, now): (String, i64) =
        answered(found.persistent(false).fetch_one(connection)).await?;
    (store == identity)
        .then_some(now.unsigned_abs())
        .ok_or_else(elsewhere)
}

/// Whether the error is that there is no such table or schema.
pub(in crate::durable) fn is_missing(error: &sqlx::Error) -> bool {
    matches!(sqlstate(error).as_deref(), Some("42P01" | "3F000"))
}
