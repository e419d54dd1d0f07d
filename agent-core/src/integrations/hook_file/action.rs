//! What a hook does.

use std::time::Duration;

use super::http_action::HttpAction;
use super::pager_formats::Format;
use super::shell_action::ShellAction;
use crate::Name;
use crate::paging::{Answer, Page, Tried};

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

impl Action {
    /// It is a part of the address of stored pages, so the words must not change.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Shell(_) => "shell",
            Self::Ask(_) => "ask",
            Self::Http(http) => match http.format {
                Format::Json => "http",
                Format::Slack => "slack",
                Format::PagerDuty { .. } => "pagerduty",
            },
        }
    }

    pub(super) fn message(&self, event: &'static str, page: &Page) -> Message {
        let (mut context, key) = (page.content.clone(), page.id.clone());
        if let Some(fields) = context.as_object_mut() {
            fields.insert("event".into(), event.into());
        }
        let body = match self {
            Self::Shell(_) => format!("{context}\n"),
            Self::Http(http) => {
                if let Some(link) = http.link(&context) {
                    context["link"] = link.into();
                }
                http.format.body(&context, &key).to_string()
            }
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
