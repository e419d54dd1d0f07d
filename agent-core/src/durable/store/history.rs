//! A session's history, which is stored as the part that each run has added.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::run::history::History;
use crate::vocabulary::json::stored;

#[derive(Clone, Serialize, Deserialize)]
pub struct HistoryPart {
    /// Whether this part is the whole history and replaces the parts before it. That is so when its
    /// run has changed earlier messages, as compaction does.
    pub(crate) replaces: bool,
    /// The JSON of a `History` that has only this part's messages.
    pub(crate) json: String,
}

impl HistoryPart {
    pub(crate) fn between(before: &History, after: History) -> Result<Self, String> {
        let added = after.messages.strip_prefix(&before.messages[..]);
        let replaces = added.is_none();
        let messages = added.map_or(after.messages.clone(), |added| Arc::new(added.to_vec()));
        let json = stored::write(&History { messages, ..after })?;
        Ok(Self { replaces, json })
    }

    /// The history that these parts add up to.
    pub(crate) fn join(parts: &[Self]) -> Result<History, String> {
        let first = parts.iter().rposition(|part| part.replaces).unwrap_or(0);
        let (mut messages, mut latest) = (Vec::new(), History::default());
        for part in &parts[first..] {
            latest = stored::read(&part.json)?;
            messages.append(Arc::make_mut(&mut latest.messages));
        }
        latest.messages = Arc::new(messages);
        Ok(latest)
    }

    /// Gives this part as it must be stored after its own run or an earlier one is erased. It keeps
    /// its count of turns, by which a later run finds its steps. It loses its count of tokens,
    /// which included the erased messages.
    pub(super) fn after_erasure(&self, keeps_messages: bool) -> Result<Self, String> {
        let mut history: History = stored::read(&self.json)?;
        history.counted = None;
        if !keeps_messages {
            history.messages = Arc::default();
        }
        Ok(Self {
            replaces: self.replaces,
            json: stored::write(&history)?,
        })
    }
}
