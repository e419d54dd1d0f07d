//! Starting a run's workflow, reading where it stands, and asking things of it.

use std::time::Duration;

use agent_core::__private::store::{Change, Head, RunKey, Stored, check_same_input, new_id};
use agent_core::RunState;
use agent_core::StoreErrorKind::{Conflict, Damaged, TooLarge, Unavailable, Unsupported};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowExecutionStatus;
use temporalio_common::protos::temporal::api::workflow::v1::WorkflowExecutionInfo;
use tokio::time::{Instant, sleep};

use super::{Temporal, now};
use crate::format::packed::Packed;
use crate::format::{
    OUTPUT_IN_LOG, Published, Reply, Request, Start, damaged, from_json, names, read_refusal,
    read_versioned, to_json,
};
use crate::server::{CALL_TIMEOUT, Starting, Updated, json_in};
use crate::workflows::{MAX_INPUT_BYTES, head_too_large};

/// A frozen process may sit on a workflow task for 10 s, and then on the next.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(40);
pub(super) const UPDATE_AGAIN: Duration = Duration::from_millis(50);

/// At 2 MiB a request would fail the workflow's task before its validator could refuse it.
const MAX_REQUEST_BYTES: usize = 1_500_000;

/// Ten updates may share a workflow task. Its answer repeats each of them, even those that it
/// refuses, and past 4 MB Temporal terminates the workflow.
const MAX_CHANGE_BYTES: usize = 150_000;

/// A run's latest execution.
pub(super) struct Found {
    pub(super) execution: String,
    pub(super) head: Head,
    pub(super) is_due: bool,
}

pub(super) fn memo_of<T: serde::de::DeserializeOwned>(info: &WorkflowExecutionInfo) -> Stored<T> {
    let memo = info.memo.as_ref();
    let memo = memo.and_then(|memo| memo.fields.get(names::MEMO));
    read_versioned(&memo.ok_or_else(|| damaged("a workflow has no memo"))?.data)
}

impl Temporal {
    pub(super) async fn start_run(&self, mut head: Head, input: String) -> Stored<()> {
        if head.session.is_some() {
            return Err(Unsupported.because(
                "a session, from `session_of` or a `Submission`, is not for a store on Temporal, \
                 which keeps no history between runs; keep it yourself, and put it in the input",
            ));
        }
        if head.not_before.is_some() || !head.labels.is_empty() {
            return Err(Unsupported
                .because("`Submission::label` and `not_before` are not for a store on Temporal"));
        }
        let packed = Packed::new(input.clone()).await?;
        if to_json(&packed)?.len() > MAX_INPUT_BYTES {
            return Err(TooLarge.because(format_args!(
                "the input passes the limit on Temporal of {} MB, compressed; \
                 give its address, and let a tool fetch it",
                MAX_INPUT_BYTES / 1_000_000
            )));
        }
        let run = head.run();
        head.address = names::address(&run);
        head.enter(RunState::Ready, now());
        if self.start_execution(head, packed, None).await? {
            return Ok(());
        }
        let first = self.start_of(&run, None).await?.input;
        check_same_input(&run.key, &first.unpack(Vec::new()).await?, &input)
    }

    async fn start_execution(
        &self,
        head: Head,
        input: Packed<String>,
        earlier: Option<String>,
    ) -> Stored<bool> {
        let starting = Starting {
            kind: names::RUN_WORKFLOW,
            id: &self.workflow_of(&head.run()),
            after: earlier.as_deref(),
        };
        let memo = Published {
            head: head.clone(),
            is_due: true,
        };
        let start = Start {
            head,
            input,
            earlier: earlier.clone(),
        };
        self.server.start(starting, start, memo).await
    }

    /// A failed workflow cannot be reopened, so a new execution goes on from its log.
    pub(super) async fn reopen(&self, run: RunKey) -> Stored<()> {
        let Found {
            execution,
            mut head,
            ..
        } = self.find(&run).await?;
        head.retry(now())?;
        let input = self.start_of(&run, Some(&execution)).await?.input;
        if self.start_execution(head, input, Some(execution)).await? {
            return Ok(());
        }
        Err(Conflict.because(format_args!("run {:?} has been retried already", run.key)))
    }

    pub(super) async fn find(&self, run: &RunKey) -> Stored<Found> {
        let found = self.find_workflow(&self.workflow_of(run)).await?;
        found.ok_or_else(|| run.not_found())
    }

    pub(super) async fn find_workflow(&self, id: &str) -> Stored<Option<Found>> {
        let described = self.server.describe(id).await?;
        let Some(info) = described.and_then(|described| described.workflow_execution_info) else {
            return Ok(None);
        };
        let Published { head, is_due } = memo_of(&info)?;
        let status = info.status();
        let goes_on = matches!(
            status,
            WorkflowExecutionStatus::Running | WorkflowExecutionStatus::ContinuedAsNew
        );
        if !goes_on && !head.has_ended() {
            return Err(Damaged.because(format_args!(
                "its workflow {id:?} was closed from outside, and is {status:?}"
            )));
        }
        Ok(Some(Found {
            execution: info.execution.unwrap_or_default().run_id,
            head,
            is_due,
        }))
    }

    pub(super) async fn head_with_output(&self, run: RunKey) -> Stored<(Head, bool)> {
        let mut found = self.find(&run).await?;
        if found.head.output.as_deref() == Some(OUTPUT_IN_LOG) {
            found.head.output = self.read_log(&run, &found.execution).await?.output;
        }
        // Only a workflow task can tell that a lease or an approval has run out.
        if matches!(found.head.state, RunState::Running | RunState::Waiting)
            && found.head.due_at().is_some()
        {
            self.run_workflows()?;
        }
        // An approval may have expired while no process was there to run that task.
        let is_due = found.is_due || found.head.is_due(now());
        Ok((found.head, is_due))
    }

    pub(super) async fn change_run(&self, run: RunKey, change: Change) -> Stored<()> {
        let request = Request::Change(change.clone());
        if to_json(&request)?.len() > MAX_CHANGE_BYTES {
            return Err(TooLarge.because(format_args!(
                "a message or an answer passes the limit on Temporal of {} kB",
                MAX_CHANGE_BYTES / 1_000
            )));
        }
        if self.ask(&run, &new_id(), &request).await?.is_some() {
            return Ok(());
        }
        // The rules have the words for a run that has ended.
        self.find(&run).await?.head.change(change, now())
    }

    /// The reply and the execution that gave it, or `None` if the run has ended.
    pub(super) async fn ask(
        &self,
        run: &RunKey,
        update_id: &str,
        request: &Request,
    ) -> Stored<Option<(Reply, String)>> {
        if to_json(request)?.len() > MAX_REQUEST_BYTES {
            return Err(head_too_large());
        }
        self.run_workflows()?;
        let patience = match self.server.options.runs_workflows {
            true => UPDATE_TIMEOUT,
            false => CALL_TIMEOUT,
        };
        let (id, began) = (self.workflow_of(run), Instant::now());
        // Only one execution knows an update's id, so a change that may have been made is sent
        // again to that one. A write is refused by any other, since its lease has ended there.
        let mut pinned = None;
        while began.elapsed() < patience {
            if pinned.is_none() && matches!(request, Request::Change(_)) {
                pinned = Some(self.find(run).await?.execution);
            }
            let updated = self
                .server
                .update(&id, pinned.as_deref(), update_id, request);
            let updated = updated.await?;
            pinned = pinned.filter(|_| matches!(updated, Updated::Unanswered));
            match updated {
                Updated::Answered { execution, reply } => {
                    return Ok(Some((from_json(json_in(&Some(reply)))?, execution)));
                }
                Updated::Refused(why) => match read_refusal(&why) {
                    error if error.kind() == Unavailable => {}
                    error => return Err(error),
                },
                Updated::NoWorkflow | Updated::Unanswered => {
                    // This also tells a silent server from a missing worker.
                    if self.find(run).await?.head.has_ended() {
                        return Ok(None);
                    }
                }
            }
            sleep(UPDATE_AGAIN).await;
        }
        Err(Unavailable.because(format_args!(
            "no worker on the task queue {:?} answered within {} s; \
             the request may yet take effect if one starts",
            self.queue(),
            patience.as_secs()
        )))
    }
}
