//! One workflow for each page. The process that stored it makes the first try, and says how that
//! went. Further tries are the attempts of an activity on the outbox's queue.

use std::pin::pin;
use std::time::Duration;

use agent_core::__private::store::{Millis, PageRow};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityOptions, ApplicationFailure, CancellableFuture, SyncWorkflowContext, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use super::{Activity, memo_change, timer, uncancelled, until};
use crate::format::memo::PageMemo;
use crate::format::{HeldPage, Versioned, names};
use crate::server::with_causes;

const SEND: Activity<PageRow> = Activity::named("send");

/// The outbox ends a try sooner, and says how long to wait after one that failed.
const LONGEST_TRY: Duration = Duration::from_secs(60);

/// A history of format 1 that lacks this patch closed its workflow when the page was given up.
const KEEPS_GIVEN_UP: &str = "keeps-given-up";

#[workflow]
pub struct PageWorkflow {
    held: HeldPage,
    lease: Millis,
    signals: u64,
}

#[workflow_methods]
impl PageWorkflow {
    #[init]
    pub fn new(_ctx: &WorkflowContextView, held: Versioned<HeldPage>) -> Self {
        Self {
            lease: held.value.wait,
            held: held.value,
            signals: 0,
        }
    }

    #[run(name = names::PAGE_WORKFLOW)]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        let ctx = &*ctx;
        loop {
            let (held, signals) = ctx.state(|page| (page.held.clone(), page.signals));
            if held.page.is_sent {
                return Ok(());
            }
            if held.page.due_at.is_none() && ctx.patched(KEEPS_GIVEN_UP) {
                return until_dismissed(ctx).await;
            }
            let mut slept = pin!(ctx.timer(timer(held.wait)));
            select! {
                _ = pin!(until(ctx, |page| page.signals != signals)) => slept.cancel(),
                _ = slept => return send(ctx, held.page).await,
            }
        }
    }

    #[signal(name = names::SIGNAL)]
    pub fn tried(&mut self, ctx: &mut SyncWorkflowContext<Self>, held: HeldPage) {
        let _ = ctx.upsert_memo(memo_change(PageMemo::of(&held.page)));
        self.held = held;
        self.signals += 1;
    }
}

async fn send(ctx: &WorkflowContext<PageWorkflow>, mut page: PageRow) -> WorkflowResult<()> {
    let options = ActivityOptions::with_start_to_close_timeout(LONGEST_TRY)
        .task_queue(names::page_queue(ctx.task_queue(), &page.outbox))
        .heartbeat_timeout(Duration::from_millis(ctx.state(|page| page.lease)))
        .retry_policy(RetryPolicy::builder().maximum_interval(LONGEST_TRY).build())
        .cancellation_token(uncancelled())
        .build();
    let Err(error) = ctx.execute_activity(SEND, page.clone(), options).await else {
        return Ok(());
    };
    let why = format!("the page was given up: {}", with_causes(&error));
    (page.due_at, page.last_failure) = (None, Some(why.clone()));
    ctx.upsert_memo(memo_change(PageMemo::of(&page)))?;
    if ctx.patched(KEEPS_GIVEN_UP) {
        return until_dismissed(ctx).await;
    }
    Err(ApplicationFailure::non_retryable(why).into())
}

/// Temporal deletes a closed workflow in time, so a page that was given up stays open until a person
/// cancels its workflow.
async fn until_dismissed(ctx: &WorkflowContext<PageWorkflow>) -> WorkflowResult<()> {
    ctx.cancelled().await;
    Ok(())
}
