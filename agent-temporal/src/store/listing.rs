//! Going through many workflows. Temporal's list lags, so it only names them, and each is then read
//! for itself.

use std::collections::HashMap;
use std::time::Duration;

use agent_core::__private::store::{Head, Millis, PageRow, Place, Placed, Query, Stored};
use agent_core::StoreErrorKind::Unavailable;
use futures_util::{StreamExt, TryStreamExt, stream};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowExecutionStatus as Status;
use tokio::time::{Instant, sleep};

use super::Temporal;
use super::pages::earlier_attempts;
use super::runs::memo_of;
use crate::format::names;
use crate::server::{CALL_TIMEOUT, quoted};

const READS_AT_ONCE: usize = 16;
const LIST_AGAIN: Duration = Duration::from_millis(250);

/// The server deletes a workflow only when it has finished closing it.
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);

/// A workflow, with all its executions.
struct Listed {
    id: String,
    executions: Vec<String>,
    started: (i64, i32),
}

/// One damaged workflow must not hide the others.
fn readable<T>(read: Stored<Option<T>>) -> Stored<Option<T>> {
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
    async fn listed(&self, kind: &str, condition: &str) -> Stored<Vec<Listed>> {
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

    /// Temporal cannot start an execution on condition that it follows a given one, so a `retry`
    /// that was held up is found out afterwards.
    pub(super) async fn has_failed_between(
        &self,
        id: &str,
        earlier: &str,
        later: &str,
    ) -> Stored<bool> {
        let (condition, began) = (format!("AND WorkflowId = {}", quoted(id)), Instant::now());
        while began.elapsed() < CALL_TIMEOUT {
            let mut all = Vec::new();
            let listing = self.server.list(names::RUN_WORKFLOW, &condition, |info| {
                let time = info.start_time.map(|time| (time.seconds, time.nanos));
                all.push((
                    time,
                    info.status(),
                    info.execution.unwrap_or_default().run_id,
                ));
            });
            listing.await?;
            all.sort();
            let place = |wanted| all.iter().position(|(.., execution)| execution == wanted);
            if let (Some(earlier), Some(later)) = (place(earlier), place(later)) {
                let between = all.get(earlier + 1..later).unwrap_or_default();
                return Ok(between
                    .iter()
                    .any(|(_, status, _)| *status != Status::ContinuedAsNew));
            }
            sleep(LIST_AGAIN).await;
        }
        Err(Unavailable.because(format_args!(
            "Temporal does not list the executions of {id:?} yet"
        )))
    }

    /// All the runs that the query is for, whatever their time.
    pub(super) async fn list_runs(&self, query: &Query, with_ended: bool) -> Stored<Placed<Head>> {
        let condition = match with_ended {
            true => "",
            false => "AND ExecutionStatus = 'Running'",
        };
        let read = |Listed { id, started, .. }| async move {
            let (seconds, nanos) = (Millis::try_from(started.0).unwrap_or(0), started.1);
            let at = seconds * 1_000 + Millis::from(nanos.unsigned_abs() / 1_000_000);
            let found = readable(self.find_workflow(&id).await)?;
            let head = found.map(|it| it.head).filter(|head| query.is_for(head));
            Stored::Ok(head.map(|head| (Place::numbered(at, nanos.into()), head)))
        };
        let listed = self.listed(names::RUN_WORKFLOW, condition).await?;
        let reads = stream::iter(listed).map(read);
        let runs: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(runs.into_iter().flatten().collect())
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
        let mut page: PageRow = memo_of(&info)?;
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
        let is_old = info.close_time.is_some_and(|time| {
            i128::from(time.seconds) * 1_000 + i128::from(time.nanos / 1_000_000) <= by.into()
        });
        let is_unsent = kind == names::PAGE_WORKFLOW && info.status() != Status::Completed;
        if !is_old || is_unsent || info.status() == Status::ContinuedAsNew {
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
