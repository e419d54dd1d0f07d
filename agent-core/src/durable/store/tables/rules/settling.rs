//! The calls that runs leave unknown, from the run's failure until its model knows the outcome.

use super::edit::Edit;
use super::{runs, sessions};
use crate::durable::status::RunState;
use crate::durable::store::StoreErrorKind::{Conflict, NotFound};
use crate::durable::store::backend::Stored;
use crate::durable::store::note::Note;
use crate::durable::store::tables::Tables;
use crate::durable::store::tables::rows::RunRow;
use crate::durable::store::unsettled::{
    CallRow, Settled, Settlement, SettlementKind, Standing, UnsettledCall,
};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::error::Stage;
use crate::vocabulary::text::{Name, shortened};

/// Brings the calls of a run that has just ended up to date. `unsettled` is `None` if its log could
/// not be read, and then they stay as they were.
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
        // The history has what came of the call, which for a repeat may differ from the settlement.
        let has_result = row.head.state == RunState::Done && call.call.standing != Standing::Passed;
        if has_result || settled.settlement.kind() == SettlementKind::Repeat {
            call.session = None;
            tables.put_call(None, &call);
        }
    }
    for call in unsettled {
        row.has.calls = true;
        let call = CallRow {
            call: call.clone(),
            retries: row.head.retries,
            settled: None,
            session: row.head.session.clone(),
            is_quoted: false,
        };
        tables.put_call(Some(row.number), &call);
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

pub(crate) async fn settle(
    tables: &mut dyn Tables,
    idempotency_key: &str,
    by: Name,
    settlement: Settlement,
    now: Millis,
) -> Stored<()> {
    let run = unsettled(tables, idempotency_key).await?.call.run();
    let mut edit = Edit::find(tables, &run).await?;
    // Another person may have settled it before this transaction had the run to itself.
    let mut call = unsettled(tables, idempotency_key).await?;
    let head = &edit.row.head;
    if let Some(named) = settlement.attempt.filter(|it| *it != call.call.attempt) {
        return Err(Conflict.because(format_args!(
            "the call is at attempt {}, not {named}; look it up again, and name that attempt",
            call.call.attempt
        )));
    }
    if !head.has_ended() {
        return Err(Conflict.because(format_args!(
            "run {:?} has been retried, and is {}; settle the call if it fails again",
            head.key, head.state
        )));
    }
    let is_cancelled = head.is_to_cancel || head.stage() == Some(Stage::Cancelled);
    let stays_ended = match sessions::later_run(tables, &edit.row).await? {
        _ if head.state == RunState::Done => Some("its run is done".to_owned()),
        None if is_cancelled => Some("its run was cancelled, and has not been retried".to_owned()),
        later => later,
    };
    if settlement.kind() == SettlementKind::Repeat {
        check_may_repeat(&call.call, stays_ended.as_deref())?;
    }
    edit.notes.push(Note::Settled {
        idempotency_key: call.call.idempotency_key.clone(),
        tool: call.call.tool.clone(),
        settlement: settlement.kind(),
        by: by.clone(),
    });
    call.settled = Some(Settled {
        settlement,
        by,
        at: now,
    });
    tables.put_call(None, &call);

    let calls = tables.calls_of_run(edit.row.number).await?;
    if stays_ended.is_none() && calls.iter().all(|call| call.settled.is_some()) {
        runs::reopen(tables, &mut edit, now).await?;
    } else if let Some(current) = sessions::current_run(tables, &edit.row).await? {
        let mut current = Edit::find(tables, &current).await?;
        current.row.head.has_news = true;
        current.save(tables, now)?;
    }
    edit.save(tables, now).map(drop)
}

async fn unsettled(tables: &mut dyn Tables, idempotency_key: &str) -> Stored<CallRow> {
    let key = shortened(idempotency_key, 100);
    match tables.call(idempotency_key).await? {
        Some(CallRow {
            settled: Some(Settled { settlement, by, .. }),
            ..
        }) => Err(Conflict.because(format_args!(
            "the call {key:?} has been settled by {by:?}, as {}",
            settlement.kind()
        ))),
        Some(call) => Ok(call),
        None => Err(NotFound.because(format_args!(
            "no run has left a call unknown that has the idempotency key {key:?}"
        ))),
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
