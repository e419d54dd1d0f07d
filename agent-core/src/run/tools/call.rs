//! One tool call, which does whatever its state says until it has ended.

use std::sync::Arc;

use serde_json::Value;

use super::Calls;
use super::attempt::Attempt;
use super::state::{Action, CallState, Event, Restart, next};
use super::told::ToldCall;
use super::unjudged::{FailedAttempt, Judged};
use crate::run::abort::Level;
use crate::run::checkpoint::{CallProgress, Ending, Entered, Nesting};
use crate::run::exit::Failure;
use crate::run::ledger::Ledger;
use crate::run::step::{Key, Path};
use crate::vocabulary::approval::Ask;
use crate::vocabulary::json;
use crate::vocabulary::message::{ABANDONED, FAILED, NOT_RUN, ToolResult};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall, Repetition, ToolSpec};

pub(super) struct Call<'a> {
    pub(super) calls: &'a Calls<'a>,
    pub(super) place: usize,
    /// The tool's specification, or `None` if no such tool was offered.
    pub(super) spec: Option<&'a ToolSpec>,
    /// The result that the history will have for this call.
    pub(super) result: &'a mut ToolResult,
    /// The arguments as the model gave them. Text that is not JSON is a JSON string here.
    pub(super) asked: Arc<Value>,
    pub(super) not_json: Option<serde_json::Error>,
    pub(super) attempt: Attempt<'a>,
    pub(super) progress: CallProgress,
    pub(super) checkpoint: Entered,
    /// The calls that agents inside the tool have made.
    pub(super) inside: Arc<Ledger>,
    /// The earlier call that this one asks for again.
    pub(super) earlier: Option<ToldCall>,
    /// The gates' reasons for asking a person.
    pub(super) asks: Vec<Ask>,
    /// How the latest attempt failed.
    pub(super) failure: Option<FailedAttempt>,
    /// A result that the listeners are yet to hear of.
    pub(super) unheard: Option<Judged>,
    /// Why the `output` hooks did not let this call's result be the answer.
    pub(super) refusal: Option<Failure>,
    /// What `progress.made` was before this attempt. It is `Some` only while an attempt is being
    /// prepared and its body has not started.
    pub(super) before_start: Option<Option<MadeCall>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(calls: &'a Calls<'a>, place: usize, result: &'a mut ToolResult) -> Self {
        let (run, call) = (calls.run, &calls.calls()[place]);
        let (spec, key) = (calls.spec(call), Key::Call(calls.turn, place));
        let (asked, not_json) = match json::parse(call.arguments()) {
            Ok(mut arguments) => {
                // This comes before the gate, so that the gate judges what the tool will get (P7).
                if let Some(spec) = spec.filter(|_| json::may_need_coercion(&arguments)) {
                    json::coerce(&mut arguments, spec.parameters());
                }
                (Arc::new(arguments), None)
            }
            Err(error) => (Arc::new(Value::from(call.arguments())), Some(error)),
        };
        let earlier = calls.told.find(calls.turn, call.tool(), &asked);
        let progress = run.load(key).or_else(|| Some(earlier.as_ref()?.progress()));
        let progress = progress.unwrap_or(CallProgress::NEW);
        let own_key = || CallKey {
            run_id: run.lineage.ids().run_id.clone(),
            call_id: call.id.clone(),
        };
        let given_key = progress.made.as_ref().map(|made| &made.key);
        let given_key = given_key.or(earlier.as_ref().map(|call| &call.key));
        let attempt = Attempt {
            run,
            call,
            key: given_key.cloned().unwrap_or_else(own_key),
            path: Path {
                key,
                attempt: progress.attempt,
            },
            arguments: progress.changed.as_ref().unwrap_or(&asked).clone(),
        };
        let nesting = match spec {
            Some(spec) if spec.is_agent => Nesting::ByPlace,
            Some(spec) if spec.repetition != Repetition::Harmful => Nesting::ByInput,
            _ => Nesting::Once,
        };
        let checkpoint = run.enter(key, nesting);
        Self {
            inside: Ledger::under(Some(&run.ledger), checkpoint.calls_made()),
            not_json: not_json.filter(|_| progress.repaired.is_none()),
            calls,
            place,
            spec,
            result,
            asked,
            attempt,
            progress,
            checkpoint,
            earlier,
            asks: Vec::new(),
            failure: None,
            unheard: None,
            refusal: None,
            before_start: None,
        }
    }

    /// Takes the call to its end. `is_answered` says that an earlier finishing call of the same
    /// reply has already given the answer.
    pub(super) async fn run(mut self, is_answered: bool) -> Result<(), Failure> {
        if self.progress.ending.is_some() {
            self.restore_ending()?;
        } else {
            let first = match self.progress.finding.clone() {
                Some(finding) => boxed(|| self.deliver_finding(finding)).await?,
                None => self.first_event(is_answered),
            };
            self.follow_state(first).await?;
        }
        self.update_told();
        if let Some(judged) = self.unheard.take() {
            boxed(|| self.announce(judged)).await;
        }
        if let Some(refusal) = self.refusal.take() {
            return Err(refusal);
        }
        // A run that was nested in the tool may have passed a budget, whatever the tool says.
        Ok(self.attempt.run.meter.check_budgets()?)
    }

    fn first_event(&mut self, is_answered: bool) -> Event {
        let is_mistake = self
            .progress
            .failure
            .is_some_and(|kind| kind.is_model_mistake());
        match self.progress.state {
            CallState::New if is_answered => {
                self.refuse("an earlier call of this reply has given the answer")
            }
            // The message of a model's mistake, such as invalid arguments, is not saved. Another
            // attempt finds the mistake again without running the tool.
            CallState::Failed if is_mistake => Event::Retry,
            _ => Event::Reached,
        }
    }

    async fn follow_state(&mut self, mut event: Event) -> Result<(), Failure> {
        loop {
            // A call whose answer the `output` hooks refused is saved with no ending. With an
            // ending, a retry of the run would go on to the model, which has no result and so would
            // make the call again.
            if self.refusal.is_some() {
                self.save();
                return Ok(());
            }
            event = match self.apply(event) {
                Action::PassGates => boxed(|| self.pass_gates()).await?,
                Action::Ask => boxed(|| self.ask_person()).await,
                Action::Start => boxed(|| self.execute()).await?,
                Action::Recover => boxed(|| self.recover()).await?,
                Action::Stop if self.progress.ending.is_some() => return Ok(()),
                Action::Stop => return boxed(|| self.give_way()).await,
            };
        }
    }

    pub(super) fn apply(&mut self, event: Event) -> Action {
        if event == Event::Withheld
            && let Some(made) = self.before_start.take()
        {
            self.restore_made(made);
        }
        let (state, action) = next(self.progress.state, event, self.restart(event));
        let is_news = match event {
            Event::Reached => false,
            Event::Withheld => state != self.progress.state,
            _ => true,
        };
        self.progress.state = state;
        // A start is saved later, just before the body runs, since a crash after that save leaves
        // the outcome unknown.
        if is_news && action != Action::Start {
            self.save();
        }
        action
    }

    /// The arguments whose keys count as the model's own, and not as added by a hook or a handler.
    pub(super) fn written_by_model(&self) -> &Value {
        match &self.progress.repaired {
            Some(repaired) if !self.asked.is_object() => repaired,
            _ => &self.asked,
        }
    }

    /// Says whether it is safe to start the body again, on this event.
    pub(super) fn restart(&self, event: Event) -> Restart {
        let inside = self.inside.calls();
        // If a call inside the tool has an unknown outcome, another attempt would only come to that
        // call again. But a resumed run must come to it, since the handlers there may be able to
        // settle it now.
        let is_futile = matches!(
            event,
            Event::Reported | Event::CutOff | Event::Retry | Event::Repeat | Event::GivenUp
        ) && inside.iter().any(MadeCall::is_unknown);
        let goes_on = self.checkpoint.resumes_runs() && !is_futile;
        let is_repeated = self
            .earlier
            .as_ref()
            .is_some_and(|call| call.has_calls_inside);
        match self.spec.map(|spec| spec.repetition) {
            _ if is_repeated || (!inside.is_empty() && !goes_on) => Restart::Barred,
            _ if event == Event::Reached && self.has_unfinished_handler() => Restart::Unsafe,
            Some(Repetition::Harmless | Repetition::Idempotent) => Restart::Safe,
            Some(Repetition::Harmful) | None => Restart::Unsafe,
        }
    }

    pub(super) fn save(&mut self) {
        let Attempt { run, arguments, .. } = &self.attempt;
        self.progress.changed = (*arguments != self.asked).then(|| arguments.clone());
        if self.earlier.is_some() && self.progress.made.is_none() {
            self.progress.made = self.as_made();
        }
        let is_harmless = self.spec.is_some() && self.as_made().is_none();
        if let Some(made) = &mut self.progress.made {
            made.outcome = match (self.progress.state, &self.progress.ending) {
                // The tool has been marked `#[repeatable]` in a deploy since the call was made.
                _ if is_harmless => CallOutcome::NotRun,
                _ if self.refusal.is_some() => made.outcome,
                (CallState::Started | CallState::Restarted | CallState::Unknown, _) => {
                    CallOutcome::Unknown
                }
                _ if made.outcome == CallOutcome::NotRun => CallOutcome::NotRun,
                (_, Some(Ending::Result { .. })) => CallOutcome::Succeeded,
                _ if made.outcome == CallOutcome::Succeeded => CallOutcome::Succeeded,
                _ => CallOutcome::Failed,
            };
            self.attempt.run.ledger.note(made);
        }
        run.save(self.attempt.path.key, || self.progress.clone());
    }

    /// Gives this call's entry for the ledger, with an unknown outcome. It is `None` if the tool is
    /// repeatable or was not offered.
    pub(super) fn as_made(&self) -> Option<MadeCall> {
        let spec = self.spec?;
        (spec.repetition != Repetition::Harmless).then(|| MadeCall {
            name: spec.name.clone(),
            key: self.attempt.key.clone(),
            outcome: CallOutcome::Unknown,
        })
    }

    /// Takes back an attempt that turned out to do no work.
    pub(super) fn restore_made(&mut self, before: Option<MadeCall>) {
        self.checkpoint.take_back_start(&self.attempt.key);
        let not_run = self.as_made().map(|made| MadeCall {
            outcome: CallOutcome::NotRun,
            ..made
        });
        self.progress.made = before.or(not_run);
    }

    fn update_told(&self) {
        let Calls { told, turn, .. } = self.calls;
        let has_calls_inside = !self.inside.calls().is_empty();
        let may_have_acted = has_calls_inside
            || (self.progress.state == CallState::Unknown && self.progress.made.is_some());
        match (self.progress.state, self.progress.failure) {
            (CallState::Done, _) => told.remove(&self.attempt.key),
            (_, Some(kind)) if may_have_acted => told.add(ToldCall {
                turn: *turn,
                tool: self.attempt.call.tool.clone(),
                arguments: [self.asked.clone(), self.attempt.arguments.clone()],
                key: self.attempt.key.clone(),
                kind,
                has_calls_inside,
                finding: self.progress.finding.clone(),
            }),
            _ => {}
        }
    }

    /// Ends a call that cannot go on, because the run is stopped or something beside it has failed.
    async fn give_way(&mut self) -> Result<(), Failure> {
        let run = self.attempt.run;
        run.meter.check()?;
        if let Some(failure) = self.failure.take() {
            return Err(self.give_up(failure, "", true).await);
        }
        // A sibling call has failed, and `join` already holds its failure.
        if run.abort.is_raised_here(Level::NoCalls) {
            return Ok(());
        }
        Err(run.meter.give_way().into())
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.before_start.is_some() {
            self.apply(Event::Withheld);
        }
        // A session may go on from this placeholder, so it must name the calls that agents inside
        // the tool have made, or the model would have them made again.
        if [NOT_RUN, ABANDONED, FAILED].contains(&self.result.content) {
            self.result.content = self.with_calls_inside(self.result.content.clone());
        }
        if let Some(refusal) = self.refusal.take() {
            self.attempt.run.delivery.hold_failure(refusal);
        }
    }
}
