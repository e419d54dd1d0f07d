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

    /// Releases the lock of the durable run whose code is calling, if there is one. That code may
    /// be about to wait for another durable run, which could deadlock on the lock while this run
    /// holds it.
    pub(in crate::durable) fn give_up_current() {
        if let Some((run, _)) = current_run()
            && let Some(seat) = run.context.get::<Self>()
        {
            seat.give_up();
        }
    }
}

/// Releases the lock at the end of the stretch, even if a spawned run still has the `Seat` in its
/// context.
pub(super) struct Seated(pub(super) Seat);

impl Drop for Seated {
    fn drop(&mut self) {
        self.0.give_up();
    }
}
