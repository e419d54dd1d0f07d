//! Running a skill that is written in Rust.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::answer::pass_output_hooks;
use super::checkpoint::{Checkpoint, Nesting, SkillProgress, Work};
use super::exit::Failure;
use super::ledger::describe;
use super::sandbox;
use super::state::RunState;
use super::step::{Key, Step, StepKind};
use crate::vocabulary::error::{BoxError, ErrorKind, Fault};
use crate::vocabulary::json::stored;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall, OutcomeUnknown};

const UNMARKED: &str = "a durable run must know whether it may run twice; mark it \
    `#[repeatable]`, or `#[recorded]` to store its output";
const CUT_OFF: &str = "it was cut off, so its outcome is unknown; `retry` runs it again";
const REFUSED: &str = "it has run, and an `output` hook kept its answer from being stored";

/// A function that calls the closure `F` and boxes its future. `AsyncCall` explains why the closure
/// and this function are kept as a pair.
pub(crate) type StartSkill<F, In, Out> =
    for<'a> fn(&'a F, In) -> BoxFuture<'a, Result<Out, BoxError>>;

trait Body<In, Out>: Send + Sync {
    fn start(&self, input: In) -> BoxFuture<'_, Result<Out, BoxError>>;
}

impl<F: Send + Sync, In, Out> Body<In, Out> for (F, StartSkill<F, In, Out>) {
    fn start(&self, input: In) -> BoxFuture<'_, Result<Out, BoxError>> {
        (self.1)(&self.0, input)
    }
}

/// How the output of a `#[recorded]` skill is written and read.
pub struct Recorded<Out> {
    write: fn(&Out) -> Result<String, String>,
    read: fn(&str) -> Result<Out, String>,
}

impl<Out: Serialize + DeserializeOwned> Recorded<Out> {
    pub(crate) fn new() -> Self {
        Self {
            write: stored::write,
            read: stored::read,
        }
    }
}

pub(crate) struct RustSkill<In, Out> {
    body: Box<dyn Body<In, Out>>,
    pub(crate) is_repeatable: bool,
    pub(crate) recorded: Option<Recorded<Out>>,
}

impl<In: 'static, Out: 'static> RustSkill<In, Out> {
    pub(crate) fn new<F: Send + Sync + 'static>(closure: F, start: StartSkill<F, In, Out>) -> Self {
        Self {
            body: Box::new((closure, start)),
            is_repeatable: false,
            recorded: None,
        }
    }

    pub(super) async fn run(
        &self,
        run: &RunState,
        name: &Name,
        input: Contained<In>,
    ) -> Result<Out, Failure> {
        let failed = |fault| ErrorKind::Skill {
            skill: name.clone(),
            fault,
        };
        let earlier = run.load::<SkillProgress>(Key::Skill);
        let output = earlier.as_ref().and_then(|earlier| earlier.output.as_ref());
        if let (Some(json), Some(recorded)) = (output, &self.recorded) {
            let why = match (recorded.read)(json) {
                Ok(output) => return Ok(output),
                Err(why) => format!("the stored output of skill `{name}` does not parse: {why}"),
            };
            return Err(run.mismatch(why).await.into());
        }
        let body = &sandbox::skill_to_run(&run.lineage, name, self)?.body;
        let nesting = match self.is_repeatable {
            true => Nesting::ByInput,
            false => Nesting::Once,
        };
        let checkpoint = run.enter(Key::Skill, nesting);
        self.check_may_start(run, &*checkpoint, earlier)
            .map_err(failed)?;
        checkpoint.begin(Key::Skill).await;
        let mut step = Step::begin(run, Key::Skill.into(), StepKind::Skill).await?;
        step.nest_in(run.nest_at(&checkpoint));
        checkpoint.set_work(Work::Running { timeout: None });
        self.note(run, name, CallOutcome::Unknown, None);
        checkpoint.commit(Key::Skill).await;
        if let Err(stop) = run.meter.check() {
            self.note(run, name, CallOutcome::NotRun, None);
            return Err(stop.into());
        }

        let start = || body.start(input.into_inner());
        #[cfg(feature = "drill")]
        let start = || super::probe::around_skill(&run.lineage, name, self.is_repeatable, start());
        let returned = step.call(None, start).await;
        if matches!(&returned, Ok(Err(error)) if !OutcomeUnknown::is_in(&**error)) {
            self.note(run, name, CallOutcome::Failed, None);
        }
        let output = returned.and_then(|returned| returned.map_err(Fault::error));
        let output =
            output.map_err(|fault| step.failure(&format!("skill `{name}`"), fault, failed))?;
        let mut output = Contained::new(output);
        run.check_all_read(&*checkpoint).await?;
        if let Some(text) = (&mut *output as &mut dyn Any).downcast_mut::<String>() {
            let (passed, verdict) = pass_output_hooks(run, text.as_str().into()).await;
            verdict.inspect_err(|_| self.note(run, name, CallOutcome::Succeeded, None))?;
            passed.text().clone_into(text);
        }
        let recorded = self.recorded.as_ref();
        let recorded = recorded.filter(|_| run.checkpoint.resumes_runs());
        let json = recorded.map(|recorded| (recorded.write)(&output));
        let json = json.transpose().map_err(|why| failed(Fault::error(why)))?;
        self.note(run, name, CallOutcome::Succeeded, json);
        Ok(output.into_inner())
    }

    fn check_may_start(
        &self,
        run: &RunState,
        checkpoint: &dyn Checkpoint,
        earlier: Option<SkillProgress>,
    ) -> Result<(), Fault> {
        let made_inside = checkpoint.calls_made();
        if !made_inside.is_empty() && !checkpoint.resumes_runs() {
            return Err(Fault::error(format!(
                "it cannot run again, since that would repeat the calls that were made inside \
                 it: {}. Only the agents in a `#[repeatable]` skill go on where they were",
                describe(&made_inside)
            )));
        }
        let outcome = earlier.and_then(|earlier| Some(earlier.made?.outcome));
        match &self.recorded {
            _ if self.is_repeatable => Ok(()),
            None if run.checkpoint.approvals().is_some() => Err(Fault::error(UNMARKED)),
            _ if outcome == Some(CallOutcome::Unknown) => Err(Fault::error(CUT_OFF)),
            _ if outcome == Some(CallOutcome::Succeeded) => Err(Fault::error(REFUSED)),
            _ => Ok(()),
        }
    }

    /// Saves how far a `#[recorded]` skill has come. Unless it is also `#[repeatable]`, it has
    /// effects of its own, so it joins the ledger as a call that was made.
    fn note(&self, run: &RunState, name: &Name, outcome: CallOutcome, output: Option<String>) {
        if self.recorded.is_none() {
            return;
        }
        let made = (!self.is_repeatable).then(|| MadeCall {
            name: name.clone(),
            key: CallKey {
                run_id: run.lineage.ids().run_id.clone(),
                call_id: Name::default(),
            },
            outcome,
        });
        if let Some(made) = &made {
            run.ledger.note(made);
        }
        let progress = SkillProgress { made, output };
        run.save(Key::Skill, || progress.clone());
    }
}
