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
        #[cfg(feature = "postgres")]
        mod on_postgres {$(
            #[tokio::test]
            #[ignore = "needs `scripts/postgres start`"]
            async fn $test() {
                let database = crate::durable::postgres::Database::new().await;
                super::$test(database.store().await).await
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
mod interventions;
mod labels;
mod listing;
mod mended;
mod messages;
mod nesting;
#[cfg(all(feature = "cli", unix))]
mod operators;
mod outbox;
mod own_code;
#[cfg(feature = "hook-file")]
mod pages;
#[cfg(feature = "postgres")]
mod postgres;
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

/// The store that the processes which work in this folder share. It is a file there, unless
/// `PROCESSES_ON_POSTGRES` is set.
async fn shared_store(folder: &Path) -> Store {
    #[cfg(feature = "postgres")]
    if std::env::var_os("PROCESSES_ON_POSTGRES").is_some() {
        let store = postgres::Database::of_folder(folder).await.store().await;
        return store.lease(Duration::from_millis(1_500));
    }
    let store = Store::sqlite(folder.join("runs.db")).unwrap();
    store.lease(Duration::from_millis(1_500))
}

/// A process that is stopped inside a write would keep the file's lock.
fn between_writes(folder: &Path, stop: impl FnOnce()) {
    let lock = rusqlite::Connection::open(folder.join("runs.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    stop();
}
