//! Starting a run's workflow, reading where it stands, and asking things of it.

use std::time::Duration;

use agent_core::__private::store::{
    Change, Detail, Found, Head, RunKey, Stored, WholeRun, check_same_submission, new_id,
};
use agent_core::StoreErrorKind::{TooLarge, Unavailable, Unsupported};
use agent_core::{Name, RunState};
use tokio::time::{Instant, sleep};

use super::{Temporal, now};
use crate::format::memo::RunMemo;
use crate::format::names::{self, Addressed};
use crate::format::packed::Packed;
use crate::format::{Reply, Request, Start, from_json, read_refusal, to_json};
use crate::server::{CALL_TIMEOUT, Updated, json_in};
use crate::workflows::{MAX_INPUT_BYTES, head_too_large};

/// A frozen process may sit on a workflow task for 10 s, and then on the next.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(40);
pub(super) const UPDATE_AGAIN: Duration = Duration::from_millis(50);

/// At 2 MiB a request would fail the workflow's task before its validator could refuse it.
const MAX_REQUEST_BYTES: usize = 1_500_000;

/// Ten updates may share a workflow task. Its answer repeats each of them, even those that it
/// refuses, and past 4 MB Temporal terminates the workflow.
const MAX_CHANGE_BYTES: usize = 150_000;

impl Temporal {
    pub(super) async fn start_run(&self, mut head: Head, input: String) -> Stored<()> {
        if head.session.is_some() {
            return Err(Unsupported.because(
                "a session, from `session_of` or a `Submission`, is not for a store on Temporal, \
                 which keeps no history between runs; use a store on Postgres",
            ));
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
        head.address = names::address(self.server.queue(), &run);
        head.submit(now());
        let calls = Vec::new();
        let new = WholeRun { head, calls };
        RunMemo::check_new(&new)?;
        let (id, head) = (self.executions.workflow_of(&run).await?, new.head.clone());
        if (self.executions.start(&id, Start::new(new, packed, None))).await? {
            return Ok(());
        }
        let deleted = || Unavailable.because("another run had the key, and has just been deleted");
        let first: Start = self.server.input(&id).await?.ok_or_else(deleted)?;
        let first_input = first.input.unpack(Vec::new()).await?;
        check_same_submission((&first.head, &first_input), (&head, &input))
    }

    pub(super) async fn find_head(&self, run: RunKey, detail: Detail) -> Stored<Found> {
        let latest = self.executions.find(&run).await?;
        let (seen, was_due) = (latest.memo.head.clone(), latest.memo.is_due);
        let has_outcome = seen.state == RunState::Waiting || seen.has_ended();
        let head = match has_outcome || detail == Detail::Whole {
            true => self.executions.whole(latest).await?.head,
            false => seen.clone(),
        };
        // Only a workflow task can tell that a lease or an approval has run out.
        if head.state != RunState::Ready && head.due_at().is_some() {
            self.run_workflows()?;
        }
        // An approval may have expired while no process was there to run that task.
        let is_due = (was_due && seen.claims == head.claims) || head.is_due(now());
        Ok(Found {
            head,
            is_due,
            stamp: None,
        })
    }

    pub(super) async fn find_approval(&self, id: Name) -> Stored<Option<RunKey>> {
        Ok(match names::run_at(self.server.queue(), &id) {
            Some(Addressed::Run(run)) => Some(run),
            Some(Addressed::Workflow(id)) => {
                let latest = self.executions.find_workflow(&id).await?;
                latest.map(|latest| latest.memo.head.run())
            }
            None => None,
        })
    }

    pub(super) async fn change_run(&self, run: RunKey, change: Change) -> Stored<()> {
        if (self.ask_as_person(&run, Request::Change(change.clone()))).await? {
            return Ok(());
        }
        // The rules have the words for a run that has ended.
        let latest = self.executions.find(&run).await?;
        (self.executions.whole(latest).await?.head).change(change, now())
    }

    pub(super) async fn retry_run(&self, run: RunKey) -> Stored<()> {
        let mut latest = self.executions.find(&run).await?;
        latest.memo.head.clone().retry(now())?;
        if !latest.is_closed {
            if self.ask_as_person(&run, Request::Retry).await? {
                return Ok(());
            }
            latest = self.executions.find(&run).await?;
        }
        self.executions.retry_closed(&latest).await
    }

    /// Gives false if the workflow has closed.
    pub(super) async fn ask_as_person(&self, run: &RunKey, request: Request) -> Stored<bool> {
        if to_json(&request)?.len() > MAX_CHANGE_BYTES {
            return Err(TooLarge.because(format_args!(
                "a message, an answer or a settlement passes the limit on Temporal of {} kB",
                MAX_CHANGE_BYTES / 1_000
            )));
        }
        Ok(self.ask(run, &new_id(), &request).await?.is_some())
    }

    /// The reply and the execution that gave it, or `None` if the workflow has closed.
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
        let (id, began) = (self.executions.workflow_of(run).await?, Instant::now());
        // Only one execution knows an update's id, so a change that may have been made is sent
        // again to that one. A write is refused by any other, since its lease has ended there.
        let mut pinned = None;
        while began.elapsed() < patience {
            if pinned.is_none() && request.is_from_a_person() {
                pinned = Some(self.executions.find(run).await?.execution);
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
                    if self.executions.find(run).await?.is_closed {
                        return Ok(None);
                    }
                }
            }
            sleep(UPDATE_AGAIN).await;
        }
        Err(Unavailable.because(format_args!(
            "no worker on the task queue {:?} answered within {} s; \
             the request may yet take effect if one starts",
            self.server.queue(),
            patience.as_secs()
        )))
    }
}
