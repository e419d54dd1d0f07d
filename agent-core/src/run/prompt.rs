//! System prompts, which are fixed or made for each run.

use std::fmt;
use std::time::Duration;

use super::callback::{Callback, DEFAULT_TIMEOUT, RunContext, Start};
use super::exit::Failure;
use super::state::RunState;
use super::step::{Key, Step, StepKind};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{BoxError, ErrorKind};
use crate::vocabulary::text::Name;

#[derive(Clone)]
pub(crate) enum Prompt {
    Fixed(Content),
    Made(Callback<(), Content>),
}

impl Prompt {
    pub(crate) fn from_parts<F: Send + Sync + 'static>(
        closure: F,
        start: Start<F, (), Content>,
    ) -> Self {
        Self::Made(Callback::new(closure, start, Some(DEFAULT_TIMEOUT)))
    }

    pub(crate) fn from_fn<T: Into<Content>>(
        make: impl Fn(&RunContext) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self::from_parts(make, |make, (), run| {
            Box::pin(std::future::ready(make(run).map(Into::into)))
        })
    }

    pub(crate) fn from_async<T, Fut>(
        make: impl Fn(RunContext) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        T: Into<Content>,
        Fut: Future<Output = Result<T, BoxError>> + Send,
    {
        Self::from_parts(make, |make, (), run| {
            Box::pin(async { make(run.clone()).await.map(Into::into) })
        })
    }

    pub(crate) fn set_timeout(&mut self, timeout: Option<Duration>) {
        if let Self::Made(make) = self {
            make.timeout = timeout;
        }
    }

    pub(crate) fn is_made(&self) -> bool {
        matches!(self, Self::Made(_))
    }

    /// The text of a fixed prompt. It is empty for a prompt that is made for each run.
    pub(crate) fn fixed(&self) -> &str {
        match self {
            Self::Fixed(text) => text.text(),
            Self::Made(_) => "",
        }
    }

    /// Gives the prompt's text for this run. `skill` names the skill whose prompt this is, and is
    /// `None` for the agent's prompt.
    pub(super) async fn make(
        &self,
        run: &RunState,
        skill: Option<&Name>,
    ) -> Result<Content, Failure> {
        let make = match self {
            Self::Fixed(text) => return Ok(text.clone()),
            Self::Made(make) => make,
        };
        let step = Step::begin(run, Key::Prompt.into(), StepKind::Prompt).await?;
        let context = RunContext::of(run);
        make.call(&step, &(), &context).await.map_err(|fault| {
            let skill = skill.cloned();
            step.failure("the prompt", fault, |fault| ErrorKind::Prompt {
                skill,
                fault,
            })
        })
    }
}

impl Default for Prompt {
    fn default() -> Self {
        Self::Fixed(Content::default())
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(text) => text.fmt(f),
            Self::Made(_) => f.write_str("(made for each run)"),
        }
    }
}
