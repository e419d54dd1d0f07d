//! The runs of a session take turns. No rule here reads more than two runs, so the cost does not
//! grow with the queue.

use super::edit::Edit;
use crate::durable::status::RunState;
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::history::HistoryPart;
use crate::durable::store::tables::Tables;
use crate::durable::store::tables::rows::{RunRow, SessionRow};
use crate::vocabulary::approval::Millis;

/// Gives the run its turn, or queues it. A retried run keeps its ticket, and so takes the turn back
/// from a later run, which must not have begun.
pub(super) async fn join_queue(
    tables: &mut dyn Tables,
    row: &mut RunRow,
    now: Millis,
) -> Stored<()> {
    let Some(key) = row.session() else {
        return Ok(());
    };
    let mut session = tables.session(key).await?.unwrap_or_default();
    let mut has_turn = session.current.is_none();
    if let (Some(current), Some(ticket)) = (&session.current, row.ticket) {
        let mut current = Edit::find(tables, &RunKey::new(key.agent, current)).await?;
        has_turn = current.row.ticket > Some(ticket);
        if has_turn {
            current.row.has.turn = false;
            // A run that is to be cancelled ends without a turn.
            if !current.row.head.is_to_cancel {
                current.row.head.enter(RunState::Queued, now);
            }
            current.save(tables, now)?;
        }
    }
    take_place(&mut session, row, has_turn, now);
    if let Some(key) = row.session() {
        tables.put_session(key, &session);
    }
    Ok(())
}

pub(super) fn take_place(session: &mut SessionRow, row: &mut RunRow, has_turn: bool, now: Millis) {
    let ticket = *row.ticket.get_or_insert(session.tickets + 1);
    session.tickets = session.tickets.max(ticket);
    row.has.turn = has_turn;
    match has_turn {
        true => session.current = Some(row.head.key.clone()),
        false => row.head.enter(RunState::Queued, now),
    }
}

/// Gives the history that the run starts from, which is the same in each of its stretches.
pub(super) async fn begin_turn(tables: &mut dyn Tables, row: &RunRow) -> Stored<Vec<HistoryPart>> {
    let (Some(key), Some(ticket), true) = (row.session(), row.ticket, row.has.turn) else {
        return Ok(Vec::new());
    };
    let mut session = tables.session(key).await?.unwrap_or_default();
    let mut parts = tables.history(key).await?;
    parts.retain(|(by, _)| *by < ticket);
    if session.begun.0 < ticket {
        session.begun = (ticket, row.head.key.clone());
        tables.put_session(key, &session);
        // This run has begun, so no earlier run can be retried, and nothing needs the parts before
        // the latest compaction any more.
        if let Some((whole, _)) = parts.iter().skip(1).rfind(|(_, part)| part.replaces) {
            tables.remove_history_before(key, *whole);
        }
    }
    Ok(parts.into_iter().map(|(_, part)| part).collect())
}

/// Passes the turn on to the next run in the queue.
pub(super) async fn end_turn(tables: &mut dyn Tables, row: &mut RunRow, now: Millis) -> Stored<()> {
    let had_turn = std::mem::take(&mut row.has.turn);
    let (Some(key), true) = (row.session(), had_turn) else {
        return Ok(());
    };
    let mut session = tables.session(key).await?.unwrap_or_default();
    let next = tables.first_queued(key).await?;
    session.current = next.as_ref().map(|next| next.head.key.clone());
    tables.put_session(key, &session);
    if let Some(mut next) = next.map(Edit::of) {
        next.row.has.turn = true;
        next.row.head.enter(RunState::Ready, now);
        next.save(tables, now)?;
    }
    Ok(())
}

/// Gives the reason that this run cannot be reopened, if a later run of its session has begun.
pub(super) async fn later_run(tables: &mut dyn Tables, row: &RunRow) -> Stored<Option<String>> {
    let (Some(key), Some(ticket)) = (row.session(), row.ticket) else {
        return Ok(None);
    };
    Ok(later_than(
        ticket,
        &tables.session(key).await?.unwrap_or_default(),
    ))
}

pub(super) fn later_than(ticket: u64, session: &SessionRow) -> Option<String> {
    let (begun, later) = &session.begun;
    (*begun > ticket).then(|| format!("the later run {later:?} of its session has begun"))
}

/// The run whose turn it is in this one's session.
pub(super) async fn current_run(tables: &mut dyn Tables, row: &RunRow) -> Stored<Option<RunKey>> {
    let Some(key) = row.session() else {
        return Ok(None);
    };
    let current = tables.session(key).await?.and_then(|it| it.current);
    Ok(current.map(|current| RunKey::new(key.agent, &current)))
}
