//! The one way into user code: panics become faults, time-outs apply, and a run that is started
//! there knows its caller. Only steps and the delivery of listeners come through here.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::abort::Abort;
use super::checkpoint::Checkpoint;
use super::delivery::Delivery;
use super::ledger::Ledger;
use super::lineage::Role;
use super::meter::Meter;
use super::spans::Trace;
use crate::slots::handler::{Call, Handler, Returned, Slot};
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::panics::catch;
use crate::vocabulary::sync::BoxFuture;

scoped_tls::scoped_thread_local! {
    /// The caller is set only for the length of one call or poll, so no other task on the thread
    /// can see it.
    static CALLER: Caller
}

/// The user code that is being run, and for which run.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) role: Role,
    pub(super) delivery: Arc<Delivery>,
    /// What a run that this code starts is nested in. It is `None` if such a run stands alone.
    pub(super) nest: Option<Nest>,
}

/// What a run shares with the run that it is nested in.
#[derive(Clone)]
pub(super) struct Nest {
    pub(super) meter: Arc<Meter>,
    pub(super) abort: Arc<Abort>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) checkpoint: Arc<dyn Checkpoint>,
}

impl Caller {
    pub(super) fn current() -> Option<Self> {
        CALLER.is_set().then(|| CALLER.with(Self::clone))
    }

    pub(super) fn call_sync<T>(&self, call: impl FnOnce() -> T) -> Result<T, Fault> {
        CALLER.set(self, || catch(call))
    }

    fn time_waited(&self) -> Duration {
        let nest = self.nest.as_ref();
        nest.map_or(Duration::ZERO, |nest| nest.checkpoint.time_waited())
    }

    /// Guards the future that `start` makes. The future is made and polled inside `span`.
    pub(super) fn call<'a, T>(
        &'a self,
        span: Option<&'a Trace>,
        timeout: Option<Duration>,
        start: impl FnOnce() -> BoxFuture<'a, T>,
    ) -> Guarded<'a, T> {
        let _entered = span.and_then(Trace::enter);
        Guarded {
            future: Some(self.call_sync(start)),
            caller: self,
            span,
            timeout,
            timer: None,
            waited: self.time_waited(),
        }
    }

    #[cfg_attr(not(feature = "drill"), allow(clippy::let_and_return))]
    pub(super) async fn call_handler<S: Slot>(
        &self,
        handler: &Handler<S>,
        input: &S,
    ) -> Result<S::Output, Fault> {
        #[cfg(feature = "drill")]
        super::probe::note_handler(self.delivery.lineage(), handler, input);
        let returned = match &*handler.call {
            Call::Sync(call) => self.call_sync_handler(call, input),
            Call::Async(call) => self
                .call(None, handler.timeout, || call.call(input))
                .await?
                .map_err(Fault::error),
        };
        #[cfg(feature = "drill")]
        if super::probe::halts_after::<S>() {
            std::future::pending::<()>().await;
        }
        returned
    }

    pub(super) fn call_sync_handler<S: Slot>(
        &self,
        call: impl Fn(&S) -> Returned<S>,
        input: &S,
    ) -> Result<S::Output, Fault> {
        self.call_sync(|| call(input))?.map_err(Fault::error)
    }
}

/// A future of the user's, polled with its caller set, its panics caught and its time-out applied.
pub(crate) struct Guarded<'a, T> {
    /// The future, or how making it panicked. `None` only during the drop.
    future: Option<Result<BoxFuture<'a, T>, Fault>>,
    caller: &'a Caller,
    span: Option<&'a Trace>,
    timeout: Option<Duration>,
    /// The timer is made when the future first has to wait, so a future that never waits needs
    /// none.
    timer: Option<Pin<Box<Sleep>>>,
    /// The time spent waiting for a person that the timer already allows for.
    waited: Duration,
}

impl<T> Guarded<'_, T> {
    /// Restarts the time-out after it has fired, so that the future can be awaited again.
    pub(super) fn extend(&mut self) {
        self.timer = None;
    }
}

impl<T> Future for Guarded<'_, T> {
    type Output = Result<T, Fault>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        let future = match &mut this.future {
            Some(Ok(future)) => future,
            Some(Err(fault)) => return Poll::Ready(Err(fault.clone())),
            None => return Poll::Pending,
        };
        let _entered = this.span.and_then(Trace::enter);
        this.caller.call_sync(|| {
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            let Some(limit) = this.timeout else {
                return Poll::Pending;
            };
            let timer = this.timer.get_or_insert_with(|| Box::pin(sleep(limit)));
            loop {
                // The timer is exempt from tokio's cooperative budget, or a future that uses that
                // up on every poll would never time out.
                ready!(Pin::new(&mut tokio::task::unconstrained(&mut *timer)).poll(cx));
                let waited = this.caller.time_waited();
                let extension = waited.saturating_sub(std::mem::replace(&mut this.waited, waited));
                if extension.is_zero() {
                    return Poll::Ready(Err(Fault::Timeout(limit)));
                }
                let later = timer.deadline() + extension;
                timer.as_mut().reset(later);
            }
        })?
    }
}

impl<T> Drop for Guarded<'_, T> {
    fn drop(&mut self) {
        // Abandoning a future runs the destructors of the user's locals.
        if let Err(fault) = catch(|| drop(self.future.take())) {
            let who = "the destructor of an abandoned call";
            self.caller.delivery.report(Suppressed::new(who, fault));
        }
    }
}
