//! When each call's body last started, and with which arguments. The step's own record cannot tell,
//! since a later record may have replaced them with arguments that never ran.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Log;
use super::record::Record;
use crate::run::step::Key;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::tool::CallKey;

/// One start of a call's body. This type is part of a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) at: Millis,
    /// The step that made the call. It is `None` for a call of a plain run, whose steps are not
    /// stored.
    pub(super) step: Option<Key>,
    /// The arguments that the body got. A start that has a `step` leaves them out if they were the
    /// model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) arguments: Option<Arc<Value>>,
}

#[derive(Default)]
pub(super) struct Starts {
    /// Each call's latest start, and how many it has had. A start that was taken back still counts,
    /// so that no two attempts have one number.
    latest: HashMap<CallKey, (u32, Start)>,
    /// For each call whose last record is a start, the start before it. That one is restored if the
    /// body does not run after all.
    replaced: HashMap<CallKey, Start>,
}

impl Starts {
    pub(super) fn latest(&self, call: &CallKey) -> Option<&(u32, Start)> {
        self.latest.get(call)
    }

    /// Notes a record of the call. `start` is `Some` if the record says that the call's body
    /// starts.
    pub(super) fn note(&mut self, call: &CallKey, start: Option<Start>) {
        self.replaced.remove(call);
        match (start, self.latest.get_mut(call)) {
            (None, _) => {}
            (Some(start), None) => drop(self.latest.insert(call.clone(), (1, start))),
            (Some(start), Some((count, latest))) => {
                *count = count.saturating_add(1);
                let replaced = std::mem::replace(latest, start);
                self.replaced.insert(call.clone(), replaced);
            }
        }
    }

    pub(super) fn restore(&mut self, call: &CallKey, start: Start) {
        self.replaced.remove(call);
        if let Some((_, latest)) = self.latest.get_mut(call) {
            *latest = start;
        }
    }

    /// Keeps the starts so far from being taken back. Only the worker that saved a start can know
    /// that the body did not run.
    pub(super) fn make_final(&mut self) {
        self.replaced.clear();
    }
}

impl Log {
    pub(super) fn take_back_start(&self, call: &CallKey) {
        let state = &mut *self.state();
        if let Some(latest) = state.tree.starts.replaced.get(call).cloned() {
            let call = call.clone();
            self.add(state, Record::NotStarted { call, latest });
        }
    }
}
