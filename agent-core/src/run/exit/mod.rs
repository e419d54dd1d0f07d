//! The one exit. A `Run` can resolve only to an `Ended`, only this module can make one, and it
//! does so only after the listeners have been shown the error. So P1 holds by construction.

mod failure;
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
use super::checkpoint::{End, Heard, Work as AtWork};
use super::config::AgentKind;
use super::delivery::{Task, emit};
use super::guard::Caller;
use super::history::{Conversation, Origin};
use super::meter::Spent;
use super::state::RunState;
use super::step::Key;
use crate::vocabulary::error::{AgentError, ErrorKind, StoredError, Suppressed};
use crate::vocabulary::event::Outcome;
use crate::vocabulary::panics::{Contained, catch};
use crate::vocabulary::sync::boxed;

const GIVEN_UP: &str = "the code that started this run had dropped it, and went on without it";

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

    let performed = match exit.failed_before() {
        Some(failure) => {
            if let Some(End::Dropped) = exit.earlier {
                run.meter.wait_to_be_dropped().await;
            }
            Err(failure)
        }
        None => perform(&run, &**work, &mut conversation, input).await,
    };
    // A failure that is still held here was waiting for parallel work when an interruption ended
    // the run, so it is only suppressed.
    if let Some(failure) = run.delivery.take_failure().filter(|held| !held.is_stop()) {
        run.delivery.suppress(failure.into_suppressed());
    }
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
        ledger: run.ledger.clone(),
    }
}

/// Does the work, unless the run is stopped before it, during it or by something in it.
async fn perform<In, Out>(
    run: &RunState,
    work: &impl Work<In, Out>,
    conversation: &mut Conversation,
    input: Contained<In>,
) -> Result<Contained<Out>, Failure> {
    let agent = run.lineage.agent();
    run.checkpoint.begin(Key::Start).await;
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
    let _ending = EndWork(run);
    // Steps catch the panics of the user's code. This catches any other panic, such as one in a
    // `tracing` subscriber.
    let work = poll_fn(|cx| {
        catch(|| work.as_mut().poll(cx)).unwrap_or_else(|fault| {
            let skill = agent.name.clone();
            Poll::Ready(Err(ErrorKind::Skill { skill, fault }.into()))
        })
    });
    // A composed agent is not interrupted here. Its members see the interruption themselves, and it
    // passes their error up.
    let output = if agent.kind.is_composed() {
        work.await?
    } else {
        run.meter.interruptible(pin!(work)).await??
    };
    let output = Contained::new(output);
    run.check_all_read(&*run.checkpoint).await?;
    run.meter.apply_own_limits();
    run.meter.check_own_stop()?;
    Ok(output)
}

/// A guard that is dropped just before the run's work, and tells the delivery so. The failure of a
/// nested run that is dropped with the work is then held as this run's.
struct EndWork<'r>(&'r RunState);

impl Drop for EndWork<'_> {
    fn drop(&mut self) {
        self.0.delivery.end_work();
    }
}

/// The end of a run. It emits `agent_end` once, even if the run is dropped.
struct Exit<'r> {
    run: &'r RunState,
    /// How the run ended before it was resumed.
    earlier: Option<End>,
    /// The earlier end has already been reported, so the exit emits nothing and calls no listener.
    is_silent: bool,
    /// The outcome that `agent_end` would report now. It is `None` once `end` has been called.
    outcome: Option<Outcome>,
    /// What the run had spent when it ended.
    spent: Spent,
}

impl<'r> Exit<'r> {
    fn start(run: &'r RunState) -> Self {
        let earlier = run.load(Key::End);
        let is_silent = match earlier {
            Some(End::Failed(_)) => run.load::<Heard>(Key::Page).is_some(),
            _ => earlier.is_some(),
        };
        if !is_silent {
            let resumed = run.is_resumed;
            emit!(run.delivery, AgentStart { resumed });
        }
        Self {
            run,
            earlier,
            is_silent,
            outcome: Some(Outcome::Dropped),
            spent: Spent::default(),
        }
    }

    fn failed_before(&self) -> Option<Failure> {
        match self.earlier.as_ref()? {
            End::Succeeded => None,
            End::Failed(error) => Some(Failure::stored((**error).clone())),
            End::Dropped => Some(Failure::worded(ErrorKind::Cancelled, GIVEN_UP.to_owned())),
        }
    }

    fn save_end(&mut self, end: End) {
        if self.earlier.is_none() {
            self.run.save(Key::End, || end.clone());
            self.earlier = Some(end);
        }
    }

    async fn succeed(&mut self) -> Vec<Suppressed> {
        self.save_end(End::Succeeded);
        let RunState {
            delivery, meter, ..
        } = self.run;
        let hand_over_at = self.outer_run_pages().then(Instant::now);
        delivery.finish_tasks(hand_over_at).await;
        self.run.trace.succeeded();
        self.outcome = Some(Outcome::Success);
        self.end();
        if self.run.lineage.outer().is_none() {
            delivery.deliver_events(None).await;
        } else if let Some(delivered) = self.run.catch_up() {
            // A nested run may give up this wait, because the outermost run waits for the same
            // listeners after it has started its `on_error` listeners.
            let _ = meter.interruptible(pin!(delivered)).await;
        }
        delivery.pass_suppressed_up()
    }

    /// Makes the run's error, and shows it to the listeners. The run waits for its own listeners,
    /// so that their failures are on its error. It stops waiting at the deadline if an outer run
    /// has `on_error` listeners to start, and at once if an outer run is about to drop it. The
    /// listeners then finish by themselves.
    async fn fail(&mut self, failure: Failure) -> AgentError {
        let RunState {
            delivery,
            checkpoint,
            meter,
            ..
        } = self.run;
        let error = self.error_of(failure);
        // A run that was stopped by a failure beside it has no failure of its own. Its end is not
        // saved, so that it can go on when the outer run does.
        let is_kept = !meter.has_given_way();
        // A run that succeeded before and fails now has a new error to report.
        if matches!(self.earlier, Some(End::Succeeded)) {
            (self.earlier, self.is_silent) = (None, false);
        }
        if !self.is_silent && !checkpoint.is_suspended() {
            checkpoint.set_work(AtWork::LISTENERS);
            if is_kept {
                self.save_end(End::Failed(Box::new(StoredError::of(&error))));
            }
            // The error is kept before its listeners run (P15).
            checkpoint.commit(Key::End).await;
        }
        if self.is_silent || checkpoint.is_suspended() {
            self.end();
            return error.released(delivery.close_suppressed());
        }
        let deadline = delivery.page_deadline();
        let paging = self.page(&error, deadline);

        let hand_over_at = self.outer_run_pages().then_some(deadline);
        self.unless_abandoned(paging).await;
        self.unless_abandoned(delivery.finish_tasks(hand_over_at))
            .await;
        self.end();
        self.unless_abandoned(delivery.deliver_events(hand_over_at))
            .await;
        delivery.pass_deadline_up(deadline);
        let were_left_running =
            hand_over_at.is_some_and(|at| at <= Instant::now()) || meter.is_being_abandoned();
        if is_kept && !were_left_running {
            self.run.save(Key::Page, || Heard);
        }
        error.released(delivery.close_suppressed())
    }

    fn error_of(&self, failure: Failure) -> AgentError {
        let delivery = &self.run.delivery;
        let mut incident = failure.into_incident(self.run.lineage.info());
        delivery.inherit_suppressed(std::mem::take(&mut incident.suppressed));
        incident.suppressed = delivery.suppressed_so_far();
        for call in self.run.ledger.unknown_calls() {
            if !incident.unknown_calls.contains(&call) {
                incident.unknown_calls.push(call);
            }
        }
        AgentError(Arc::new(incident))
    }

    /// Emits the error and starts its listeners.
    fn page(&mut self, error: &AgentError, deadline: Instant) -> Task {
        self.outcome = Some(Outcome::Error);
        self.run.trace.run_failed(error);
        emit!(
            self.run.delivery,
            Error {
                error: error.record()
            }
        );
        let paging = self.run.delivery.page(error, deadline);
        self.run.delivery.release_drain();
        paging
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
        if self.is_silent {
            return;
        }
        self.run.meter.save();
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
        if self.outcome == Some(Outcome::Dropped) && !self.run.checkpoint.is_suspended() {
            self.save_end(End::Dropped);
            // A held failure means that the run had already failed and was only waiting for its
            // parallel work, so `on_error` must still see it.
            if let Some(failure) = self.run.delivery.take_failure() {
                let error = self.error_of(failure);
                drop(self.page(&error, self.run.delivery.page_deadline()));
                self.run.delivery.pass_failure_up(Failure::Nested(error));
            }
        }
        self.end();
        self.run.delivery.release_drain();
        // The list of suppressed failures is still open only if the run was dropped, and then only
        // an outer run can report them.
        if self.run.lineage.outer().is_some() {
            self.run.delivery.pass_suppressed_up();
        }
        // The stream of events stops waiting for spawned runs, unless this run is stopped. A stop
        // ends those runs too, and the stream should carry their last events.
        if self.run.lineage.run_slots().is_some() && self.run.meter.check().is_ok() {
            self.run.delivery.leave_nested_runs();
        }
    }
}
