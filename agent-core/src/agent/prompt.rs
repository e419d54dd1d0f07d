//! Declaring a prompt that is made for each run, on an agent or a skill.

use std::time::Duration;

use super::builder::AgentBuilder;
use super::skill::ModelSkill;
use crate::run::callback::RunContext;
use crate::run::prompt::Prompt;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::BoxError;

macro_rules! prompt_methods {
    () => {
        /// Sets a prompt that `make` gives once for each run, after the `input` hooks. If it fails,
        /// so does the run, with `hook_failed`.
        pub fn prompt_fn<T: Into<Content>>(
            mut self,
            make: impl Fn(&RunContext) -> Result<T, BoxError> + Send + Sync + 'static,
        ) -> Self {
            self.prompt = Prompt::from_fn(make);
            self
        }

        /// [`prompt_fn`](Self::prompt_fn) for an async closure.
        pub fn prompt_async<T, Fut>(
            mut self,
            make: impl Fn(RunContext) -> Fut + Send + Sync + 'static,
        ) -> Self
        where
            T: Into<Content>,
            Fut: Future<Output = Result<T, BoxError>> + Send,
        {
            self.prompt = Prompt::from_async(make);
            self
        }

        /// Time for the async prompt that was just set, or `None` for no limit. 60 s by default.
        pub fn prompt_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
            self.prompt.set_timeout(timeout.into());
            self
        }
    };
}

impl<In: Send + 'static, Out: Send + 'static> AgentBuilder<In, Out> {
    prompt_methods!();
}

impl ModelSkill {
    prompt_methods!();
}
