//! Events that arise outside any run, and reach listeners through the next one.

use std::collections::HashSet;
use std::sync::Mutex;

use super::guard::Caller;
use crate::vocabulary::event::Payload;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// The most agents that an announcement remembers, since agents may be named at run time. Past this
/// number it forgets them all, so an agent may get the event again.
const MAX_REMEMBERED: usize = 4096;

/// An event that is emitted once for each agent that it concerns.
pub(crate) struct Announcement {
    payload: Payload,
    told: Mutex<HashSet<Name>>,
}

impl Announcement {
    pub(crate) fn new(payload: Payload) -> Self {
        Self {
            payload,
            told: Mutex::default(),
        }
    }

    /// Emits the event in the current run, unless its agent has had it. A nested run counts as a
    /// run of its outermost agent, whose listeners hear its events too.
    pub(crate) fn emit_in_current_run(&self) {
        let Some(Caller { delivery, .. }) = Caller::current() else {
            return;
        };
        let mut outermost = &**delivery.lineage();
        while let Some(outer) = outermost.outer() {
            outermost = outer;
        }
        let mut told = unpoisoned(self.told.lock());
        if told.len() > MAX_REMEMBERED {
            told.clear();
        }
        let is_news = told.insert(outermost.ids().agent.clone());
        drop(told);
        if is_news {
            delivery.emit(self.payload.clone());
        }
    }
}
