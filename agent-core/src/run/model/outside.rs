//! The host of a request that belongs to no run. A failover, a price or a limiter gets a run of one
//! attempt, so that it behaves as it does in an agent.

use super::attempt::{Attempt, AttemptError, SharedByAttempts, not_asked};
use super::streaming::TextSink;
use crate::run::standalone::Standalone;
use crate::run::step::Path;
use crate::slots::listeners::Listeners;
use crate::vocabulary::model::{
    AnyModel, Failover, ModelError, ModelHost, Purpose, Reply, Request, Streamed,
};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::usage::Usage;

pub(super) struct OutsideAnyRun;

impl ModelHost for OutsideAnyRun {
    fn stream(&self, _: Streamed, _: &str) -> Option<BoxFuture<'_, ()>> {
        None
    }

    fn charge_part(&self, usage: Usage, _: Purpose) -> Usage {
        usage
    }

    fn charge(&self, usage: Usage, _: Purpose) -> Usage {
        usage
    }

    fn check_budgets(&self) -> Result<(), ModelError> {
        Ok(())
    }

    fn fail_over<'a>(
        &'a self,
        failover: &'a Failover,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(attempt_alone(AnyModel::new(failover.clone()), request))
    }

    fn call_on_terms<'a>(
        &'a self,
        model: &'a AnyModel,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(attempt_alone(model.clone(), request))
    }
}

impl TextSink for OutsideAnyRun {
    fn push(&self, _: Streamed, _: &str) {}

    fn discard(&self) {}
}

async fn attempt_alone(model: AnyModel, request: Request<'_>) -> Result<Reply, ModelError> {
    let run = Standalone::new("", Listeners::new()).start();
    let call = SharedByAttempts::default();
    let attempt = Attempt::new(
        &run,
        &call,
        &model,
        Path::current_turn(&run),
        &OutsideAnyRun,
    );
    let request = Request {
        host: &attempt,
        ..request
    };
    attempt.make(&request).await.map_err(|error| match error {
        AttemptError::Failed(error) => error,
        AttemptError::Stopped(_) => not_asked(),
    })
}
