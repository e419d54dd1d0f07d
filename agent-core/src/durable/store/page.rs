//! A page in an outbox, and when it is tried next. It is a stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::vocabulary::approval::{Millis, millis};
use crate::vocabulary::error::StoredError;
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::text::Name;

const TRY_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const BACKOFF: RetryPolicy = RetryPolicy::new()
    .retries(u32::MAX)
    .backoff(Duration::from_secs(1), Duration::from_secs(60));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageRow {
    pub outbox: Name,
    pub error: StoredError,
    pub stored_at: Millis,
    /// `None` once it is sent or given up.
    pub due_at: Option<Millis>,
    pub tries: u32,
    pub is_sent: bool,
    pub last_failure: Option<String>,
}

/// How a try at sending a page stands.
pub enum Try {
    /// Hold the page for this long from now.
    GoesOn(Millis),
    Sent,
    Failed(String),
}

impl PageRow {
    /// It is held for its first try.
    pub fn new(outbox: Name, error: StoredError, lease: Millis, now: Millis) -> Self {
        Self {
            outbox,
            error,
            stored_at: now,
            due_at: Some(now + lease),
            tries: 0,
            is_sent: false,
            last_failure: None,
        }
    }

    pub fn id(&self) -> &Name {
        &self.error.record.id
    }

    pub fn note(&mut self, tried: Try, now: Millis) {
        (self.due_at, self.last_failure) = match tried {
            Try::GoesOn(lease) => return self.due_at = Some(now + lease),
            Try::Sent => (None, None),
            Try::Failed(why) => (self.next_try(now), Some(why)),
        };
        self.is_sent = self.last_failure.is_none();
        self.tries += 1;
    }

    fn next_try(&self, now: Millis) -> Option<Millis> {
        if now.saturating_sub(self.stored_at) < millis(TRY_FOR) {
            return Some(now + BACKOFF.wait_after(self.tries).map_or(0, millis));
        }
        tracing::warn!(
            outbox = &*self.outbox,
            id = &**self.id(),
            "a page is given up after a day, and stays listed as unsent"
        );
        None
    }
}
