//! Pruning old runs, and erasing a run or a session.

use super::edit::Edit;
use crate::durable::store::StoreErrorKind::{Conflict, Damaged};
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::tables::rows::RunRow;
use crate::durable::store::tables::{SessionKey, Tables};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

/// These bound how long one step of a prune keeps other writers waiting.
const RUNS_AT_ONCE: usize = 250;
const ENTRIES_AT_ONCE: u64 = 2_500;

/// Removes some of what had ended or been sent by then. Gives how many, which is 0 once all is gone.
pub(crate) async fn prune_some(tables: &mut dyn Tables, time: Millis) -> Stored<usize> {
    let (mut runs, mut entries) = (Vec::new(), 0);
    for (run, length) in tables.ended_by(time, RUNS_AT_ONCE).await? {
        if entries < ENTRIES_AT_ONCE {
            runs.push(run);
            entries += length;
        }
    }
    let count = runs.len();
    tables.remove_runs(runs);
    Ok(count + tables.remove_sent_pages(time, RUNS_AT_ONCE).await?)
}

pub(crate) async fn erase_run(tables: &mut dyn Tables, key: &RunKey, force: bool) -> Stored<usize> {
    let row = Edit::find(tables, key).await?.row;
    check_may_erase(tables, &row, force).await?;
    if let (Some(session), Some(ticket)) = (row.session(), row.ticket) {
        erase_from_history(tables, session, ticket).await?;
    }
    for call in tables.calls_of_run(row.number).await? {
        tables.remove_call(&call.call.idempotency_key);
    }
    tables.remove_pages_of(key);
    tables.remove_runs(vec![row.number]);
    Ok(1)
}

pub(crate) async fn erase_session(
    tables: &mut dyn Tables,
    session: SessionKey<'_>,
    force: bool,
) -> Stored<usize> {
    // No run can join the session once this transaction has read its row.
    tables.session(session).await?;
    let rows = tables.runs_of_session(session).await?;
    for row in &rows {
        check_may_erase(tables, row, force).await?;
    }
    for row in &rows {
        tables.remove_pages_of(&row.head.run());
    }
    tables.remove_session(session);
    tables.remove_runs(rows.iter().map(|row| row.number).collect());
    Ok(rows.len())
}

async fn check_may_erase(tables: &mut dyn Tables, row: &RunRow, force: bool) -> Stored<()> {
    let (key, state) = (&row.head.key, row.head.state);
    if !row.head.has_ended() {
        return Err(Conflict.because(format_args!(
            "run {key:?} has not ended: it is {state}; cancel it first"
        )));
    }
    if force || !row.has.calls {
        return Ok(());
    }
    let calls = tables.calls_of_run(row.number).await?;
    match calls.iter().find(|call| call.settled.is_none()) {
        None => Ok(()),
        Some(call) => Err(Conflict.because(format_args!(
            "run {key:?} has an unsettled call, with the idempotency key {:?}; settle it first, or \
             force the erasure",
            call.call.idempotency_key
        ))),
    }
}

/// Empties the run's own part, and each later part that is a compaction, which may quote it.
async fn erase_from_history(
    tables: &mut dyn Tables,
    key: SessionKey<'_>,
    ticket: u64,
) -> Stored<()> {
    let mut session = tables.session(key).await?.unwrap_or_default();
    if let Some(current) = session
        .current
        .as_ref()
        .filter(|it| **it == session.begun.1)
    {
        return Err(Conflict.because(format_args!(
            "the later run {current:?} of its session is under way, and has read its messages"
        )));
    }
    let mut erased = Vec::new();
    let parts = tables.history(key).await?.into_iter();
    for (by, part) in parts.filter(|(by, _)| *by >= ticket) {
        let part = part.after_erasure(by > ticket && !part.replaces);
        let part = part.map_err(|why| Damaged.because(format_args!("its history: {why}")))?;
        erased.push((by, part));
    }
    for (by, part) in &erased {
        tables.put_history(key, *by, part);
        // A retry would bring the compaction back from that run's log.
        if part.replaces && *by == session.begun.0 && *by > ticket {
            session.begun = (by + 1, Name::default());
            tables.put_session(key, &session);
        }
    }
    Ok(())
}
