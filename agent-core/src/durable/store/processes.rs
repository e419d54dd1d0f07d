//! Processes that take turns at one store and can crash, for drills and the durable simulations.
//!
//! Each process is a runtime of its own. A crash drops that runtime, so no task of the process goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Store;
use super::faults::{Fate, WriteKind, with_faults_by_kind};

/// A write whose fate is to be decided.
#[derive(Clone, Copy)]
pub struct NextWrite {
    /// The write's number, counted from 0 across all the processes.
    pub number: usize,
    pub kind: WriteKind,
}

/// What a process is given.
pub struct Process {
    /// The store, with this process's faults.
    pub store: Store,
    /// Cancelling this kills the process.
    pub crash: CancellationToken,
}

pub struct Processes {
    store: Store,
    writes: Arc<AtomicUsize>,
    /// When the latest process ended, by its own clock.
    ended: Option<Instant>,
}

impl Processes {
    pub fn at(store: &Store) -> Self {
        Self {
            store: store.clone(),
            writes: Arc::default(),
            ended: None,
        }
    }

    /// How many writes the processes have tried.
    pub fn writes(&self) -> usize {
        self.writes.load(Ordering::Relaxed)
    }

    /// Runs the next process to its end, and gives `None` if it crashed.
    pub fn run_next<T>(
        &mut self,
        runtime: Runtime,
        fate: impl Fn(NextWrite) -> Fate + Send + Sync + 'static,
        main: impl AsyncFnOnce(Process) -> T,
    ) -> Option<T> {
        let crash = CancellationToken::new();
        let (writes, dying) = (self.writes.clone(), crash.clone());
        let store = with_faults_by_kind(&self.store, move |kind| {
            if dying.is_cancelled() {
                return Fate::CrashBefore;
            }
            let number = writes.fetch_add(1, Ordering::Relaxed);
            let fate = fate(NextWrite { number, kind });
            if fate.is_crash() {
                dying.cancel();
            }
            fate
        });
        let process = Process {
            store,
            crash: crash.clone(),
        };
        runtime.block_on(async {
            // A paused clock starts anew in each runtime, and the store's must not go back.
            if let Some(ended) = self.ended {
                sleep_until(ended).await;
            }
            let exit = crash.run_until_cancelled(main(process)).await;
            self.ended = Some(Instant::now());
            exit
        })
    }
}
