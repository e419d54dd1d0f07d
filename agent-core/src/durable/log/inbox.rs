//! A durable run's inbox, which is in its store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::record::Record;
use super::tree::RunRecords;
use super::{Log, State};
use crate::run::history::{Incoming, Mailbox};
use crate::vocabulary::content::Content;

struct StoredInbox {
    log: Arc<Log>,
    /// The number of the oldest message that the run has not taken.
    next: AtomicU64,
}

impl Log {
    pub(in crate::durable) fn mailbox(self: &Arc<Self>) -> Arc<dyn Mailbox> {
        Arc::new(StoredInbox {
            log: self.clone(),
            next: AtomicU64::new(0),
        })
    }
}

impl State {
    pub(super) fn last_turn(&self) -> u32 {
        self.tree.run("").map_or(0, RunRecords::last_turn)
    }

    /// The messages that the store may stop counting as unread, and whether a hook blocked each.
    /// A run that fails before its first reply keeps no history, so until then they stay unread.
    pub(super) fn messages_read(&self) -> Vec<(u64, bool)> {
        let has_history = self.last_turn() > 0;
        let read = self.inbox.keys().filter_map(|number| {
            let is_blocked = self.tree.messages.get(number)?.1.is_none();
            (is_blocked || has_history).then_some((*number, is_blocked))
        });
        read.collect()
    }
}

impl Mailbox for StoredInbox {
    fn waiting(&self, turn: u32) -> Vec<Incoming> {
        let state = self.log.state();
        let is_new_turn = state.last_turn() < turn;
        let message = |number| match state.tree.messages.get(&number) {
            Some((before, content)) => (*before <= turn).then(|| Incoming::Judged(content.clone())),
            None if is_new_turn => state.inbox.get(&number).cloned().map(Incoming::New),
            None => None,
        };
        let numbers = self.next.load(Ordering::Relaxed)..;
        numbers.map_while(message).collect()
    }

    fn has_replay(&self, turn: u32) -> bool {
        let tree = &self.log.state().tree;
        let next = tree.messages.get(&self.next.load(Ordering::Relaxed));
        next.is_some_and(|(before, _)| *before <= turn)
            || tree.told.iter().any(|(before, ..)| *before == turn)
    }

    fn take_first(&self, turn: u32, admitted: Option<&Content>) {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let state = &mut *self.log.state();
        if !state.tree.messages.contains_key(&number) {
            let record = Record::Message {
                number,
                turn,
                content: admitted.cloned(),
            };
            self.log.add(state, record);
        }
    }

    fn notices(&self, turn: u32, is_hooked: &dyn Fn(&str) -> bool) -> Vec<Content> {
        let state = &mut *self.log.state();
        if state.last_turn() < turn {
            for record in state.new_notices(turn, is_hooked) {
                self.log.add(state, record);
            }
        }
        let told = state
            .tree
            .told
            .iter()
            .filter(|(before, ..)| *before == turn);
        told.map(|(.., content)| content.clone()).collect()
    }

    /// Always reports the inbox as closed, since only the store knows whether it is empty. The
    /// store reopens the run if a message is unread when the answer is written.
    fn close_if_empty(&self) -> bool {
        self.log.state().ended_on_answer = true;
        true
    }

    fn close(&self, _: bool) {}
}
