//! A few tries in a row at one page, each in its turn, and what can come of them.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::queue::Turn;
use super::{Page, Sender};
use crate::vocabulary::retry::RetryPolicy;

/// A receiver that asks for more must not silence the pager.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a receiver that worked had to say.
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

pub(crate) enum Tried {
    Answered(Answer),
    Failed(String),
    Retryable(Retryable),
}

/// A failure that may pass.
pub(crate) struct Retryable {
    pub(crate) why: String,
    /// The wait that the receiver asked for.
    pub(crate) delay: Option<Duration>,
    pub(crate) is_rate_limit: bool,
}

impl Tried {
    pub(crate) fn unreachable(why: String) -> Self {
        Self::Retryable(Retryable {
            why,
            delay: None,
            is_rate_limit: false,
        })
    }
}

/// What a try means for a page, whose receiver cannot veto.
pub(crate) enum Outcome {
    Sent,
    Unsent(Retryable),
    GivenUp(String),
}

impl From<Tried> for Outcome {
    fn from(tried: Tried) -> Self {
        match tried {
            Tried::Answered(Answer::Yes) => Self::Sent,
            Tried::Answered(Answer::No { how, reason } | Answer::Ask { how, reason }) => {
                Self::GivenUp(match reason.is_empty() {
                    true => how,
                    false => format!("{how}: {reason}"),
                })
            }
            Tried::Failed(why) => Self::GivenUp(why),
            Tried::Retryable(failure) => Self::Unsent(failure),
        }
    }
}

impl Sender {
    /// Tries as often as `policy` and the sender's time-out allow.
    pub(super) async fn tries(&self, page: &Page, policy: RetryPolicy) -> Tried {
        let patience = self.timeout.saturating_mul(2);
        let (mut left, mut tries, mut kept_turn) = (self.timeout, 0, None);
        loop {
            let next_turn = async {
                let Some(mut turn): Option<Turn<'_>> = kept_turn.take() else {
                    return self.queue.turn().await;
                };
                turn.keep_pace().await;
                turn
            };
            let Some(turn) = self.queue.unless_stalled(patience, next_turn).await else {
                let why = "it got no turn, since the action has stopped answering";
                return Tried::unreachable(why.to_owned());
            };

            let start = Instant::now();
            let mut failure = match self.try_once(page, &turn, left).await {
                Tried::Retryable(failure) if policy.retries > 0 => failure,
                over => return over,
            };
            left = left.saturating_sub(start.elapsed());
            let wait = policy
                .wait_after(tries)
                .map(|backoff| failure.delay.unwrap_or(backoff));
            tries += 1;
            let Some(wait) = wait.filter(|wait| *wait < left) else {
                failure.why = format!("it failed on attempt {tries}: {}", failure.why);
                return Tried::Retryable(failure);
            };
            left -= wait;
            if failure.is_rate_limit {
                // It stays first in line, or it could be the one to hit the limit every time.
                kept_turn = Some(turn);
            } else {
                drop(turn);
                sleep(wait).await;
            }
        }
    }

    async fn try_once(&self, page: &Page, turn: &Turn<'_>, left: Duration) -> Tried {
        let tried = self.receiver.try_once(page, left).await;
        match &tried {
            Tried::Answered(_) => turn.note_answer(),
            Tried::Retryable(Retryable {
                is_rate_limit: true,
                delay,
                ..
            }) => {
                turn.pause_all(delay.unwrap_or(Duration::from_secs(1)).min(LONGEST_PAUSE));
            }
            Tried::Retryable(_) | Tried::Failed(_) => {}
        }
        tried
    }
}
