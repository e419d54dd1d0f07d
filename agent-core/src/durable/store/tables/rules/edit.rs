//! One run while a transaction changes it. Its head gets only the approvals that the change
//! concerns, so that the change costs the same however many the run has.

use std::collections::HashMap;
use std::mem::take;

use crate::durable::status::RunState;
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::head::Head;
use crate::durable::store::note::{Entry, Note, Notes};
use crate::durable::store::tables::rows::RunRow;
use crate::durable::store::tables::{Moved, Tables, Wanted};
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::text::Name;

pub(crate) struct Edit {
    pub(crate) row: RunRow,
    pub(super) notes: Vec<Note>,
    before: Standing,
    /// The approvals that have been read, and whether each was open.
    was_open: HashMap<Name, bool>,
}

/// The values of a run that its indexed columns depend on: its state, due time, ticket and cause.
type Standing = (RunState, Option<Millis>, Option<u64>, Option<Name>);

fn standing(row: &RunRow) -> Standing {
    (
        row.head.state,
        row.head.due_at(),
        row.ticket,
        row.head.cause(),
    )
}

impl Edit {
    pub(crate) fn of(row: RunRow) -> Self {
        Self {
            before: standing(&row),
            notes: Vec::new(),
            was_open: HashMap::new(),
            row,
        }
    }

    pub(super) async fn find(tables: &mut dyn Tables, run: &RunKey) -> Stored<Self> {
        let row = tables.run(run).await?;
        row.map(Self::of).ok_or_else(|| run.not_found())
    }

    /// Finds the run and, if it is waiting, reads all its open approvals. Its due time depends on
    /// them, since it is due when the first of them expires.
    pub(super) async fn find_with_deadline(tables: &mut dyn Tables, run: &RunKey) -> Stored<Self> {
        let mut edit = Self::find(tables, run).await?;
        if edit.row.head.state == RunState::Waiting {
            edit.read_approvals(tables, Wanted::Open).await?;
            edit.before = standing(&edit.row);
        }
        Ok(edit)
    }

    pub(super) async fn read_approvals(
        &mut self,
        tables: &mut dyn Tables,
        wanted: Wanted<'_>,
    ) -> Stored<()> {
        if !self.row.has.approvals {
            return Ok(());
        }
        for approval in tables.approvals(self.row.number, wanted).await? {
            let known = self
                .was_open
                .insert(approval.id.clone(), approval.is_open());
            if known.is_none() {
                self.row.head.approvals.push(approval);
            }
        }
        Ok(())
    }

    /// Gives the head all its approvals, in the order asked.
    pub(super) async fn read_all_approvals(&mut self, tables: &mut dyn Tables) -> Stored<()> {
        self.read_approvals(tables, Wanted::ChangedAfter(0)).await?;
        self.sort_approvals();
        Ok(())
    }

    /// Sorts the approvals in the order asked. Their ids differ only by the number at the end, so
    /// sorting by length and then by text sorts by that number.
    pub(super) fn sort_approvals(&mut self) {
        let order = |approval: &Approval| (approval.id.len(), approval.id.clone());
        self.row.head.approvals.sort_by_key(order);
    }

    pub(super) async fn read_unread(&mut self, tables: &mut dyn Tables) -> Stored<()> {
        if self.row.has.unread {
            let unread = tables.messages(self.row.number, false).await?.into_iter();
            self.row.head.unread = unread.map(|it| (it.number, it.content)).collect();
        }
        Ok(())
    }

    pub(crate) fn append(&mut self, tables: &mut dyn Tables, is_notes: bool, json: String) {
        self.row.position += 1;
        let entry = Entry {
            position: self.row.position,
            is_notes,
            json,
        };
        tables.append(self.row.number, entry);
    }

    pub(super) fn remove_drafts(&mut self, tables: &mut dyn Tables) {
        if take(&mut self.row.has.drafts) {
            tables.remove_drafts(self.row.number, None);
        }
    }

    /// Writes what has changed. Gives the head, with the approvals and unread messages that were
    /// read into it, and the position of the log's last entry.
    pub(crate) fn save(mut self, tables: &mut dyn Tables, now: Millis) -> Stored<(Head, u64)> {
        let has_moved = standing(&self.row) != self.before;
        let due_at = self.row.head.due_at();
        let approvals = take(&mut self.row.head.approvals);
        self.save_approvals(tables, &approvals, now)?;
        let unread = take(&mut self.row.head.unread);
        self.row.head.blocked.clear();
        if let Some(output) = self.row.head.output.take() {
            tables.put_output(self.row.number, output);
        }
        self.row.changes += 1;
        tables.put_run(&self.row, has_moved.then_some(Moved { due_at }));
        (self.row.head.approvals, self.row.head.unread) = (approvals, unread);
        Ok((self.row.head, self.row.position))
    }

    fn save_approvals(
        &mut self,
        tables: &mut dyn Tables,
        approvals: &[Approval],
        at: Millis,
    ) -> Stored<()> {
        let (mut notes, mut changed) = (take(&mut self.notes), Vec::new());
        for approval in approvals {
            let was_open = self.was_open.get(&approval.id).copied();
            if was_open != Some(approval.is_open()) {
                notes.extend(Note::of_approval(approval, was_open));
                changed.push(approval);
            }
        }
        if let Some(json) = (Notes { at, notes }).json()? {
            self.append(tables, true, json);
        }
        for approval in changed {
            self.row.has.approvals = true;
            tables.put_approval(self.row.number, self.row.position, approval);
        }
        Ok(())
    }
}
