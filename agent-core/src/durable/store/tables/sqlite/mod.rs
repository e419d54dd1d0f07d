//! A store in one SQLite file. One thread does all the transactions. Those that are waiting at the
//! same time share one commit, and so one sync to disk.

mod connection;
mod file;
mod upgrade;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use connection::failure;
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};
use upgrade::LeftUnsettled;

use super::sql::Sql;
use super::{Access, Database, Work, at_once};
use crate::durable::store::StoreError;
use crate::durable::store::StoreErrorKind::Unavailable;
use crate::durable::store::backend::{Call, Stored};
use crate::vocabulary::approval::millis_at;

/// Bounds how long one commit keeps other processes waiting.
const MAX_BATCH: usize = 512;

/// How often the thread checks whether another process has written. The check reads no page of the
/// file.
const LOOK_EVERY: Duration = Duration::from_millis(10);

pub(crate) struct Sqlite {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    bell: watch::Sender<()>,
}

type Done<T> = oneshot::Sender<Stored<T>>;

enum Job {
    Transact(Access, Work, Done<()>),
    /// Gives one batch of free pages back to the system, and answers whether there may be more.
    Reclaim(Done<bool>),
}

fn named(path: &Path, error: &StoreError) -> StoreError {
    (error.kind()).because(format_args!("{}: {error}", path.display()))
}

impl Sqlite {
    pub(crate) fn open(path: &Path, left_unsettled: LeftUnsettled) -> Stored<Self> {
        let connection = file::open(path, left_unsettled).map_err(|error| named(path, &error))?;
        let ((jobs, waiting), bell) = (mpsc::channel(), watch::Sender::new(()));
        let server = Server {
            tables: Sql::new(connection),
            bell: bell.clone(),
            looked: (Instant::now(), None),
            is_syncing: true,
        };
        let thread = std::thread::Builder::new().name("agent-core store".to_owned());
        let spawned = thread.spawn(move || server.serve(&waiting));
        spawned.map_err(|error| named(path, &Unavailable.because(error)))?;
        Ok(Self {
            path: path.to_owned(),
            jobs,
            bell,
        })
    }

    async fn ask<T>(&self, job: impl FnOnce(Done<T>) -> Job) -> Stored<T> {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(job(done));
        let ended = |_| Err(Unavailable.because("its thread has ended"));
        let outcome = outcome.await.unwrap_or_else(ended);
        outcome.map_err(|error| named(&self.path, &error))
    }
}

impl Database for Sqlite {
    fn transact(&self, access: Access, work: Work) -> Call<'_, ()> {
        Box::pin(self.ask(move |done| Job::Transact(access, work, done)))
    }

    fn reclaim(&self) -> Call<'_, ()> {
        Box::pin(async move {
            let mut began = Instant::now();
            while self.ask(Job::Reclaim).await? {
                // Pausing for as long as the step took leaves the file to other processes half of
                // the time.
                tokio::time::sleep(began.elapsed()).await;
                began = Instant::now();
            }
            Ok(())
        })
    }

    fn bell(&self) -> watch::Receiver<()> {
        self.bell.subscribe()
    }

    fn describe(&self) -> String {
        self.path.display().to_string()
    }
}

struct Server {
    tables: Sql<Connection>,
    bell: watch::Sender<()>,
    /// When the thread last read `data_version`, and what it read. Another connection's commit
    /// changes that value.
    looked: (Instant, Option<i64>),
    is_syncing: bool,
}

impl Server {
    fn serve(mut self, waiting: &mpsc::Receiver<Job>) {
        loop {
            // While nobody listens to the bell, the thread sleeps until its next job. A new
            // listener always reads the store after it subscribes, and that job wakes the thread.
            let first = match self.bell.is_closed() {
                false => waiting.recv_timeout(LOOK_EVERY),
                true => waiting.recv().map_err(RecvTimeoutError::from),
            };
            match first {
                Ok(first) => {
                    let rest = waiting.try_iter().take(MAX_BATCH);
                    self.do_batch([first].into_iter().chain(rest));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.looked.0.elapsed() >= LOOK_EVERY {
                self.look_for_other_writers();
            }
        }
    }

    fn look_for_other_writers(&mut self) {
        let statement = self.tables.connection.prepare_cached("PRAGMA data_version");
        let version = statement.and_then(|mut it| it.query_row([], |row| row.get(0)));
        let (_, last) = std::mem::replace(&mut self.looked, (Instant::now(), version.ok()));
        if last != self.looked.1 {
            self.bell.send_replace(());
        }
    }

    fn do_batch(&mut self, jobs: impl Iterator<Item = Job>) {
        let (mut reads, mut writes, mut reclaims) = (Vec::new(), Vec::new(), Vec::new());
        let mut of_writes = Access::Draft;
        for job in jobs {
            match job {
                Job::Transact(Access::Read, work, done) => reads.push((work, done)),
                Job::Transact(access, work, done) => {
                    of_writes = of_writes.max(access);
                    writes.push((work, done));
                }
                Job::Reclaim(done) => reclaims.push(done),
            }
        }
        // Reads go first, in a transaction of their own, since they need no write lock.
        for (access, jobs) in [(Access::Read, reads), (of_writes, writes)] {
            if jobs.is_empty() {
                continue;
            }
            let (works, waiters): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            let committed = self.transact(access, works);
            for waiter in waiters {
                let _ = waiter.send(committed.clone());
            }
        }
        for done in reclaims {
            let _ = done.send(file::reclaim_some(&self.tables.connection));
        }
    }

    fn transact(&mut self, access: Access, works: Vec<Work>) -> Stored<()> {
        if access != Access::Read {
            self.set_syncing(access > Access::Draft)?;
        }
        let committed = self.commit(access, works);
        if !self.tables.connection.is_autocommit() {
            let _ = self.execute("ROLLBACK");
        }
        if access != Access::Read {
            self.bell.send_replace(());
        }
        committed
    }

    fn commit(&mut self, access: Access, works: Vec<Work>) -> Stored<()> {
        self.execute(match access {
            Access::Read => "BEGIN",
            _ => "BEGIN IMMEDIATE",
        })?;
        let (now, is_shared) = (millis_at(SystemTime::now()), works.len() > 1);
        for work in works {
            if is_shared {
                self.execute("SAVEPOINT work")?;
            }
            // A full disk may have rolled back the whole transaction. The statements that follow
            // then fail, and every work in the batch gets that error.
            if at_once(work(&mut self.tables, now)) == Some(true) {
                at_once(self.tables.flush()).transpose()?;
            } else {
                self.tables.discard_unsent();
                if !is_shared {
                    return Ok(());
                }
                self.execute("ROLLBACK TO work")?;
            }
            if is_shared {
                self.execute("RELEASE work")?;
            }
        }
        self.execute("COMMIT")
    }

    fn execute(&self, sql: &str) -> Stored<()> {
        let statement = self.tables.connection.prepare_cached(sql);
        let executed = statement.and_then(|mut statement| statement.execute([]));
        executed.map(drop).map_err(failure)
    }

    /// Sets whether commits wait for the disk. A commit that does not wait can be lost, but cannot
    /// damage the file.
    fn set_syncing(&mut self, syncs: bool) -> Stored<()> {
        if self.is_syncing != syncs {
            let (connection, level) = (
                &self.tables.connection,
                if syncs { "FULL" } else { "NORMAL" },
            );
            let set = connection.pragma_update(None, "synchronous", level);
            set.map_err(failure)?;
            self.is_syncing = syncs;
        }
        Ok(())
    }
}
