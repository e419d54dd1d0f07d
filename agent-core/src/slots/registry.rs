//! The slots of one agent or one run, which can change at any time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock, Weak};

use super::bus::Queue;
use super::handler::Handler;
use super::interest::Interest;
use super::listeners::{KnownTools, Listeners, SLOT_COUNT, Stored, slot_bit};
use crate::vocabulary::event::Event;
use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

#[derive(Default)]
pub(crate) struct Slots {
    /// What anyone here wants, so that an unused slot or event costs one load.
    interest: AtomicU64,
    /// No user code runs under this lock, not even a closure's destructor.
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    /// For each slot, the attachments that use it, in the order that they were made.
    attachments: [BTreeMap<Id, Arc<Listeners>>; SLOT_COUNT],
    subscribers: BTreeMap<Id, Subscriber>,
    interest: Interest,
    observers: Vec<Weak<dyn Observer>>,
}

/// It is told when listeners that page through a sender are attached.
pub(crate) trait Observer: Send + Sync {
    fn senders_changed(&self);
}

struct Subscriber {
    queue: Arc<Queue>,
    kinds: u64,
}

impl Slots {
    pub(crate) fn wants(&self, bit: u64) -> bool {
        self.interest.load(Ordering::Acquire) & bit != 0
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = unpoisoned(self.state.write());
        let result = change(&mut state);
        self.interest
            .store(state.interest.mask(), Ordering::Release);
        result
    }

    pub(crate) fn attach(
        self: &Arc<Self>,
        listeners: Listeners,
        known: Option<Arc<KnownTools>>,
    ) -> Attached {
        let attached = Attached {
            slots: Arc::downgrade(self),
            id: Id::next(),
            known,
        };
        attached.replace(listeners);
        attached
    }

    /// Returns what the attachment held before, to be dropped outside the lock.
    fn replace(&self, attachment: Id, listeners: Listeners) -> Option<Arc<Listeners>> {
        let interest = listeners.interest();
        let listeners = Arc::new(listeners);
        let mut observers = Vec::new();
        let removed = self.change(|state| {
            if listeners.senders().next().is_some() {
                observers.clone_from(&state.observers);
            }
            let mut removed = None;
            for (index, slot) in state.attachments.iter_mut().enumerate() {
                removed = slot.remove(&attachment).or(removed);
                if interest & slot_bit(index) != 0 {
                    slot.insert(attachment, listeners.clone());
                }
            }
            if let Some(removed) = &removed {
                state.interest.remove(removed.interest());
            }
            state.interest.add(interest);
            removed
        });
        for observer in observers.iter().filter_map(Weak::upgrade) {
            observer.senders_changed();
        }
        removed
    }

    #[cfg(feature = "durable")]
    pub(crate) fn observe(&self, observer: Weak<dyn Observer>) {
        self.change(|state| {
            state.observers.retain(|it| it.strong_count() > 0);
            state.observers.push(observer);
        });
    }

    /// The senders that the listeners page through. One may come twice.
    #[cfg(feature = "durable")]
    pub(crate) fn senders(&self) -> Vec<crate::vocabulary::run_info::ContextValue> {
        let state = unpoisoned(self.state.read());
        let slots = [crate::AgentError::INDEX, Event::INDEX].map(|slot| &state.attachments[slot]);
        let attachments = slots.into_iter().flat_map(BTreeMap::values);
        attachments.flat_map(|it| it.senders()).collect()
    }

    /// Adds the slot's handlers that match `key` or an alias of it, as they stand now, to `found`.
    pub(crate) fn find<S: Stored>(
        &self,
        key: &str,
        aliases: &[Name],
        found: &mut Vec<Arc<Handler<S>>>,
    ) {
        let matches = |handler: &&Arc<Handler<S>>| {
            handler.matches(key) || aliases.iter().any(|alias| handler.matches(alias))
        };
        let state = unpoisoned(self.state.read());
        for listeners in state.attachments[S::INDEX].values() {
            let handlers = S::handlers(listeners).iter();
            found.extend(handlers.filter(matches).cloned());
        }
    }

    pub(super) fn subscribe(&self, id: Id, queue: Arc<Queue>, kinds: u64) {
        self.change(|state| {
            state.interest.add(kinds);
            state.subscribers.insert(id, Subscriber { queue, kinds });
        });
    }

    pub(super) fn set_kinds(&self, subscriber: Id, kinds: u64) {
        self.change(|state| {
            if let Some(subscriber) = state.subscribers.get_mut(&subscriber) {
                state.interest.remove(subscriber.kinds);
                state.interest.add(kinds);
                subscriber.kinds = kinds;
            }
        });
    }

    pub(super) fn unsubscribe(&self, subscriber: Id) {
        self.change(|state| {
            if let Some(subscriber) = state.subscribers.remove(&subscriber) {
                state.interest.remove(subscriber.kinds);
            }
        });
    }

    pub(crate) fn publish(&self, event: &Event) {
        for subscriber in unpoisoned(self.state.read()).subscribers.values() {
            subscriber.queue.push(event);
        }
    }

    /// Ends every subscriber's stream, once it has read what is queued.
    pub(crate) fn close(&self) {
        let subscribers = self.change(|state| {
            for subscriber in state.subscribers.values() {
                state.interest.remove(subscriber.kinds);
            }
            std::mem::take(&mut state.subscribers)
        });
        for subscriber in subscribers.values() {
            subscriber.queue.close();
        }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.close();
    }
}

/// A handle to what one `attach` call added. Dropping it leaves the listeners on.
pub struct Attached {
    slots: Weak<Slots>,
    id: Id,
    known: Option<Arc<KnownTools>>,
}

impl Attached {
    /// Removes the listeners. A call that has begun still finishes.
    pub fn detach(self) {
        self.replace(Listeners::new());
    }

    /// Swaps the listeners for others in one step, so that no run finds the slot without either.
    /// They keep their place in the order.
    pub fn replace(&self, listeners: impl Into<Listeners>) {
        let listeners = listeners.into();
        if let Some(known) = &self.known {
            listeners.warn_of_unknown_tools(known);
        }
        if let Some(slots) = self.slots.upgrade() {
            drop(slots.replace(self.id, listeners));
        }
    }

    /// Gives a guard that removes the listeners when it is dropped.
    pub fn scoped(self) -> AttachGuard {
        AttachGuard(self)
    }
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attached").finish_non_exhaustive()
    }
}

/// Keeps listeners attached for as long as it lives.
#[derive(Debug)]
#[must_use = "the listeners are removed when this is dropped"]
pub struct AttachGuard(Attached);

impl Drop for AttachGuard {
    fn drop(&mut self) {
        self.0.replace(Listeners::new());
    }
}
