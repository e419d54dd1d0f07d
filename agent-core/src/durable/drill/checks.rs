//! The user's checks of the world that a trial leaves.

use std::fmt::Display;
use std::future::{poll_fn, ready};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use crate::vocabulary::error::Fault;
use crate::vocabulary::panics::catch;
use crate::vocabulary::text::one_line;

/// What a check may return.
#[diagnostic::on_unimplemented(
    message = "a drill's check cannot return `{Self}`",
    label = "expected `()`, a `bool` or a `Result<(), E>`",
    note = "say what must hold, as in `|bank| assert!(bank.payments() <= 1)`; \
            for a check that awaits, use `check_async(async |bank| …)`"
)]
pub trait IntoVerdict {
    #[doc(hidden)]
    fn into_verdict(self) -> Result<(), String>;
}

#[diagnostic::do_not_recommend]
impl IntoVerdict for () {
    fn into_verdict(self) -> Result<(), String> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl IntoVerdict for bool {
    fn into_verdict(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "it gave false".to_owned())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Display> IntoVerdict for Result<(), E> {
    fn into_verdict(self) -> Result<(), String> {
        self.map_err(|error| error.to_string())
    }
}

type Checking<'a> = Pin<Box<dyn Future<Output = Result<(), String>> + 'a>>;
type Check<World, Out> = dyn for<'a> Fn(&'a World, Option<&'a Out>) -> Checking<'a>;

pub(super) struct Checks<World, Out>(Vec<(&'static Location<'static>, Box<Check<World, Out>>)>);

impl<World: 'static, Out: 'static> Checks<World, Out> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[track_caller]
    pub(super) fn add_for_all<V: IntoVerdict>(
        &mut self,
        check: impl AsyncFn(&World) -> V + 'static,
    ) {
        let check = Rc::new(check);
        self.add(Box::new(move |world, _| {
            let check = check.clone();
            Box::pin(async move { check(world).await.into_verdict() })
        }));
    }

    #[track_caller]
    pub(super) fn add_for_answers<V: IntoVerdict>(
        &mut self,
        check: impl Fn(&World, &Out) -> V + 'static,
    ) {
        self.add(Box::new(move |world, answer| {
            let verdict = answer.map_or(Ok(()), |answer| check(world, answer).into_verdict());
            Box::pin(ready(verdict))
        }));
    }

    #[track_caller]
    fn add(&mut self, check: Box<Check<World, Out>>) {
        self.0.push((Location::caller(), check));
    }

    /// Gives a sentence for each check that fails.
    pub(super) async fn failures(&self, world: &World, answer: Option<&Out>) -> Vec<String> {
        let mut failures = Vec::new();
        for (place, check) in &self.0 {
            let mut checking = Box::pin(async { check(world, answer).await });
            let verdict = poll_fn(|cx| match catch(|| checking.as_mut().poll(cx)) {
                Ok(polled) => polled,
                Err(Fault::Panic(message)) => Poll::Ready(Err(message)),
                Err(fault) => Poll::Ready(Err(fault.to_string())),
            });
            if let Err(why) = verdict.await {
                let (file, line, why) = (place.file(), place.line(), one_line(&why));
                failures.push(format!("The check at {file}:{line} failed: {why}"));
            }
        }
        failures
    }
}
