//! The only place where a tool runs.

use super::attempt::Attempt;
use super::call::Call;
use super::state::Event;
use super::unjudged::{Output, Unjudged};
use crate::run::abort::{Abort, Level};
use crate::run::checkpoint::Work;
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::guard::Nest;
use crate::run::sandbox;
use crate::run::spans::Trace;
use crate::run::state::RunState;
use crate::run::step::{Effect, Step, StepKind};
use crate::vocabulary::content::Content;
use crate::vocabulary::event::Outcome;
use crate::vocabulary::message::ABANDONED;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{CallOutcome, DynTool, Earlier, ToolContext, ToolError, ToolSpec};

/// A tool at work, until its result has passed the hooks.
struct Execution<'a> {
    attempt: Attempt<'a>,
    outcome: Outcome,
    content: Option<Content>,
}

impl<'a> Call<'a> {
    pub(super) async fn execute(&mut self) -> Result<Event, Failure> {
        self.before_start = Some(self.progress.made.clone());
        let run = self.attempt.run;
        let Some((spec, tool)) = self.calls.offered.find(self.attempt.call.tool()) else {
            return Ok(Event::Withheld);
        };
        sandbox::check_tool(&run.lineage, spec)?;
        let Some(mut step) = boxed(|| self.begin_execution(spec)).await? else {
            return Ok(Event::Withheld);
        };
        let made_before = self.before_start.take().flatten();
        self.set_result(ABANDONED, true);
        let abort = Abort::under(Some(&run.abort));
        step.nest_in(Nest {
            abort: abort.clone(),
            ledger: self.inside.clone(),
            ..run.nest_at(&self.checkpoint)
        });
        match self.call_tool(&step, spec, tool).await {
            Ok(output) => {
                step.effect.outcome = Outcome::Success;
                step.trace.succeeded();
                boxed(|| self.take_output(step, output)).await?;
                Ok(Event::Returned)
            }
            Err(error) => {
                // A run that this attempt has spawned must make no more calls, since they could
                // overlap with those of the next attempt.
                abort.raise(Level::NoCalls);
                step.effect.outcome = Outcome::Error;
                step.trace.failed(error.kind.as_str());
                if error.kind.is_model_mistake() {
                    self.restore_made(made_before);
                }
                let event = match error.kind.is_cut_off() {
                    true => Event::CutOff,
                    false => Event::Reported,
                };
                Ok(self.fail_as(event, error))
            }
        }
    }

    /// Begins the step and commits the call's start. Gives `None` if the call must not start,
    /// because something beside it has failed.
    async fn begin_execution(
        &mut self,
        spec: &ToolSpec,
    ) -> Result<Option<Step<'a, Execution<'a>>>, Failure> {
        let Attempt { run, path, .. } = self.attempt;
        let execution = Execution {
            attempt: self.attempt.clone(),
            outcome: Outcome::Dropped,
            content: None,
        };
        let begin = Step::begin(run, path, execution);
        let Some(step) = run.abort.unless(Level::NoCalls, begin).await.transpose()? else {
            return Ok(None);
        };
        let timeout = spec.timeout;
        self.checkpoint.set_work(Work::Running { timeout });
        self.progress.made = self.as_made().or(self.progress.made.take());
        self.progress.failure = None;
        self.save();
        let commit = self.checkpoint.commit(path.key);
        let is_committed = run.abort.unless(Level::NoCalls, commit).await.is_some();
        run.meter.check()?;
        Ok((is_committed && !run.abort.is_raised_outside(Level::NoCalls)).then_some(step))
    }

    async fn call_tool(
        &self,
        step: &Step<'_, Execution<'_>>,
        spec: &ToolSpec,
        tool: &dyn DynTool,
    ) -> Result<Unjudged<Output>, ToolError> {
        let attempt = &self.attempt;
        let reporting = attempt.run.delivery.open_progress();
        let cx = ToolContext {
            run: attempt.run.lineage.info(),
            call_id: attempt.call.id.clone(),
            key: attempt.key.clone(),
            attempt: attempt.path.attempt,
            progress: reporting.as_ref().map(|open| open.for_tool(&spec.name)),
            structured: Default::default(),
            unsent: Default::default(),
            earlier: Some(Earlier {
                history: self.calls.history.clone(),
                reply_at: self.calls.reply_at,
            }),
        };
        let stand_in = sandbox::stand_in(&attempt.run.lineage, spec.name());
        let (checked, tool) = stand_in.unwrap_or((spec, tool));
        let call = || match checked.check_schema(&attempt.arguments, self.written_by_model()) {
            Ok(()) => tool.call_boxed(&attempt.arguments, &cx),
            Err(invalid) => Box::pin(std::future::ready(Err(invalid))),
        };
        #[cfg(feature = "drill")]
        let call = || {
            let (run, key) = (&attempt.run.lineage, &attempt.key);
            crate::run::probe::around_tool(run, spec, &attempt.arguments, key, call)
        };
        let returned = step.call(spec.timeout, call).await;
        let content = returned.unwrap_or_else(|fault| Err(cx.unsent.error_of(fault)))?;
        Ok(Unjudged::new(Output {
            content,
            structured: cx.structured.into_inner(),
        }))
    }

    /// Ends the step with what the hooks make of the tool's result.
    async fn take_output(
        &mut self,
        mut step: Step<'_, Execution<'_>>,
        output: Unjudged<Output>,
    ) -> Result<(), Failure> {
        self.attempt.run.check_all_read(&*self.checkpoint).await?;
        let content = self.deliver_result(output).await?;
        if let Some(made) = &mut self.progress.made {
            made.outcome = CallOutcome::Succeeded;
        }
        step.trace.delivered(&content);
        step.effect.content = Some(content);
        Ok(())
    }
}

impl Effect for Execution<'_> {
    fn kind(&self) -> StepKind {
        StepKind::ToolExecution
    }

    fn start(&mut self, run: &RunState) {
        let call = self.attempt.call;
        emit!(
            run.delivery,
            ToolExecutionStart {
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                attempt: self.attempt.path.attempt,
                arguments: self.attempt.arguments.clone()
            }
        );
    }

    fn span(&self, run: &RunState) -> Trace {
        let attempt = &self.attempt;
        let (ids, context) = (run.lineage.ids(), run.lineage.context());
        Trace::tool(
            ids,
            context,
            attempt.call,
            attempt.path.attempt,
            &attempt.arguments,
        )
    }

    fn end(&mut self, run: &RunState) {
        let call = self.attempt.call;
        emit!(
            run.delivery,
            ToolExecutionEnd {
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                attempt: self.attempt.path.attempt,
                outcome: run.outcome_of(self.outcome),
                content: self.content.take()
            }
        );
    }
}
