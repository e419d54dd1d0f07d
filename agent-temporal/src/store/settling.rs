//! The calls that runs have left unknown. Each keeps its run's workflow open until it is settled.

use agent_core::__private::store::{
    CallRow, Place, Placed, Query, Settling, Stored, left_unsettled,
};
use agent_core::UnsettledCall;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::executions::Latest;
use super::history::commits;
use super::listing::{ONLY_OPEN, READS_AT_ONCE, readable};
use super::{Temporal, now};
use crate::format::Request;
use crate::format::memo::RunMemo;
use crate::format::names::RUN_WORKFLOW;
use crate::server::memo_of;

fn has_call(calls: &[CallRow], settling: &Settling) -> bool {
    let mut keys = calls.iter().map(|row| row.call.idempotency_key());
    keys.any(|key| key == settling.idempotency_key)
}

/// Only a run that has failed at some time has calls.
fn may_hide_calls(memo: &RunMemo) -> bool {
    memo.is_abridged && (memo.head.has_ended() || memo.head.retries > 0)
}

impl Temporal {
    pub(super) async fn list_unsettled(&self, query: &Query) -> Stored<Placed<UnsettledCall>> {
        let read = async |id: String| match self.executions.find_workflow(&id).await? {
            Some(latest) if latest.memo.head.has_ended() => self.calls_of(latest, query).await,
            _ => Ok(None),
        };
        let listed = self.listed(RUN_WORKFLOW, ONLY_OPEN).await?.into_iter();
        let reads = stream::iter(listed).map(|it| read(it.id).map(readable));
        let calls: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        let calls = calls.into_iter().flatten().flatten();
        Ok(calls.map(|call| (Place::of_call(&call), call)).collect())
    }

    /// The workflow knows which calls they are, and the log has their arguments.
    async fn calls_of(&self, latest: Latest, query: &Query) -> Stored<Option<Vec<UnsettledCall>>> {
        let execution = self.executions.read(&latest).await?;
        let (run, commits) = (execution.run, commits(execution.log));
        if !run.has_unsettled_calls() || !query.is_for(&run.head) {
            return Ok(None);
        }
        let in_full = left_unsettled(&run.head, &commits).unwrap_or_default();
        let unsettled = run.calls.into_iter().filter(|row| !row.is_settled());
        let restored = |CallRow { call, .. }| {
            let mut in_full = in_full.iter();
            let found = in_full.find(|it| it.idempotency_key() == call.idempotency_key());
            found.cloned().unwrap_or(call)
        };
        Ok(Some(unsettled.map(restored).collect()))
    }

    pub(super) async fn settle_call(&self, settling: Settling) -> Stored<()> {
        let latest = self.workflow_with_call(&settling).await?;
        let run = latest.ok_or_else(|| settling.not_found())?.memo.head.run();
        if self
            .ask_as_person(&run, Request::Settle(settling.clone()))
            .await?
        {
            return Ok(());
        }
        // The rules have the words for a call that has been settled.
        let latest = self.executions.find(&run).await?;
        let mut closed = self.executions.whole(latest).await?;
        closed.settle(settling.clone(), now())?;
        Err(settling.not_found())
    }

    /// An idempotency key does not name its run, so the open workflows are searched. The list's own
    /// copies of their memos may be old, and only say where to look first.
    async fn workflow_with_call(&self, settling: &Settling) -> Stored<Option<Latest>> {
        let mut open = Vec::new();
        let listing = self.server.list(RUN_WORKFLOW, ONLY_OPEN, |info| {
            let is_likely = memo_of(&info).is_ok_and(|memo: RunMemo| {
                has_call(&memo.calls, settling) || may_hide_calls(&memo)
            });
            open.push((!is_likely, info.execution.unwrap_or_default().workflow_id));
        });
        listing.await?;
        open.sort();
        let with_call = async |id: String| {
            let Some(latest) = self.executions.find_workflow(&id).await? else {
                return Ok(None);
            };
            let has_call = match may_hide_calls(&latest.memo) {
                true => has_call(&self.executions.read(&latest).await?.run.calls, settling),
                false => has_call(&latest.memo.calls, settling),
            };
            Ok(has_call.then_some(latest))
        };
        let reads = stream::iter(open).map(|(_, id)| with_call(id).map(readable));
        let mut reads = std::pin::pin!(reads.buffered(READS_AT_ONCE));
        while let Some(read) = reads.try_next().await? {
            if read.is_some() {
                return Ok(read);
            }
        }
        Ok(None)
    }
}
