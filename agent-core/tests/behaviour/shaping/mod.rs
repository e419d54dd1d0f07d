//! What a caller can change for one run, or share among many.

#[cfg(feature = "bounds")]
mod bounds;
mod compacting_ahead;
mod cool_down;
mod cost;
mod finishing;
mod history;
mod inbox;
mod limiter;
mod made_requests;
mod patches;
mod prompts;
mod run_budget;
mod tool_order;
mod validators;

use agent_core::prelude::*;

fn texts(messages: &[Message]) -> Vec<&str> {
    messages
        .iter()
        .map(|message| message.content().text())
        .collect()
}

/// A reply of 1,000 tokens in and 100 out.
fn billed(reply: Reply) -> Reply {
    reply.usage(Usage::new(1_000, 100))
}

/// A model of the user's own around another, as for logging.
struct Wrapped<M>(M);

impl<M: Model> Model for Wrapped<M> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        self.0.complete(request).await
    }
}
