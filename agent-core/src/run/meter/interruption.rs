//! Deadlines and cancellation, which end a run in the middle of a step.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Interruption, Meter, StopReason};
use crate::vocabulary::budget::Limit;
use crate::vocabulary::sync::BoxFuture;

impl Meter {
    /// The deadline from this run's own budget. Time in which the run only waits for a person moves
    /// it later.
    fn own_deadline(&self) -> Option<Instant> {
        let time = self.agent.budget.time;
        let time = time.filter(|_| self.has_limits.load(Ordering::Relaxed))?;
        let left = time.saturating_sub(self.time_before);
        self.started
            .checked_add(left.saturating_add(self.checkpoint.time_waited()))
    }

    fn deadline(&self) -> Option<Instant> {
        self.outward().filter_map(Self::own_deadline).min()
    }

    pub(in crate::run) fn time_left(&self) -> Option<Duration> {
        Some(self.deadline()?.saturating_duration_since(Instant::now()))
    }

    /// Waits a while to be dropped. It is for a resumed run that the outer code dropped last time,
    /// as a time-out does, and so is likely to drop again.
    pub(in crate::run) async fn wait_to_be_dropped(&self) {
        let patience = self.time_before.saturating_mul(2) + Duration::from_secs(1);
        let _ = self.interruptible(pin!(sleep(patience))).await;
    }

    pub(super) fn own_interruption(&self) -> Option<Interruption<'_>> {
        let reason = if self.tokens.iter().any(CancellationToken::is_cancelled) {
            StopReason::Cancelled
        } else if self.own_deadline()? <= Instant::now() {
            StopReason::Passed(Limit::Time(self.agent.budget.time?))
        } else {
            return None;
        };
        Some(Interruption {
            meter: self,
            reason,
        })
    }

    fn interruption(&self) -> Option<Interruption<'_>> {
        self.outward().filter_map(Self::own_interruption).last()
    }

    fn is_interrupted(&self) -> bool {
        self.interruption().is_some()
    }

    /// Whether this run's work will be dropped if it waits any more.
    pub(in crate::run) fn is_being_interrupted(&self) -> bool {
        self.is_being_abandoned() || (!self.agent.kind.is_composed() && self.is_interrupted())
    }

    /// Whether a run around this one is interrupted, and so will drop this one if it waits any
    /// more. Composed agents are passed over, because they never drop their members for an
    /// interruption.
    pub(in crate::run) fn is_being_abandoned(&self) -> bool {
        let single = self
            .outward()
            .skip(1)
            .find(|outer| !outer.agent.kind.is_composed());
        single.is_some_and(Self::is_interrupted)
    }

    /// Runs `work` until it ends, a token fires or the time is up.
    pub(in crate::run) async fn interruptible<T>(
        &self,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> Result<T, Interruption<'_>> {
        let mut alarms: Vec<BoxFuture<'_, ()>> = Vec::new();
        for token in self.outward().flat_map(|meter| &meter.tokens) {
            alarms.push(Box::pin(token.cancelled()));
        }
        let mut timer = pin!(None);
        poll_fn(|cx| {
            alarms.retain_mut(|alarm| alarm.as_mut().poll(cx).is_pending());
            // The work is polled once more after an interruption, so that nested runs see it too.
            // They then end with an error that their listeners observe, and are not dropped.
            let interruption = self.interruption();
            if let Poll::Ready(output) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            if let Some(interruption) = interruption {
                return Poll::Ready(Err(interruption));
            }
            timer.set(self.deadline().map(sleep_until));
            if let Some(timer) = timer.as_mut().as_pin_mut()
                && timer.poll(cx).is_ready()
            {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}
