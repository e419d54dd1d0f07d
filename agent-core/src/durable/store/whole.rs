//! A run that is kept in one piece, beside its log, by a store that has no tables and no sessions.

use std::collections::HashMap;

use super::backend::Stored;
use super::head::Head;
use super::note::{Note, Notes};
use super::request::{Change, Write};
use super::unsettled::{CallRow, Settling, UnsettledCall};
use crate::vocabulary::approval::Millis;

/// A run's head with its unknown calls. Each method that changes the run gives the JSON of the
/// notes to append to the run's log, or `None` if there are none.
#[derive(Clone)]
pub struct WholeRun {
    pub head: Head,
    /// The calls whose outcome the run has left unknown, settled or not.
    pub calls: Vec<CallRow>,
}

impl WholeRun {
    pub fn has_unsettled_calls(&self) -> bool {
        self.head.has_ended() && !self.calls.iter().all(CallRow::is_settled)
    }

    pub fn claim(&mut self, lease: Millis, now: Millis) -> Stored<Option<String>> {
        self.noting_approvals(now, |head| {
            head.claim(lease, now);
            Ok(())
        })
    }

    /// Applies a worker's write. `unsettled` stands for the field of that name in [`Write`], which
    /// is not serialized with the rest.
    pub fn write(
        &mut self,
        write: &Write,
        unsettled: Option<&[UnsettledCall]>,
        now: Millis,
    ) -> Stored<Option<String>> {
        let notes = self.noting_approvals(now, |head| head.write(write, now))?;
        if let Some(unsettled) = unsettled.filter(|_| self.head.has_ended()) {
            let is_new = |key| unsettled.iter().any(|call| call.idempotency_key() == key);
            let calls = std::mem::take(&mut self.calls);
            let kept = calls.iter().filter(|row| row.is_settled());
            let kept = kept.filter(|row| !is_new(row.call.idempotency_key()));
            let new = unsettled.iter().cloned();
            let new = new.map(|call| CallRow::left_by(&self.head, call));
            self.calls = kept.cloned().chain(new).collect();
        }
        Ok(notes)
    }

    pub fn change(&mut self, change: Change, now: Millis) -> Stored<Option<String>> {
        self.noting_approvals(now, |head| head.change(change, now))
    }

    pub fn settle(&mut self, settling: Settling, now: Millis) -> Stored<Option<String>> {
        let mut calls = self.calls.iter_mut();
        let call = calls.find(|row| row.call.idempotency_key == settling.idempotency_key);
        let call = call.ok_or_else(|| settling.not_found())?;
        let (note, may_reopen) = call.settle(settling, &self.head, None, now)?;
        let mut notes = vec![note];
        if may_reopen && !self.has_unsettled_calls() {
            notes.extend(self.reopen(now)?);
        }
        Notes { at: now, notes }.json()
    }

    pub fn retry(&mut self, now: Millis) -> Stored<Option<String>> {
        let notes = Vec::from_iter(self.reopen(now)?);
        Notes { at: now, notes }.json()
    }

    fn reopen(&mut self, now: Millis) -> Stored<Option<Note>> {
        let note = Note::retried(&self.head);
        self.head.retry(now).map(|()| note)
    }

    fn noting_approvals(
        &mut self,
        now: Millis,
        change: impl FnOnce(&mut Head) -> Stored<()>,
    ) -> Stored<Option<String>> {
        let approvals = self.head.approvals.iter();
        let was_open =
            HashMap::<_, _>::from_iter(approvals.map(|it| (it.id.clone(), it.is_open())));
        change(&mut self.head)?;
        let approvals = self.head.approvals.iter();
        let notes = approvals.flat_map(|it| Note::of_approval(it, was_open.get(&it.id).copied()));
        let notes = notes.collect();
        Notes { at: now, notes }.json()
    }
}

impl Write {
    /// The write's unsettled calls without their labels and arguments, which the run's head and log
    /// already have.
    pub fn abridged_calls(&self) -> Option<Vec<UnsettledCall>> {
        let abridged = |call: &UnsettledCall| UnsettledCall {
            labels: Default::default(),
            arguments: Default::default(),
            ..call.clone()
        };
        Some(self.unsettled.as_ref()?.iter().map(abridged).collect())
    }
}
