//! What one settlement does to its call, in any store.

use super::StoreError;
use super::StoreErrorKind::{Conflict, NotFound};
use super::backend::Stored;
use super::head::Head;
use super::note::Note;
use super::unsettled::{CallRow, Settled, SettlementKind, Settling, Standing, UnsettledCall};
use crate::durable::status::RunState;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::error::Stage;
use crate::vocabulary::text::shortened;

impl Settling {
    pub fn not_found(&self) -> StoreError {
        let key = shortened(&self.idempotency_key, 100);
        NotFound.because(format_args!(
            "no run has left a call unknown that has the idempotency key {key:?}; list them with `unsettled`"
        ))
    }
}

impl CallRow {
    /// Records the settlement in this row. Gives the note for the log, and whether the run may be
    /// reopened once all its calls are settled. `later_run` is the reason that it may not, if a
    /// later run of its session has begun.
    pub(super) fn settle(
        &mut self,
        settling: Settling,
        head: &Head,
        later_run: Option<String>,
        now: Millis,
    ) -> Stored<(Note, bool)> {
        self.check_awaits(&settling, head)?;
        let is_cancelled = head.is_to_cancel || head.stage() == Some(Stage::Cancelled);
        let stays_ended = match later_run {
            _ if head.state == RunState::Done => Some("its run is done".to_owned()),
            None if is_cancelled => {
                Some("its run was cancelled, and has not been retried".to_owned())
            }
            later => later,
        };
        let Settling { by, settlement, .. } = settling;
        if settlement.kind() == SettlementKind::Repeat {
            check_may_repeat(&self.call, stays_ended.as_deref())?;
        }
        let note = Note::Settled {
            idempotency_key: self.call.idempotency_key.clone(),
            tool: self.call.tool.clone(),
            settlement: settlement.kind(),
            by: by.clone(),
        };
        self.settled = Some(Settled {
            settlement,
            by,
            at: now,
        });
        Ok((note, stays_ended.is_none()))
    }

    fn check_awaits(&self, settling: &Settling, head: &Head) -> Stored<()> {
        let attempt = self.call.attempt;
        let why = if let Some(Settled { settlement, by, .. }) = &self.settled {
            let (key, kind) = (shortened(&settling.idempotency_key, 100), settlement.kind());
            format!("the call {key:?} has been settled by {by:?}, as {kind}")
        } else if let Some(named) = settling.attempt.filter(|named| *named != attempt) {
            format!(
                "the call is at attempt {attempt}, not {named}; look it up again, and name that attempt"
            )
        } else if !head.has_ended() {
            format!(
                "run {:?} has been retried, and is {}; settle the call if it fails again",
                head.key, head.state
            )
        } else {
            return Ok(());
        };
        Err(Conflict.because(why))
    }
}

fn check_may_repeat(call: &UnsettledCall, stays_ended: Option<&str>) -> Stored<()> {
    let why = match (stays_ended, call.standing) {
        (Some(why), _) => why,
        (None, Standing::Passed) => "its run has gone on without it, or cannot come to it again",
        (None, Standing::Barred) => "that would repeat the calls that were made inside it",
        (None, Standing::Open) => return Ok(()),
    };
    Err(Conflict.because(format_args!(
        "the call cannot be repeated, since {why}; settle it as done or not done"
    )))
}
