//! Declaring validators.

use std::time::Duration;

use super::builder::AgentBuilder;
use crate::run::callback::{Callback, DEFAULT_TIMEOUT, RunContext, Start};
use crate::vocabulary::check::Check;
use crate::vocabulary::error::BoxError;

impl<In: Send + 'static, Out: Send + 'static> AgentBuilder<In, Out> {
    /// Adds a check of each answer that parses, after those already added. It also checks the
    /// result of a tool that finishes, and that of a skill written in Rust.
    ///
    /// A [`Check::fail`] goes back to the model, which keeps its tools. For a Rust skill it ends the
    /// run with `response_parse_failed`. An `Err`, a panic or a time-out ends it with `hook_failed`.
    pub fn validate(
        self,
        check: impl Fn(&Out) -> Result<Check, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.validate_with_run(move |output, _| check(output))
    }

    /// [`validate`](Self::validate) for an async closure, which gets a clone of the output.
    pub fn validate_async<Fut>(self, check: impl Fn(Out) -> Fut + Send + Sync + 'static) -> Self
    where
        Out: Clone,
        Fut: Future<Output = Result<Check, BoxError>> + Send,
    {
        self.validate_with_run_async(move |output, _| check(output))
    }

    /// [`validate`](Self::validate) for a check that needs the run's context.
    pub fn validate_with_run(
        self,
        check: impl Fn(&Out, &RunContext) -> Result<Check, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.validator(check, |check, output, run| {
            Box::pin(std::future::ready(check(output, run)))
        })
    }

    /// [`validate_with_run`](Self::validate_with_run) for an async closure, which gets clones.
    pub fn validate_with_run_async<Fut>(
        self,
        check: impl Fn(Out, RunContext) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Out: Clone,
        Fut: Future<Output = Result<Check, BoxError>> + Send,
    {
        self.validator(check, |check, output, run| {
            let output = output.clone();
            Box::pin(async { check(output, run.clone()).await })
        })
    }

    /// Time for the async validator that was just added, or `None` for no limit. 60 s by default.
    pub fn validate_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        if let Some(validator) = self.validators.last_mut() {
            validator.timeout = timeout.into();
        }
        self
    }

    pub(crate) fn validator<F: Send + Sync + 'static>(
        mut self,
        closure: F,
        start: Start<F, Out, Check>,
    ) -> Self {
        self.validators
            .push(Callback::new(closure, start, Some(DEFAULT_TIMEOUT)));
        self
    }
}
