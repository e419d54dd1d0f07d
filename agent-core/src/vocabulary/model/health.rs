//! Whether a member of a failover is worth asking, as all the runs that share it have found.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::{ModelError, ModelErrorKind};
use crate::vocabulary::sync::unpoisoned;

const FAILURES_IN_A_ROW: u32 = 3;

#[derive(Debug)]
pub(crate) struct Health {
    cool_down: Duration,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    failures: u32,
    cooling: Option<Cooling>,
}

#[derive(Debug)]
struct Cooling {
    since: Instant,
    /// Stands in for the calls that are not made.
    error: ModelError,
    is_probed: bool,
}

impl Health {
    pub(super) fn new(cool_down: Duration) -> Self {
        Self {
            cool_down,
            state: Mutex::default(),
        }
    }

    fn passes_over(&self, cooling: &Cooling) -> bool {
        cooling.is_probed || cooling.since.elapsed() < self.cool_down
    }

    pub(crate) fn is_passed_over(&self) -> bool {
        let state = unpoisoned(self.state.lock());
        state
            .cooling
            .as_ref()
            .is_some_and(|cooling| self.passes_over(cooling))
    }

    /// Fails if the member is passed over. The first call after a cool-down gets the probe.
    pub(crate) fn admit(&self) -> Result<Option<Probe<'_>>, ModelError> {
        match &mut unpoisoned(self.state.lock()).cooling {
            None => Ok(None),
            Some(cooling) if self.passes_over(cooling) => Err(cooling.error.clone()),
            Some(cooling) => {
                cooling.is_probed = true;
                Ok(Some(Probe(self)))
            }
        }
    }

    pub(crate) fn answered(&self) {
        *unpoisoned(self.state.lock()) = State::default();
    }

    pub(crate) fn failed(&self, error: &ModelError) {
        use ModelErrorKind::{BadRequest, ContextOverflow, Refused, Truncated};
        // These tell of the request. One tenant's bad input must not take a model from the others.
        if matches!(
            error.kind(),
            BadRequest | ContextOverflow | Refused | Truncated
        ) {
            return;
        }
        let mut state = unpoisoned(self.state.lock());
        state.failures = state.failures.saturating_add(1);
        let cooling = state.cooling.as_ref();
        if state.failures < FAILURES_IN_A_ROW
            || cooling.is_some_and(|cooling| cooling.since.elapsed() < self.cool_down)
        {
            return;
        }
        let message = format!(
            "not asked, since it is cooling down after {} failures in a row; the last was: {}",
            state.failures,
            error.message()
        );
        state.cooling = Some(Cooling {
            since: Instant::now(),
            error: ModelError::new(error.kind(), message).with_retryable(false),
            is_probed: false,
        });
    }
}

/// The one call that tries a member again. However it ends, another may then try.
pub(crate) struct Probe<'a>(&'a Health);

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        if let Some(cooling) = &mut unpoisoned(self.0.state.lock()).cooling {
            cooling.is_probed = false;
        }
    }
}
