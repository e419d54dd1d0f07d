//! The ids of a conversation's tool calls, which must all differ. Some servers send none, or
//! always the same.

use std::collections::HashSet;

use crate::vocabulary::message::{Message, ToolCall};
use crate::vocabulary::text::Name;

#[derive(Default)]
pub(super) struct CallIds {
    /// The ids in use. The set is filled from the history when it is first needed.
    taken: Option<HashSet<Name>>,
    last_number: usize,
}

impl CallIds {
    /// Replaces each id in `calls` that is empty or taken. The calls must then join `history`.
    pub(super) fn make_unique(&mut self, calls: &mut [ToolCall], history: &[Message]) {
        let taken = self.taken.get_or_insert_with(|| ids(history));
        for ToolCall { id, .. } in calls {
            while id.is_empty() || !taken.insert(id.clone()) {
                self.last_number = self.last_number.max(taken.len()) + 1;
                *id = numbered(self.last_number);
            }
        }
    }

    /// Keeps the ids of `history` taken from now on, even if it loses messages.
    pub(super) fn remember(&mut self, history: &[Message]) {
        self.taken.get_or_insert_with(|| ids(history));
    }
}

fn ids(history: &[Message]) -> HashSet<Name> {
    let calls = history.iter().flat_map(Message::tool_calls);
    calls.map(|call| call.id.clone()).collect()
}

/// Makes an id of nine letters and digits, which is the only form that Mistral accepts and one that
/// all other providers accept too.
fn numbered(number: usize) -> Name {
    let mut id = *b"call00000";
    for (place, digit) in id[4..].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdefghijklmnopqrstuv"[(number >> (5 * place)) & 31];
    }
    str::from_utf8(&id).unwrap_or_default().into()
}
