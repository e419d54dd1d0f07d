//! Waiting for runs to change. However many wait in a process, one task asks the store for them all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::backend::{Call, RunKey, Seen, Stamp, Tail, Tailer};
use super::{POLL, Store};
use crate::vocabulary::sync::{BoxFuture, unpoisoned};

/// The shortest time between two reads of the store, even if its bell rings without a pause.
pub(super) const PACE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Watched(Mutex<State>);

#[derive(Default)]
struct State {
    /// The stamps that are waited on. Dropping a stamp's sender wakes all its waiters.
    stamps: HashMap<Stamp, watch::Sender<()>>,
    has_task: bool,
}

/// Reads a run from a store with tables. It waits for changes through the one task that watches all
/// this process's stamps.
struct ByStamp {
    store: Store,
    run: RunKey,
    stamp: Option<Stamp>,
}

impl Tailer for ByStamp {
    fn read(&mut self, seen: Seen) -> Call<'_, Tail> {
        Box::pin(async move {
            let extras = self.store.backend.extras_for("follow")?;
            let (tail, stamp) = extras.tail(self.run.clone(), seen).await?;
            self.stamp = Some(stamp);
            Ok(tail)
        })
    }

    fn changed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if let Some(stamp) = self.stamp {
                self.store.change_since(stamp).await;
            }
        })
    }
}

impl Store {
    pub(crate) fn tailer(&self, run: RunKey) -> Box<dyn Tailer> {
        self.backend.tailer(run.clone()).unwrap_or_else(|| {
            let (store, stamp) = (self.clone(), None);
            Box::new(ByStamp { store, run, stamp })
        })
    }

    /// Waits until the run may no longer be as it was at this stamp.
    pub(crate) async fn change_since(&self, stamp: Stamp) {
        let (mut outdated, needs_task) = {
            let mut state = unpoisoned(self.watched.0.lock());
            let outdated = state.stamps.entry(stamp).or_default().subscribe();
            (outdated, !std::mem::replace(&mut state.has_task, true))
        };
        if needs_task {
            let task = Task(Some(self.watched.clone()));
            self.runtime()
                .spawn(self.clone().watch(task).with_current_subscriber());
        }
        let _ = outdated.changed().await;
    }

    async fn watch(self, mut task: Task) {
        let Some(extras) = self.backend.extras() else {
            return;
        };
        let mut bell = extras.bell();
        while let Some(stamps) = task.awaited() {
            let began = Instant::now();
            bell.mark_unchanged();
            let outdated = extras.outdated(stamps.clone()).await;
            // If the store cannot be read, every waiter is woken, so that each meets the error in
            // its own read.
            for stamp in outdated.unwrap_or(stamps) {
                unpoisoned(self.watched.0.lock()).stamps.remove(&stamp);
            }
            // The pause grows with the query's time, so that watching very many runs leaves the
            // store most of its time for other work.
            sleep(PACE.max(began.elapsed() * 4).min(POLL)).await;
            let _ = timeout(POLL, bell.changed()).await;
        }
    }
}

/// Guards the watching task. If the task is dropped, as when its runtime ends, the guard wakes all
/// waiters, and the first to wait again starts a new task.
struct Task(Option<Arc<Watched>>);

impl Task {
    /// Gives the stamps that still have a waiter. If there are none, it marks the task as ended and
    /// gives `None`.
    fn awaited(&mut self) -> Option<Vec<Stamp>> {
        let watched = self.0.take()?;
        let mut state = unpoisoned(watched.0.lock());
        state.stamps.retain(|_, sender| !sender.is_closed());
        state.has_task = !state.stamps.is_empty();
        self.0 = state.has_task.then(|| watched.clone());
        (state.has_task).then(|| state.stamps.keys().copied().collect())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(watched) = &self.0 {
            *unpoisoned(watched.0.lock()) = State::default();
        }
    }
}
