//! One page, from its first try to its last.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::queue::Place;
use super::tries::LONGEST_PAUSE;
use super::{Backlog, Held, Outcome, Page, Sender};
use crate::run::delivery::background::Background;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::text::Name;

/// How long a page is tried from memory by default, and how long drains count a stored one.
const RETRY_FOR: Duration = Duration::from_secs(600);
/// The longest wait leaves room for a try within the 30 s of a drain.
const BACKOFF: RetryPolicy = RetryPolicy::new()
    .retries(u32::MAX)
    .backoff(Duration::from_secs(2), Duration::from_secs(15));
/// The page may well be about a store that has stopped answering.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Pending {
    pub(super) sender: Arc<Sender>,
    pub(super) page: Page,
    pub(super) kept: Kept,
}

pub(super) enum Kept {
    InMemory,
    /// It is in memory until the store takes it.
    Refused {
        backlog: Arc<dyn Backlog>,
        why: String,
    },
    Stored(Box<dyn Held>),
}

impl Pending {
    /// Gives `None` if the page was stored before, since it is then sent from there.
    pub(super) async fn enter(
        sender: Arc<Sender>,
        page: Page,
        backlog: Option<Arc<dyn Backlog>>,
        wait: Duration,
    ) -> Option<Self> {
        let kept = match backlog {
            Some(backlog) => store(backlog, &sender, &page, wait).await?,
            None => Kept::InMemory,
        };
        Some(Self { sender, page, kept })
    }

    pub(super) fn claimed(sender: Arc<Sender>, page: Page, held: Box<dyn Held>) -> Self {
        let kept = Kept::Stored(held);
        Self { sender, page, kept }
    }

    pub(super) fn is_stored(&self) -> bool {
        matches!(self.kept, Kept::Stored(_))
    }

    fn retry_for(&self) -> Duration {
        self.sender.retry_for.unwrap_or(RETRY_FOR)
    }

    /// Makes the first tries. If they fail and more can help, those go on in the background.
    pub(super) async fn send(
        mut self,
        background: impl FnOnce() -> Vec<Background>,
    ) -> Result<(), String> {
        let place = match (self.sender.queue.join(), &self.kept) {
            (Ok(place), _) => place,
            // The page comes due when its hold runs out.
            (Err(_), Kept::Stored(_)) => return Ok(()),
            (Err(full), _) => return Err(full),
        };
        let mut outcome = self.attempt(self.sender.first_tries).await;
        // When this returns, the run counts its request as announced and never repeats it.
        if self.sender.event == Some(EventKind::ApprovalRequested)
            && matches!(self.kept, Kept::Refused { .. })
        {
            outcome = self.retry_from_memory(outcome).await;
        }
        let why = match (&outcome, &self.kept) {
            (Outcome::Sent, Kept::Refused { why, .. }) => {
                return Err(format!("the page was sent, but could not be stored: {why}"));
            }
            (Outcome::Sent, _) => return Ok(()),
            (Outcome::GivenUp(why), _) => return Err(why.clone()),
            (Outcome::Unsent(failure), _) => &failure.why,
        };
        let time = self.retry_for();
        let told = match &self.kept {
            _ if time.is_zero() => return Err(why.clone()),
            Kept::Stored(_) => format!("{why}; the page is stored for another try"),
            Kept::InMemory => format!("{why}; it is tried again for up to {time:?}"),
            Kept::Refused { why: refusal, .. } => format!(
                "{why}; it is tried again for up to {time:?}, and could not be stored: {refusal}"
            ),
        };
        let later = self.later_tries(outcome, place, background());
        tokio::spawn(later.with_current_subscriber());
        Err(told)
    }

    /// Tries the page as often as `policy` allows, and tells its store how that ended.
    pub(super) async fn attempt(&self, policy: RetryPolicy) -> Outcome {
        let tries = self.sender.tries(&self.page, policy);
        let Kept::Stored(held) = &self.kept else {
            return tries.await.into();
        };
        let outcome = tokio::select! {
            tried = tries => tried.into(),
            never = held.renew() => match never {},
        };
        held.settle(&outcome).await;
        outcome
    }

    fn later_tries(
        mut self,
        outcome: Outcome,
        place: Place,
        background: Vec<Background>,
    ) -> impl Future<Output = ()> + Send {
        let mut unfinished = Unfinished::of(&self, self.page.id.clone());
        async move {
            let outcome = self.retry_from_memory(outcome).await;
            unfinished.finish();
            let ended = match (outcome, &self.kept) {
                (Outcome::GivenUp(why), _) => Err(why),
                // Another process may be the one to send it, and this one would never hear of that.
                (Outcome::Unsent(_), Kept::Stored(held)) => {
                    let time = self.retry_for().min(RETRY_FOR);
                    timeout(time, held.finished()).await.unwrap_or(Ok(()))
                }
                _ => Ok(()),
            };
            drop(place);
            if let Err(why) = ended {
                let why = format!("it gave up on {}: {why}", self.page.id);
                self.sender.report(&background, why);
            }
        }
    }

    /// Tries until the page is sent, given up or in a store. Only in the last case is it `Unsent`.
    async fn retry_from_memory(&mut self, mut latest: Outcome) -> Outcome {
        let time = self.retry_for();
        let retries = async {
            let mut tries = 0;
            while let Outcome::Unsent(failure) = &latest
                && !self.is_stored()
            {
                let backoff = BACKOFF.wait_after(tries).max(failure.delay);
                sleep(backoff.unwrap_or_default().min(LONGEST_PAUSE)).await;
                if let Kept::Refused { backlog, .. } = &self.kept {
                    match store(backlog.clone(), &self.sender, &self.page, Duration::ZERO).await {
                        Some(kept) => self.kept = kept,
                        // The write that was said to have failed was made, so the store sends it.
                        None => return latest = Outcome::Sent,
                    }
                }
                latest = self.attempt(RetryPolicy::none()).await;
                tries += 1;
            }
        };
        // Boxed, so that the many pages that wait in a storm's queue do not each hold room for this.
        let _ = Box::pin(timeout(time, retries)).await;
        match latest {
            Outcome::Unsent(failure) if !self.is_stored() => {
                Outcome::GivenUp(format!("after {time:?}, {}", failure.why))
            }
            over => over,
        }
    }
}

/// Gives `None` if the page was stored before.
async fn store(
    backlog: Arc<dyn Backlog>,
    sender: &Arc<Sender>,
    page: &Page,
    wait: Duration,
) -> Option<Kept> {
    let why = match timeout(STORE_TIMEOUT, backlog.clone().add(sender, page, wait)).await {
        Ok(Ok(held)) => return held.map(Kept::Stored),
        Ok(Err(why)) => why,
        Err(_) => format!("the store gave no answer within {STORE_TIMEOUT:?}"),
    };
    Some(Kept::Refused { backlog, why })
}

/// Logs a page in memory that is lost because the runtime ended first.
pub(super) struct Unfinished(Option<(Arc<Sender>, Name)>);

impl Unfinished {
    pub(super) fn of(pending: &Pending, what: Name) -> Self {
        Self((!pending.is_stored()).then(|| (pending.sender.clone(), what)))
    }

    pub(super) fn finish(&mut self) {
        self.0 = None;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((sender, what)) = &self.0 {
            tracing::error!(
                "{} lost {what}, since the runtime ended first",
                sender.label
            );
        }
    }
}
