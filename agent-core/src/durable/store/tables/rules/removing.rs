//! Pruning old runs, and erasing a run or a session.

use super::edit::Edit;
use crate::durable::store::StoreError;
use crate::durable::store::StoreErrorKind::{Conflict, Damaged};
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::tables::rows::RunRow;
use crate::durable::store::tables::{SessionKey, Tables};
use crate::vocabulary::approval::Millis;

/// These bound how long one step of a prune keeps other writers waiting.
const RUNS_AT_ONCE: usize = 250;
const ENTRIES_AT_ONCE: u64 = 2_500;

/// Removes one batch of the runs that had ended by `time`, and of the sent pages that were stored
/// by then. Gives how many it removed, which is 0 once none are left.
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
    let calls = tables.calls_of_run(row.number).await?;
    if calls.iter().any(|call| call.is_quoted) {
        return Err(only_with_session(
            "a later run has been told how its call was settled",
        ));
    }
    // A run that has had no reply has added nothing to its session's history.
    if let (Some(session), Some(ticket), 1..) = (row.session(), row.ticket, row.head.tally.turns) {
        erase_from_history(tables, session, ticket).await?;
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
    // Reading the session's row locks it, so that no run can join the session during the erasure.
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

fn only_with_session(why: &str) -> StoreError {
    Conflict.because(format_args!(
        "the run cannot be erased alone, since {why}; erase its session"
    ))
}

async fn erase_from_history(
    tables: &mut dyn Tables,
    key: SessionKey<'_>,
    ticket: u64,
) -> Stored<()> {
    let session = tables.session(key).await?.unwrap_or_default();
    if let Some(current) = session.current.filter(|it| *it == session.begun.1) {
        return Err(Conflict.because(format_args!(
            "the later run {current:?} of its session is under way, and has read its messages; \
             erase it once that run has ended"
        )));
    }
    let mut parts = tables.history(key).await?;
    parts.retain(|(by, _)| *by >= ticket);
    if parts.iter().any(|(_, part)| part.replaces) {
        return Err(only_with_session(
            "a compaction has mixed its messages with others",
        ));
    }
    let erased = parts
        .iter()
        .map(|(by, part)| Ok((*by, part.after_erasure(*by > ticket)?)));
    let erased = erased.collect::<Result<Vec<_>, String>>();
    for (by, part) in erased.map_err(|why| Damaged.because(format_args!("its history: {why}")))? {
        tables.put_history(key, by, &part);
    }
    Ok(())
}
