//! What each request does to the tables, the same on every back end.

use super::error::StoreErrorKind::{Conflict, NotFound};
use super::head::{Head, Write};
use super::tables::{Number, SessionRow, Stored, Tables};
use crate::durable::status::RunState;
use crate::vocabulary::approval::Millis;

/// All that a worker needs to go on with a run.
pub(crate) struct Claimed {
    pub(crate) head: Head,
    pub(crate) input: String,
    pub(crate) commits: Vec<String>,
    /// The session's, as the run found it.
    pub(crate) history: Option<String>,
}

pub(crate) fn find(tables: &dyn Tables, agent: &str, key: &str) -> Stored<(Number, Head)> {
    let found = tables.head(agent, key)?;
    found.ok_or_else(|| {
        NotFound.because(format_args!(
            "agent {agent:?} has no run with the key {key:?}"
        ))
    })
}

pub(crate) fn submit(
    tables: &mut dyn Tables,
    mut head: Head,
    input: &str,
    now: Millis,
) -> Stored<()> {
    if let Some((run, _)) = tables.head(&head.agent, &head.key)? {
        let first = tables.input(run)?;
        // A map's keys may come in any order.
        let parsed = |json| serde_json::from_str::<serde_json::Value>(json).ok();
        if first == input || parsed(&first).is_some_and(|first| Some(first) == parsed(input)) {
            return Ok(());
        }
        return Err(Conflict.because(format_args!(
            "the key {:?} was submitted with another input",
            head.key
        )));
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
pub(crate) fn change(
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

/// `None` if it is not due, or if more than `deaths` workers have died at it.
pub(crate) fn claim(
    tables: &mut dyn Tables,
    (agent, key): (&str, &str),
    lease: Millis,
    deaths: u32,
    now: Millis,
) -> Stored<Option<Claimed>> {
    let (run, mut head) = find(tables, agent, key)?;
    if !head.is_due(now) || head.deaths_so_far() > deaths {
        return Ok(None);
    }
    let history = match &head.session {
        Some(session) => tables
            .session(agent, session)?
            .and_then(|row| history_before(row, &head)),
        None => None,
    };
    let (input, commits) = (tables.input(run)?, tables.commits(run)?);
    head.claim(lease, now);
    tables.put_head(run, &head, true)?;
    Ok(Some(Claimed {
        head,
        input,
        commits,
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

pub(crate) fn write(
    tables: &mut dyn Tables,
    (agent, key): (&str, &str),
    write: &Write,
    now: Millis,
) -> Stored<Head> {
    let found = find(tables, agent, key)?;
    let run = found.0;
    let head = change(tables, found, now, |head| head.write(write, now))?;
    if let Some(records) = &write.records {
        tables.append(run, records)?;
    }
    if let (Some(history), Some(session), None) = (&write.history, &head.session, &head.behind) {
        let row = tables
            .session(agent, session)?
            .filter(|_| head.state != RunState::Done);
        let before = row.and_then(|row| history_before(row, &head));
        tables.put_session(
            agent,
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

pub(crate) fn retry(tables: &mut dyn Tables, agent: &str, key: &str, now: Millis) -> Stored<()> {
    let (run, head) = find(tables, agent, key)?;
    if let Some(session) = &head.session {
        let runs = tables.session_runs(agent, session, run)?;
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
