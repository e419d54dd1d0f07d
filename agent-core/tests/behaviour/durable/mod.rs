//! Runs that outlive their process.

/// Runs each named `async fn(Store)` on every back end.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod in_memory {$(
            #[tokio::test(start_paused = true)]
            async fn $test() {
                super::$test(agent_core::Store::memory()).await
            }
        )*}
        mod on_sqlite {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                let store = agent_core::Store::sqlite(folder.path().join("runs.db"));
                super::$test(store.unwrap()).await
            }
        )*}
    };
}

mod approved;
mod crashes;
mod deploys;
mod erasing;
mod files;
mod following;
mod growth;
mod histories;
mod identity;
mod labels;
mod listing;
mod nesting;
#[cfg(all(feature = "cli", unix))]
mod operators;
mod outbox;
mod own_code;
#[cfg(feature = "hook-file")]
mod pages;
mod released;
mod repeats;
mod restarts;
mod sessions;
mod settling;
mod simulation;
mod stretches;
mod submissions;
mod suite;
mod workers;

use std::path::Path;

use agent_core::prelude::*;
use agent_core::{Progress, Store, StoreErrorKind};
use suite::*;

use crate::support::*;

/// The store that the processes which work in this folder share.
async fn shared_store(folder: &Path) -> Store {
    let store = Store::sqlite(folder.join("runs.db")).unwrap();
    store.lease(Duration::from_millis(1_500))
}

/// A process that is stopped inside a write would keep the file's lock.
fn between_writes(folder: &Path, stop: impl FnOnce()) {
    let lock = rusqlite::Connection::open(folder.join("runs.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    stop();
}

/// Fails a test that would otherwise hang.
async fn unless_stuck<T>(work: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(secs(120), work);
    limited.await.expect("it is stuck")
}

/// A worker, which stops when this is dropped.
fn working(desk: &Desk) -> impl Drop + use<> {
    let shutdown = CancellationToken::new();
    tokio::spawn(desk.work().until(shutdown.clone()));
    shutdown.drop_guard()
}
