//! Agents made of agents. Each is an ordinary `Agent` whose work is to run its members, nested in
//! it.

use std::sync::Arc;

use super::Agent;
use crate::run::Work;
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::exit::{Ended, Failure};
use crate::run::future::Run;
use crate::run::history::Conversation;
use crate::run::state::RunState;
use crate::run::step::{Key, Step, StepKind};
use crate::vocabulary::budget::{Budget, Limit};
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::error::{ErrorKind, Fault};
use crate::vocabulary::panics::Contained;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

type Perform<Members, In, Out> =
    for<'a> fn(&'a Members, Contained<In>, &'a RunState) -> BoxFuture<'a, Result<Out, Failure>>;

struct Pipeline<Members, In, Out> {
    members: Members,
    perform: Perform<Members, In, Out>,
    /// Reads an input as the first member does.
    compare: CompareFor<Members, In>,
}

pub(super) type CompareFor<Members, In> = fn(&Members, &In) -> Option<Comparable>;

impl<Members, In, Out> Work<In, Out> for Pipeline<Members, In, Out>
where
    Members: Send + Sync + 'static,
    In: Send + 'static,
    Out: 'static,
{
    async fn perform(
        &self,
        input: Contained<In>,
        run: &RunState,
        _: &mut Conversation,
    ) -> Result<Out, Failure> {
        (self.perform)(&self.members, input, run).await
    }

    fn comparable(&self, input: &In) -> Option<Comparable> {
        (self.compare)(&self.members, input)
    }
}

pub(super) fn pipeline<Members: Send + Sync + 'static, In: Send + 'static, Out: Send + 'static>(
    config: AgentConfig,
    members: Members,
    compare: CompareFor<Members, In>,
    perform: Perform<Members, In, Out>,
) -> Agent<In, Out> {
    Agent {
        config: Arc::new(config),
        work: Arc::new(Pipeline {
            members,
            perform,
            compare,
        }),
    }
}

/// Runs the agent inside it in its own session.
pub(crate) struct Wrapper<In, Out>(pub(crate) Agent<In, Out>);

impl<In: Send + 'static, Out: Send + 'static> Work<In, Out> for Wrapper<In, Out> {
    async fn perform(
        &self,
        input: Contained<In>,
        run: &RunState,
        conversation: &mut Conversation,
    ) -> Result<Out, Failure> {
        let inner = self.0.run_in(conversation.hand_over(), input.into_inner());
        let mut ended = run_nested(run, 0, inner).await?;
        conversation.adopt(ended.take_transcript());
        pass_up(run, ended)
    }

    fn comparable(&self, input: &In) -> Option<Comparable> {
        self.0.work.compare(input)
    }
}

/// The settings of a pipeline that has its members' tools.
pub(super) fn around(name: impl Into<Name>, members: &[&AgentConfig]) -> AgentConfig {
    let tools: Option<Vec<_>> = members.iter().map(|member| member.tool_names()).collect();
    let config = AgentConfig {
        inner: members.iter().flat_map(|it| it.with_inner()).collect(),
        ..AgentConfig::new(name.into(), AgentKind::Pipeline, Budget::new())
    };
    config.with_tools(tools.map(|tools| tools.concat()))
}

pub(super) async fn run_member<Out: 'static>(
    run: &RunState,
    place: usize,
    member: Run<Out>,
) -> Result<Out, Failure> {
    pass_up(run, run_nested(run, place, member).await?)
}

async fn run_nested<Out: 'static>(
    run: &RunState,
    place: usize,
    member: Run<Out>,
) -> Result<Ended<Out>, Failure> {
    let step = Step::open(run, Key::Member(place).into(), StepKind::Member);
    let ended = step.call(None, || Box::pin(member.ended()));
    ended.await.map_err(unroutable)
}

/// A member's error has been observed by it, and passes up as it is.
fn pass_up<Out>(run: &RunState, member: Ended<Out>) -> Result<Out, Failure> {
    member.into_result().map_err(|error| {
        run.lineage.set_turn(error.turn());
        Failure::Nested(error)
    })
}

/// Calls the user's code that decides what runs in `place`.
pub(super) fn decide<T>(
    run: &RunState,
    place: usize,
    closure: impl FnOnce() -> T,
) -> Result<T, Failure> {
    let step = Step::open(run, Key::Member(place).into(), StepKind::Choice);
    step.call_sync(closure).map_err(unroutable)
}

fn unroutable(fault: Fault) -> Failure {
    Failure::from(ErrorKind::Routing {
        choice: None,
        fault: Some(fault),
        skills: Vec::new(),
    })
}

impl<In: Send + 'static, Out: Send + 'static> Agent<In, Out> {
    /// An agent that gives this one's output to `next`. It is named `this-then-next` and has slots
    /// of its own.
    pub fn then<Next: Send + 'static>(&self, next: Agent<Out, Next>) -> Agent<In, Next> {
        let name = format!("{}-then-{}", self.name(), next.name());
        let config = around(name, &[&self.config, &next.config]);
        let compare: CompareFor<(Self, _), In> = |(first, _), input| first.work.compare(input);
        pipeline(
            config,
            (self.clone(), next),
            compare,
            |(first, next), input, run| {
                Box::pin(async move {
                    let middle = run_member(run, 0, first.run(input.into_inner())).await?;
                    run_member(run, 1, next.run(middle)).await
                })
            },
        )
    }

    /// An agent that runs this one within one more budget, for the whole of a composed agent, say.
    ///
    /// Each limit that was set reaches every agent inside. It replaces that agent's default, and
    /// of two that were set the tighter holds.
    pub fn within(&self, budget: Budget) -> Self {
        self.wrapped(self.name().into(), budget)
    }

    /// Names a composed agent, which keeps its slots. Any other agent is wrapped in a composed one
    /// of that name.
    #[must_use]
    pub fn named(self, name: impl Into<Name>) -> Self {
        if !self.config.kind.is_composed() {
            return self.wrapped(name.into(), Budget::new());
        }
        let renamed = AgentConfig {
            name: name.into(),
            ..AgentConfig::clone(&self.config)
        };
        Self {
            config: Arc::new(renamed.with_tools(self.config.tool_names())),
            work: self.work,
        }
    }

    fn wrapped(&self, name: Name, budget: Budget) -> Self {
        let config = AgentConfig {
            wrapped: Some(self.config.clone()),
            inner: self.config.with_inner().collect(),
            ..AgentConfig::new(name, AgentKind::Wrapper, budget)
        };
        Self {
            config: Arc::new(config.with_tools(self.config.tool_names())),
            work: Arc::new(Wrapper(self.clone())),
        }
    }
}

impl<T: Send + 'static> Agent<T, T> {
    /// An agent that feeds this one its own output until `done` accepts it. It runs at least once,
    /// and if `rounds` are not enough it fails with `budget_exceeded`.
    pub fn repeat_until(
        &self,
        rounds: u32,
        done: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let config = around(format!("{}-loop", self.name()), &[&self.config]);
        let members = (self.clone(), rounds.max(1), done);
        let compare: CompareFor<(Self, _, _), T> = |(body, ..), input| body.work.compare(input);
        pipeline(
            config,
            members,
            compare,
            |(body, rounds, done), mut value, run| {
                Box::pin(async move {
                    for round in 0..*rounds as usize {
                        let output = run_member(run, round, body.run(value.into_inner())).await?;
                        value = Contained::new(output);
                        if decide(run, round, || done(&value))? {
                            return Ok(value.into_inner());
                        }
                        // Skills written in Rust may never wait, and would hold the thread throughout.
                        tokio::task::coop::consume_budget().await;
                    }
                    Err(ErrorKind::Budget(Limit::Rounds(*rounds)).into())
                })
            },
        )
    }
}

/// An agent that picks which agent runs. The closure is a plain `match`, so a missing variant does
/// not compile, and each arm's agent can take that variant's own data.
///
/// ```
/// # use agent_core::prelude::*;
/// enum Verdict { Refund(u32), Reply(String) }
/// # let refunder = agent! { "r": u32 -> String; model ScriptedModel::new() };
/// # let writer = agent! { "w": String -> String; model ScriptedModel::new() };
///
/// let act: Agent<Verdict, String> = branch(move |verdict| match verdict {
///     Verdict::Refund(cents) => refunder.run(cents),
///     Verdict::Reply(gist) => writer.run(gist),
/// });
/// ```
pub fn branch<In: Send + 'static, Out: Send + 'static>(
    choose: impl Fn(In) -> Run<Out> + Send + Sync + 'static,
) -> Agent<In, Out> {
    let config = AgentConfig::new("branch".into(), AgentKind::Pipeline, Budget::new());
    let compare: CompareFor<_, In> = |_, input| Comparable::of_common_type(input);
    pipeline(config, choose, compare, |choose, input, run| {
        Box::pin(async move {
            let chosen = decide(run, 0, || choose(input.into_inner()))?;
            run_member(run, 0, chosen).await
        })
    })
}
