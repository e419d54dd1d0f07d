//! What `Agent::drain` waits for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::tasks::closed_tracker;
use crate::run::guard::Caller;
use crate::run::lineage::Role;
use crate::vocabulary::sync::unpoisoned;

/// How long `drain` waits for work in the background, once the listeners have finished.
const BACKGROUND_WAIT: Duration = Duration::from_secs(30);

/// Counts what is in flight for one agent's runs.
///
/// A busy agent may never have nothing. So each drain starts a new generation for later runs, and
/// waits only for the earlier ones.
#[derive(Default)]
pub(crate) struct Drain(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    current: Option<Arc<Generation>>,
    /// An earlier generation lives for as long as a run or its work holds it.
    earlier: Vec<Weak<Generation>>,
}

/// The runs between one drain and the next.
pub(super) struct Generation {
    pub(super) listeners: TaskTracker,
    /// What listeners have left to go on by itself, such as a page that is being tried again.
    pub(super) background: TaskTracker,
    /// How many drains are waiting for the background work. While there are any, that work should
    /// skip its delays.
    pub(super) hurry: watch::Sender<usize>,
    is_retired: AtomicBool,
}

impl Generation {
    /// Whether a drain has begun to wait for it.
    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }
}

impl Drain {
    /// The generation of a run that is about to call its first listener.
    pub(super) fn generation(&self) -> Arc<Generation> {
        let new = || {
            Arc::new(Generation {
                listeners: closed_tracker(),
                background: closed_tracker(),
                hurry: watch::Sender::new(0),
                is_retired: AtomicBool::new(false),
            })
        };
        unpoisoned(self.0.lock())
            .current
            .get_or_insert_with(new)
            .clone()
    }

    /// Gives a guard for which later drains wait, as they do for other work in the background.
    #[cfg(feature = "durable")]
    pub(crate) fn hold(&self) -> impl Send + Sync + use<> {
        let generation = self.generation();
        (generation.background.token(), generation)
    }

    /// Gives a guard as `hold` does, but the drains that have already begun wait for it too.
    #[cfg(feature = "durable")]
    pub(crate) fn hold_every(&self) -> impl Send + Sync + use<> {
        // A drain waits for all earlier generations, so the oldest is common to them all.
        let oldest = (unpoisoned(self.0.lock()).earlier.iter()).find_map(Weak::upgrade);
        let generation = oldest.unwrap_or_else(|| self.generation());
        (generation.background.token(), generation)
    }

    /// Waits for the listeners, and then for at most `BACKGROUND_WAIT` for the background work.
    /// Gives the number of tasks that are still unfinished.
    pub(crate) async fn wait(&self) -> usize {
        let Some(generations) = self.retire_current() else {
            return 0;
        };
        wait_for_listeners(&generations).await;
        finish_within(&generations, BACKGROUND_WAIT).await
    }

    /// Waits for at most `time` in all. Gives the number of tasks that are still unfinished, calls
    /// of listeners included.
    pub(crate) async fn wait_within(&self, time: Duration) -> usize {
        let Some(generations) = self.retire_current() else {
            return 0;
        };
        // The listeners get only half of the time first, so that a hung one still leaves the
        // background work time to finish.
        let start = Instant::now();
        let _ = timeout(time / 2, wait_for_listeners(&generations)).await;
        finish_within(&generations, time.saturating_sub(start.elapsed())).await
    }

    /// Retires the current generation, and gives all those that are still held. Gives `None` if the
    /// caller is a listener that this drain would wait for.
    fn retire_current(&self) -> Option<Vec<Arc<Generation>>> {
        if self.is_awaited_by_own_listener() {
            return None;
        }
        let mut generations = unpoisoned(self.0.lock());
        if let Some(current) = generations.current.take() {
            current.is_retired.store(true, Ordering::Relaxed);
            generations.earlier.push(Arc::downgrade(&current));
        }
        generations
            .earlier
            .retain(|generation| generation.strong_count() > 0);
        Some(
            generations
                .earlier
                .iter()
                .filter_map(Weak::upgrade)
                .collect(),
        )
    }

    /// Whether the caller is a listener that this drain waits for, and so would wait for itself.
    fn is_awaited_by_own_listener(&self) -> bool {
        let Some(caller) = Caller::current() else {
            return false;
        };
        let mut runs = caller.delivery.with_callers();
        matches!(caller.role, Role::Listener(_))
            && runs.any(|run| std::ptr::eq(&*run.lineage.agent().drain, self))
    }
}

async fn wait_for_listeners(generations: &[Arc<Generation>]) {
    let trackers: Vec<_> = generations
        .iter()
        .map(|generation| &generation.listeners)
        .collect();
    wait_until_empty(&trackers).await;
}

async fn finish_within(generations: &[Arc<Generation>], time: Duration) -> usize {
    let _hurry = Hurry::of(generations);
    let trackers: Vec<_> = generations
        .iter()
        .flat_map(|generation| [&generation.listeners, &generation.background])
        .collect();
    match timeout(time, wait_until_empty(&trackers)).await {
        Ok(()) => 0,
        Err(_) => trackers.into_iter().map(TaskTracker::len).sum(),
    }
}

struct Hurry<'a>(&'a [Arc<Generation>]);

impl<'a> Hurry<'a> {
    fn of(generations: &'a [Arc<Generation>]) -> Self {
        for generation in generations {
            generation.hurry.send_modify(|drains| *drains += 1);
        }
        Self(generations)
    }
}

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        for generation in self.0 {
            generation.hurry.send_modify(|drains| *drains -= 1);
        }
    }
}

/// Waits until all the trackers are empty. Work can pass from one tracker to another, so all of
/// them are checked again after each wait.
async fn wait_until_empty(trackers: &[&TaskTracker]) {
    while let Some(busy) = trackers.iter().find(|tracker| !tracker.is_empty()) {
        busy.wait().await;
    }
}
