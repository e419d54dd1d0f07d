//! One attempt at a model call, or at one member of a failover. Tokens are charged only here.

use std::sync::{Mutex, OnceLock};

use super::failover::{self, RestingMembers};
use super::streaming::TextSink;
use crate::run::delivery::emit;
use crate::run::meter::Stop;
use crate::run::spans::Trace;
use crate::run::state::RunState;
use crate::run::step::{Effect, Path, Step, StepKind};
use crate::vocabulary::error::Fault;
use crate::vocabulary::model::{
    AnyModel, Failover, Model, ModelError, ModelErrorKind, ModelHost, Reply, Request,
};
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

/// What all the attempts at one call share.
pub(super) struct CallState {
    pub(super) retry: RetryPolicy,
    pub(super) resting: RestingMembers,
    /// A stop that kept a member of a failover from starting. It cannot pass up through the
    /// `Model` around that member.
    pub(super) stop: OnceLock<Stop>,
}

impl CallState {
    pub(super) fn new(retry: RetryPolicy) -> Self {
        Self {
            retry,
            resting: RestingMembers::default(),
            stop: OnceLock::new(),
        }
    }
}

pub(super) struct Attempt<'a> {
    pub(super) run: &'a RunState,
    pub(super) call: &'a CallState,
    pub(super) path: Path,
    pub(super) text: &'a dyn TextSink,
    /// Made if the model turns out to be a failover, or to have one inside it.
    failovers: OnceLock<Mutex<Failovers>>,
}

#[derive(Clone, Copy, Default)]
struct Failovers {
    open: usize,
    /// For their members' calls, which the attempt around them must not be charged again.
    charged: Usage,
}

pub(super) enum AttemptError {
    Failed(ModelError),
    Stopped(Stop),
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        run: &'a RunState,
        call: &'a CallState,
        path: Path,
        text: &'a dyn TextSink,
    ) -> Self {
        Self {
            run,
            call,
            path,
            text,
            failovers: OnceLock::new(),
        }
    }

    /// This attempt must be the request's host.
    pub(super) async fn make(
        &self,
        model: &AnyModel,
        request: &Request<'_>,
    ) -> Result<Reply, AttemptError> {
        let mut billing = Billing {
            model,
            request,
            answered_by: None,
            usage: Usage::default(),
        };
        let step = Step::begin(self.run, self.path, &mut billing).await;
        let step = step.map_err(AttemptError::Stopped)?;

        let mut call = step.call(self.run.meter.model_timeout(), || model.call(*request));
        let replied = loop {
            match (&mut call).await {
                Ok(replied) => break replied,
                // Each member has its own time-out. Were the whole timed too, a hung primary would
                // never fail over.
                Err(Fault::Timeout(_)) if self.failovers().open > 0 => {
                    call.extend();
                }
                Err(fault) => break Err(model_error(fault)),
            }
        };

        drop(call);

        step.trace.replied(replied.as_ref());
        step.effect.usage = usage_of(&replied).saturating_sub(self.failovers().charged);
        match &replied {
            Ok(reply) => step.effect.answered_by = reply.0.model.clone(),
            Err(_) => self.text.discard(),
        }
        replied.map_err(AttemptError::Failed)
    }

    fn failovers(&self) -> Failovers {
        self.failovers
            .get()
            .map(|failovers| *unpoisoned(failovers.lock()))
            .unwrap_or_default()
    }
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

fn usage_of(replied: &Result<Reply, ModelError>) -> Usage {
    match replied {
        Ok(reply) => reply.0.usage,
        Err(error) => error.usage(),
    }
}

/// What an attempt cost, which is charged as its step ends.
struct Billing<'a> {
    model: &'a AnyModel,
    request: &'a Request<'a>,
    answered_by: Option<Name>,
    usage: Usage,
}

impl Effect for Billing<'_> {
    fn kind(&self) -> StepKind {
        StepKind::ModelCall
    }

    fn span(&self, _: &RunState) -> Trace {
        Trace::model_call(self.model, self.request)
    }

    fn end(&mut self, run: &RunState) {
        if self.usage == Usage::default() {
            return;
        }
        run.meter.charge_tokens(self.usage);
        emit!(
            run.delivery,
            Usage {
                model: self
                    .answered_by
                    .take()
                    .unwrap_or_else(|| self.model.name().into()),
                purpose: self.request.purpose,
                usage: self.usage
            }
        );
    }
}

impl ModelHost for Attempt<'_> {
    fn stream_text(&self, delta: &str) -> Option<BoxFuture<'_, ()>> {
        self.text.push(delta);
        Some(Box::pin(self.run.delivery.catch_up()?))
    }

    fn fail_over<'a>(
        &'a self,
        failover: &'a Failover,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let failovers = self.failovers.get_or_init(Mutex::default);
            let _open = OpenFailover::count_in(failovers);
            let replied = failover::ask_members(self, &failover.members, request).await;
            unpoisoned(failovers.lock()).charged += usage_of(&replied);
            replied
        })
    }
}

/// Counts down on a drop too, since a `Model` of the user's may give a failover up.
struct OpenFailover<'a>(&'a Mutex<Failovers>);

impl<'a> OpenFailover<'a> {
    fn count_in(failovers: &'a Mutex<Failovers>) -> Self {
        unpoisoned(failovers.lock()).open += 1;
        Self(failovers)
    }
}

impl Drop for OpenFailover<'_> {
    fn drop(&mut self) {
        unpoisoned(self.0.lock()).open -= 1;
    }
}
