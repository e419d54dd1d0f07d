//! Going through many workflows. Temporal's list lags, so it only names them, and each is then read
//! for itself.

use std::collections::HashMap;
use std::time::Duration;

use agent_core::__private::store::{Head, Millis, PageRow, Place, Placed, Query, Stored};
use agent_core::RunState;
use agent_core::StoreErrorKind::Unavailable;
use futures_util::{StreamExt, TryStreamExt, stream};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowExecutionStatus as Status;
use tokio::time::{Instant, sleep};

use super::pages::earlier_attempts;
use super::{Temporal, millis_of};
use crate::format::memo::{PageMemo, RunMemo};
use crate::format::{HeldPage, names};
use crate::server::memo_of;

pub(super) const ONLY_OPEN: &str = "AND ExecutionStatus = 'Running'";
pub(super) const READS_AT_ONCE: usize = 16;
const LIST_AGAIN: Duration = Duration::from_millis(250);

/// The server deletes a workflow only when it has finished closing it.
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);

/// A workflow, with all its executions.
pub(super) struct Listed {
    pub(super) id: String,
    executions: Vec<String>,
    started: (i64, i32),
}

/// One damaged workflow must not hide the others.
pub(super) fn readable<T>(read: Stored<Option<T>>) -> Stored<Option<T>> {
    match read {
        Err(error) if error.kind() != Unavailable => {
            tracing::warn!("{error}");
            Ok(None)
        }
        read => read,
    }
}

impl Temporal {
    /// In the order started.
    pub(super) async fn listed(&self, kind: &str, condition: &str) -> Stored<Vec<Listed>> {
        let mut by_id: HashMap<String, Listed> = HashMap::new();
        let listing = self.server.list(kind, condition, |info| {
            let (execution, time) = (info.execution.unwrap_or_default(), info.start_time);
            let started = time.map_or((0, 0), |time| (time.seconds, time.nanos));
            let listed = by_id
                .entry(execution.workflow_id.clone())
                .or_insert(Listed {
                    id: execution.workflow_id,
                    executions: Vec::new(),
                    started,
                });
            listed.executions.push(execution.run_id);
            listed.started = listed.started.min(started);
        });
        listing.await?;
        let mut all: Vec<Listed> = by_id.into_values().collect();
        all.sort_by_key(|listed| listed.started);
        Ok(all)
    }

    /// All the runs that the query is for, whatever their time.
    pub(super) async fn list_runs(&self, query: &Query, with_ended: bool) -> Stored<Placed<Head>> {
        let condition = match with_ended {
            true => "",
            false => ONLY_OPEN,
        };
        let read = |Listed { id, started, .. }| async move {
            let place = Place::numbered(millis_of(started.0, started.1), started.1.into());
            let head = readable(self.head_of(&id).await)?.filter(|head| query.is_for(head));
            Stored::Ok(head.map(|head| (place, head)))
        };
        let listed = self.listed(names::RUN_WORKFLOW, condition).await?;
        let reads = stream::iter(listed).map(read);
        let runs: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(runs.into_iter().flatten().collect())
    }

    /// It has its approvals and its error, but may lack its output.
    async fn head_of(&self, id: &str) -> Stored<Option<Head>> {
        Ok(match self.executions.find_workflow(id).await? {
            Some(latest) if latest.memo.head.state == RunState::Done => Some(latest.memo.head),
            Some(latest) => Some(self.executions.whole(latest).await?.head),
            None => None,
        })
    }

    pub(super) async fn list_unsent(&self) -> Stored<Vec<PageRow>> {
        let condition = "AND ExecutionStatus != 'Completed'";
        let pages = stream::iter(self.listed(names::PAGE_WORKFLOW, condition).await?)
            .map(|listed| async move { readable(self.unsent(&listed.id).await) })
            .buffered(READS_AT_ONCE);
        let pages: Vec<Option<PageRow>> = pages.try_collect().await?;
        Ok(pages.into_iter().flatten().collect())
    }

    async fn unsent(&self, id: &str) -> Stored<Option<PageRow>> {
        let Some(described) = self.server.describe(id).await? else {
            return Ok(None);
        };
        let info = described.workflow_execution_info.unwrap_or_default();
        let Some(HeldPage { mut page, .. }) = self.server.input(id).await? else {
            return Ok(None);
        };
        let memo: PageMemo = memo_of(&info)?;
        (page.due_at, page.tries, page.last_failure) = (memo.due_at, memo.tries, memo.last_failure);
        for activity in described.pending_activities {
            page.tries += earlier_attempts(activity.attempt);
            let failure = activity.last_failure.map(|failure| failure.message);
            page.last_failure = failure.or(page.last_failure);
        }
        page.due_at = page.due_at.filter(|_| info.status() == Status::Running);
        Ok((info.status() != Status::Completed).then_some(page))
    }

    pub(super) async fn delete_closed(&self, by: Millis) -> Stored<usize> {
        let mut doomed = Vec::new();
        for kind in [names::RUN_WORKFLOW, names::PAGE_WORKFLOW] {
            let deleted = stream::iter(self.listed(kind, "").await?)
                .map(|listed| self.delete_if_closed(kind, listed, by))
                .buffered(READS_AT_ONCE);
            let deleted: Vec<Option<(String, String)>> = deleted.try_collect().await?;
            doomed.extend(deleted.into_iter().flatten());
        }
        // Until then their keys could not run again.
        for (id, execution) in &doomed {
            let began = Instant::now();
            while self.latest_execution(id).await?.as_ref() == Some(execution) {
                if began.elapsed() > DELETION_TIMEOUT {
                    return Err(Unavailable.because(format_args!(
                        "Temporal has been asked to delete {id:?}, and has not yet"
                    )));
                }
                sleep(LIST_AGAIN).await;
            }
        }
        Ok(doomed.len())
    }

    async fn latest_execution(&self, id: &str) -> Stored<Option<String>> {
        let described = self.server.describe(id).await?;
        Ok(described.and_then(|found| Some(found.workflow_execution_info?.execution?.run_id)))
    }

    /// Gives the workflow and its last execution, if it is to go.
    async fn delete_if_closed(
        &self,
        kind: &str,
        Listed { id, executions, .. }: Listed,
        by: Millis,
    ) -> Stored<Option<(String, String)>> {
        let described = self.server.describe(&id).await?;
        let info = described.and_then(|described| described.workflow_execution_info);
        let info = info.unwrap_or_default();
        let is_old =
            (info.close_time).is_some_and(|time| millis_of(time.seconds, time.nanos) <= by);
        let is_unfinished = match kind {
            names::PAGE_WORKFLOW => info.status() != Status::Completed,
            _ => memo_of(&info).is_ok_and(|memo: RunMemo| !memo.head.has_ended()),
        };
        if !is_old || is_unfinished || info.status() == Status::ContinuedAsNew {
            return Ok(None);
        }
        let last = info.execution.unwrap_or_default().run_id;
        for execution in executions.iter().filter(|execution| **execution != last) {
            self.server.delete(&id, execution).await?;
        }
        self.server.delete(&id, &last).await?;
        Ok(Some((id, last)))
    }
}
