//! When the stream of `run.events()` ends: once nothing that it waits for can emit any more.

use std::sync::{Arc, Mutex, Weak};

use crate::slots::registry::Slots;
use crate::vocabulary::sync::unpoisoned;

/// The stream ends when this is dropped. It is shared by the live runs and by each listener at
/// work.
pub(super) struct OpenStream(Arc<Slots>);

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// The hold that a run shares with the runs nested in it.
struct SharedHold(Mutex<Option<Arc<OpenStream>>>);

/// A weak handle to one run's stream, which does not keep the stream open.
#[derive(Default)]
pub(super) struct Stream {
    open: Weak<OpenStream>,
    runs: Weak<SharedHold>,
}

impl Stream {
    pub(super) fn hold(&self) -> Option<Arc<OpenStream>> {
        self.open.upgrade()
    }

    /// Stops waiting for the nested runs, which may have been spawned and go on for long.
    pub(super) fn leave_nested_runs(&self) {
        if let Some(runs) = self.runs.upgrade() {
            let open = unpoisoned(runs.0.lock()).take();
            drop(open);
        }
    }
}

/// Keeps a live run's stream open, and those of the runs around it.
#[derive(Default)]
pub(crate) struct StreamHolds(Vec<Arc<SharedHold>>);

impl StreamHolds {
    pub(super) fn share(&mut self, outer: &Stream) {
        self.0.extend(outer.runs.upgrade());
    }

    pub(super) fn open(&mut self, slots: &Arc<Slots>) -> Stream {
        let open = Arc::new(OpenStream(slots.clone()));
        let weak = Arc::downgrade(&open);
        let runs = Arc::new(SharedHold(Mutex::new(Some(open))));
        let stream = Stream {
            open: weak,
            runs: Arc::downgrade(&runs),
        };
        self.0.push(runs);
        stream
    }
}
