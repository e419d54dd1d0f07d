//! What a request does to the tables, where it touches more than its run's head.

use super::{Number, SessionRow, Tables};
use crate::durable::status::RunState;
use crate::durable::store::StoreErrorKind::Conflict;
use crate::durable::store::backend::{Claimed, RunKey, Stored, check_same_input};
use crate::durable::store::head::{Head, Write};
use crate::vocabulary::approval::Millis;

pub(super) fn find(tables: &dyn Tables, run: &RunKey) -> Stored<(Number, Head)> {
    let found = tables.head(&run.agent, &run.key)?;
    found.ok_or_else(|| run.not_found())
}

pub(super) fn submit(
    tables: &mut dyn Tables,
    mut head: Head,
    input: &str,
    now: Millis,
) -> Stored<()> {
    if let Some((run, _)) = tables.head(&head.agent, &head.key)? {
        return check_same_input(&head.key, &tables.input(run)?, input);
    }
    head.enter(RunState::Ready, now);
    tables.add_run(&head, input)?;
    order_session(tables, &head, now)
}

/// Lets the first of a session's runs that have not ended go, and queues the rest behind it.
fn order_session(tables: &mut dyn Tables, member: &Head, now: Millis) -> Stored<()> {
    let Some(session) = &member.session else {
        return Ok(());
    };
    let mut first = None;
    for (run, mut head) in tables.session_runs(&member.agent, session, Number::MAX)? {
        // One that is cancelled in the queue ends without a turn.
        if head.is_to_cancel && head.behind.is_some() {
            continue;
        }
        let behind = first.clone();
        first.get_or_insert_with(|| head.key.clone());
        if head.behind != behind {
            head.enter(
                if behind.is_some() {
                    RunState::Queued
                } else {
                    RunState::Ready
                },
                now,
            );
            head.behind = behind;
            tables.put_head(run, &head, true)?;
        }
    }
    Ok(())
}

/// Applies `change` to a run, and gives it as it then stands.
pub(super) fn change(
    tables: &mut dyn Tables,
    (run, mut head): (Number, Head),
    now: Millis,
    change: impl FnOnce(&mut Head) -> Stored<()>,
) -> Stored<Head> {
    let (state, due_at, had_ended) = (head.state, head.due_at(), head.has_ended());
    change(&mut head)?;
    tables.put_head(run, &head, (state, due_at) != (head.state, head.due_at()))?;
    if had_ended != head.has_ended() {
        order_session(tables, &head, now)?;
    }
    Ok(head)
}

pub(super) fn claim(
    tables: &mut dyn Tables,
    key: &RunKey,
    lease: Millis,
    deaths: u32,
    now: Millis,
) -> Stored<Option<Claimed>> {
    let (run, mut head) = find(tables, key)?;
    if !head.may_be_claimed(deaths, now) {
        return Ok(None);
    }
    let history = match &head.session {
        Some(session) => tables
            .session(&key.agent, session)?
            .and_then(|row| history_before(row, &head)),
        None => None,
    };
    let (input, commits) = (tables.input(run)?, tables.commits(run)?);
    head.claim(lease, now);
    tables.put_head(run, &head, true)?;
    Ok(Some(Claimed {
        head,
        input,
        commits: Ok(commits),
        history,
    }))
}

fn history_before(row: SessionRow, head: &Head) -> Option<String> {
    if row.by == head.run_id {
        row.before
    } else {
        Some(row.history)
    }
}

pub(super) fn write(
    tables: &mut dyn Tables,
    key: &RunKey,
    write: &Write,
    now: Millis,
) -> Stored<Head> {
    let found = find(tables, key)?;
    let run = found.0;
    let head = change(tables, found, now, |head| head.write(write, now))?;
    if let Some(records) = &write.records {
        tables.append(run, records)?;
    }
    if let (Some(history), Some(session), None) = (&write.history, &head.session, &head.behind) {
        let row = tables
            .session(&key.agent, session)?
            .filter(|_| head.state != RunState::Done);
        let before = row.and_then(|row| history_before(row, &head));
        tables.put_session(
            &key.agent,
            session,
            &SessionRow {
                by: head.run_id.clone(),
                history: history.clone(),
                before,
            },
        )?;
    }
    Ok(head)
}

pub(super) fn retry(tables: &mut dyn Tables, key: &RunKey, now: Millis) -> Stored<()> {
    let (run, head) = find(tables, key)?;
    if let Some(session) = &head.session {
        let runs = tables.session_runs(&key.agent, session, run)?;
        let has_begun = |later: &Head| later.claims > 0 && later.behind.is_none();
        if let Some((_, later)) = runs
            .iter()
            .find(|(number, later)| *number > run && has_begun(later))
        {
            return Err(Conflict.because(format_args!(
                "the later run {:?} of its session has begun",
                later.key
            )));
        }
    }
    change(tables, (run, head), now, |head| {
        head.behind = None;
        head.retry(now)
    })
    .map(drop)
}
