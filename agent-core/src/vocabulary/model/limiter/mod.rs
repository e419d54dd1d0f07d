//! A queue for the model calls that share one key.

mod pace;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pace::{Pace, Rates, Start};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;
use tokio_util::task::AbortOnDropHandle;

use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::usage::Usage;

/// Keeps any number of models and agents within one key's limits. Give it to each with
/// [`Model::limited`](crate::Model::limited). Clones share the queue, and setting a limit makes a
/// new one.
///
/// Calls start in the order that they came. The wait counts against
/// [`Budget::time`](crate::Budget::time) and not against the call's time-out, and a run that is
/// cancelled or dropped leaves the queue.
///
/// A rate-limit error pauses every call for as long as the server asks, or else for a second, and
/// slows the pace until calls succeed again. So it helps even with no limit set, or one too high.
///
/// ```
/// # use agent_core::{Limiter, prelude::*};
/// let key = Limiter::new().concurrent(8).requests_per_minute(500).tokens_per_minute(200_000);
/// let model = ScriptedModel::new().limited(&key);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Limiter(Arc<Queue>);

struct Queue {
    concurrent: usize,
    rates: Rates,
    /// Held by the call at the head. tokio's lock is fair.
    head: tokio::sync::Mutex<()>,
    slots: Arc<Semaphore>,
    pace: Mutex<Pace>,
    /// A call has spent fewer tokens than were held for it.
    freed: Notify,
}

impl Limiter {
    /// A limiter with no limits yet.
    pub fn new() -> Self {
        Self::with(Semaphore::MAX_PERMITS, Rates::default())
    }

    fn with(concurrent: usize, rates: Rates) -> Self {
        Self(Arc::new(Queue {
            concurrent,
            rates,
            head: tokio::sync::Mutex::default(),
            slots: Arc::new(Semaphore::new(concurrent)),
            pace: Mutex::new(Pace::new(rates)),
            freed: Notify::new(),
        }))
    }

    /// Calls in flight at once, and at least 1.
    pub fn concurrent(self, calls: usize) -> Self {
        Self::with(calls.clamp(1, Semaphore::MAX_PERMITS), self.0.rates)
    }

    /// Calls that start in a minute, and at least 1. They are spaced evenly, since a provider may
    /// enforce a minute's limit by the second.
    pub fn requests_per_minute(self, requests: u32) -> Self {
        let requests = Some(requests.max(1));
        Self::with(
            self.0.concurrent,
            Rates {
                requests,
                ..self.0.rates
            },
        )
    }

    /// Input and output tokens in any minute. A call is counted by an estimate until its reply
    /// says what it spent. One that is over the limit by itself goes alone.
    pub fn tokens_per_minute(self, tokens: u64) -> Self {
        let tokens = Some(tokens);
        Self::with(
            self.0.concurrent,
            Rates {
                tokens,
                ..self.0.rates
            },
        )
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Takes a place in the queue for a call of about this many tokens.
    pub(crate) fn join(&self, tokens: u64) -> Joined {
        // A task that has used up its share of the thread would seem to have to wait.
        let mut admitted = Box::pin(tokio::task::unconstrained(admit(self.0.clone(), tokens)));
        match admitted
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(permit) => Joined::Admitted(permit),
            Poll::Pending => {
                // On a task of its own, so that a run which nobody polls cannot hold up the queue.
                let waiting = AbortOnDropHandle::new(tokio::spawn(admitted));
                Joined::Waiting(Box::pin(async { waiting.await.ok().flatten() }))
            }
        }
    }
}

/// The permit is `None` only if the runtime is shutting down.
pub(crate) enum Joined {
    Admitted(Option<Permit>),
    Waiting(BoxFuture<'static, Option<Permit>>),
}

async fn admit(queue: Arc<Queue>, tokens: u64) -> Option<Permit> {
    let successes_before = unpoisoned(queue.pace.lock()).successes();
    let head = queue.head.lock().await;
    let slot = queue.slots.clone().acquire_owned().await.ok()?;
    let start = loop {
        let started = unpoisoned(queue.pace.lock()).try_start(tokens);
        match started {
            Ok(start) => break start,
            Err(ready_at) => _ = timeout_at(ready_at, queue.freed.notified()).await,
        }
    };
    drop(head);
    Some(Permit {
        queue,
        start,
        successes_before,
        _slot: slot,
    })
}

/// Leave for one call. If it is dropped, the call still counts as its estimate.
pub(crate) struct Permit {
    queue: Arc<Queue>,
    start: Start,
    successes_before: u64,
    _slot: OwnedSemaphorePermit,
}

impl Permit {
    /// The server took the call. If `usage` is empty, the estimate stands.
    pub(crate) fn answered(self, usage: Usage) {
        unpoisoned(self.queue.pace.lock()).answered(&self.start, usage);
        self.queue.freed.notify_one();
    }

    /// The server would not take this request, so it counts for no tokens.
    pub(crate) fn turned_away(self) {
        unpoisoned(self.queue.pace.lock()).release(&self.start);
        self.queue.freed.notify_one();
    }

    /// The server asked for fewer requests. Gives whether another call has succeeded since this one
    /// joined the queue, which shows that the key is busy and not dead.
    pub(crate) fn refused(self, pause: Duration) -> bool {
        let mut pace = unpoisoned(self.queue.pace.lock());
        pace.refused(&self.start, pause);
        self.queue.freed.notify_one();
        pace.successes() > self.successes_before
    }
}

impl Default for Limiter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let concurrent = Some(self.0.concurrent).filter(|calls| *calls < Semaphore::MAX_PERMITS);
        f.debug_struct("Limiter")
            .field("concurrent", &concurrent)
            .field("requests_per_minute", &self.0.rates.requests)
            .field("tokens_per_minute", &self.0.rates.tokens)
            .finish()
    }
}
