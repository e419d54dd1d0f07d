//! What an eval has spent, and its cap.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::{Budget, CancellationToken, Cost, Payload, Run, Usage, listeners};

/// Clones share the sum.
#[derive(Clone)]
pub(super) struct Spending {
    cap: Option<Cost>,
    spent: Arc<Mutex<Cost>>,
    /// It fires once the cap is passed.
    over_cap: CancellationToken,
}

impl Spending {
    pub(super) fn new(cap: Option<Cost>) -> Self {
        Self {
            cap,
            spent: Arc::default(),
            over_cap: CancellationToken::new(),
        }
    }

    pub(super) fn spent(&self) -> Cost {
        *lock(&self.spent)
    }

    pub(super) fn add(&self, usage: Usage) {
        let mut spent = lock(&self.spent);
        *spent += usage.cost.unwrap_or_default();
        if self.cap.is_some_and(|cap| *spent > cap) {
            self.over_cap.cancel();
        }
    }

    pub(super) fn cap(&self) -> Option<Cost> {
        self.cap
    }

    pub(super) fn is_used_up(&self) -> bool {
        self.cap.is_some_and(|cap| self.spent() >= cap)
    }

    pub(super) fn is_over_cap(&self) -> bool {
        self.over_cap.is_cancelled()
    }

    /// Counts each model call of the run as it is billed, and cancels the run past the cap.
    pub(super) fn watch<Out>(&self, run: Run<Out>) -> Run<Out> {
        let spending = self.clone();
        let run = run.attach(listeners! {
            on_event(usage) |event| {
                if let Payload::Usage { usage, .. } = event.payload() {
                    spending.add(*usage);
                }
            };
        });
        if self.cap.is_none() {
            return run;
        }
        // Any budget for cost refuses a model with no price, whose calls the cap could not count.
        let priced_only = Budget::new().cost(Cost::from_picodollars(u64::MAX));
        run.budget(priced_only).cancel_on(self.over_cap.clone())
    }
}

/// No value behind a lock of this crate can be left half changed, so a poisoned lock is safe.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
