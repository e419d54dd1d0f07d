//! The user's closures that look at a value and may fail: routers, prompts and validators.

use std::sync::Arc;
use std::time::Duration;

use super::state::RunState;
use super::step::{Step, StepKind};
use crate::vocabulary::error::{BoxError, Fault};
use crate::vocabulary::run_info::{RunInfo, run_accessors};
use crate::vocabulary::sync::BoxFuture;

/// The default time-out of a prompt's closure or of a validator.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The run that a prompt is made for, or whose answer is validated.
#[derive(Clone, Debug)]
pub struct RunContext {
    run: RunInfo,
}

impl RunContext {
    run_accessors!();

    pub(super) fn of(run: &RunState) -> Self {
        Self {
            run: run.lineage.info(),
        }
    }
}

/// A function that calls the closure `F` and boxes its future. `AsyncCall` explains why the closure
/// and this function are kept as a pair.
pub(crate) type Start<F, A, T> =
    for<'a> fn(&'a F, &'a A, &'a RunContext) -> BoxFuture<'a, Result<T, BoxError>>;

trait Closure<A, T>: Send + Sync {
    fn start<'a>(
        &'a self,
        argument: &'a A,
        run: &'a RunContext,
    ) -> BoxFuture<'a, Result<T, BoxError>>;
}

impl<F: Send + Sync, A, T> Closure<A, T> for (F, Start<F, A, T>) {
    fn start<'a>(
        &'a self,
        argument: &'a A,
        run: &'a RunContext,
    ) -> BoxFuture<'a, Result<T, BoxError>> {
        (self.1)(&self.0, argument, run)
    }
}

pub(crate) struct Callback<A, T> {
    closure: Arc<dyn Closure<A, T>>,
    pub(crate) timeout: Option<Duration>,
}

impl<A: 'static, T: 'static> Callback<A, T> {
    pub(crate) fn new<F: Send + Sync + 'static>(
        closure: F,
        start: Start<F, A, T>,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            closure: Arc::new((closure, start)),
            timeout,
        }
    }

    /// Calls the closure under the step's guard. This is not an `async fn`, because that would hold
    /// `argument` and so need it to be `Sync`.
    pub(super) fn call<'a>(
        &'a self,
        step: &'a Step<'_, StepKind>,
        argument: &'a A,
        run: &'a RunContext,
    ) -> impl Future<Output = Result<T, Fault>> + use<'a, A, T> {
        let call = step.call(self.timeout, || self.closure.start(argument, run));
        async { call.await?.map_err(Fault::error) }
    }
}

impl<A, T> Clone for Callback<A, T> {
    fn clone(&self) -> Self {
        Self {
            closure: self.closure.clone(),
            timeout: self.timeout,
        }
    }
}
