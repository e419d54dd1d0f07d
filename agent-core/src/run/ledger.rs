//! The calls that have been made inside a run or a tool call, and must not be made again (P17).

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall, UnknownCall};

pub(crate) struct Ledger {
    outer: Option<Arc<Ledger>>,
    /// Each call, with its place in the order that they were made.
    calls: Mutex<HashMap<CallKey, (usize, MadeCall)>>,
}

impl Ledger {
    /// Makes a ledger inside `outer`. The calls in `made_earlier` are added to this ledger alone,
    /// since the outer ones already have them.
    pub(super) fn under(outer: Option<&Arc<Self>>, made_earlier: Vec<MadeCall>) -> Arc<Self> {
        let calls = made_earlier.into_iter().enumerate();
        let calls = calls.map(|(place, call)| (call.key.clone(), (place, call)));
        Arc::new(Self {
            outer: outer.cloned(),
            calls: Mutex::new(calls.collect()),
        })
    }

    /// Adds or updates a call, here and in every ledger around this one.
    pub(super) fn note(&self, call: &MadeCall) {
        for ledger in std::iter::successors(Some(self), |ledger| ledger.outer.as_deref()) {
            let mut calls = unpoisoned(ledger.calls.lock());
            let place = calls
                .get(&call.key)
                .map_or(calls.len(), |(place, _)| *place);
            calls.insert(call.key.clone(), (place, call.clone()));
        }
    }

    /// The calls whose bodies have started, oldest first.
    pub(super) fn calls(&self) -> Vec<MadeCall> {
        let mut calls = Vec::from_iter(unpoisoned(self.calls.lock()).values().cloned());
        calls.sort_by_key(|(place, _)| *place);
        let calls = calls.into_iter().map(|(_, call)| call);
        Vec::from_iter(calls.filter(|call| call.outcome != CallOutcome::NotRun))
    }

    pub(super) fn unknown_calls(&self) -> Vec<UnknownCall> {
        Vec::from_iter(self.calls().iter().filter_map(MadeCall::as_unknown))
    }
}

/// The calls in one line, for a model or a person.
pub(super) fn describe(calls: &[MadeCall]) -> String {
    const NAMED: usize = 20;
    let mut named = Vec::from_iter(calls.iter().take(NAMED).map(MadeCall::to_string));
    if calls.len() > NAMED {
        named.push(format!("and {} more", calls.len() - NAMED));
    }
    named.join(", ")
}

/// Begins the note, at the end of a failed call's result, that names the calls made inside it.
pub(super) const ALREADY_MADE: &str = "It had already made these calls: ";
