//! Running a skill that is written in Rust.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::exit::Failure;
use super::log::{Record, Scope};
use super::state::RunState;
use super::step::{Effect, Path, Step, StepKind};
use crate::vocabulary::error::{BoxError, ErrorKind, Fault};
use crate::vocabulary::panics::{Contained, catch};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

const SKILL: &str = "skill";
const UNMARKED: &str = "a durable run must know whether it may run twice; \
    mark it `#[repeatable]`, or \
    `#[recorded]` to store its output";
const CUT_OFF: &str =
    "the process ended while it ran, so its outcome is unknown; `retry` runs it again";

/// Starts a closure. See `AsyncCall` for why they come as a pair.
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

/// How a skill's output is stored.
pub struct Recorded<Out> {
    write: fn(&Out) -> serde_json::Result<String>,
    read: fn(&str) -> serde_json::Result<Out>,
}

impl<Out: Serialize + DeserializeOwned> Recorded<Out> {
    pub(crate) fn new() -> Self {
        Self {
            write: serde_json::to_string,
            read: |json| serde_json::from_str(json),
        }
    }
}

pub(crate) struct RustSkill<In, Out> {
    body: Box<dyn Body<In, Out>>,
    pub(crate) is_repeatable: bool,
    pub(crate) recorded: Option<Recorded<Out>>,
}

/// A skill at work.
struct Running {
    is_repeatable: bool,
}

impl Effect for Running {
    fn kind(&self) -> StepKind {
        StepKind::Skill
    }

    fn record_start(&mut self, scope: &Scope, _: Path) {
        scope.activity.set_at_work(true);
        if !self.is_repeatable {
            scope.add(
                SKILL,
                Record::SkillStarted {
                    retries: scope.retries(),
                },
            );
        }
    }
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
        if let Some(scope) = &run.scope
            && let Some(output) = self.replay(scope, name).await.map_err(failed)?
        {
            return Ok(output);
        }
        let is_repeatable = self.is_repeatable;
        let mut step = Step::begin(run, Path::current_turn(run), Running { is_repeatable }).await?;
        if let Some(scope) = run.scope.as_ref().filter(|_| is_repeatable) {
            step.record_nested_at(scope.site(SKILL, &scope.activity));
        }
        let returned = step
            .call(None, || self.body.start(input.into_inner()))
            .await;
        let output = returned.and_then(|returned| returned.map_err(Fault::error));
        let output =
            output.map_err(|fault| step.failure(&format!("skill `{name}`"), fault, failed))?;
        let output = Contained::new(output);
        step.check_nested().await;
        if let (Some(scope), Some(recorded)) = (&run.scope, &self.recorded) {
            let json = catch(|| (recorded.write)(&output)).map_err(failed)?;
            scope.add(
                SKILL,
                Record::SkillOutput(json.map_err(|error| failed(Fault::error(error)))?),
            );
        }
        Ok(output.into_inner())
    }

    /// The stored output. `None` if the skill is to run.
    async fn replay(&self, scope: &Scope, name: &Name) -> Result<Option<Out>, Fault> {
        match (scope.get(SKILL), &self.recorded) {
            (Some(Record::SkillOutput(json)), Some(recorded)) => {
                let why = match catch(|| (recorded.read)(json))? {
                    Ok(output) => return Ok(Some(output)),
                    Err(error) => {
                        format!("the stored output of skill `{name}` does not parse: {error}")
                    }
                };
                scope.log.misfit(why).await
            }
            _ if self.is_repeatable => Ok(None),
            (_, None) => Err(Fault::error(UNMARKED)),
            (Some(Record::SkillStarted { retries }), _) if *retries == scope.retries() => {
                scope.activity.mark_interrupted();
                Err(Fault::error(CUT_OFF))
            }
            _ => Ok(None),
        }
    }
}
