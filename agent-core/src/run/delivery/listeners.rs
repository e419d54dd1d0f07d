//! Calling the listeners of a slot, other than `on_event`. Each runs whatever the others do.

use std::sync::Arc;

use tokio::time::Instant;

use super::events::Audience;
use super::tasks::{Phase, Task};
use super::{Delivery, failure_of};
use crate::slots::handler::{Call, Handler};
use crate::slots::listeners::Stored;
use crate::vocabulary::error::AgentError;
use crate::vocabulary::ids::Id;

impl Delivery {
    /// Calls the listeners that match `key`, each after the one before has finished. `then` is
    /// called after the last, even if the run is gone by then, but not if the slot is empty.
    pub(crate) fn notify<S: Stored<Output = ()>>(
        self: &Arc<Self>,
        key: &str,
        notice: impl FnOnce() -> S,
        then: impl FnOnce() + Send + 'static,
    ) -> Task {
        if !self.lineage.may_have::<S>() {
            return Task::FINISHED;
        }
        let listeners = self.lineage.listeners::<S>(key);
        let notice = notice();
        if listeners.iter().any(|listener| listener.is_async()) {
            let delivery = self.clone();
            return self.start(self.track(Phase::Progress, async move {
                for listener in listeners {
                    delivery.call_listener(&listener, &notice, Id::next()).await;
                }
                then();
            }));
        }
        let _in_flight = self.in_flight(Phase::Progress);
        for listener in listeners {
            #[cfg(feature = "drill")]
            crate::run::probe::note_handler(&self.lineage, &listener, &notice);
            if let Call::Sync(call) = &*listener.call
                && let Err(fault) = self
                    .as_caller_of(&listener)
                    .call_sync_handler(call, &notice)
            {
                self.report_handler(&listener, fault);
            }
        }
        then();
        Task::FINISHED
    }

    /// Starts the `on_error` listeners in order. The first waits for the `on_event` listeners and
    /// each other for the one before it, but none waits past `deadline`.
    ///
    /// The task ends when all have started. Those still at work are left for `finish_tasks`.
    pub(crate) fn page(self: &Arc<Self>, error: &AgentError, deadline: Instant) -> Task {
        if !self.lineage.may_have::<AgentError>() {
            return Task::FINISHED;
        }
        #[cfg(feature = "drill")]
        crate::run::probe::note_pagers(error);
        let (delivery, error) = (self.clone(), error.clone());
        let mut listeners = self.lineage.listeners(error.stage().as_str()).into_iter();
        self.start(self.track(Phase::Ending, async move {
            delivery.deliver_events(Some(deadline)).await;

            while let Some(listener) = listeners.next() {
                let (caller, error, place) = (delivery.clone(), error.clone(), Id::next());
                let call = async move { caller.call_listener(&listener, &error, place).await };
                let mut call = delivery.start(delivery.track(Phase::Ending, call));
                if listeners.len() > 0 {
                    call.wait_until(deadline).await;
                }
                delivery.wait_at_exit(call);
            }
        }))
    }

    async fn call_listener<S: Stored<Output = ()>>(
        self: &Arc<Self>,
        listener: &Handler<S>,
        notice: &S,
        place: Id,
    ) {
        let caller = self.as_caller_of(listener);
        if let Err(fault) = caller.call_handler(listener, notice).await {
            self.report_at(place, failure_of(listener, fault), Audience::Everyone);
        }
    }
}
