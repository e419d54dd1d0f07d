//! A worker's side of a run: hearing that it is due, taking it, and writing to it.

use std::sync::Arc;
use std::time::Duration;

use agent_core::__private::store::{
    Claimed, Head, Millis, News, RunKey, Stored, Then, Write, new_id,
};
use agent_core::StoreErrorKind::{Conflict, Unavailable};
use agent_core::{Name, RunState, StoreError};

use super::Temporal;
use super::history::{Execution, carrying, commits};
use super::runs::UPDATE_AGAIN;
use crate::format::packed::{PLAIN_BYTES, Packed};
use crate::format::{CARRYING, Entry, Lease, OUTPUT_IN_LOG, Reply, Request, from_json, names};
use crate::server::json_in;

fn lost() -> StoreError {
    Conflict.because("the lease has ended")
}

impl Temporal {
    /// The workflow withdraws the offer when the run is claimed, so it is never answered.
    pub(super) async fn next_offer(&self, agent: Name) -> Stored<Vec<Name>> {
        self.check_host()?;
        self.watch_for_terminated();
        let queue = names::agent_queue(self.server.queue(), &agent);
        let offer = self.server.next_activity(&queue).await?;
        offer
            .iter()
            .map(|task| from_json(json_in(&task.input)))
            .collect()
    }

    pub(super) async fn take(
        &self,
        run: RunKey,
        millis: Millis,
        deaths: u32,
    ) -> Stored<Option<Claimed>> {
        let queue = self.lease_queue.clone();
        let lease = Lease { queue, millis };
        let claim = Request::Claim { lease, deaths };
        let (head, execution) = match self.ask(&run, &new_id(), &claim).await {
            Ok(Some((Reply::Claimed(head), execution))) => (*head, execution),
            Err(error) if error.kind() != Conflict => return Err(error),
            _ => {
                // This machine's clock may be ahead of the server's, and call it due again at once.
                tokio::time::sleep(UPDATE_AGAIN).await;
                return Ok(None);
            }
        };
        let claim = head.claims;
        let renewing = async {
            loop {
                tokio::time::sleep(Duration::from_millis(millis / 3)).await;
                // If the lease is lost, the next write says so.
                let _ = self.renew(&run, claim).await;
            }
        };
        let loaded = tokio::select! {
            loaded = self.load(&run, head, &execution) => loaded,
            never = renewing => never,
        };
        match loaded {
            Err(error) if error.kind() == Conflict => Ok(None),
            loaded => loaded.map(Some),
        }
    }

    /// Reads the log, and carries it over if it is in an earlier execution, which Temporal keeps
    /// only for the namespace's retention.
    async fn load(&self, run: &RunKey, head: Head, execution: &str) -> Stored<Claimed> {
        let workflow = self.executions.workflow_of(run).await?;
        let execution = Execution::read(&self.server, &workflow, execution).await?;
        let before = self.executions.take_over(&execution).await?;
        if let (Some(_), Ok(before)) = (&execution.earlier, &before) {
            let write = Write {
                run_id: head.run_id.clone(),
                claim: head.claims,
                number: CARRYING,
                ..Write::default()
            };
            self.append(run, write, carrying(before)).await?;
        }
        Ok(Claimed {
            head,
            input: execution.input.unpack(Vec::new()).await?,
            commits: before.map(|before| commits(before.into_iter().chain(execution.log))),
            position: 0,
            history: Vec::new(),
            calls: execution.run.calls,
        })
    }

    pub(super) async fn write_held(&self, run: RunKey, write: Arc<Write>) -> Stored<News> {
        if let Then::Renew(_) = write.then {
            return self.renew(&run, write.claim).await;
        }
        let mut write = Arc::unwrap_or_clone(write);
        let mut entry = Entry {
            commits: write.records.take().into_iter().collect(),
            ..Entry::default()
        };
        if let Then::Succeed { output, .. } = &mut write.then
            && output.len() > PLAIN_BYTES
        {
            entry.output = Some(std::mem::replace(output, OUTPUT_IN_LOG.to_owned()));
        }
        let (claim, releases) = (write.claim, !matches!(write.then, Then::Hold));
        let leaves_calls = write.unsettled.as_ref().is_some_and(|it| !it.is_empty());
        let news = self.append(&run, write, entry).await?;
        if releases
            && (!news.has_ended || leaves_calls)
            && let Ok(id) = self.executions.workflow_of(&run).await
        {
            // Otherwise it times out, which only looks bad.
            let _ = (self.server.complete(&id, &names::lease_activity(claim))).await;
        }
        Ok(news)
    }

    async fn append(&self, run: &RunKey, write: Write, entry: Entry) -> Stored<News> {
        let update_id = format!("{}-{}-{}", write.run_id, write.claim, write.number);
        let mut packed = None;
        if !entry.commits.is_empty() || entry.output.is_some() {
            let pieces = packed.insert(Packed::new(entry).await?).split();
            for (index, text) in pieces.into_iter().enumerate() {
                let write = Write {
                    run_id: write.run_id.clone(),
                    claim: write.claim,
                    number: write.number,
                    ..Write::default()
                };
                let piece = Request::Piece { write, index, text };
                let sent = self.ask(run, &format!("{update_id}-{index}"), &piece).await;
                sent?.ok_or_else(lost)?;
            }
        }
        let request = Request::Write {
            unsettled: write.abridged_calls(),
            write,
            entry: packed,
        };
        match self.ask(run, &update_id, &request).await? {
            Some((Reply::Written(news), _)) => Ok(news),
            Some(_) => Err(Unavailable.because("the workflow did not take it for a write")),
            None => Err(lost()),
        }
    }

    async fn renew(&self, run: &RunKey, claim: u64) -> Stored<News> {
        let id = self.executions.workflow_of(run).await?;
        let activity = names::lease_activity(claim);
        if let Some(is_to_cancel) = self.server.heartbeat(&id, &activity).await? {
            return Ok(News {
                is_to_cancel,
                ..News::default()
            });
        }
        // The activity has ended, or has yet to start.
        let found = self.executions.find(run).await?.memo;
        let is_ours = found.head.state == RunState::Running && found.head.claims == claim;
        if !is_ours || found.is_due {
            return Err(lost());
        }
        Ok(found.head.into_news())
    }
}
