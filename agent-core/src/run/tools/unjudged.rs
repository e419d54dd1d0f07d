//! What a tool gave, before the `tool_result` hooks have seen it.
//!
//! Only this file can look inside, and text leaves it only through those hooks. So no path, a stop
//! included, can put unredacted text in a history, an event or an error's message.

use std::sync::Arc;

use serde_json::Value;

use super::attempt::Attempt;
use crate::run::exit::Failure;
use crate::run::meter::Stop;
use crate::run::step::{Recovering, Refusal, Step, run_hooks};
use crate::slots::handler::Handler;
use crate::slots::hook_inputs::PendingResult;
use crate::slots::recovery::Action;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{AgentError, ErrorKind, Fault, Stage, Suppressed, chain, describe};
use crate::vocabulary::text::one_line;
use crate::vocabulary::tool::{ToolError, ToolFailure, ToolFailureKind};

pub(super) struct Unjudged<T>(T);

impl<T> Unjudged<T> {
    pub(super) fn new(value: T) -> Self {
        Self(value)
    }
}

/// A result for the model, and perhaps the same for code.
pub(super) struct Output {
    pub(super) content: Content,
    pub(super) structured: Option<Arc<Value>>,
}

impl From<Unjudged<Content>> for Unjudged<Output> {
    fn from(Unjudged(content): Unjudged<Content>) -> Self {
        Self(Output {
            content,
            structured: None,
        })
    }
}

/// What the hooks let through, or the reason that they gave in its place.
pub(super) struct Judged {
    pub(super) content: Content,
    pub(super) structured: Option<Arc<Value>>,
    pub(super) is_error: bool,
}

impl Unjudged<Content> {
    pub(super) async fn judge(
        self,
        attempt: &Attempt<'_>,
        is_error: bool,
    ) -> Result<Judged, Failure> {
        Unjudged::<Output>::from(self)
            .judge(attempt, is_error)
            .await
    }
}

impl Unjudged<Output> {
    /// Passes the output through the `tool_result` hooks. Fails if a hook is broken.
    pub(super) async fn judge(
        self,
        attempt: &Attempt<'_>,
        is_error: bool,
    ) -> Result<Judged, Failure> {
        let (
            run,
            Output {
                content,
                structured,
            },
        ) = (attempt.run, self.0);
        if !run.lineage.may_have::<PendingResult>() {
            return Ok(Judged {
                content,
                structured,
                is_error,
            });
        }
        let mut result = PendingResult {
            run: run.lineage.info(),
            tool: attempt.call.tool.clone(),
            call_id: attempt.call.id.clone(),
            arguments: attempt.arguments.clone(),
            content,
            structured,
            is_error,
        };
        match run_hooks(run, attempt.path, &mut result).await {
            Ok(()) => Ok(Judged {
                structured: result
                    .structured
                    .filter(|json| was_judged(json, &result.content, attempt)),
                content: result.content,
                is_error: result.is_error,
            }),
            Err(Refusal::Blocked { reason, .. }) => Ok(Judged {
                content: format!("The result was withheld: {reason}").into(),
                structured: None,
                is_error: true,
            }),
            Err(broken) => Err(broken.into()),
        }
    }
}

/// Whether structured output counts as having passed the hooks. A hook may read only the text, so
/// JSON that says anything else has not passed it.
fn was_judged(json: &Value, text: &Content, attempt: &Attempt<'_>) -> bool {
    !is_covered_by_hook(attempt)
        || serde_json::from_str::<Value>(text.text()).is_ok_and(|said| said == *json)
}

impl Unjudged<Fault> {
    /// Passes the message of a recovery handler's failure through the `tool_result` hooks. If they
    /// change it, the fault is replaced by one with their text.
    pub(super) async fn judge(self, attempt: &Attempt<'_>) -> Fault {
        let words = match &self.0 {
            Fault::Error(cause) if is_covered_by_hook(attempt) => Content::from(cause.to_string()),
            Fault::Panic(message) if is_covered_by_hook(attempt) => Content::from(message),
            _ => return self.0,
        };
        match Unjudged(words.clone()).judge(attempt, true).await {
            Ok(judged) if judged.content == words => self.0,
            Ok(judged) => Fault::error(judged.content.to_string()),
            Err(broken) => {
                attempt.run.delivery.suppress(broken.into_suppressed());
                Fault::error("a broken hook withheld why")
            }
        }
    }
}

fn is_covered_by_hook(attempt: &Attempt<'_>) -> bool {
    let hooks = attempt
        .run
        .lineage
        .handlers::<PendingResult>(attempt.call.tool());
    !hooks.is_empty()
}

pub(super) type FailedAttempt = Unjudged<Box<ToolFailure>>;

impl FailedAttempt {
    pub(super) fn kind(&self) -> ToolFailureKind {
        self.0.kind()
    }

    pub(super) fn mark_unknown(&mut self) {
        self.0.is_outcome_unknown = true;
        if !self.kind().is_cut_off() {
            self.0.error.kind = ToolFailureKind::Interrupted;
        }
    }

    /// The error of the nested run that the tool failed with, if it did.
    fn nested_error(&self) -> Option<&AgentError> {
        chain(self.0.error()).find_map(|source| source.downcast_ref())
    }

    pub(super) fn nested_error_id(&self) -> Option<&str> {
        self.nested_error().map(AgentError::id)
    }

    pub(super) fn is_nested_cancellation(&self) -> bool {
        self.nested_error()
            .is_some_and(|error| error.stage() == Stage::Cancelled)
    }

    /// Makes a failure that says only what kind of failure this was. It is for a run that ends
    /// while the hooks are still being asked.
    pub(super) fn to_unjudged_failure(&self, attempt: &Attempt<'_>) -> Failure {
        let what = self.kind().description();
        let error = ToolError::invalid_call(self.kind(), what.to_owned());
        let message = format!("tool `{}` failed: {what}", self.0.tool);
        let mut failure = attempt.failure(error).0;
        failure.run = failure.run.without_context();
        Failure::worded(ErrorKind::Tool(*failure), message)
    }

    /// Makes the run's failure with a `message` that has passed the hooks before.
    pub(super) fn into_failure_worded(mut self, message: &str) -> Failure {
        self.0.run = self.0.run.without_context();
        Failure::redacted(ErrorKind::Tool(*self.0), message)
    }

    /// Gives the error's text for the model. If a hook covers the tool, the text is uncut, since
    /// the hook would not recognize half of a secret.
    pub(super) fn text(&self, attempt: &Attempt<'_>) -> Unjudged<Content> {
        Unjudged(
            self.text_unless_covered(attempt)
                .unwrap_or_else(|| self.0.whole_text())
                .into(),
        )
    }

    /// The text, if there is no hook to judge it.
    pub(super) fn text_unless_covered(&self, attempt: &Attempt<'_>) -> Option<String> {
        (!is_covered_by_hook(attempt)).then(|| self.0.to_string())
    }

    /// Makes a suppressed failure, for a run that ends before the hooks can be asked. If a hook
    /// covers the tool, it says only what kind of failure this was.
    pub(super) fn to_suppressed(&self, attempt: &Attempt<'_>) -> Suppressed {
        let fault = if is_covered_by_hook(attempt) {
            Fault::error(self.kind().description())
        } else {
            self.0.error.fault.clone()
        };
        Suppressed::new(format!("tool `{}`", self.0.tool), fault)
    }

    /// Gives the error of a nested run that `stop` ended, if the tool failed with that. The library
    /// wrote its text, so it need not pass the hooks.
    pub(super) fn as_nested_stop(&self, stop: &Stop) -> Option<Failure> {
        Failure::of_nested_stop(&self.0.error.fault, stop)
    }

    /// Calls a recovery handler. The handler gets the unredacted error and its own failure may
    /// quote that, so its failure is `Unjudged` too.
    pub(super) async fn show_to(
        &self,
        handler: &Handler<ToolFailure>,
        step: &Step<'_, Recovering>,
    ) -> Result<Option<Action>, Unjudged<Fault>> {
        let recovery = step.call_handler(handler, &self.0).await;
        recovery
            .and_then(|recovery| recovery.0.map_err(Fault::Error))
            .map_err(Unjudged)
    }

    /// Drops an error that was recovered from.
    pub(super) fn dispose(self, attempt: &Attempt<'_>) {
        if let Err(fault) = self.0.error.fault.dispose() {
            let who = format!("the destructor of the error of tool `{}`", self.0.tool);
            attempt.run.delivery.report(Suppressed::new(who, fault));
        }
    }

    /// Makes this the run's failure. `note` follows its text.
    pub(super) async fn into_fatal(self, attempt: &Attempt<'_>, note: &str) -> Failure {
        let line = format!("{}{note}", self.0);
        let judged = self.judge_all(attempt, note).await;
        let mut failure = *self.0;
        failure.run = failure.run.without_context();
        let kind = ErrorKind::Tool(failure);
        match judged {
            Ok(Redacted::Nothing) => Failure::worded(kind, line),
            Ok(Redacted::Causes) => Failure::redacted(kind, &line),
            Ok(Redacted::Text(text)) => Failure::redacted(kind, text.text()),
            Err(broken) => {
                attempt.run.delivery.suppress(broken.into_suppressed());
                let tool = &attempt.call.tool;
                let message = format!("tool `{tool}` failed, and a broken hook withheld why");
                Failure::redacted(kind, &message)
            }
        }
    }

    /// Shows the hooks all that the error would print. They see it uncut and with its line breaks,
    /// since they would not recognize half of a secret.
    async fn judge_all(&self, attempt: &Attempt<'_>, note: &str) -> Result<Redacted, Failure> {
        if !is_covered_by_hook(attempt) {
            return Ok(Redacted::Nothing);
        }
        let whole = format!("{}{note}", self.0.whole_text());
        let text = Unjudged(Content::from(&whole))
            .judge(attempt, true)
            .await?
            .content;
        if text != *whole {
            let was_cut = whole != format!("{}{note}", self.0);
            return Ok(Redacted::Text(if was_cut {
                one_line(text.text()).into()
            } else {
                text
            }));
        }

        let causes = AgentError::printed_causes(self.0.error()).map(describe);
        let mut unseen: Vec<String> = causes.filter(|cause| !whole.contains(cause)).collect();
        if let Some(nested) = self
            .0
            .error()
            .and_then(|error| error.downcast_ref::<AgentError>())
        {
            unseen.extend(
                nested
                    .suppressed()
                    .iter()
                    .map(|failure| failure.fault.text(str::to_owned)),
            );
        }
        if unseen.is_empty() {
            return Ok(Redacted::Nothing);
        }
        let unseen = Content::from(unseen.join("\n"));
        let judged = Unjudged(unseen.clone()).judge(attempt, true).await?.content;
        Ok(if judged == unseen {
            Redacted::Nothing
        } else {
            Redacted::Causes
        })
    }
}

/// What the hooks changed in an error.
enum Redacted {
    Nothing,
    Causes,
    Text(Content),
}
