//! Keeping a run that may be killing its workers apart from the other runs of the process.

use std::sync::{Arc, Mutex};

use crate::durable::store::Store;
use crate::run::current_run;
use crate::vocabulary::sync::unpoisoned;

/// A stretch's hold on its store's isolation lock. The run has it in its context.
#[derive(Clone)]
pub(in crate::durable) struct Seat(Arc<Mutex<Option<Box<dyn Send + Sync>>>>);

impl Seat {
    pub(super) async fn take(store: &Store, is_alone: bool) -> Self {
        let lock = store.isolation.clone();
        let guard: Box<dyn Send + Sync> = match is_alone {
            true => Box::new(lock.write_owned().await),
            false => Box::new(lock.read_owned().await),
        };
        Self(Arc::new(Mutex::new(Some(guard))))
    }

    fn give_up(&self) {
        drop(unpoisoned(self.0.lock()).take());
    }

    /// A run whose own code turns to another durable run may wait for it. That one could never get
    /// its seat while this one keeps its own.
    pub(in crate::durable) fn give_up_current() {
        if let Some((run, _)) = current_run()
            && let Some(seat) = run.context.get::<Self>()
        {
            seat.give_up();
        }
    }
}

/// Gives the seat up at the end of the stretch, although a spawned run may keep the context.
pub(super) struct Seated(pub(super) Seat);

impl Drop for Seated {
    fn drop(&mut self) {
        self.0.give_up();
    }
}
