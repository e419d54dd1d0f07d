//! Work that a listener leaves to go on after it has returned, such as a page that is tried again.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Delivery;
use super::events::Audience;
use crate::run::guard::Caller;
use crate::run::lineage::Role;
use crate::run::spans::Trace;
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::ids::Id;

/// A handle for work in the background. While it lives, `drain` counts it and waits for it, for a
/// limited time.
///
/// It may live for minutes, so it holds neither the run's context nor its span or stream.
#[derive(Clone)]
pub(crate) struct Background {
    delivery: Arc<Delivery>,
    role: Role,
    _tokens: Vec<TaskTrackerToken>,
}

#[cfg_attr(
    not(feature = "hook-file"),
    allow(dead_code, reason = "the journal needs only some of it")
)]
impl Background {
    /// Makes a handle for the run whose user code is being called, or gives `None` outside such
    /// code.
    pub(crate) fn here() -> Option<Self> {
        let Caller { delivery, role, .. } = Caller::current()?;
        let token = |run: &Delivery| run.generation().background.token();
        Some(Self {
            _tokens: delivery.with_callers().map(token).collect(),
            delivery: delivery.detached(),
            role,
        })
    }

    /// Whether every drain that would wait for work begun by the current caller already waits for
    /// this handle.
    pub(crate) fn stands_for_here(&self) -> bool {
        let generation = |run: &Delivery| Arc::as_ptr(run.generation());
        Caller::current().is_some_and(|here| {
            let own = self.delivery.with_callers().map(generation);
            own.eq(here.delivery.with_callers().map(generation))
        })
    }

    /// Gives a future that ends when a drain wants the work done now. Drains do not wait for that
    /// future.
    pub(crate) fn hurried(&self) -> impl Future<Output = ()> + use<> {
        let signal = |run: &Delivery| {
            let mut drains = run.generation().hurry.subscribe();
            Box::pin(async move { drop(drains.wait_for(|drains| *drains > 0).await) })
        };
        let mut signals: Vec<_> = self.delivery.with_callers().map(signal).collect();
        poll_fn(move |cx| {
            if signals
                .iter_mut()
                .any(|signal| signal.as_mut().poll(cx).is_ready())
            {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }

    /// Announces that the work failed, as a listener's failure is announced.
    pub(crate) fn report(&self, who: &str, why: String) {
        let audience = match self.role {
            Role::Listener(listener) => Audience::AllBut(listener),
            Role::Work | Role::Hook => Audience::Everyone,
        };
        self.report_to(audience, who, why);
    }

    /// Announces a failure as `report` does, but to subscribers only. It is for work that began
    /// with a listener's failure: if listeners were told, two broken ones would set each other off
    /// for ever.
    pub(crate) fn report_to_subscribers(&self, who: &str, why: String) {
        self.report_to(Audience::SubscribersOnly, who, why);
    }

    fn report_to(&self, audience: Audience, who: &str, why: String) {
        let failure = Suppressed::new(who, Fault::error(why));
        self.delivery.report_at(Id::next(), failure, audience);
    }
}

impl Delivery {
    /// Makes a delivery with the same listeners and ids, but without the run's context, span or
    /// stream.
    fn detached(&self) -> Arc<Self> {
        let caller = self.caller.as_ref().map(|caller| caller.detached());
        let lineage = self
            .lineage
            .without_context(caller.as_ref().map(|caller| caller.lineage.clone()));
        let (detached, _) = Self::open(Arc::new(lineage), caller, Trace::default(), None);
        detached
            .tasks
            .generation
            .get_or_init(|| self.generation().clone());
        detached
    }
}
