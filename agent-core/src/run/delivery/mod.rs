//! Events and listeners: their order, their failures, and their finishing when the run does not.
//!
//! A listener that has to wait goes on in a task of its own. So a run that is dropped, or is not
//! being polled, holds up no listener, nor any other run that shares one.

#[cfg(any(feature = "durable", feature = "hook-file", feature = "journal"))]
pub(crate) mod background;
mod deadline;
mod drain;
mod events;
mod held;
mod listeners;
mod progress;
mod queues;
mod stream;
mod suppressed;
mod tasks;
mod undelivered;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use deadline::NestedPages;
pub(crate) use drain::Drain;
use events::EventQueues;
pub(crate) use events::emit;
use held::HeldFailure;
use progress::Executions;
use stream::Stream;
pub(super) use stream::StreamHolds;
use suppressed::SuppressedList;
pub(super) use tasks::Task;
use tasks::Tasks;

use super::guard::Caller;
use super::lineage::{Lineage, Role};
use super::spans::Trace;
use crate::slots::handler::{Handler, Slot};
use crate::slots::registry::Slots;
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::unpoisoned;

/// The longest that other listeners can keep an event or an error from a listener. For an error,
/// the time counts across all the agents that it passes through. The promise is 5 s, and the
/// difference allows for a busy runtime.
const LONGEST_DELAY: Duration = Duration::from_millis(4500);

pub(crate) struct Delivery {
    lineage: Arc<Lineage>,
    /// The delivery of the run whose code started this run, even if that code was a listener or a
    /// hook.
    caller: Option<Arc<Delivery>>,
    events: EventQueues,
    executions: Executions,
    stream: Stream,
    tasks: Tasks,
    nested_pages: NestedPages,
    held: HeldFailure,
    suppressed: Mutex<SuppressedList>,
}

impl Delivery {
    /// Opens a run's delivery. The run must keep the `StreamHolds` for as long as it lives. The
    /// streams that subscribe to `streamed` end when the run and its listeners have finished.
    pub(super) fn open(
        lineage: Arc<Lineage>,
        caller: Option<Arc<Self>>,
        trace: Trace,
        streamed: Option<&Arc<Slots>>,
    ) -> (Arc<Self>, StreamHolds) {
        let mut holds = StreamHolds::default();
        if let Some(outer) = &caller
            && lineage.outer().is_some()
        {
            for outer in outer.outward() {
                holds.share(&outer.stream);
            }
        }
        let stream = streamed.map(|slots| holds.open(slots));
        let delivery = Self {
            events: EventQueues::default(),
            executions: Executions::default(),
            stream: stream.unwrap_or_default(),
            tasks: Tasks::new(trace),
            nested_pages: NestedPages::default(),
            held: HeldFailure::default(),
            suppressed: Mutex::default(),
            lineage,
            caller,
        };
        (Arc::new(delivery), holds)
    }

    /// Lets the run's stream end with its listeners, though a run that it spawned goes on.
    pub(super) fn leave_nested_runs(&self) {
        self.stream.leave_nested_runs();
    }

    pub(super) fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }

    /// The delivery of the run that this one is nested in.
    fn outer(&self) -> Option<&Self> {
        self.lineage.outer().and(self.caller.as_deref())
    }

    /// This delivery and those of the runs that this run is nested in, from the inside out.
    fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |delivery| delivery.outer())
    }

    /// This delivery and those of all the run's callers, from the inside out. Unlike `outward`, it
    /// goes on past a listener or a hook.
    fn with_callers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |delivery| delivery.caller.as_deref())
    }

    fn as_caller_of<S: Slot>(self: &Arc<Self>, listener: &Handler<S>) -> Caller {
        Caller {
            role: Role::Listener(listener.id),
            delivery: self.clone(),
            nest: None,
        }
    }
}

/// Failures that do not end the run.
impl Delivery {
    /// Keeps a failure for `suppressed()`, without announcing it.
    pub(super) fn suppress(&self, failure: Suppressed) {
        self.suppress_at(Id::next(), failure);
    }

    /// Keeps the failures that came with a nested run's error, ahead of this run's own.
    pub(super) fn inherit_suppressed(&self, failures: Vec<Suppressed>) {
        for failure in failures {
            self.suppress_at(Id::FIRST, failure);
        }
    }

    /// If this run has ended, the failure goes to the nearest outer run that has not.
    fn suppress_at(&self, place: Id, failure: Suppressed) {
        for delivery in self.outward() {
            let mut list = unpoisoned(delivery.suppressed.lock());
            if !list.is_closed() {
                return list.add(place, failure);
            }
        }
    }

    /// Keeps a failure, and announces it with a warning and a `listener_failed` event (P2).
    pub(super) fn report(self: &Arc<Self>, failure: Suppressed) {
        self.report_at(Id::next(), failure, events::Audience::Everyone);
    }

    /// Reports the failure of a recovery handler or a fail-open hook, as `report` does.
    pub(super) fn report_handler<S: Slot>(self: &Arc<Self>, handler: &Handler<S>, fault: Fault) {
        self.report(failure_of(handler, fault));
    }

    fn report_at(self: &Arc<Self>, place: Id, failure: Suppressed, audience: events::Audience) {
        let ids = self.lineage.ids();
        tracing::warn!(agent = &*ids.agent, run_id = &*ids.run_id, "{failure}");
        let (listener, message) = (failure.who.clone(), failure.fault.to_string());
        self.suppress_at(place, failure);
        self.announce_failure(listener, message, audience, place);
    }

    pub(super) fn suppressed_so_far(&self) -> Vec<Suppressed> {
        unpoisoned(self.suppressed.lock()).to_vec()
    }

    /// Ends the list and gives it.
    pub(crate) fn close_suppressed(&self) -> Vec<Suppressed> {
        unpoisoned(self.suppressed.lock()).close()
    }

    /// Closes and gives the list of suppressed failures, and copies them to the outer run. It is
    /// for a run that has no error to carry them there.
    pub(super) fn pass_suppressed_up(&self) -> Vec<Suppressed> {
        let failures = self.close_suppressed();
        for failure in &failures {
            self.suppress(failure.clone());
        }
        failures
    }
}

fn failure_of<S: Slot>(handler: &Handler<S>, fault: Fault) -> Suppressed {
    Suppressed {
        handler: Some(handler.id),
        ..Suppressed::new(&handler.name, fault)
    }
}
