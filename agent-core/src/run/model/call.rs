//! One model call: its hooks and its retries.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::attempt::{Attempt, AttemptError, SharedByAttempts};
use super::streaming::Updates;
use super::{ModelSettings, RequestTemplate};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::meter::Stop;
use crate::run::state::RunState;
use crate::run::step::{Path, Recovering, Step, run_hooks};
use crate::slots::hook_inputs::PendingRequest;
use crate::vocabulary::error::{ErrorKind, Fault, Suppressed};
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{
    AnyModel, Instructions, Model, ModelError, ModelErrorKind, Purpose, Reply, Request,
};
use crate::vocabulary::tool::{ToolSpec, Tools};

/// How many retries a call gets beyond those of its policy, if it meets rate limits while other
/// calls at its limiter get through.
const MAX_FREE_RETRIES: u32 = 8;

const UNKNOWN_COST: &str = "the run has a budget for cost, and has already spent tokens of a \
    model that had no price, so what is left of the budget is unknown; let this run finish with \
    `Budget::tokens` in its place";

#[derive(Clone, Copy)]
pub(crate) struct ModelCall<'a> {
    pub(crate) run: &'a RunState,
    pub(crate) settings: &'a ModelSettings,
    pub(crate) template: &'a RequestTemplate,
    pub(crate) purpose: Purpose,
    pub(crate) offers_tools: bool,
    pub(crate) is_first_turn: bool,
}

/// A call that succeeded.
pub(crate) struct Answered {
    pub(crate) reply: Reply,
    /// The tools that were offered, if the hooks narrowed them.
    pub(crate) narrowed: Option<Box<Tools>>,
    /// The reply's text was streamed, and is held back until it has passed the `output` hooks.
    pub(crate) is_held: bool,
    /// The tokens of the request and the reply together, or 0 if the model gave no count.
    pub(crate) tokens: u64,
}

/// What the hooks changed in a request, apart from its messages.
#[derive(Default)]
struct RequestChanges {
    instructions: Option<Instructions>,
    model: Option<AnyModel>,
    tools: Option<Box<Tools>>,
    /// The tools that the history calls, if the hooks left no tool on offer. Some providers want
    /// those declared all the same.
    declared: Vec<ToolSpec>,
}

pub(super) enum SendError {
    Unanswered(Box<Unanswered>),
    /// A hook or a stop ends the run.
    Fatal(Failure),
}

impl<E: Into<Failure>> From<E> for SendError {
    fn from(failure: E) -> Self {
        Self::Fatal(failure.into())
    }
}

/// A call that failed, and that no retry is left for.
pub(super) struct Unanswered {
    pub(super) error: ModelError,
    pub(super) last_attempt: Path,
}

impl Unanswered {
    pub(super) fn overflow(&self) -> Option<&ModelError> {
        let mut errors = self.error.all();
        errors.find(|error| error.kind() == ModelErrorKind::ContextOverflow)
    }

    pub(super) fn into_failure(self, run: &RunState) -> Failure {
        let mut error = self.error;
        for (model, failure) in std::mem::take(&mut error.0.fallbacks) {
            let who = format!("fallback model `{model}`");
            run.delivery
                .suppress(Suppressed::new(who, Fault::error(failure)));
        }
        let attempts = self.last_attempt.attempt;
        ErrorKind::Model { error, attempts }.into()
    }
}

impl<'a> ModelCall<'a> {
    pub(crate) fn new(
        run: &'a RunState,
        settings: &'a ModelSettings,
        template: &'a RequestTemplate,
        purpose: Purpose,
    ) -> Self {
        Self {
            run,
            settings,
            template,
            purpose,
            offers_tools: purpose == Purpose::Turn,
            is_first_turn: false,
        }
    }

    /// Sends the messages, and retries for as long as the retry policy allows. `path` is that of
    /// the first attempt.
    pub(super) async fn send(
        &self,
        messages: &Arc<Vec<Message>>,
        mut path: Path,
    ) -> Result<Answered, SendError> {
        let Self { run, template, .. } = *self;
        let mut messages = Cow::Borrowed(messages);
        let mut patched = RequestChanges::default();
        if run.lineage.may_have::<PendingRequest>() {
            let mut pending = PendingRequest::new(
                run.lineage.info(),
                self.purpose,
                template.prompt(),
                messages.into_owned(),
            );
            pending.tools = self.offers_tools.then(|| template.tool_names().clone());
            run_hooks(run, path, &mut pending).await?;
            patched = self.patched(&pending);
            messages = Cow::Owned(pending.messages);
        }
        let model = patched.model.as_ref().unwrap_or(&self.settings.model);
        if run.meter.limits_cost()
            && let Some(model) = model.unpriced().cloned()
        {
            return Err(ErrorKind::Unpriced { model }.into());
        }
        if run.meter.has_unknown_cost() {
            let model = model.name().into();
            return Err(Failure::worded(ErrorKind::Unpriced { model }, UNKNOWN_COST.into()).into());
        }
        let (tools, offers_tools) = match patched.tools.as_deref().map(Tools::specs) {
            None => (template.tools().specs(), self.offers_tools),
            Some([]) => (&*patched.declared, false),
            Some(narrowed) => (narrowed, self.offers_tools),
        };

        let info = run.lineage.info();
        let updates = Updates::new(run, template, self.purpose);
        let state = SharedByAttempts {
            retry: self.settings.retry,
            ..SharedByAttempts::default()
        };
        let (mut retries, mut free_retries) = (0, 0);
        loop {
            let attempt = Attempt::new(run, &state, model, path, &updates);
            let request = Request {
                run: &info,
                instructions: patched
                    .instructions
                    .as_ref()
                    .unwrap_or(&template.instructions),
                messages: &messages,
                tools,
                offers_tools,
                all_tools: template.tool_names(),
                output_schema: template.output_schema.as_ref(),
                first_turn: self.is_first_turn,
                purpose: self.purpose,
                host: &attempt,
            };
            let error = match attempt.make(&request).await {
                Ok(mut reply) => {
                    if let Some(model) = &patched.model {
                        reply.0.model.get_or_insert_with(|| model.name().into());
                    }
                    let tokens = state.tokens.load(Ordering::Relaxed);
                    return Ok(Answered {
                        reply,
                        narrowed: patched.tools,
                        is_held: updates.is_holding_text(),
                        tokens,
                    });
                }
                Err(AttemptError::Stopped(stop)) => return Err(stop.into()),
                Err(AttemptError::Failed(error)) => error,
            };
            if let Some(stop) = state.stop.get() {
                run.delivery.suppress(suppressed(error));
                return Err(stop.clone().into());
            }
            let is_free = state.was_crowded_out.swap(false, Ordering::Relaxed)
                && free_retries < MAX_FREE_RETRIES;
            let Some(wait) = self.wait_before_retry(&error, if is_free { 0 } else { retries })
            else {
                let last_attempt = path;
                return Err(SendError::Unanswered(Box::new(Unanswered {
                    error,
                    last_attempt,
                })));
            };
            self.back_off(error, wait, path).await?;
            free_retries += u32::from(is_free);
            retries += u32::from(!is_free);
            path = path.next_attempt();
        }
    }

    fn patched(&self, pending: &PendingRequest) -> RequestChanges {
        let all = self.template.tools();
        let is_allowed = |spec: &ToolSpec| pending.allows(spec.name());
        let mut patched = RequestChanges {
            instructions: self.template.patched(pending.prompt.clone()),
            model: pending.model.clone(),
            ..RequestChanges::default()
        };
        if !all.specs().iter().all(is_allowed) {
            let narrowed = all.clone().filter(is_allowed);
            if narrowed.specs().is_empty() {
                let calls = || pending.messages.iter().flat_map(Message::tool_calls);
                let is_called = |spec: &&ToolSpec| calls().any(|call| call.tool == spec.name);
                patched.declared = all.specs().iter().filter(is_called).cloned().collect();
            }
            patched.tools = Some(Box::new(narrowed));
        }
        patched
    }

    /// The shortest wait after which any of the models that failed may be asked again.
    fn wait_before_retry(&self, failed: &ModelError, earlier_retries: u32) -> Option<Duration> {
        if failed.kind() == ModelErrorKind::ContextOverflow {
            return None;
        }
        let policy = &self.settings.retry;
        let backoff = policy.wait_after(earlier_retries)?;
        let time_left = self.run.meter.time_left().unwrap_or(Duration::MAX);
        let retryable = failed.all().filter(|error| error.is_retryable());
        let waits = retryable.filter_map(|error| match error.retry_after() {
            None => Some(backoff),
            Some(delay) if delay <= policy.max_server_delay && delay < time_left => Some(delay),
            Some(_) => None,
        });
        waits.min()
    }

    pub(super) async fn back_off(
        &self,
        error: ModelError,
        wait: Duration,
        path: Path,
    ) -> Result<(), Stop> {
        let run = self.run;
        announce_retry(run, path.attempt, wait, &error);
        let mut step = Step::open(run, path, Recovering::from(suppressed(error)));
        run.meter.check()?;
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        run.meter.check()?;
        step.effect.settle();
        Ok(())
    }
}

pub(super) fn announce_retry(run: &RunState, attempt: u32, wait: Duration, error: &ModelError) {
    emit!(
        run.delivery,
        Retry {
            attempt,
            delay_ms: u64::try_from(wait.as_millis()).unwrap_or(u64::MAX),
            error: Some(ModelErrorRecord::of(error)),
            parse_error: None
        }
    );
}

fn suppressed(error: ModelError) -> Suppressed {
    Suppressed::new("the model", Fault::error(error))
}
