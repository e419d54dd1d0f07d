//! Opening the file, and making a new one a store.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::failure;
use crate::durable::store::backend::Stored;
use crate::durable::store::error::StoreErrorKind::{Unavailable, Unusable};

/// "agnt"
const APPLICATION_ID: i64 = 0x6167_6e74;
const VERSION: i64 = 1;
/// How long a write waits for another process's.
const LOCK_WAIT: Duration = Duration::from_secs(5);

const SCHEMA: &str = "
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL,
        run_id TEXT NOT NULL UNIQUE, session TEXT, state TEXT NOT NULL, since INTEGER NOT NULL,
        due_at INTEGER, head TEXT NOT NULL, UNIQUE (agent, key));
    CREATE INDEX due_runs ON runs (agent, due_at) WHERE due_at IS NOT NULL;
    CREATE INDEX runs_by_state ON runs (state);
    CREATE INDEX runs_by_session ON runs (agent, session) WHERE session IS NOT NULL;
    CREATE TABLE inputs (run INTEGER PRIMARY KEY, input TEXT NOT NULL);
    CREATE TABLE commits (number INTEGER PRIMARY KEY, run INTEGER NOT NULL, records TEXT NOT NULL);
    CREATE INDEX commits_by_run ON commits (run);
    CREATE TABLE sessions (agent TEXT, id TEXT, session TEXT NOT NULL, PRIMARY KEY (agent, id));
    CREATE TABLE pages (
        outbox TEXT, id TEXT, stored_at INTEGER NOT NULL, due_at INTEGER, is_sent INTEGER NOT NULL,
        page TEXT NOT NULL, PRIMARY KEY (outbox, id));
    CREATE INDEX due_pages ON pages (outbox, due_at) WHERE due_at IS NOT NULL;";

pub(super) fn open(path: &Path) -> Stored<Connection> {
    create(path).map_err(|error| Unavailable.because(error))?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite reads a relative path such as `:memory:` or `file:x` as something else.
    let path = std::path::absolute(path).map_err(|error| Unavailable.because(error))?;
    let mut connection = Connection::open_with_flags(&path, flags).map_err(failure)?;
    connection.busy_timeout(LOCK_WAIT).map_err(failure)?;
    // On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore this.
    connection
        .pragma_update(None, "fullfsync", true)
        .map_err(failure)?;
    connection.set_prepared_statement_cache_capacity(32);
    if is_empty(&connection)? {
        #[cfg(unix)]
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .map_err(|error| Unavailable.because(error))?;
        let transaction = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(failure)?;
        // Another process may have got there first.
        if is_empty(&transaction)? {
            let stamp = format!(
                "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
            );
            transaction
                .execute_batch(&(stamp + SCHEMA))
                .map_err(failure)?;
        }
        transaction.commit().map_err(failure)?;
    }
    // The change to WAL does not wait for a lock by itself.
    let start = Instant::now();
    while let Err(error) =
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    {
        if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy)
            || start.elapsed() > LOCK_WAIT
        {
            return Err(failure(error));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(connection)
}

/// An existing file is not opened here, since closing it would drop this process's locks on it.
fn create(path: &Path) -> std::io::Result<()> {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Fails unless it is empty, or is a store that this release can read.
fn is_empty(connection: &Connection) -> Stored<bool> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
        FROM pragma_application_id, pragma_user_version";
    let stamp = connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row));
    match stamp.map_err(failure)? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, ..=VERSION, _) => Ok(false),
        (APPLICATION_ID, version, _) => Err(Unusable.because(format_args!(
            "it has format version {version}, and this release reads up to {VERSION}; \
             upgrade agent-core"
        ))),
        _ => Err(Unusable.because("it is a database, but not an agent-core store")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_commit_is_synced_through_the_drives_cache() {
        let folder = tempfile::tempdir().unwrap();
        let connection = super::open(&folder.path().join("runs.db")).unwrap();
        let setting = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        assert_eq!(
            (setting("synchronous"), setting("fullfsync")),
            (Ok(2), Ok(1))
        );
    }
}
