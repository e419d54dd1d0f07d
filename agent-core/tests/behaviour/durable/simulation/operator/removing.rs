//! Erasing and pruning, held to all that can be read of the store before and after.

use std::collections::BTreeMap;

use agent_core::prelude::*;
use agent_core::{Filter, RunState, StoreErrorKind, Update, Value};
use tokio::task::unconstrained;

use super::super::doubts::is_notice;
use super::super::model::is_of_job;
use super::super::rules::{Case, Rule};
use super::{Exit, Operator, Process};

#[derive(Clone, PartialEq)]
struct Contents {
    runs: BTreeMap<u64, StoredRun>,
    history: Vec<Message>,
    /// The idempotency keys of the unsettled calls, with the keys of their runs.
    unsettled: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
struct StoredRun {
    has_ended: bool,
    status: Value,
    steps: Vec<Update>,
}

impl Contents {
    fn without(mut self, jobs: &[u64]) -> Self {
        for job in jobs {
            self.runs.remove(job);
            self.unsettled.retain(|_, run| *run != format!("job{job}"));
        }
        self
    }
}

impl Operator {
    async fn contents(&self, process: &Process) -> Result<Contents, Exit> {
        let (store, mut runs) = (&process.store, BTreeMap::new());
        let listed = self.stored(store.runs(Filter::new()).await)?.items;
        for &job in &self.world.scenario.jobs[..self.submitted] {
            let key = format!("job{job}");
            let (status, steps) = (
                process.console.status(&key).await,
                store.steps("desk", &key).await,
            );
            let errors = [status.as_ref().err(), steps.as_ref().err()];
            let is_gone =
                errors.map(|it| it.map(|it| it.kind())) == [Some(StoreErrorKind::NotFound); 2];
            if is_gone == listed.iter().any(|run| run.key == *key) {
                let breach = format_args!("{key} is in only a part of the store");
                return Err(self.give_up(Rule::ErasedWholly, breach));
            }
            if !is_gone {
                let status = self.stored(status)?;
                let run = StoredRun {
                    has_ended: matches!(status.state, RunState::Done | RunState::Failed),
                    status: json!([status.state, status.turns, status.approvals.len()]),
                    steps: self.stored(steps)?,
                };
                runs.insert(job, run);
            }
        }
        let unsettled = self.stored(store.unsettled().await)?.into_iter();
        Ok(Contents {
            runs,
            history: self.stored(process.console.history("session").await)?,
            unsettled: unsettled
                .map(|call| (call.idempotency_key().to_owned(), call.key().to_owned()))
                .collect(),
        })
    }

    /// The earliest open run, if it is one whose failure has been judged.
    async fn failed_job(&mut self, process: &Process) -> Result<Option<u64>, Exit> {
        if !self.world.ledger().run.has_failed {
            return Ok(None);
        }
        self.check_follower(process).await?;
        Ok(Some(self.job()))
    }

    /// No worker may be at a run, since a prune takes time.
    pub(super) async fn prune(&mut self, process: &Process) -> Result<(), Exit> {
        let failed = self.failed_job(process).await?;
        let before = self.contents(process).await?;
        let count = self.stored(process.store.prune(Duration::ZERO).await)?;
        let after = self.contents(process).await?;

        let ledger = &mut *self.world.ledger();
        let ended = before.runs.iter().filter(|(_, run)| run.has_ended);
        // A run may stay until its session is told of a settlement. `Rule::ToldOfSettlement` is
        // broken if it goes too early.
        let has_session = self.world.scenario.has_session();
        let stays = |job: &u64| {
            ledger.has_unsettled(*job)
                || (has_session && ledger.has_settled(*job) && after.runs.contains_key(job))
        };
        let (spared, due): (Vec<u64>, Vec<u64>) = ended.map(|(job, _)| *job).partition(stays);
        ledger.note(format_args!("prune, which is to remove {due:?}"));
        let holds = count == due.len() && after == before.without(&due);
        let breach = format_args!("a prune has removed {count} runs, and not just {due:?}");
        ledger.require(holds, Rule::PruneSpares, breach);
        if !spared.is_empty() {
            ledger.reach(Case::Spared);
        }
        ledger.run.is_beyond_mending |= failed.is_some_and(|job| !after.runs.contains_key(&job));
        Ok(())
    }

    /// Tries to erase one of the runs, or the session.
    pub(super) async fn erase(&mut self, process: &Process) -> Result<(), Exit> {
        let failed = self.failed_job(process).await?;
        // The worker must get no turn between the two readings of the store.
        unconstrained(self.erase_at_once(process, failed)).await
    }

    async fn erase_at_once(&mut self, process: &Process, failed: Option<u64>) -> Result<(), Exit> {
        let (scenario, before) = (self.world.scenario.clone(), self.contents(process).await?);
        let open = scenario.jobs.get(self.closed);
        let has_ended = |job: &u64| before.runs.get(job).is_some_and(|run| run.has_ended);
        if failed.is_none() && open.is_some_and(has_ended) {
            // Its caller is yet to hear how it has ended.
            return Ok(());
        }
        let submitted = &scenario.jobs[..self.submitted];
        let is_session = self.mending.one_in(3) && scenario.has_session();
        let (one, is_forced) = (self.mending.pick(submitted), self.mending.one_in(4));
        let (jobs, erasure) = match is_session {
            true => (submitted, process.console.erase_session("session")),
            false => (&[one][..], process.store.erase("desk", format!("job{one}"))),
        };
        let erased = if is_forced { erasure.force() } else { erasure }.await;
        let after = self.contents(process).await?;

        let ledger = &mut *self.world.ledger();
        let what = format!("erasing {jobs:?}, forced: {is_forced}, as a session: {is_session}");
        ledger.note(format_args!("{what}, gives {erased:?}"));
        let found = Vec::from_iter(jobs.iter().filter(|job| before.runs.contains_key(job)));
        let is_barred = (!is_session && found.is_empty())
            || (found.iter())
                .any(|job| !has_ended(job) || !is_forced && ledger.has_unsettled(**job));
        let may_compact = scenario.has_session() && scenario.front().is_some_and(|it| it.overflows);
        let Ok(count) = erased else {
            // A later run that is under way may have read the messages.
            let is_busy = !is_session && !before.runs.keys().all(has_ended);
            // A later run may have been told how one of its calls was settled.
            let is_quoted = !is_session
                && ledger.begun > one
                && (ledger.doubts.values().filter(|it| it.intent.run() == one)).any(|it| {
                    it.settled
                        .as_ref()
                        .is_some_and(|it| it.is_known || it.was_heard)
                });
            let is_compacted =
                may_compact && erased.is_err_and(|it| it.to_string().contains("compaction"));
            let holds = (is_barred || is_busy || is_quoted || is_compacted) && after == before;
            let breach = format_args!("{what}, is refused for no reason or has changed something");
            ledger.require(holds, Rule::ErasedWholly, breach);
            ledger.reach(Case::ErasureRefused);
            return Ok(());
        };
        let is_left = |message: &Message| {
            is_session || !is_notice(message) && is_of_job(&scenario, message, one)
        };
        let rest = Contents {
            history: after.history.clone(),
            ..before.clone().without(jobs)
        };
        let holds = !is_barred
            && count == found.len()
            && after == rest
            && !after.history.iter().any(is_left);
        let breach = format_args!("{what}, has removed too much or too little");
        ledger.require(holds, Rule::ErasedWholly, breach);
        ledger.reach(Case::Erased);

        (ledger.doubts).retain(|_, doubt| !jobs.contains(&doubt.intent.run()));
        ledger.erased.extend(jobs);
        ledger.unreplayed.extend(jobs);
        // What a compaction has left goes too, and its run can then not be reopened.
        if may_compact {
            (ledger.unreplayed).extend(scenario.jobs[..self.closed].iter().chain(&failed));
        }
        ledger.run.is_beyond_mending |=
            failed.is_some_and(|job| may_compact || jobs.contains(&job));
        Ok(())
    }
}
