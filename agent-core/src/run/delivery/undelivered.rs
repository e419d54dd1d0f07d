//! The calls of async `on_event` listeners that have not finished.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::unpoisoned;

#[derive(Default)]
pub(super) struct Undelivered {
    calls: Mutex<BTreeSet<Entry>>,
    changed: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    /// When the call became due. A call that reports a listener's failure takes the time of the
    /// call that failed, so that whoever waits for that call waits for the report too.
    pub(super) due_since: Id,
    pub(super) call: Id,
}

/// A guard that keeps a call in the set. It is dropped when the call has finished.
pub(super) struct Pending(Arc<Undelivered>, Entry);

impl Undelivered {
    pub(super) fn add(self: &Arc<Self>, entry: Entry) -> Pending {
        unpoisoned(self.calls.lock()).insert(entry);
        Pending(self.clone(), entry)
    }

    pub(super) fn has_any_before(&self, moment: Id) -> bool {
        unpoisoned(self.calls.lock())
            .first()
            .is_some_and(|oldest| oldest.due_since < moment)
    }

    /// Waits for the calls that were due before `moment`. Later calls do not count, since nested
    /// runs that go on may keep the set from ever being empty.
    pub(super) async fn wait_for_those_before(&self, moment: Id) {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if !self.has_any_before(moment) {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        unpoisoned(self.0.calls.lock()).remove(&self.1);
        self.0.changed.notify_waiters();
    }
}
