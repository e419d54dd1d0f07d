//! The one exit. A `Run` can resolve only to an `Ended`, only this module can make one, and it
//! does so only after the listeners have been shown the error. So P1 holds by construction.

mod failure;
mod recorded;
mod report;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

pub(crate) use failure::Failure;
pub(crate) use report::Ended;
pub use report::Report;
use tokio::time::Instant;

use super::Work;
use super::config::AgentKind;
use super::delivery::emit;
use super::guard::Caller;
use super::history::{Conversation, Origin};
use super::log::Scope;
use super::meter::Spent;
use super::state::RunState;
use crate::vocabulary::error::{AgentError, ErrorKind, Suppressed};
use crate::vocabulary::event::Outcome;
use crate::vocabulary::panics::{Contained, catch};
use crate::vocabulary::sync::boxed;

/// A whole run, from `agent_start` to `agent_end`.
pub(super) async fn run<In, Out>(
    run: RunState,
    work: Contained<Arc<impl Work<In, Out>>>,
    origin: Origin,
    input: Contained<In>,
) -> Ended<Out> {
    let mut conversation = Conversation::new(origin);
    run.lineage.set_turn(conversation.turns());
    let mut exit = Exit::start(&run);

    let performed = perform(&run, &**work, &mut conversation, input).await;
    let transcript = conversation.finish();

    let (result, suppressed) = match performed {
        Ok(output) => {
            let suppressed = exit.succeed().await;
            (Ok(output.into_inner()), suppressed)
        }
        Err(failure) => (Err(boxed(|| exit.fail(failure)).await), Vec::new()),
    };
    Ended {
        result,
        transcript,
        suppressed,
        spent: exit.spent,
    }
}

/// The error of a durable run that has ended. Its listeners saw it then.
#[cfg(feature = "durable")]
pub(crate) fn error_of_ended_run(error: crate::vocabulary::error::StoredError) -> AgentError {
    AgentError(Arc::new(error.into_incident()))
}

/// Does the work, unless the run is stopped before it, during it or by something in it.
async fn perform<In, Out>(
    run: &RunState,
    work: &impl Work<In, Out>,
    conversation: &mut Conversation,
    input: Contained<In>,
) -> Result<Contained<Out>, Failure> {
    let agent = run.lineage.agent();
    if let Some(scope) = &run.scope {
        boxed(|| recorded::open(scope, agent)).await?;
    }
    if let Err(too_deep) = run.lineage.check_depth() {
        return Err(run.meter.stop_for_depth(too_deep).into());
    }
    if agent.kind != AgentKind::Wrapper && conversation.has_session() {
        conversation.wait_for_session(&run.meter).await?;
        run.lineage.set_turn(conversation.turns());
    }
    run.meter.check()?;
    let usable = match agent.kind {
        AgentKind::Single => conversation.start_from_given(),
        AgentKind::Wrapper => Ok(()),
        AgentKind::Pipeline => conversation.refuse_messages(),
    };
    usable.map_err(ErrorKind::History)?;

    let mut work = pin!(work.perform(input, run, conversation));
    // Steps guard the user's code. This is for the rest, such as a `tracing` subscriber.
    let work = poll_fn(|cx| {
        catch(|| work.as_mut().poll(cx)).unwrap_or_else(|fault| {
            let skill = agent.name.clone();
            Poll::Ready(Err(ErrorKind::Skill { skill, fault }.into()))
        })
    });
    // The members of a composed agent see an interruption themselves, and it passes their error up.
    let output = if agent.kind.is_composed() || !run.meter.can_be_interrupted() {
        work.await?
    } else {
        run.meter.interruptible(work).await??
    };
    let output = Contained::new(output);
    run.meter.check_own_stop()?;
    Ok(output)
}

/// Emits `agent_end` once, on a drop too.
struct Exit<'r> {
    run: &'r RunState,
    /// An earlier worker saw this run end, so it emits nothing and calls no listener.
    is_replayed: bool,
    /// What `agent_end` would say now. `None` once it is out.
    outcome: Option<Outcome>,
    /// What `agent_end` said.
    spent: Spent,
}

impl<'r> Exit<'r> {
    fn start(run: &'r RunState) -> Self {
        let is_replayed = run.scope.as_deref().is_some_and(recorded::has_ended);
        if !is_replayed {
            emit!(
                run.delivery,
                AgentStart {
                    resumed: run.scope.as_deref().is_some_and(Scope::is_resumed)
                }
            );
        }
        Self {
            run,
            is_replayed,
            outcome: Some(Outcome::Dropped),
            spent: Spent::default(),
        }
    }

    async fn succeed(&mut self) -> Vec<Suppressed> {
        let RunState {
            delivery, meter, ..
        } = self.run;
        if let Some(scope) = self.run.scope.as_deref().filter(|_| !self.is_replayed) {
            recorded::succeed(scope);
        }
        let hand_over_at = self.outer_run_pages().then(Instant::now);
        delivery.finish_tasks(hand_over_at).await;
        self.run.trace.succeeded();
        self.outcome = Some(Outcome::Success);
        self.end();
        if self.run.lineage.outer().is_none() {
            delivery.deliver_events(None).await;
        } else if let Some(delivered) = delivery.catch_up() {
            // The outermost run waits for these too, once it has paged.
            let _ = meter.interruptible(delivered).await;
        }
        delivery.pass_suppressed_up()
    }

    /// The run waits for its own listeners, so that their failures are on its error. It stops
    /// waiting in two cases, and they finish by themselves: at the deadline, if a run around it has
    /// a pager to start, and at once, if a run around it is about to drop it.
    async fn fail(&mut self, failure: Failure) -> AgentError {
        let delivery = &self.run.delivery;
        let mut incident = failure.into_incident(self.run.lineage.info());
        delivery.inherit_suppressed(std::mem::take(&mut incident.suppressed));
        incident.suppressed = delivery.suppressed_so_far();
        let error = AgentError(Arc::new(incident));

        if self.is_replayed {
            self.end();
            return error.released(delivery.close_suppressed());
        }
        if let Some(scope) = &self.run.scope {
            recorded::fail(scope, &error).await;
        }
        self.outcome = Some(Outcome::Error);
        let deadline = delivery.page_deadline();
        self.run.trace.run_failed(&error);
        emit!(
            delivery,
            Error {
                error: error.record()
            }
        );
        let paging = delivery.page(&error, deadline);

        let hand_over_at = self.outer_run_pages().then_some(deadline);
        self.unless_abandoned(paging).await;
        self.unless_abandoned(delivery.finish_tasks(hand_over_at))
            .await;
        self.end();
        self.unless_abandoned(delivery.deliver_events(hand_over_at))
            .await;
        delivery.pass_deadline_up(deadline);
        // Otherwise some may have been left to finish by themselves.
        let listeners_have_finished = hand_over_at.is_none_or(|at| Instant::now() < at)
            && !self.run.meter.is_being_abandoned();
        if let Some(scope) = self
            .run
            .scope
            .as_deref()
            .filter(|_| listeners_have_finished)
        {
            recorded::told(scope, &error);
        }
        error.released(delivery.close_suppressed())
    }

    fn outer_run_pages(&self) -> bool {
        let outer = self.run.lineage.outer();
        outer.is_some_and(|outer| outer.may_have::<AgentError>())
    }

    /// Gives up a wait for listeners if the run that polls this one is about to drop it. That run
    /// then gets the error, and the listeners finish by themselves.
    async fn unless_abandoned(&self, wait: impl Future<Output = ()>) {
        let mut wait = pin!(wait);
        poll_fn(|cx| {
            if self.run.meter.is_being_abandoned() && Caller::current().is_some() {
                return Poll::Ready(());
            }
            wait.as_mut().poll(cx)
        })
        .await;
    }

    fn end(&mut self) {
        let Some(outcome) = self.outcome.take() else {
            return;
        };
        let spent = self.run.meter.spent();
        self.spent = spent;
        if self.is_replayed {
            return;
        }
        if let Some(scope) = &self.run.scope {
            scope.keep_tally();
        }
        let outcome = self.run.outcome_of(outcome);
        self.run.trace.spent(spent.usage);
        self.run.trace.end_if_suspended(self.run);
        emit!(
            self.run.delivery,
            AgentEnd {
                outcome,
                usage: spent.usage,
                turns: spent.turns
            }
        );
    }
}

impl Drop for Exit<'_> {
    fn drop(&mut self) {
        self.end();
        // The list is still open only if the run was dropped, and then only an outer run can get
        // it.
        if self.run.lineage.outer().is_some() {
            self.run.delivery.pass_suppressed_up();
        }
        // A stop is about to end the spawned ones too, and the stream should have their ends.
        if self.run.lineage.run_slots().is_some() && self.run.meter.check().is_ok() {
            self.run.delivery.leave_nested_runs();
        }
    }
}
