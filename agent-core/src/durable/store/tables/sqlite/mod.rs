//! A store in one SQLite file. A thread of its own does the transactions, and all that wait for it
//! at one time share a commit, and so a sync.

mod file;
mod queries;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::SystemTime;

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{Database, Work};
use crate::durable::store::backend::{Call, Stored};
use crate::durable::store::{StoreError, StoreErrorKind};
use crate::vocabulary::approval::millis;

/// Bounds how long one commit keeps other processes waiting.
const MAX_BATCH: usize = 512;

pub(crate) struct Sqlite {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
}

struct Job {
    writes: bool,
    work: Work,
    done: oneshot::Sender<Stored<()>>,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Stored<Self> {
        let named = |error: StoreError| {
            error
                .kind()
                .because(format_args!("{}: {error}", path.display()))
        };
        let connection = file::open(path).map_err(named)?;
        let (jobs, waiting) = mpsc::channel();
        let thread = std::thread::Builder::new().name("agent-core store".to_owned());
        thread
            .spawn(move || serve(&connection, &waiting))
            .map_err(|error| named(StoreErrorKind::Unavailable.because(error)))?;
        Ok(Self {
            path: path.to_owned(),
            jobs,
        })
    }
}

impl Database for Sqlite {
    fn transact(&self, writes: bool, work: Work) -> Call<'_, ()> {
        Box::pin(async move {
            let (done, outcome) = oneshot::channel();
            let _ = self.jobs.send(Job { writes, work, done });
            let outcome = outcome.await.unwrap_or_else(|_| {
                Err(StoreErrorKind::Unavailable.because("its thread has ended"))
            });
            outcome.map_err(|error| {
                error
                    .kind()
                    .because(format_args!("{}: {error}", self.path.display()))
            })
        })
    }

    fn describe(&self) -> String {
        self.path.display().to_string()
    }
}

fn serve(connection: &Connection, waiting: &mpsc::Receiver<Job>) {
    while let Ok(first) = waiting.recv() {
        let batch = [first]
            .into_iter()
            .chain(waiting.try_iter().take(MAX_BATCH));
        // Reads go first and apart, since they need no lock.
        let (writes, reads): (Vec<_>, Vec<_>) = batch.partition(|job| job.writes);
        for (jobs, begin) in [(reads, "BEGIN"), (writes, "BEGIN IMMEDIATE")] {
            if jobs.is_empty() {
                continue;
            }
            let (works, waiters): (Vec<_>, Vec<_>) =
                jobs.into_iter().map(|job| (job.work, job.done)).unzip();
            let committed = transact(connection, begin, works).map_err(failure);
            if !connection.is_autocommit() {
                let _ = connection.execute_batch("ROLLBACK");
            }
            for waiter in waiters {
                let _ = waiter.send(committed.clone());
            }
        }
    }
}

fn transact(connection: &Connection, begin: &str, works: Vec<Work>) -> rusqlite::Result<()> {
    let execute = |sql| connection.prepare_cached(sql)?.execute([]).map(drop);
    execute(begin)?;
    let now = millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let is_shared = works.len() > 1;
    for work in works {
        if is_shared {
            execute("SAVEPOINT work")?;
        }
        // A full disk may have undone the whole transaction. Then these fail, and so do all in it.
        match (work(&mut queries::Queries(connection), now), is_shared) {
            (true, true) => execute("RELEASE work")?,
            (false, true) => execute("ROLLBACK TO work").and_then(|()| execute("RELEASE work"))?,
            (true, false) => {}
            (false, false) => return Ok(()),
        }
    }
    execute("COMMIT")
}

/// Not a `From`, which would put rusqlite in the API.
fn failure(error: rusqlite::Error) -> StoreError {
    use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType};
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::NotADatabase) => {
            StoreErrorKind::Unusable.because("it is not an agent-core store")
        }
        _ if matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..)) => {
            StoreErrorKind::Damaged.because(error)
        }
        _ => StoreErrorKind::Unavailable.because(error),
    }
}
