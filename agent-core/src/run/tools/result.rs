//! How a call ends: what the history gets for it, and the listeners that hear of it.

use std::sync::atomic::Ordering;

use super::attempt::Attempt;
use super::call::Call;
use super::cut::cut_middle;
use super::state::{CallState, Event, Restart};
use super::unjudged::{FailedAttempt, Judged, Output, Unjudged};
use crate::run::abort::Level;
use crate::run::answer::pass_output_hooks;
use crate::run::checkpoint::{Ending, Finding, Heard, Nesting, Patched, Savable, Work};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::ledger::{ALREADY_MADE, describe};
use crate::run::state::RunState;
use crate::run::step::{Effect, Key, Step, StepKind};
use crate::slots::notices::{KnowledgeUse, ToolUse};
use crate::vocabulary::content::Content;
use crate::vocabulary::json::without_added_values;
use crate::vocabulary::message::{FAILED, FAILED_UNKNOWN, HOOK_BROKE, RESULT_WITHHELD};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{ToolError, ToolFailureKind};

const CHANGED: &str = "The arguments were changed.";

impl Call<'_> {
    pub(super) fn refuse(&mut self, reason: &str) -> Event {
        let content = self.with_calls_inside(format!("The call was refused: {reason}").into());
        self.end_with(content, true);
        Event::Refused
    }

    /// Passes a result through the hooks and into the history, and gives what they made of it.
    pub(super) async fn deliver_result(
        &mut self,
        output: Unjudged<Output>,
    ) -> Result<Content, Failure> {
        let judged = self.deliver(output, false).await?;
        Ok(self.unheard.insert(judged).content.clone())
    }

    /// Ends a call whose outcome was unknown, with what a person has found out about it.
    pub(super) async fn deliver_finding(&mut self, finding: Finding) -> Result<Event, Failure> {
        self.checkpoint.begin(self.listeners_key()).await;
        self.attempt.run.meter.check()?;
        match finding {
            Finding::Done(result) => drop(self.deliver_result(Unjudged::new(result).into()).await?),
            Finding::NotDone(reason) => {
                let text = Content::from(format!("The call had no effect: {reason}"));
                self.deliver(Unjudged::new(text).into(), true).await?;
            }
        }
        Ok(Event::Settled)
    }

    pub(super) async fn deliver(
        &mut self,
        output: Unjudged<Output>,
        is_error: bool,
    ) -> Result<Judged, Failure> {
        let judged = output.judge(&self.attempt, is_error).await;
        let mut judged = judged.inspect_err(|_| self.set_result(HOOK_BROKE, true))?;
        if self.spec.is_some_and(|spec| spec.finishes) && !judged.is_error {
            return Ok(boxed(|| self.deliver_answer(judged)).await);
        }
        if let Some(limit) = self.spec.and_then(|spec| spec.max_output) {
            judged.content = cut_middle(judged.content, limit);
        }
        let mut content = judged.content.clone();
        if self.attempt.arguments != self.asked {
            content = with_note(&content, &boxed(|| self.changed_arguments()).await);
        }
        if judged.is_error {
            content = self.with_calls_inside(content);
        }
        self.end_with(content, judged.is_error);
        Ok(judged)
    }

    /// A finishing call's result is the answer, so it gets no cut and no note. It passes the
    /// `output` hooks here, before it is saved or reported.
    async fn deliver_answer(&mut self, given: Judged) -> Judged {
        let run = self.attempt.run;
        let (content, verdict) = pass_output_hooks(run, given.content.clone()).await;
        match verdict {
            Ok(()) => {
                self.calls.has_passed_answer.store(true, Ordering::Relaxed);
                run.save(Key::Answer(self.calls.turn), || Patched(None));
                self.end_with(content.clone(), false);
            }
            Err(refusal) => {
                run.abort.raise(Level::NoCalls);
                self.refusal = Some(refusal.into());
                self.set_result(RESULT_WITHHELD, true);
                if let Some(failure) = self.failure.take() {
                    failure.dispose(&self.attempt);
                }
            }
        }
        Judged {
            structured: given.structured.filter(|_| content == given.content),
            content,
            is_error: false,
        }
    }

    /// The history keeps the call as the model made it, so a note has to say what really ran.
    async fn changed_arguments(&self) -> String {
        let shown = without_added_values(&self.attempt.arguments, &self.asked);
        let shown = Unjudged::new(Content::from(shown.to_string()));
        match shown.judge(&self.attempt, false).await {
            Ok(shown) if !shown.is_error => {
                format!("{CHANGED} The call was made with {}", shown.content)
            }
            Ok(_) => CHANGED.to_owned(),
            Err(broken) => {
                self.attempt.run.delivery.report(broken.into_suppressed());
                CHANGED.to_owned()
            }
        }
    }

    /// Adds a note of the calls that agents inside the tool have made. A model that is told only of
    /// the failure would have them all made again.
    pub(super) fn with_calls_inside(&self, content: Content) -> Content {
        let made = self.inside.calls();
        if made.is_empty() {
            return content;
        }
        let note = format!("{ALREADY_MADE}{}", describe(&made));
        with_note(&content, &note)
    }

    fn end_with(&mut self, content: Content, is_error: bool) {
        self.set_result(content.clone(), is_error);
        self.progress.finding = None;
        self.progress.ending = Some(match is_error {
            true => Ending::Error { content },
            false => Ending::Result {
                content,
                has_listeners: self.has_listeners(),
                is_answer: self.spec.is_some_and(|spec| spec.finishes),
            },
        });
        if let Some(failure) = self.failure.take() {
            failure.dispose(&self.attempt);
        }
    }

    pub(super) fn set_result(&mut self, content: Content, is_error: bool) {
        self.result.content = content;
        self.result.is_error = is_error;
    }

    /// Makes the call's failure the run's. `note` follows the error's text. Unless it `is_final`,
    /// the call stays open for its handlers.
    pub(super) async fn give_up(
        &mut self,
        failure: FailedAttempt,
        note: &str,
        is_final: bool,
    ) -> Failure {
        let run = self.attempt.run;
        // A nested run that was cancelled by a failure beside it is not the cause. If that were
        // saved as this call's failure, a resumed run could report it in place of the real cause.
        let is_cause = !(run.abort.is_raised(Level::NoCalls) && failure.is_nested_cancellation());
        run.abort.raise(Level::NoCalls);
        run.delivery.hold_drain();
        let giving_up = GivingUp(Some(failure.to_unjudged_failure(&self.attempt)));
        let mut step = Step::open(run, self.attempt.path, giving_up);
        let failure = failure.into_fatal(&self.attempt, note).await;
        step.effect.0 = None;
        // The error's words are for the operator, and a session would send them to the model.
        let content = self.with_calls_inside(match self.progress.state {
            CallState::Unknown => FAILED_UNKNOWN,
            _ => FAILED,
        });
        self.set_result(content.clone(), true);
        if is_cause && is_final {
            let message = failure.message().to_owned();
            self.progress.ending = Some(Ending::Fatal { content, message });
            self.apply(Event::GivenUp);
        }
        failure
    }

    /// Ends the call as it ended before the run was resumed.
    pub(super) fn restore_ending(&mut self) -> Result<(), Failure> {
        match &self.progress.ending {
            Some(Ending::Fatal { message, .. }) => {
                let kind = self.progress.failure.unwrap_or(ToolFailureKind::Error);
                let error = ToolError::invalid_call(kind, message.clone());
                let mut failure = self.attempt.failure(error);
                if self.is_outcome_unknown() {
                    failure.mark_unknown();
                }
                return Err(failure.into_failure_worded(message));
            }
            Some(Ending::Result {
                content,
                has_listeners: true,
                ..
            }) if self
                .attempt
                .run
                .load::<Heard>(self.listeners_key())
                .is_none() =>
            {
                self.unheard = Some(Judged {
                    content: content.clone(),
                    structured: None,
                    is_error: false,
                });
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn is_outcome_unknown(&self) -> bool {
        self.progress.state == CallState::Unknown && self.restart(Event::Retry) != Restart::Safe
    }

    fn has_listeners(&self) -> bool {
        let lineage = &self.attempt.run.lineage;
        lineage.may_have::<ToolUse>() || lineage.may_have::<KnowledgeUse>()
    }

    fn listeners_key(&self) -> Key {
        Key::Listeners(self.calls.turn, self.place)
    }

    /// Tells the listeners of a result. A run that is about to fail starts its `on_error` listeners
    /// first, and waits for these afterwards.
    pub(super) async fn announce(&self, judged: Judged) {
        let (Attempt { run, call, .. }, key) = (&self.attempt, self.listeners_key());
        if self.has_listeners() {
            // The result is kept before any listener hears of it (P15).
            self.checkpoint.commit(key).await;
        }
        if run.checkpoint.is_suspended() {
            return;
        }
        let listening = run.enter(key, Nesting::Once);
        listening.set_work(Work::LISTENERS);
        let heard = move || listening.save(key, &|| Heard.into_saved());
        let mut listeners = if self.spec.is_some_and(|spec| spec.is_knowledge) {
            let knowledge = call.tool.clone();
            emit!(run.delivery, KnowledgeUsed { knowledge });
            let notice = || KnowledgeUse {
                run: run.lineage.info(),
                knowledge: call.tool.clone(),
                content: judged.content,
            };
            run.delivery.notify("", notice, heard)
        } else {
            let notice = || ToolUse {
                run: run.lineage.info(),
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                arguments: self.attempt.arguments.clone(),
                content: judged.content,
                structured: judged.structured,
            };
            run.delivery.notify(call.tool(), notice, heard)
        };
        run.abort.unless(Level::NoCalls, &mut listeners).await;
        run.delivery.wait_at_exit(listeners);
    }
}

fn with_note(content: &Content, note: &str) -> Content {
    content.patched(format!("{content}\n\n({note})").into())
}

/// A result without the note that tells the model of changed arguments.
#[cfg(feature = "durable")]
pub(crate) fn without_note_of_change(content: &Content) -> Content {
    match content.text().rsplit_once(&format!("\n\n({CHANGED}")) {
        Some((result, _)) => content.patched(result.into()),
        None => content.clone(),
    }
}

/// A step that holds a call's final failure while the hooks judge its text. If the step is dropped
/// first, the run fails with this stand-in, which has no text that the hooks have not seen.
struct GivingUp(Option<Failure>);

impl Effect for GivingUp {
    fn kind(&self) -> StepKind {
        StepKind::Recovery
    }

    fn end(&mut self, run: &RunState) {
        if let Some(failure) = self.0.take() {
            run.delivery.hold_failure(failure);
        }
    }
}
