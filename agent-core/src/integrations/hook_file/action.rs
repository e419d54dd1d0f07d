//! What a hook does, and what can come of one try at it.

use std::time::Duration;

use serde_json::Value;

use super::http_action::HttpAction;
use super::shell_action::ShellAction;
use crate::Name;
use crate::vocabulary::ids::new_id;

pub(super) enum Action {
    Shell(ShellAction),
    Http(Box<HttpAction>),
    /// With the reason.
    Ask(String),
}

/// What every try sends.
pub(super) struct Message {
    pub(super) body: String,
    pub(super) event: &'static str,
    pub(super) tool: Name,
    /// The same on every try, so that a receiver can tell a repeat.
    pub(super) key: Name,
}

/// What an action that worked had to say.
pub(crate) enum Answer {
    Yes,
    /// A veto at a gate, and a failure anywhere else.
    No {
        how: String,
        reason: String,
    },
    /// Only if a person says so.
    Ask {
        how: String,
        reason: String,
    },
}

pub(super) enum Tried {
    Answered(Answer),
    Failed(String),
    Retryable(Retryable),
}

/// A failure that may pass.
pub(super) struct Retryable {
    pub(super) why: String,
    /// The wait that the receiver asked for.
    pub(super) delay: Option<Duration>,
    pub(super) is_rate_limit: bool,
}

impl Tried {
    pub(super) fn unreachable(why: String) -> Self {
        Self::Retryable(Retryable {
            why,
            delay: None,
            is_rate_limit: false,
        })
    }
}

impl Action {
    pub(super) fn message(&self, event: &'static str, mut context: Value) -> Message {
        context["event"] = event.into();
        let key = context["id"].as_str().map_or_else(new_id, Name::from);
        let body = match self {
            Self::Shell(_) => format!("{context}\n"),
            Self::Http(http) => http.format.body(&context, &key).to_string(),
            Self::Ask(_) => String::new(),
        };
        let tool = context["tool"].as_str().unwrap_or_default().into();
        Message {
            body,
            event,
            tool,
            key,
        }
    }

    /// `left` is what remains of `timeout`, the time for all the tries together.
    pub(super) async fn try_once(
        &self,
        message: &Message,
        timeout: Duration,
        left: Duration,
    ) -> Tried {
        match self {
            Self::Shell(shell) => shell.run(message, timeout).await,
            Self::Ask(reason) => Tried::Answered(Answer::Ask {
                how: "the file asks".to_owned(),
                reason: reason.clone(),
            }),
            Self::Http(http) => {
                // A receiver that hangs leaves time for another try.
                let patience = left.min((timeout / 3).max(Duration::from_secs(10)));
                let sent = tokio::time::timeout(patience, http.send(message)).await;
                sent.unwrap_or_else(|_| Tried::unreachable("it timed out".to_owned()))
            }
        }
    }
}

impl Answer {
    /// For an action that cannot veto.
    pub(super) fn into_result(self) -> Result<(), String> {
        match self {
            Self::Yes => Ok(()),
            Self::No { how, reason } | Self::Ask { how, reason } if reason.is_empty() => Err(how),
            Self::No { how, reason } | Self::Ask { how, reason } => Err(format!("{how}: {reason}")),
        }
    }
}
