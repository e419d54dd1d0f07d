//! A page in an outbox, and when it is tried next. It is a stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::backend::RunKey;
use crate::vocabulary::approval::{Millis, millis};
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::text::Name;

const A_DAY: Millis = 24 * 60 * 60 * 1000;
const BACKOFF: RetryPolicy = RetryPolicy::new()
    .retries(u32::MAX)
    .backoff(Duration::from_secs(1), Duration::from_secs(60));

/// A stored page. Its `outbox` and its [`id()`](Self::id) together identify it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageRow {
    pub outbox: Name,
    /// The page's own id, for when its outbox may have several pages about one error or approval.
    /// Without it, the page has the id of its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<Name>,
    /// The address of the hook file's action that the page is for, if several share the outbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Name>,
    /// The durable run that the page is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunKey>,
    /// The id of the first error of the page's group, if the page is to be sent as part of a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    #[serde(flatten)]
    pub content: PageContent,
    pub stored_at: Millis,
    /// How long the outbox keeps trying to send the page. `None` means a day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub try_for: Option<Millis>,
    /// When the page may next be tried. It is `None` once the page is sent or given up.
    pub due_at: Option<Millis>,
    pub tries: u32,
    pub is_sent: bool,
    pub last_failure: Option<String>,
}

/// The JSON of an error, or the payload of an `approval_requested` event.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageContent {
    Error(Value),
    Approval(Value),
}

impl PageContent {
    pub fn json(&self) -> &Value {
        let (Self::Error(json) | Self::Approval(json)) = self;
        json
    }
}

/// How a try at sending a page stands.
#[derive(Clone)]
pub enum Try {
    /// The try is still under way, so the page is held for this long from now.
    GoesOn(Millis),
    Sent,
    Failed(String),
    /// The try failed, and trying again cannot help or is not safe.
    GivenUp(String),
}

impl PageRow {
    pub(crate) fn new(outbox: Name, content: PageContent) -> Self {
        Self {
            outbox,
            id: None,
            action: None,
            run: None,
            group: None,
            content,
            stored_at: 0,
            try_for: None,
            due_at: None,
            tries: 0,
            is_sent: false,
            last_failure: None,
        }
    }

    /// Gives the page as it is first stored. It is not due for the time of `hold`, so that no other
    /// process takes it during its first try.
    #[must_use]
    pub fn stored(self, hold: Millis, now: Millis) -> Self {
        Self {
            stored_at: now,
            due_at: Some(now.saturating_add(hold)),
            ..self
        }
    }

    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_else(|| self.field("id"))
    }

    /// A field of the error or the request, or "" if it has none.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.content.json()[name].as_str().unwrap_or_default()
    }

    pub fn note(&mut self, tried: Try, now: Millis) {
        (self.due_at, self.last_failure) = match tried {
            // A renewal may arrive after the end of its try, and must not revive the page.
            Try::GoesOn(lease) => return self.due_at = self.due_at.map(|_| now + lease),
            Try::Sent => (None, None),
            Try::Failed(why) => (self.next_try(now), Some(why)),
            Try::GivenUp(why) => {
                self.warn_given_up("since no other try can help");
                (None, Some(why))
            }
        };
        self.is_sent = self.last_failure.is_none();
        self.tries += 1;
    }

    fn next_try(&self, now: Millis) -> Option<Millis> {
        if now.saturating_sub(self.stored_at) < self.try_for.unwrap_or(A_DAY) {
            return Some(now + BACKOFF.wait_after(self.tries).map_or(0, millis));
        }
        self.warn_given_up(
            self.try_for
                .map_or("after a day", |_| "after its `retry_ms`"),
        );
        None
    }

    fn warn_given_up(&self, when: &str) {
        tracing::warn!(
            outbox = &*self.outbox,
            id = self.id(),
            "a page is given up {when}, and stays listed as unsent"
        );
    }
}
