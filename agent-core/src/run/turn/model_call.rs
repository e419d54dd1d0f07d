//! One turn's model call: its hooks, its time-out and its retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Brief, Driver};
use crate::run::conversation::Conversation;
use crate::run::exit::Failure;
use crate::run::scope::{Role, Scope, emit};
use crate::slots::hook_inputs::PendingRequest;
use crate::vocabulary::error::{ErrorKind, Fault, Suppressed};
use crate::vocabulary::model::{Instructions, ModelError, ModelErrorKind, Progress, Reply, Request};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Content;

#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    pub(super) driver: &'a Driver,
    pub(super) brief: &'a Brief,
    pub(super) output_schema: Option<&'a Value>,
    pub(super) first_turn: bool,
    pub(super) repair: bool,
}

impl Ask<'_> {
    pub(super) async fn call(&self, scope: &Arc<Scope>, conversation: &mut Conversation) -> Result<Reply, Failure> {
        let prompt = self.brief.instructions.prompt.clone();
        let mut request = PendingRequest { run: scope.info(), prompt, messages: conversation.shared().clone() };
        scope.judge(&mut request).await?;
        let mut attempts = 0;
        loop {
            scope.flush().await;
            scope.checkpoint()?;
            attempts += 1;
            let error = match self.attempt(scope, &request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A budget that this passes stops the next attempt, and must not hide why this one failed.
            error.all().for_each(|failed| drop(scope.charge_tokens(failed.0.usage)));
            let Some(wait) = self.wait_before_retry(scope, &error, attempts - 1) else {
                return Err(give_up(scope, error, attempts));
            };
            let delay_ms = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
            emit!(scope, Retry { attempt: attempts, delay_ms, error: Some((&error).into()), parse_error: None });
            scope.flush().await;
            Box::pin(sleep(wait)).await;
        }
    }

    async fn attempt(&self, scope: &Arc<Scope>, pending: &PendingRequest) -> Result<Reply, ModelError> {
        let patched = (pending.prompt != self.brief.instructions.prompt)
            .then(|| Instructions::new(pending.prompt.clone(), self.output_schema));
        let progress = Updates { scope, streamed: AtomicBool::new(false) };
        let request = Request {
            run: &pending.run,
            instructions: patched.as_ref().unwrap_or(&self.brief.instructions),
            messages: &pending.messages,
            tools: self.brief.tools.specs(),
            output_schema: self.output_schema,
            first_turn: self.first_turn,
            repair: self.repair,
            progress: &progress,
        };
        let replied = scope.guard(Role::Work, scope.budget().model_timeout, || self.driver.model.call(request)).await;
        replied.unwrap_or_else(|fault| Err(ModelError::from_fault(fault))).inspect_err(|_| progress.discard())
    }

    fn wait_before_retry(&self, scope: &Scope, error: &ModelError, earlier_retries: u32) -> Option<Duration> {
        let policy = &self.driver.retry;
        let backoff = policy.wait_after(earlier_retries)?;
        let in_time = |delay: &Duration| {
            *delay <= policy.max_server_delay
                && scope.deadline().is_none_or(|deadline| *delay < deadline.saturating_duration_since(Instant::now()))
        };
        let wait = |error: &ModelError| error.retry_after().map_or(Some(backoff), |delay| Some(delay).filter(in_time));
        error.all().filter(|error| error.is_retryable()).filter_map(wait).min()
    }
}

fn give_up(scope: &Scope, mut error: ModelError, attempts: u32) -> Failure {
    for (model, failure) in std::mem::take(&mut error.0.fallbacks) {
        scope.keep(Suppressed::new(format!("fallback model `{model}`"), Fault::error(failure)));
    }
    ErrorKind::Model { error, attempts }.into()
}

impl ModelError {
    pub(crate) fn from_fault(fault: Fault) -> Self {
        match fault {
            Fault::Timeout(limit) => {
                Self::new(ModelErrorKind::Timeout, format!("no whole reply within `Budget::model_timeout` ({limit:?})"))
            }
            Fault::Panic(message) => Self::new(ModelErrorKind::Panicked, message),
            Fault::Error(cause) => Self::new(ModelErrorKind::Transport, cause.to_string()),
        }
    }
}

/// Passes what a model says of its progress to the bus.
struct Updates<'a> {
    scope: &'a Arc<Scope>,
    streamed: AtomicBool,
}

impl Updates<'_> {
    fn discard(&self) {
        if self.streamed.swap(false, Ordering::Relaxed) {
            emit!(self.scope, MessageUpdate { delta: Content::default(), discard: true });
        }
    }
}

impl Progress for Updates<'_> {
    fn text(&self, delta: &str) -> Option<BoxFuture<'_, ()>> {
        if !delta.is_empty() {
            self.streamed.store(true, Ordering::Relaxed);
            emit!(self.scope, MessageUpdate { delta: delta.into(), discard: false });
        }
        self.scope.pending_flush()
    }

    fn failed_over(&self, from: &str, to: &str, error: &ModelError) {
        self.discard();
        emit!(self.scope, ModelSelect { from: from.into(), to: to.into(), error: error.into() });
    }
}
