//! How many tries of one action run at once, and in what order the others wait.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::vocabulary::sync::unpoisoned;

/// For this long after a 429, requests go one at a time, so that only one finds the limit again.
const SLOW_FOR: Duration = Duration::from_secs(10);

pub(crate) struct Queue {
    /// One for each page that is not over, whether it waits, runs or backs off.
    places: Arc<Semaphore>,
    capacity: usize,
    slots: Semaphore,
    slow_lane: Semaphore,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default)]
struct State {
    last_answer: Option<Instant>,
    /// The end of the latest pause that the receiver asked for.
    resume_at: Option<Instant>,
}

pub(super) struct Place {
    _permit: OwnedSemaphorePermit,
}

/// The right to try now.
pub(super) struct Turn<'a> {
    queue: &'a Queue,
    _slot: SemaphorePermit<'a>,
    slow_lane: Option<SemaphorePermit<'a>>,
}

impl Queue {
    pub(crate) fn new(at_once: usize, waiting: usize) -> Self {
        let capacity = at_once.saturating_add(waiting).min(Semaphore::MAX_PERMITS);
        Self {
            places: Arc::new(Semaphore::new(capacity)),
            capacity,
            slots: Semaphore::new(at_once.min(capacity)),
            slow_lane: Semaphore::new(1),
            state: Mutex::default(),
        }
    }

    fn state(&self) -> State {
        *unpoisoned(self.state.lock())
    }

    pub(super) fn join(&self) -> Result<Place, String> {
        let permit = self.places.clone().try_acquire_owned().map_err(|_| {
            let held = self.capacity;
            format!("its queue is full with {held} others, so this was dropped; see `max_queued`")
        })?;
        Ok(Place { _permit: permit })
    }

    pub(super) async fn turn(&self) -> Turn<'_> {
        let mut turn = Turn {
            queue: self,
            _slot: acquire(&self.slots).await,
            slow_lane: None,
        };
        turn.keep_pace().await;
        turn
    }

    /// Waits for as long as the queue moves. `None` if no try gets an answer for `patience`, or the
    /// receiver has asked for a longer pause.
    pub(super) async fn unless_stalled<T>(
        &self,
        patience: Duration,
        wait: impl Future<Output = T>,
    ) -> Option<T> {
        let (start, mut wait) = (Instant::now(), pin!(wait));
        loop {
            let State {
                last_answer,
                resume_at,
            } = self.state();
            let since = last_answer.unwrap_or(start).max(start);
            let Some(deadline) = since.checked_add(patience) else {
                return Some(wait.await);
            };
            if deadline.max(Instant::now()) < resume_at.unwrap_or(start)
                || deadline <= Instant::now()
            {
                return None;
            }
            if let Ok(output) = timeout_at(deadline, &mut wait).await {
                return Some(output);
            }
        }
    }
}

impl Turn<'_> {
    /// Waits out any pause that the receiver has asked for.
    pub(super) async fn keep_pace(&mut self) {
        while let Some(resume_at) = self.queue.state().resume_at {
            if self.slow_lane.is_none() && Instant::now() < resume_at + SLOW_FOR {
                self.slow_lane = Some(acquire(&self.queue.slow_lane).await);
            } else if Instant::now() < resume_at {
                sleep_until(resume_at).await;
            } else {
                return;
            }
        }
    }

    pub(super) fn note_answer(&self) {
        unpoisoned(self.queue.state.lock()).last_answer = Some(Instant::now());
    }

    /// Holds back every try of the action.
    pub(super) fn pause_all(&self, time: Duration) {
        let mut state = unpoisoned(self.queue.state.lock());
        state.resume_at = state.resume_at.max(Some(Instant::now() + time));
    }
}

async fn acquire(semaphore: &Semaphore) -> SemaphorePermit<'_> {
    semaphore.acquire().await.expect("it is never closed")
}
