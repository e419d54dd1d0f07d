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
/// A busy agent may never have nothing. So each drain starts a new cohort for later runs, and
/// waits only for the earlier ones.
#[derive(Default)]
pub(crate) struct Drain(Mutex<Cohorts>);

#[derive(Default)]
struct Cohorts {
    current: Option<Arc<Cohort>>,
    /// Each lives for as long as a run counts on it.
    earlier: Vec<Weak<Cohort>>,
}

/// The runs between one drain and the next.
pub(super) struct Cohort {
    pub(super) listeners: TaskTracker,
    /// What listeners have left to go on by itself, such as a page that is being tried again.
    pub(super) background: TaskTracker,
    /// How many drains are waiting for the background, which should then put nothing off.
    pub(super) hurry: watch::Sender<usize>,
    is_retired: AtomicBool,
}

impl Cohort {
    /// Whether a drain has begun to wait for it.
    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }
}

impl Drain {
    /// The cohort of a run that is about to call its first listener.
    pub(super) fn cohort(&self) -> Arc<Cohort> {
        let new = || {
            Arc::new(Cohort {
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

    /// While it lives, drains wait for it as for a page that is being tried again.
    #[cfg(feature = "durable")]
    pub(crate) fn hold(&self) -> impl Send + Sync + use<> {
        let cohort = self.cohort();
        (cohort.background.token(), cohort)
    }

    /// Gives the number of things that are left in the background.
    pub(crate) async fn wait(&self) -> usize {
        let Some(cohorts) = self.retire_current() else {
            return 0;
        };
        wait_for_listeners(&cohorts).await;
        finish_within(&cohorts, BACKGROUND_WAIT).await
    }

    /// Gives the number of things that are left, calls of listeners included.
    pub(crate) async fn wait_within(&self, time: Duration) -> usize {
        let Some(cohorts) = self.retire_current() else {
            return 0;
        };
        // A hung listener must leave the background some time to hurry in.
        let start = Instant::now();
        let _ = timeout(time / 2, wait_for_listeners(&cohorts)).await;
        finish_within(&cohorts, time.saturating_sub(start.elapsed())).await
    }

    /// Gives all the cohorts that runs still count on, unless the caller is one of their listeners.
    fn retire_current(&self) -> Option<Vec<Arc<Cohort>>> {
        if self.is_awaited_by_own_listener() {
            return None;
        }
        let mut cohorts = unpoisoned(self.0.lock());
        if let Some(current) = cohorts.current.take() {
            current.is_retired.store(true, Ordering::Relaxed);
            cohorts.earlier.push(Arc::downgrade(&current));
        }
        cohorts.earlier.retain(|cohort| cohort.strong_count() > 0);
        Some(cohorts.earlier.iter().filter_map(Weak::upgrade).collect())
    }

    /// Such a listener would wait for itself.
    fn is_awaited_by_own_listener(&self) -> bool {
        let Some(caller) = Caller::current() else {
            return false;
        };
        let mut runs = caller.delivery.with_callers();
        matches!(caller.role, Role::Listener(_))
            && runs.any(|run| std::ptr::eq(&*run.lineage.agent().drain, self))
    }
}

async fn wait_for_listeners(cohorts: &[Arc<Cohort>]) {
    let trackers: Vec<_> = cohorts.iter().map(|cohort| &cohort.listeners).collect();
    wait_until_empty(&trackers).await;
}

async fn finish_within(cohorts: &[Arc<Cohort>], time: Duration) -> usize {
    let _hurry = Hurry::of(cohorts);
    let trackers: Vec<_> = cohorts
        .iter()
        .flat_map(|cohort| [&cohort.listeners, &cohort.background])
        .collect();
    match timeout(time, wait_until_empty(&trackers)).await {
        Ok(()) => 0,
        Err(_) => trackers.into_iter().map(TaskTracker::len).sum(),
    }
}

struct Hurry<'a>(&'a [Arc<Cohort>]);

impl<'a> Hurry<'a> {
    fn of(cohorts: &'a [Arc<Cohort>]) -> Self {
        for cohort in cohorts {
            cohort.hurry.send_modify(|drains| *drains += 1);
        }
        Self(cohorts)
    }
}

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        for cohort in self.0 {
            cohort.hurry.send_modify(|drains| *drains -= 1);
        }
    }
}

/// Work passes from one tracker to another, so after each wait all are looked at again.
async fn wait_until_empty(trackers: &[&TaskTracker]) {
    while let Some(busy) = trackers.iter().find(|tracker| !tracker.is_empty()) {
        busy.wait().await;
    }
}
