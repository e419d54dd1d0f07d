//! By when a failed run's `on_error` listeners must all have started.
//!
//! An error may pass through several agents, and a tool or skill between them may turn it into
//! text. So the time that a nested run's listeners have taken is deducted from the outer run's time
//! for its own, until the outer run begins new work.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::{Delivery, LONGEST_DELAY};
use crate::vocabulary::sync::unpoisoned;

/// The time that a nested run's listeners have taken.
#[derive(Default)]
pub(super) struct NestedPages(Mutex<Duration>);

impl Delivery {
    /// The deadline of a run that fails now.
    pub(crate) fn page_deadline(&self) -> Instant {
        Instant::now() + LONGEST_DELAY.saturating_sub(*unpoisoned(self.nested_pages.0.lock()))
    }

    /// Tells the outer run how much of the time is gone, as this run returns its error.
    pub(crate) fn pass_deadline_up(&self, deadline: Instant) {
        if let Some(outer) = self.outer() {
            let left = deadline.saturating_duration_since(Instant::now());
            *unpoisoned(outer.nested_pages.0.lock()) = LONGEST_DELAY.saturating_sub(left);
        }
    }

    pub(crate) fn forget_nested_pages(&self) {
        *unpoisoned(self.nested_pages.0.lock()) = Duration::ZERO;
    }
}
