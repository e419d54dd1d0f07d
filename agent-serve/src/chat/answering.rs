//! Giving a visitor's answers to the store.

use agent_core::{Store, StoreError};

use super::request::Answer;
use crate::store_results::unless_conflict;
use crate::visitor::Visitor;

/// If somebody else was first, an answer is no error, and the stream shows theirs.
pub(super) struct Answering {
    store: Store,
    by: String,
}

impl Answering {
    pub(super) fn new(store: &Store, visitor: &Visitor) -> Self {
        Self {
            store: store.clone(),
            by: format!("visitor {}", visitor.id()),
        }
    }

    pub(super) async fn give(&self, answer: &Answer) -> Result<(), StoreError> {
        match answer.reason.as_deref().map(str::trim) {
            _ if answer.approved => unless_conflict(self.store.approve(&answer.id, &self.by).await),
            None | Some("") => self.deny(&answer.id, "the user has declined").await,
            Some(words) => {
                self.deny(
                    &answer.id,
                    &format!("the user has declined, and says: {words}"),
                )
                .await
            }
        }
    }

    pub(super) async fn pass_over(&self, id: &str) -> Result<(), StoreError> {
        self.deny(
            id,
            "the user has not confirmed it, and has sent another message, which comes next",
        )
        .await
    }

    async fn deny(&self, id: &str, reason: &str) -> Result<(), StoreError> {
        unless_conflict(self.store.deny(id, &self.by, reason).await)
    }
}
