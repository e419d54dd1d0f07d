//! The ids of a conversation's tool calls, which must all differ. Some servers send none, or always the same.

use std::collections::HashSet;

use smallvec::SmallVec;

use crate::vocabulary::text::Name;

#[derive(Default)]
pub(super) struct CallIds {
    /// Most runs make only a few calls, and then nothing is hashed or allocated.
    first: SmallVec<[Name; 4]>,
    rest: Option<HashSet<Name>>,
}

impl CallIds {
    /// Takes `id`, after replacing it if it is empty or taken.
    pub(super) fn claim(&mut self, id: &mut Name) {
        let mut number = self.first.len() + self.rest.as_ref().map_or(0, HashSet::len);
        while id.is_empty() || !self.insert(id) {
            number += 1;
            *id = numbered(number);
        }
    }

    /// Returns whether it is new.
    pub(super) fn insert(&mut self, id: &Name) -> bool {
        if self.first.contains(id) {
            return false;
        }
        if self.first.len() < self.first.inline_size() {
            self.first.push(id.clone());
            return true;
        }
        self.rest.get_or_insert_default().insert(id.clone())
    }
}

/// Nine letters and digits, which is the only form that Mistral accepts and one that all others do.
fn numbered(number: usize) -> Name {
    let mut id = *b"call00000";
    for (place, digit) in id[4..].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdefghijklmnopqrstuv"[(number >> (5 * place)) & 31];
    }
    str::from_utf8(&id).unwrap_or_default().into()
}
