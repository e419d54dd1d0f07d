//! Running and scoring one trial.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use agent_core::{
    Agent, AgentError, CancellationToken, ErrorKind, Name, Payload, Report, Run, Sandbox, Usage,
    agent, listeners,
};
use serde::Serialize;
use tokio::time::Instant;

use super::eval::{Eval, Scoring};
use super::spending::{Spending, lock};
use super::{Answered, Call};
use crate::cases::Case;
use crate::results::{Ending, Trial};
use crate::score::Score;
use crate::text::text_of;

pub(super) type Start<'a, In, Out, Expected> =
    dyn Fn(&Case<In, Expected>) -> Run<Out> + Send + Sync + 'a;

/// Why a trial says nothing about the agent.
pub(super) enum Unscored {
    /// The cap ended it.
    CutOff,
    /// The eval is at fault, for this reason.
    Broken(String),
}

pub(super) struct Runner<'a, In, Out, Expected> {
    eval: &'a Eval<In, Out, Expected>,
    start: &'a Start<'a, In, Out, Expected>,
    spending: &'a Spending,
    /// A scorer runs as this agent's skill. That catches its panics, and nests the agents that it
    /// runs, so that the sandbox and the cap reach them.
    scorer: Agent<Scoring, Score>,
}

impl<'a, In, Out, Expected> Runner<'a, In, Out, Expected>
where
    Out: Serialize + Send + 'static,
{
    pub(super) fn new(
        eval: &'a Eval<In, Out, Expected>,
        start: &'a Start<'a, In, Out, Expected>,
        spending: &'a Spending,
    ) -> Self {
        let scorer = agent! {
            "scorer": Scoring -> Score;
            /// Scores an answer.
            skill agent_evals_scoring async |scoring| scoring.await;
        };
        Self {
            eval,
            start,
            spending,
            scorer,
        }
    }

    pub(super) async fn trial(
        &self,
        case: &Arc<Case<In, Expected>>,
        sandbox: &Sandbox,
    ) -> Result<Trial, Unscored> {
        let mut run = (self.start)(case);
        if !case.history.is_empty() {
            run = run.history(case.history.clone());
        }
        let calls = Arc::default();
        let started = Instant::now();
        let report = self
            .confined(noting_calls(run, Arc::clone(&calls)), sandbox)
            .await?;
        let millis = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);

        let (usage, mut judge_usage) = (report.usage, Usage::default());
        let ending = match report.result {
            Err(error) => Ending::Failed {
                stage: error.stage(),
                message: error.to_string(),
            },
            Ok(output) => {
                let answer = text_of(&output).map_err(|error| {
                    Unscored::Broken(format!("the answer cannot be written as JSON: {error}"))
                })?;
                let answered = Answered {
                    case: case.clone(),
                    output,
                    calls: std::mem::take(&mut *lock(&calls)),
                    messages: report.new_messages,
                    usage,
                };
                let scores = self
                    .scores(Arc::new(answered), sandbox, &mut judge_usage)
                    .await?;
                Ending::Answered { answer, scores }
            }
        };
        Ok(Trial {
            ending,
            usage,
            judge_usage,
            millis,
        })
    }

    async fn scores(
        &self,
        answered: Arc<Answered<In, Out, Expected>>,
        sandbox: &Sandbox,
        usage: &mut Usage,
    ) -> Result<BTreeMap<Name, Score>, Unscored> {
        let mut scores = BTreeMap::new();
        for scorer in &self.eval.scorers {
            let report = self
                .confined(self.scorer.run((scorer.start)(answered.clone())), sandbox)
                .await?;
            *usage += report.usage;
            let score = report.result.map_err(|error| {
                let how = match error.kind() {
                    ErrorKind::Skill { fault, .. } => fault.to_string(),
                    _ => format!("failed: {error}"),
                };
                Unscored::Broken(format!("scorer `{}` {how}", scorer.name))
            })?;
            scores.insert(scorer.name.clone(), score);
        }
        Ok(scores)
    }

    /// Runs it in the sandbox and under the cap. A run that either has touched gives no report,
    /// even if it went on to an answer, since it would have gone otherwise without them.
    async fn confined<T: Send + 'static>(
        &self,
        run: Run<T>,
        sandbox: &Sandbox,
    ) -> Result<Report<T>, Unscored> {
        let (refusal, refused) = (Arc::new(OnceLock::new()), CancellationToken::new());
        let sandbox = sandbox.clone().on_refusal({
            let (refusal, refused) = (refusal.clone(), refused.clone());
            move |reason| {
                refusal.get_or_init(|| reason.to_owned());
                // No recovery handler must take the refusal for an outage, and try another way.
                refused.cancel();
            }
        });
        let report = self
            .spending
            .watch(run)
            .sandbox(sandbox)
            .cancel_on(refused)
            .report()
            .await;
        if let Some(reason) = refusal.get() {
            return Err(Unscored::Broken(reason.clone()));
        }
        if self.spending.is_over_cap() {
            return Err(Unscored::CutOff);
        }
        match report.result.as_ref().err().and_then(unpriced_model) {
            Some(model) if self.spending.cap().is_some() => Err(Unscored::Broken(format!(
                "the eval has a cap, and model `{model}` has no price; give it one with `Model::priced`"
            ))),
            _ => Ok(report),
        }
    }
}

fn noting_calls<Out>(run: Run<Out>, calls: Arc<Mutex<Vec<Call>>>) -> Run<Out> {
    run.attach(listeners! {
        on_event(tool_execution_start) |event| {
            if let Payload::ToolExecutionStart { tool, arguments, .. } = event.payload() {
                lock(&calls).push(Call { tool: tool.clone(), arguments: arguments.clone() });
            }
        };
    })
}

fn unpriced_model(error: &AgentError) -> Option<Name> {
    match error.kind() {
        ErrorKind::Unpriced { model, .. } => Some(model.clone()),
        _ => unpriced_model(error.find_source()?),
    }
}
