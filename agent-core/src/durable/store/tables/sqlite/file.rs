//! Opening the file, making a new one a store, and keeping it no larger than it need be.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

use super::failure;
use super::upgrade::{LeftUnsettled, from_version_1};
use crate::durable::store::backend::Stored;
use crate::durable::store::error::StoreErrorKind::{Unavailable, Unusable};
use crate::vocabulary::ids::random_bytes;

/// Marks a file as a store. The number is "agnt" in ASCII.
const APPLICATION_ID: i64 = 0x6167_6e74;
const VERSION: i64 = 2;
pub(super) const SCHEMA: &str = include_str!("schema.sql");

/// How long a write waits for another process to release the file's lock.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_AGAIN: Duration = Duration::from_millis(1);

/// Bounds how long one step of shrinking the file keeps other writers waiting.
const FILE_PAGES_AT_ONCE: u32 = 1_000;

pub(super) fn open(path: &Path, left_unsettled: LeftUnsettled) -> Stored<Connection> {
    create(path).map_err(|error| Unavailable.because(error))?;
    // The path is made absolute, since SQLite gives names such as `:memory:` or `file:x` a special
    // meaning.
    let path = std::path::absolute(path).map_err(|error| Unavailable.because(error))?;
    let began = Instant::now();
    let connection = loop {
        let connection = connect(&path)?;
        match version(&connection)? {
            None => break make_store(connection, &path)?,
            Some(VERSION) => break connection,
            Some(_) if lock_out_others(&connection)? => upgrade(connection, left_unsettled)?,
            Some(_) if began.elapsed() > LOCK_WAIT => {
                return Err(Unavailable.because(
                    "an earlier release made it, and it cannot be upgraded while another process \
                     has it open; stop the processes of that release first",
                ));
            }
            // Two processes that both wait to upgrade the file would keep each other out, so each
            // closes it and pauses for a random time.
            Some(_) => {
                drop(connection);
                std::thread::sleep(LOCK_AGAIN * u32::from(random_bytes::<1>()[0] / 4));
            }
        }
    };
    // SQLite does not wait for a lock when it changes to WAL, so this loop does the waiting.
    let began = Instant::now();
    while let Err(error) = connection.execute_batch("PRAGMA journal_mode = WAL") {
        if !is_busy(&error) || began.elapsed() > LOCK_WAIT {
            return Err(failure(error));
        }
        std::thread::sleep(LOCK_AGAIN);
    }
    Ok(connection)
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy)
}

fn connect(path: &Path) -> Stored<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    #[allow(unused_mut, reason = "only some of rusqlite's releases need it")]
    let mut connection = Connection::open_with_flags(path, flags).map_err(failure)?;
    // SQLite's own busy handler backs off to 100 ms, and in such a pause a busy process takes the
    // lock again and again. This handler tries every millisecond.
    let wait: fn(i32) -> bool = |tries| {
        std::thread::sleep(LOCK_AGAIN);
        LOCK_AGAIN * tries.unsigned_abs() < LOCK_WAIT
    };
    connection.busy_handler(Some(wait)).map_err(failure)?;
    connection.set_prepared_statement_cache_capacity(96);
    // On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore `fullfsync`.
    let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON";
    connection.execute_batch(settings).map_err(failure)?;
    Ok(connection)
}

/// Creates the file if it is missing. An existing file is not opened here, since closing it would
/// drop this process's locks on it.
fn create(path: &Path) -> std::io::Result<()> {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Gives the file's format version, or `None` for an empty file. Fails if the file is anything but
/// a store that this release can read.
fn version(connection: &Connection) -> Stored<Option<i64>> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
        FROM pragma_application_id, pragma_user_version";
    let stamp = connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row));
    match stamp.map_err(failure)? {
        (0, 0, 0) => Ok(None),
        (APPLICATION_ID, version @ ..=VERSION, _) => Ok(Some(version)),
        (APPLICATION_ID, version, _) => Err(Unusable.because(format_args!(
            "it has format version {version}, and this release reads up to {VERSION}; \
             upgrade agent-core"
        ))),
        _ => Err(Unusable.because("it is a database, but not an agent-core store")),
    }
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn make_store(connection: Connection, path: &Path) -> Stored<Connection> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .map_err(|error| Unavailable.because(error))?;
    let execute = |sql: &str| connection.execute_batch(sql).map_err(failure);
    execute("PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE")?;
    // Another process may have made the store before this one got the lock.
    if version(&connection)?.is_none() {
        execute(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; {SCHEMA}"
        ))?;
        execute(&format!("PRAGMA user_version = {VERSION}"))?;
    }
    execute("COMMIT")?;
    Ok(connection)
}

/// Begins a transaction, and locks the file until the connection is closed. Gives false if another
/// connection has the file open. An upgrade must wait for that, since a running worker of the
/// earlier release would lose the results of its tools.
fn lock_out_others(connection: &Connection) -> Stored<bool> {
    connection.busy_timeout(Duration::ZERO).map_err(failure)?;
    match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE") {
        Ok(()) => Ok(true),
        Err(error) if is_busy(&error) => Ok(false),
        Err(error) => Err(failure(error)),
    }
}

fn upgrade(mut connection: Connection, left_unsettled: LeftUnsettled) -> Stored<()> {
    if version(&connection)? == Some(VERSION) {
        return Ok(());
    }
    // `VACUUM` rewrites the file. That lets it shrink later, and clears the bytes of what was
    // pruned from it before.
    let rewrite = "COMMIT; PRAGMA auto_vacuum = INCREMENTAL; VACUUM; BEGIN EXCLUSIVE";
    connection.execute_batch(rewrite).map_err(failure)?;
    connection = from_version_1(connection, left_unsettled)?;
    let commit = format!("PRAGMA user_version = {VERSION}; COMMIT");
    connection.execute_batch(&commit).map_err(failure)?;
    while reclaim_some(&connection)? {}
    Ok(())
}

/// Cuts some free pages off the file, and gives whether there may be more. When there are none, it
/// empties the write-ahead log, which has older copies of pages.
pub(super) fn reclaim_some(connection: &Connection) -> Stored<bool> {
    let mut freed = 0;
    let count = |_: &rusqlite::Row<'_>| {
        freed += 1;
        Ok(())
    };
    let vacuumed = connection.pragma(None, "incremental_vacuum", FILE_PAGES_AT_ONCE, count);
    vacuumed.map_err(failure)?;
    if freed == FILE_PAGES_AT_ONCE {
        return Ok(true);
    }
    let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    match is_busy.map_err(failure)? {
        false => Ok(false),
        true => Err(Unavailable.because(
            "the runs are removed, but another process is reading the file, so its write-ahead \
             log still has their bytes; erase again once that reader is done",
        )),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_commit_is_synced_through_the_drives_cache() {
        let folder = tempfile::tempdir().unwrap();
        let connection = super::open(&folder.path().join("runs.db"), |_, _| None).unwrap();
        let setting = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        assert_eq!(
            (setting("synchronous"), setting("fullfsync")),
            (Ok(2), Ok(1))
        );
    }
}
