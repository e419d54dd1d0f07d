//! A session's history between runs.
//!
//! It is kept twice: as the last run left it, for anyone to read, and as a copy that each run adds
//! to in turn. So a run copies only its own messages, however long the session is.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::call_ids::CallIds;
use crate::vocabulary::message::Message;
use crate::vocabulary::sync::unpoisoned;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) turns: u32,
    pub(crate) counted: Option<Counted>,
    /// The caller set the messages, and no run has added to them. So no journal has them yet.
    #[serde(skip)]
    pub(crate) is_edited: bool,
}

/// A model's count of the tokens in the first messages of a history, with the prompt and tools.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub(crate) messages: usize,
    pub(crate) tokens: u64,
}

#[derive(Default)]
pub(crate) struct SessionHistory {
    saved: Mutex<History>,
    /// The copy that runs add to, or `None` if it has to be made anew from `saved`. Runs are
    /// `'static`, so two runs of one session can exist at once, and they take turns at this lock.
    working: Arc<tokio::sync::Mutex<Option<WorkingCopy>>>,
}

/// The messages that a run adds to.
#[derive(Default)]
pub(super) struct WorkingCopy {
    /// This is `None` until there is a message, and a skill written in Rust never adds one.
    pub(super) messages: Option<Arc<Vec<Message>>>,
    pub(super) call_ids: CallIds,
    /// The model's latest count of tokens. It is kept only for `Compaction::above`.
    pub(super) counted: Option<Counted>,
    /// The model has replied, so the messages are worth saving (P10).
    pub(super) replied: bool,
    /// Compaction or `Run::history` has changed messages that were saved.
    pub(super) rewritten: bool,
}

/// Keeps the session's other runs waiting.
pub(super) struct SessionLock(OwnedMutexGuard<Option<WorkingCopy>>);

impl SessionHistory {
    pub(crate) fn new(history: History) -> Self {
        Self {
            saved: Mutex::new(history),
            working: Arc::default(),
        }
    }

    pub(crate) fn saved(&self) -> History {
        unpoisoned(self.saved.lock()).clone()
    }

    pub(super) async fn lock(&self) -> (SessionLock, WorkingCopy) {
        let mut lock = self.working.clone().lock_owned().await;
        let saved = self.saved();
        let mut copy = lock.take().unwrap_or_else(|| WorkingCopy {
            messages: Some(saved.messages),
            ..WorkingCopy::default()
        });
        copy.counted = saved.counted;
        (SessionLock(lock), copy)
    }

    /// Saves what a run added, and lets the next one in. Gives the history as it now stands.
    pub(super) fn save(
        &self,
        mut lock: SessionLock,
        mut copy: WorkingCopy,
        turns: u32,
    ) -> Arc<Vec<Message>> {
        let mut saved = unpoisoned(self.saved.lock());
        saved.turns = turns;
        if copy.replied {
            saved.counted = copy.counted;
            saved.is_edited = false;
        }
        let messages = copy.messages.get_or_insert_default();
        if copy.rewritten {
            if copy.replied {
                saved.messages = messages.clone();
            }
            return saved.messages.clone();
        }
        let known = saved.messages.len();
        if std::mem::take(&mut copy.replied) {
            Arc::make_mut(&mut saved.messages).extend_from_slice(&messages[known..]);
        } else if messages.len() > known {
            Arc::make_mut(messages).truncate(known);
        }
        *lock.0 = Some(copy);
        saved.messages.clone()
    }
}
