//! The calls that runs leave unknown, from the run's failure until its model knows the outcome.

use super::edit::Edit;
use super::{runs, sessions};
use crate::durable::status::RunState;
use crate::durable::store::backend::Stored;
use crate::durable::store::tables::Tables;
use crate::durable::store::tables::rows::RunRow;
use crate::durable::store::unsettled::{
    CallRow, SettlementKind, Settling, Standing, UnsettledCall,
};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

/// Brings the stored calls of a run that has just ended up to date. `unsettled` is `None` if the
/// run's log could not be read, and then the stored calls stay as they were.
pub(crate) async fn keep_unsettled(
    tables: &mut dyn Tables,
    row: &mut RunRow,
    unsettled: Option<&[UnsettledCall]>,
) -> Stored<()> {
    let Some(unsettled) = unsettled else {
        return Ok(());
    };
    let earlier = match row.has.calls {
        true => tables.calls_of_run(row.number).await?,
        false => Vec::new(),
    };
    for mut call in earlier {
        let Some(settled) = &call.settled else {
            tables.remove_call(&call.call.idempotency_key);
            continue;
        };
        // The session needs no notice of a call whose result is in its history. Nor does it need
        // one of a repeat, whose outcome may differ from what the settlement said.
        let has_result = row.head.state == RunState::Done && call.call.standing != Standing::Passed;
        if has_result || settled.settlement.kind() == SettlementKind::Repeat {
            call.session = None;
            tables.put_call(None, &call);
        }
    }
    for call in unsettled {
        row.has.calls = true;
        tables.put_call(Some(row.number), &CallRow::left_by(&row.head, call.clone()));
    }
    Ok(())
}

/// The calls of the session's other runs whose outcome its model has not been told.
pub(super) async fn of_earlier_runs(tables: &mut dyn Tables, row: &RunRow) -> Stored<Vec<CallRow>> {
    let (Some(session), true) = (row.session(), row.has.turn) else {
        return Ok(Vec::new());
    };
    let mut calls = tables.calls_of_session(session).await?;
    calls.retain(|call| call.call.key != row.head.key);
    Ok(calls)
}

/// Notes that this run has told its model of the calls with these idempotency keys.
pub(super) async fn mark_told(tables: &mut dyn Tables, run: &Name, told: &[String]) -> Stored<()> {
    for key in told {
        if let Some(mut call) = tables.call(key).await?.filter(|it| it.settled.is_some()) {
            (call.session, call.is_quoted) = (None, call.call.key != *run);
            tables.put_call(None, &call);
        }
    }
    Ok(())
}

pub(crate) async fn settle(tables: &mut dyn Tables, settling: Settling, now: Millis) -> Stored<()> {
    let call = tables.call(&settling.idempotency_key).await?;
    let run = call.ok_or_else(|| settling.not_found())?.call.run();
    let mut edit = Edit::find(tables, &run).await?;
    // The call is read again, since another person may have settled it before this transaction
    // locked the run.
    let call = tables.call(&settling.idempotency_key).await?;
    let mut call = call.ok_or_else(|| settling.not_found())?;
    let later_run = sessions::later_run(tables, &edit.row).await?;
    let (note, may_reopen) = call.settle(settling, &edit.row.head, later_run, now)?;
    edit.notes.push(note);
    tables.put_call(None, &call);

    let calls = tables.calls_of_run(edit.row.number).await?;
    if may_reopen && calls.iter().all(CallRow::is_settled) {
        runs::reopen(tables, &mut edit, now).await?;
    } else if let Some(current) = sessions::current_run(tables, &edit.row).await? {
        let mut current = Edit::find(tables, &current).await?;
        current.row.head.has_news = true;
        current.save(tables, now)?;
    }
    edit.save(tables, now).map(drop)
}
