//! A run's suppressed failures: in the order that the calls were due, with repeats counted.

use std::collections::BTreeMap;

use crate::vocabulary::error::Suppressed;
use crate::vocabulary::ids::Id;

/// The most entries that one handler gets. A failure with yet another message is counted in the
/// last of them.
const LISTED_PER_HANDLER: usize = 8;

#[derive(Default)]
pub(super) struct SuppressedList {
    /// Each failure has an id by which it is sorted. The id is taken before the call, since calls
    /// can end in any order.
    failures: Vec<(Id, Suppressed)>,
    /// For each handler, the words of its failures and their indexes in `failures`.
    listed: BTreeMap<Id, Vec<(String, usize)>>,
    /// The run has ended.
    is_closed: bool,
}

impl SuppressedList {
    pub(super) fn add(&mut self, place: Id, failure: Suppressed) {
        if let Some(handler) = failure.handler {
            let words = failure.fault.to_string();
            let listed = self.listed.entry(handler).or_default();
            let same = listed.iter().find(|(earlier, _)| *earlier == words);
            if let Some((_, index)) = same.or(listed.get(LISTED_PER_HANDLER - 1)) {
                self.failures[*index].1.count += failure.count;
                return;
            }
            listed.push((words, self.failures.len()));
        }
        self.failures.push((place, failure));
    }

    pub(super) fn to_vec(&self) -> Vec<Suppressed> {
        in_order(self.failures.clone())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn close(&mut self) -> Vec<Suppressed> {
        self.is_closed = true;
        if self.failures.is_empty() {
            return Vec::new();
        }
        in_order(std::mem::take(&mut self.failures))
    }
}

fn in_order(mut failures: Vec<(Id, Suppressed)>) -> Vec<Suppressed> {
    failures.sort_by_key(|(place, _)| *place);
    failures.into_iter().map(|(_, failure)| failure).collect()
}
