//! One attempt at a model call, or at a model inside another, such as a member of a failover.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use super::billing::{Billing, charge, usage_of};
use super::failover::{self, RestingMembers};
use super::streaming::TextSink;
use crate::run::meter::Stop;
use crate::run::state::RunState;
use crate::run::step::{Path, Step};
use crate::vocabulary::cost::Price;
use crate::vocabulary::error::Fault;
use crate::vocabulary::message::{Message, media_in};
use crate::vocabulary::model::{
    AnyModel, Failover, Model, ModelError, ModelErrorKind, ModelHost, Purpose, Reply, Request,
    Streamed,
};
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::sync::{BoxFuture, boxed, unpoisoned};
use crate::vocabulary::usage::Usage;

/// What all the attempts at one call share.
#[derive(Default)]
pub(super) struct SharedByAttempts {
    pub(super) retry: RetryPolicy,
    pub(super) resting: RestingMembers,
    /// A stop that kept an inner attempt from starting. It is kept here because the `Model` around
    /// that attempt can return only a `ModelError`.
    pub(super) stop: OnceLock<Stop>,
    /// An attempt met a rate limit while others at its limiter got through.
    pub(super) was_crowded_out: AtomicBool,
    /// The tokens of the request and the reply together, as the model that answered counted them.
    pub(super) tokens: AtomicU64,
}

/// The error that passes up through a `Model` in place of the stop in `SharedByAttempts::stop`.
pub(super) fn not_asked() -> ModelError {
    let message = "the run was stopped before the model was asked";
    ModelError::new(ModelErrorKind::BadRequest, message)
}

pub(super) struct Attempt<'a> {
    pub(super) run: &'a RunState,
    pub(super) call: &'a SharedByAttempts,
    pub(super) model: &'a AnyModel,
    pub(super) path: Path,
    pub(super) text: &'a dyn TextSink,
    outer: Option<&'a Attempt<'a>>,
    /// The state of the attempts inside this one. It is made when the first of them starts, or when
    /// this attempt is charged before it ends.
    inner: OnceLock<Mutex<Inner>>,
}

#[derive(Clone, Copy, Default)]
struct Inner {
    open: usize,
    has_had_attempts: bool,
    /// The usage that has already been charged, which the outer attempt must not be charged again.
    charged: Usage,
}

pub(super) enum AttemptError {
    Failed(ModelError),
    Stopped(Stop),
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        run: &'a RunState,
        call: &'a SharedByAttempts,
        model: &'a AnyModel,
        path: Path,
        text: &'a dyn TextSink,
    ) -> Self {
        Self {
            run,
            call,
            model,
            path,
            text,
            outer: None,
            inner: OnceLock::new(),
        }
    }

    /// This attempt and those around it, from the inside out.
    pub(super) fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |attempt| attempt.outer)
    }

    /// Makes the attempt. The request's `host` must be this attempt.
    pub(super) async fn make(&self, request: &Request<'_>) -> Result<Reply, AttemptError> {
        let step = Step::begin(self.run, self.path, Billing::new(self.model, request)).await;
        let mut step = step.map_err(AttemptError::Stopped)?;
        if media_in(request.messages).next().is_some() {
            let checked = step.call_sync(|| check_media(self.model, request.messages));
            checked
                .unwrap_or_else(|fault| Err(model_error(fault)))
                .map_err(AttemptError::Failed)?;
        }
        let mut permits = Vec::new();
        if !self.model.limiters().is_empty() {
            let admitted = boxed(|| self.wait_at_limiters(request)).await;
            permits = admitted.map_err(AttemptError::Stopped)?;
        }

        let start = || self.model.call(*request);
        #[cfg(feature = "drill")]
        let start = || match self.outer {
            None => crate::run::probe::around_model(&self.run.lineage, start),
            Some(_) => start(),
        };
        let mut call = step.call(self.run.meter.model_timeout(), start);
        let mut replied = loop {
            match (&mut call).await {
                Ok(replied) => break replied,
                // Each inner attempt has its own time-out. If the outer attempt timed out too, a
                // hung first member would never fail over.
                Err(Fault::Timeout(_)) if self.inner().open > 0 => {
                    call.extend();
                }
                Err(fault) => break Err(model_error(fault)),
            }
        };

        drop(call);

        if !permits.is_empty() {
            self.tell_limiters(permits, &replied);
        }
        step.trace.replied(replied.as_ref());
        let inner = self.inner();
        step.effect
            .settle(&mut replied, inner.charged, self.price());
        match &replied {
            Ok(_) if !inner.has_had_attempts => {
                let tokens = step.effect.usage().total_tokens();
                self.call.tokens.store(tokens, Ordering::Relaxed);
            }
            Ok(_) => {}
            Err(_) => self.text.discard(),
        }
        replied.map_err(AttemptError::Failed)
    }

    /// Makes an attempt at a model that this attempt's model wraps.
    pub(super) async fn make_inner(
        &self,
        model: &AnyModel,
        text: &dyn TextSink,
        request: Request<'_>,
    ) -> Result<Reply, AttemptError> {
        let attempt = Attempt {
            outer: Some(self),
            ..Attempt::new(self.run, self.call, model, self.path, text)
        };
        attempt
            .make(&Request {
                host: &attempt,
                ..request
            })
            .await
    }

    /// Awaits inner attempts, which time and bill themselves.
    async fn host(
        &self,
        attempts: impl Future<Output = Result<Reply, ModelError>>,
    ) -> Result<Reply, ModelError> {
        let inner = self.inner.get_or_init(Mutex::default);
        let _open = Open::count_in(inner);
        let replied = attempts.await;
        unpoisoned(inner.lock()).charged += usage_of(&replied);
        replied
    }

    fn price(&self) -> Option<&Price> {
        self.outward().find_map(|attempt| attempt.model.price())
    }

    /// Keeps a stop for the call, and gives the error that stands for it on the way up.
    fn stopped(&self, stop: Stop) -> ModelError {
        self.call.stop.get_or_init(|| stop);
        not_asked()
    }

    fn inner(&self) -> Inner {
        let inner = self.inner.get().map(|inner| *unpoisoned(inner.lock()));
        inner.unwrap_or_default()
    }
}

fn check_media(model: &AnyModel, messages: &[Message]) -> Result<(), ModelError> {
    for media in media_in(messages) {
        let why = if !model.accepts(media.media_type()) {
            format!(
                "model `{}` does not accept this kind of media ({media})",
                model.name()
            )
        } else if !media.is_whole() {
            format!("only the type and size of an attachment are known ({media})")
        } else {
            continue;
        };
        return Err(ModelError::new(ModelErrorKind::BadRequest, why));
    }
    Ok(())
}

fn model_error(fault: Fault) -> ModelError {
    match fault {
        Fault::Timeout(limit) => ModelError::new(
            ModelErrorKind::Timeout,
            format!("no whole reply within `Budget::model_timeout` ({limit:?})"),
        ),
        fault => ModelError::new(
            ModelErrorKind::Panicked,
            format!("the model's code {fault}"),
        ),
    }
}

impl ModelHost for Attempt<'_> {
    fn stream(&self, kind: Streamed, delta: &str) -> Option<BoxFuture<'_, ()>> {
        self.text.push(kind, delta);
        self.run.catch_up()
    }

    fn charge(&self, mut usage: Usage, purpose: Purpose) -> Usage {
        usage.cost = self.price().map(|price| price.of(usage));
        charge(self.run, self.model.name().into(), purpose, usage);
        usage
    }

    fn charge_part(&self, usage: Usage, purpose: Purpose) -> Usage {
        let usage = self.charge(usage, purpose);
        unpoisoned(self.inner.get_or_init(Mutex::default).lock()).charged += usage;
        usage
    }

    fn check_budgets(&self) -> Result<(), ModelError> {
        let checked = self.run.meter.check_budgets();
        checked.map_err(|stop| self.stopped(stop))
    }

    fn fail_over<'a>(
        &'a self,
        failover: &'a Failover,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(self.host(failover::ask_members(self, &failover.members, request)))
    }

    fn call_on_terms<'a>(
        &'a self,
        model: &'a AnyModel,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(self.host(async move {
            let replied = self.make_inner(model, self.text, request).await;
            replied.map_err(|error| match error {
                AttemptError::Failed(error) => error,
                AttemptError::Stopped(stop) => self.stopped(stop),
            })
        }))
    }
}

/// A guard that counts an inner attempt as open until it is dropped, since a `Model` of the user's
/// may abandon that attempt.
struct Open<'a>(&'a Mutex<Inner>);

impl<'a> Open<'a> {
    fn count_in(inner: &'a Mutex<Inner>) -> Self {
        let mut counts = unpoisoned(inner.lock());
        counts.open += 1;
        counts.has_had_attempts = true;
        Self(inner)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        unpoisoned(self.0.lock()).open -= 1;
    }
}
