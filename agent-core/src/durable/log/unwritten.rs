//! What the run has saved and the store does not have yet.

use std::collections::HashMap;

use super::record::{Layer, Record, Scope, write_commit};
use super::{Log, State};
use crate::durable::store::request::Write;
use crate::run::checkpoint::{End, Savable, Saved, Tally};
use crate::run::step::Key;

#[derive(Default)]
pub(super) struct Unwritten {
    records: Vec<Record>,
    /// What nested runs have spent. Only the latest sum of each is written.
    pub(super) tallies: HashMap<(Scope, Layer), Tally>,
    /// Counts the urgent changes, which must be in the store before any new step begins. Other
    /// changes are written with the next urgent one.
    version: u64,
    /// One of the records finishes a step.
    is_progress: bool,
    /// The run has failed after replaying all its turns, so its history is complete and can be
    /// stored.
    pub(super) is_history_final: bool,
}

/// The part of `Unwritten` that one commit covers. That part is kept until `confirm`, so a commit
/// that is abandoned loses nothing.
pub(in crate::durable) struct Batch {
    pub(in crate::durable) is_history_final: bool,
    records: usize,
    tallies: HashMap<(Scope, Layer), Tally>,
    approvals: usize,
    read: Vec<(u64, bool)>,
    version: u64,
}

impl Log {
    pub(super) fn add(&self, state: &mut State, record: Record) {
        let (is_urgent, is_progress) = weigh(&record);
        state.tree.now = self.now();
        state.tree.apply(record.clone());
        state.unwritten.records.push(record);
        if is_urgent {
            self.make_urgent(state, is_progress);
        }
    }

    pub(super) fn make_urgent(&self, state: &mut State, is_progress: bool) {
        state.unwritten.version += 1;
        state.unwritten.is_progress |= is_progress;
        self.has_urgent.notify_one();
    }

    /// Waits until the urgent changes so far are in the store, or the log is closed.
    pub(super) async fn flush(&self) {
        let version = self.state().unwritten.version;
        let mut committed = self.committed.subscribe();
        if *committed.borrow() < version {
            let _ = committed.wait_for(|committed| *committed >= version).await;
        }
    }

    /// Waits until the run needs a commit.
    pub(in crate::durable) async fn wait_for_urgent(&self) {
        while !self.is_replayed() || self.state().unwritten.version <= *self.committed.borrow() {
            self.has_urgent.notified().await;
        }
    }

    /// Fails if a record cannot be stored.
    pub(in crate::durable) fn unwritten(&self) -> Result<(Write, Batch), String> {
        let mut state = self.state();
        let drafts = state.drafting.take();
        let unwritten = &state.unwritten;
        let told = state.tree.told.iter().filter(|_| state.last_turn() > 0);
        let tallies = unwritten.tallies.iter();
        let tallies = tallies.map(|((scope, layer), tally)| tally_record(scope, *layer, *tally));
        let records = Vec::from_iter(unwritten.records.iter().cloned().chain(tallies));
        let mut write = Write {
            is_progress: unwritten.is_progress,
            tally: Some(state.tally),
            approvals: state.asked.unwritten().to_vec(),
            read: state.messages_read(),
            told: told.map(|(_, key, _)| key.clone()).collect(),
            drafts,
            ..Write::default()
        };
        let batch = Batch {
            is_history_final: unwritten.is_history_final,
            records: unwritten.records.len(),
            tallies: unwritten.tallies.clone(),
            approvals: write.approvals.len(),
            read: write.read.clone(),
            version: unwritten.version,
        };
        drop(state);
        if !records.is_empty() {
            write.records = Some(write_commit(self.now(), &records)?);
        }
        Ok((write, batch))
    }

    pub(in crate::durable) fn confirm(&self, batch: Batch) {
        let mut state = self.state();
        state.asked.written += batch.approvals;
        for (number, _) in batch.read {
            state.inbox.remove(&number);
        }
        let unwritten = &mut state.unwritten;
        unwritten.records.drain(..batch.records);
        (unwritten.tallies).retain(|run, tally| batch.tallies.get(run) != Some(tally));
        unwritten.is_progress &= unwritten.version > batch.version;
        unwritten.is_history_final &= !batch.is_history_final;
        self.committed
            .send_modify(|committed| *committed = batch.version.max(*committed));
    }
}

pub(super) fn tally_record(scope: &Scope, layer: Layer, tally: Tally) -> Record {
    Record::Step {
        scope: scope.clone(),
        layer,
        key: Key::Spent,
        value: Some(tally.into_saved()),
    }
}

/// Gives whether the record is urgent, and whether it finishes a step. A finished step resets the
/// count of dead workers, so the start of a call must not count as one: a call that kills its
/// worker would be tried for ever (P15).
fn weigh(record: &Record) -> (bool, bool) {
    match record {
        Record::Step {
            value: Some(saved), ..
        } => match saved {
            Saved::Heard(_) | Saved::Spent(_) => (false, false),
            Saved::End(end) if matches!(**end, End::Dropped) => (true, false),
            Saved::Call(call) => (true, call.ending.is_some()),
            Saved::Skill(skill) => (true, skill.output.is_some()),
            _ => (true, true),
        },
        Record::Message { .. } => (true, true),
        Record::Made { .. } => (true, false),
        _ => (false, false),
    }
}
