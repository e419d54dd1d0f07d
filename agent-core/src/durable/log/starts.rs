//! When each call's body last started, and with what. A step's own record cannot tell, since it may
//! have moved on to arguments that never ran.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Log;
use super::record::Record;
use crate::run::step::Key;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::tool::CallKey;

/// It is part of a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) at: Millis,
    /// It is `None` for a call of a plain run, whose steps are not kept.
    pub(super) step: Option<Key>,
    /// A step has them only if they were not the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) arguments: Option<Arc<Value>>,
}

#[derive(Default)]
pub(super) struct Starts {
    /// Each call's latest start, and how many it has had. A start that was taken back still counts,
    /// so that no two attempts have one number.
    latest: HashMap<CallKey, (u32, Start)>,
    /// The start before the latest, of each call whose last record is a start.
    replaced: HashMap<CallKey, Start>,
}

impl Starts {
    pub(super) fn latest(&self, call: &CallKey) -> Option<&(u32, Start)> {
        self.latest.get(call)
    }

    /// Takes in a record of the call, with the start that it stands for if it does.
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
