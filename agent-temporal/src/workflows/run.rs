//! One workflow for each run. Its updates are the run's log, and it does the waiting.
//!
//! While the run is due, an activity `offer` waits on the agent's queue, which is how a worker
//! learns of it. To take the run is an update. The lease is then an activity that only the claimant
//! polls for, and it lasts as long as its heartbeats do.

use std::pin::pin;
use std::time::Duration;

use agent_core::__private::store::Millis;
use futures_util::FutureExt;
use serde_json::Value;
use temporalio_common::{MemoValues, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, ApplicationFailure, CancellableFuture,
    ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowContextView,
    WorkflowResult,
};

use super::run_state::{Phase, RunState};
use super::{Activity, memo, memo_change, since_epoch, timer, uncancelled, until};
use crate::format::packed::Packed;
use crate::format::{Lease, Reply, Request, Start, Versioned, names, refusal};

/// An offer that leads to no claim in this time is made again, perhaps to another worker.
const OFFER_TIME: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_OFFERS: Duration = Duration::from_secs(30);
const LONGEST_STRETCH: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

const OFFER: Activity<String> = Activity::named("offer");
const LEASE: Activity<()> = Activity::named("lease");

type Context = WorkflowContext<RunWorkflow>;

#[workflow]
pub struct RunWorkflow {
    input: Packed<String>,
    state: RunState,
    /// Several updates may share a workflow task, whose commands must fit in 4 MB. So the memo is
    /// written once, after them all.
    is_memo_stale: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[init]
    pub fn new(ctx: &WorkflowContextView, start: Versioned<Start>) -> Self {
        let (run, now) = (start.value.run(), since_epoch(ctx.start_time()));
        Self {
            input: start.value.input,
            state: RunState::new(run, start.value.earlier, now),
            is_memo_stale: false,
        }
    }

    #[run(name = names::RUN_WORKFLOW)]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<Value> {
        let ctx = &*ctx;
        let mut following = pin!(follow(ctx).fuse());
        let mut cancelled = pin!(ctx.cancelled().fuse());
        loop {
            // In this order, so that neither of the first two is lost when the execution closes.
            select! {
                // As by `temporal workflow cancel`. A worker then ends the run, observed.
                _ = cancelled => change(ctx, RunState::cancel)?,
                _ = until(ctx, |run| run.is_memo_stale) => change(ctx, |_| {})?,
                ended = following => return ended,
            }
        }
    }

    #[update_validator(request)]
    fn check(
        &self,
        _ctx: &WorkflowContextView,
        request: &Request,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        self.state.after(request).map_err(|error| refusal(&error))?;
        Ok(())
    }

    #[update(name = names::UPDATE)]
    pub fn request(
        &mut self,
        ctx: &mut SyncWorkflowContext<Self>,
        request: Request,
    ) -> Result<Reply, Box<dyn std::error::Error + Send + Sync>> {
        self.state.now = self.state.now.max(since_epoch(ctx.workflow_time()));
        self.is_memo_stale = true;
        let after = self.state.after(&request);
        let (state, reply) = after.map_err(|error| refusal(&error))?;
        self.state = state;
        Ok(reply)
    }
}

fn change(ctx: &Context, change: impl FnOnce(&mut RunState)) -> WorkflowResult<()> {
    let now = since_epoch(ctx.workflow_time());
    let published = ctx.state_mut(|run| {
        run.is_memo_stale = false;
        run.state.now = run.state.now.max(now);
        change(&mut run.state);
        run.state.new_memo()
    });
    if let Some(published) = published {
        ctx.upsert_memo(memo_change(published))?;
    }
    Ok(())
}

async fn follow(ctx: &Context) -> WorkflowResult<Value> {
    loop {
        let phase = ctx.state(|run| run.state.phase());
        let moved = until(ctx, |run| run.state.phase() != phase);
        match &phase {
            Phase::Due(_) => offer(ctx, moved).await,
            Phase::Held(claim, lease) => hold(ctx, *claim, lease, moved).await?,
            Phase::Waiting(Some(time)) => wait(ctx, *time, moved).await?,
            Phase::Waiting(None) => drop(moved.await),
            Phase::Full => return continue_as_new(ctx),
            Phase::Ended => return ctx.state(|run| outcome(&run.state)),
        }
    }
}

async fn offer(ctx: &Context, moved: impl Future) {
    let run = ctx.state(|run| run.state.run.head.run());
    let options = ActivityOptions::with_start_to_close_timeout(OFFER_TIME)
        .task_queue(names::agent_queue(ctx.task_queue(), &run.agent))
        .retry_policy(
            RetryPolicy::builder()
                .maximum_interval(LONGEST_BETWEEN_OFFERS)
                .build(),
        )
        .cancellation_token(uncancelled())
        .build();
    let mut offered = pin!(ctx.execute_activity(OFFER, run.key.to_string(), options));
    select! {
        _ = pin!(moved.fuse()) => offered.cancel(),
        _ = offered => {}
    }
}

async fn hold(ctx: &Context, claim: u64, lease: &Lease, moved: impl Future) -> WorkflowResult<()> {
    let time = Duration::from_millis(lease.millis);
    let options = ActivityOptions::with_start_to_close_timeout(LONGEST_STRETCH)
        .activity_id(names::lease_activity(claim))
        .task_queue(lease.queue.clone())
        .schedule_to_start_timeout(time)
        .heartbeat_timeout(time)
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .cancellation_token(uncancelled())
        .build();
    let mut held = pin!(ctx.execute_activity(LEASE, (), options));
    let knew = ctx.state(|run| run.state.run.head.is_to_cancel);
    let mut cancelled = pin!(until(ctx, move |run| run.state.run.head.is_to_cancel && !knew));
    let mut moved = pin!(moved.fuse());
    loop {
        select! {
            _ = moved => return Ok(()),
            _ = held => return change(ctx, RunState::lose_lease),
            // The next heartbeat tells the worker.
            _ = cancelled => held.cancel(),
        }
    }
}

async fn wait(ctx: &Context, time: Millis, moved: impl Future) -> WorkflowResult<()> {
    let left = time.saturating_sub(since_epoch(ctx.workflow_time()));
    let mut slept = pin!(ctx.timer(timer(left)));
    select! {
        _ = pin!(moved.fuse()) => slept.cancel(),
        _ = slept => change(ctx, |_| {})?,
    }
    Ok(())
}

/// The log is too large for the new execution's input, so the next worker carries it over.
fn continue_as_new(ctx: &Context) -> WorkflowResult<Value> {
    let (input, mut state) = ctx.state(|run| (run.input.clone(), run.state.clone()));
    state.lose_lease();
    // An approval may take longer than Temporal keeps this execution.
    if state.run.head.state == agent_core::RunState::Waiting {
        state.run.head.enter(agent_core::RunState::Ready, state.now);
    }
    let mut values = MemoValues::new();
    values.insert(names::MEMO, memo(state.memo()));
    let mut options = ContinueAsNewOptions::default();
    options.memo = Some(values);
    // A run that has not begun has no log, and may be scheduled for after this execution is gone.
    let has_log = state.run.head.claims > 0 || state.earlier.is_some();
    let start = Start::new(state.run, input, has_log.then(|| ctx.run_id().to_owned()));
    match ctx.continue_as_new(Versioned::new(start), options)? {}
}

fn outcome(state: &RunState) -> WorkflowResult<Value> {
    let Some(error) = state.run.head.error.as_ref().map(|error| &error.record) else {
        let output = state.run.head.output.as_deref().unwrap_or_default();
        return Ok(output.parse().unwrap_or_default());
    };
    let message = format!("{} {}: {}", error.stage, error.id, error.message);
    let failure = ApplicationFailure::builder(message)
        .type_name(error.stage.to_string())
        .non_retryable(true);
    Err(failure.build().into())
}
