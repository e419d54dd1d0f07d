//! The failure that will end a run once its parallel work is over. It is held outside the futures
//! of that work, so that it is seen even if they are dropped.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Delivery;
use crate::run::exit::Failure;
use crate::vocabulary::sync::unpoisoned;

#[derive(Default)]
pub(super) struct HeldFailure {
    first: Mutex<Option<Failure>>,
    /// These tokens make `drain` wait a while for the `on_error` listeners, which a failing run has
    /// not started yet.
    drain_tokens: Mutex<Vec<TaskTrackerToken>>,
    is_work_over: AtomicBool,
}

impl Delivery {
    /// Holds the first failure, and suppresses any other. One stop is not listed once for each job
    /// that it ends.
    pub(crate) fn hold_failure(&self, failure: Failure) {
        let mut first = unpoisoned(self.held.first.lock());
        match &*first {
            None => {
                self.hold_drain();
                *first = Some(failure);
            }
            Some(first) if first.is_same_stop(&failure) => {}
            Some(_) => self.suppress(failure.into_suppressed()),
        }
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        unpoisoned(self.held.first.lock()).take()
    }

    /// Makes `drain` wait for this run, which is going to fail but has not started its `on_error`
    /// listeners yet.
    pub(crate) fn hold_drain(&self) {
        let tokens = self
            .with_callers()
            .map(|run| run.generation().background.token());
        *unpoisoned(self.held.drain_tokens.lock()) = tokens.collect();
    }

    /// Undoes `hold_drain`, once the `on_error` listeners have started or never will.
    pub(crate) fn release_drain(&self) {
        unpoisoned(self.held.drain_tokens.lock()).clear();
    }

    /// Says that the run's work is about to be dropped, with the nested runs that it polls.
    pub(crate) fn end_work(&self) {
        self.held.is_work_over.store(true, Ordering::Relaxed);
    }

    /// Hands on the failure of a run that was dropped. It ends the outer run too if that is being
    /// dropped, and is otherwise only suppressed there.
    pub(crate) fn pass_failure_up(&self, failure: Failure) {
        match self.outer() {
            Some(outer) if outer.held.is_work_over.load(Ordering::Relaxed) => {
                outer.hold_failure(failure);
            }
            Some(outer) => outer.suppress(failure.into_suppressed()),
            None => {}
        }
    }
}
