//! Sending events to subscribers and `on_event` listeners.
//!
//! Emitting never waits, so that a destructor can end what was started. The calls of async
//! listeners are queued, and the run waits for them before it starts anything new.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::time::{Instant, timeout_at};

use super::queues::{Queues, Worker};
use super::tasks::Phase;
use super::undelivered::{Entry, Undelivered};
use super::{Delivery, failure_of};
use crate::slots::handler::{Call, Handler, Reach};
use crate::vocabulary::event::{Event, EventKind, Payload};
use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// Emits an event. Its fields are evaluated only if somebody wants the kind.
macro_rules! emit {
    ($delivery:expr, $kind:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        if $delivery.wants($crate::vocabulary::event::EventKind::$kind) && !$delivery.is_silent() {
            $delivery.emit($crate::vocabulary::event::Payload::$kind { $($field $(: $value)?),* });
        }
    };
}

pub(crate) use emit;

#[derive(Default)]
pub(super) struct EventQueues {
    /// Only the outermost run's queues are used, so that nested runs' events stay in order with its
    /// own.
    queues: OnceLock<Arc<Queues>>,
    /// The calls for this run's events, and those of nested runs, that have not finished.
    undelivered: OnceLock<Arc<Undelivered>>,
    /// The run is replaying a step whose events it has emitted before, so `emit!` emits nothing.
    is_silent: AtomicBool,
}

/// Who is told that a listener failed.
#[derive(Clone, Copy)]
pub(super) enum Audience {
    Everyone,
    AllBut(Id),
    SubscribersOnly,
}

impl Audience {
    fn includes(self, listener: Id) -> bool {
        match self {
            Self::Everyone => true,
            Self::AllBut(failed) => listener != failed,
            Self::SubscribersOnly => false,
        }
    }

    /// If `listener` fails on hearing of another's failure, only subscribers are told. Otherwise
    /// two broken listeners would never stop.
    fn for_failure_of(self, listener: Id) -> Self {
        match self {
            Self::Everyone => Self::AllBut(listener),
            Self::AllBut(_) | Self::SubscribersOnly => Self::SubscribersOnly,
        }
    }
}

impl Delivery {
    pub(crate) fn wants(&self, kind: EventKind) -> bool {
        self.lineage.wants_event(kind)
    }

    pub(crate) fn emit(self: &Arc<Self>, payload: Payload) {
        self.emit_to(Audience::Everyone, Id::next(), payload);
    }

    pub(super) fn announce_failure(
        self: &Arc<Self>,
        listener: Name,
        message: String,
        to: Audience,
        failed_call: Id,
    ) {
        if self.wants(EventKind::ListenerFailed) {
            self.emit_to(
                to,
                failed_call,
                Payload::ListenerFailed { listener, message },
            );
        }
    }

    fn emit_to(self: &Arc<Self>, audience: Audience, due_since: Id, payload: Payload) {
        let event = Event {
            seq: None,
            run: self.lineage.info(),
            payload,
        };
        let all_slots = self.lineage.slots(Reach::Nested);
        for (place, slots) in all_slots.clone().enumerate() {
            // An agent may be nested in itself, and its subscribers must get the event only once.
            let mut inner = all_slots.clone().take(place);
            if !inner.any(|inner| Arc::ptr_eq(inner, slots)) {
                slots.publish(&event);
            }
        }
        self.tell_listeners(&event, audience, due_since);
    }

    fn tell_listeners(self: &Arc<Self>, event: &Event, audience: Audience, due_since: Id) {
        let mut listeners = self.lineage.listeners::<Event>(event.kind().as_str());
        listeners.retain(|listener| audience.includes(listener.id));
        if listeners.is_empty() {
            return;
        }
        let _in_flight = self.in_flight(Phase::of(event));
        // A listener's failure is an event too. Failures are reported, and workers started, only
        // after this event is in every queue, so that none can overtake it.
        let mut failures = Vec::new();
        let mut workers = Vec::new();
        for listener in &listeners {
            let place = Id::next();
            let Call::Sync(call) = &*listener.call else {
                let entry = Entry {
                    due_since,
                    call: place,
                };
                workers.extend(self.enqueue(listener, event, entry, audience));
                continue;
            };
            #[cfg(feature = "drill")]
            crate::run::probe::note_handler(&self.lineage, listener, event);
            if let Err(fault) = self.as_caller_of(listener).call_sync_handler(call, event) {
                failures.push((place, listener, fault));
            }
        }
        for (place, listener, fault) in failures {
            let audience = audience.for_failure_of(listener.id);
            self.report_at(place, failure_of(listener, fault), audience);
        }
        for worker in workers {
            drop(self.start(worker.run()));
        }
    }

    /// Queues a call of an async listener. Gives a worker for the caller to start, if the
    /// listener's queue has none.
    fn enqueue(
        self: &Arc<Self>,
        listener: &Arc<Handler<Event>>,
        event: &Event,
        entry: Entry,
        audience: Audience,
    ) -> Option<Worker> {
        let (id, listener) = (listener.id, listener.clone());
        let (delivery, event) = (self.clone(), event.clone());
        let call = self.track(Phase::of(&event), async move {
            let caller = delivery.as_caller_of(&listener);
            if let Err(fault) = caller.call_handler(&listener, &event).await {
                let audience = audience.for_failure_of(id);
                delivery.report_at(entry.call, failure_of(&listener, fault), audience);
            }
        });
        let add = |run: &Self| run.events.undelivered.get_or_init(Arc::default).add(entry);
        let undelivered: Vec<_> = self.outward().map(add).collect();
        let outermost = self.outward().last().unwrap_or(self);
        let queues = outermost.events.queues.get_or_init(Arc::default);
        queues.push(id, async move {
            call.await;
            drop(undelivered);
        })
    }

    /// The wait for async `on_event` listeners, if any has not had all of this run's events so far.
    pub(crate) fn undelivered_events(&self) -> Option<BoxFuture<'_, ()>> {
        let (undelivered, now) = (self.events.undelivered.get()?, Id::next());
        if !undelivered.has_any_before(now) {
            return None;
        }
        Some(Box::pin(undelivered.wait_for_those_before(now)))
    }

    pub(crate) fn set_silent(&self, is_silent: bool) {
        self.events.is_silent.store(is_silent, Ordering::Relaxed);
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.events.is_silent.load(Ordering::Relaxed)
    }

    pub(crate) async fn deliver_events(&self, deadline: Option<Instant>) {
        let Some(delivered) = self.undelivered_events() else {
            return;
        };
        match deadline {
            Some(deadline) => drop(timeout_at(deadline, delivered).await),
            None => delivered.await,
        }
    }
}
