//! A run's life: it is submitted, claimed, written to, changed from outside and retried.

use super::edit::Edit;
use super::{sessions, settling};
use crate::durable::status::RunState;
use crate::durable::store::StoreErrorKind::{Conflict, Damaged, Unavailable};
use crate::durable::store::backend::{Claimed, RunKey, Stored, check_same_submission};
use crate::durable::store::head::Head;
use crate::durable::store::intervention::{Action, Intervention};
use crate::durable::store::note::Note;
use crate::durable::store::request::{Change, News, Then, Write};
use crate::durable::store::tables::rows::{MessageRow, Number, RunRow};
use crate::durable::store::tables::{Tables, Wanted};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

pub(crate) async fn submit(
    tables: &mut dyn Tables,
    mut head: Head,
    input: &str,
    now: Millis,
) -> Stored<()> {
    if is_submitted(tables, &head, input).await? {
        return Ok(());
    }
    head.submit(now);
    let mut row = RunRow::new(head, now);
    // Reading the session locks it. A scheduled run does that too, so that the session is not
    // erased during the submission.
    let mut session = match row.session() {
        Some(key) => Some(tables.session(key).await?.unwrap_or_default()),
        None => None,
    };
    // A scheduled run joins its session's queue only when its time comes, so that it holds up no
    // other run.
    if let (Some(session), RunState::Ready) = (&mut session, row.head.state) {
        let has_turn = session.current.is_none();
        sessions::take_place(session, &mut row, has_turn, now);
    }
    let is_added = tables.add_run(&row, input, session.as_ref()).await?;
    if is_added || is_submitted(tables, &row.head, input).await? {
        return Ok(());
    }
    Err(Unavailable.because("another run had the key, and has just been removed"))
}

/// Whether the key is taken. Fails if it was submitted with another input, session or labels.
async fn is_submitted(tables: &mut dyn Tables, head: &Head, input: &str) -> Stored<bool> {
    let Some((first, first_input)) = tables.submitted(&head.run()).await? else {
        return Ok(false);
    };
    check_same_submission((&first, &first_input), (head, input)).map(|()| true)
}

pub(super) async fn input_of(tables: &mut dyn Tables, run: Number) -> Stored<String> {
    let input = tables.input(run).await?;
    input.ok_or_else(|| Damaged.because("the run's input is missing"))
}

pub(crate) async fn claim(
    tables: &mut dyn Tables,
    key: &RunKey,
    lease: Millis,
    deaths: u32,
    now: Millis,
) -> Stored<Option<Claimed>> {
    let mut edit = Edit::find_with_deadline(tables, key).await?;
    if !edit.row.head.may_be_claimed(deaths, now) {
        return Ok(None);
    }
    let run = edit.row.number;
    let input = input_of(tables, run).await?;
    let entries = tables.entries(run, 0, usize::MAX).await?.into_iter();
    let commits = entries.filter(|it| !it.is_notes).map(|it| it.json);
    edit.read_all_approvals(tables).await?;
    edit.read_unread(tables).await?;
    if edit.row.head.state == RunState::Scheduled {
        sessions::join_queue(tables, &mut edit.row, now).await?;
        if edit.row.head.state == RunState::Queued {
            return edit.save(tables, now).map(|_| None);
        }
    }
    let history = sessions::begin_turn(tables, &edit.row).await?;
    let mut calls = settling::of_earlier_runs(tables, &edit.row).await?;
    if edit.row.has.calls {
        calls.extend(tables.calls_of_run(run).await?);
    }
    edit.row.head.claim(lease, now);
    edit.remove_drafts(tables);
    let (head, position) = edit.save(tables, now)?;
    Ok(Some(Claimed {
        head,
        input,
        commits: Ok(commits.collect()),
        position,
        history,
        calls,
    }))
}

pub(crate) async fn write(
    tables: &mut dyn Tables,
    key: &RunKey,
    write: &Write,
    now: Millis,
) -> Stored<News> {
    let mut edit = Edit::find(tables, key).await?;
    edit.row.head.check_holder(write)?;
    let earlier_calls = match edit.row.head.has_news {
        true => settling::of_earlier_runs(tables, &edit.row).await?,
        false => Vec::new(),
    };
    read_for_write(tables, &mut edit, write).await?;
    save_read_messages(tables, &edit.row, write);
    edit.row.head.write(write, now)?;
    edit.row.has.unread = !edit.row.head.unread.is_empty();
    if let Some(records) = &write.records {
        edit.append(tables, false, records.clone());
    }
    save_drafts(tables, &mut edit, write);
    if let (Some(part), Some(session), Some(ticket), true) = (
        &write.history,
        edit.row.session(),
        edit.row.ticket,
        edit.row.has.turn,
    ) {
        tables.put_history(session, ticket, part);
        settling::mark_told(tables, &key.key, &write.told).await?;
    }
    if edit.row.head.has_ended() {
        if let Some(error) = &edit.row.head.error {
            tables.add_error(edit.row.number, &error.record.id);
        }
        settling::keep_unsettled(tables, &mut edit.row, write.unsettled.as_deref()).await?;
        sessions::end_turn(tables, &mut edit.row, now).await?;
    }
    let (head, position) = edit.save(tables, now)?;
    Ok(News {
        position,
        earlier_calls,
        ..head.into_news()
    })
}

/// Gives the row as [`write`] would leave it, for a write that reads no other table and changes
/// only the row, the log and the drafts. Gives `None` for any other write, and for one that would
/// be refused. The write's records belong at the new row's position.
#[cfg(feature = "postgres")]
pub(crate) fn step(row: &RunRow, write: &Write, now: Millis) -> Option<RunRow> {
    let reads_more = row.head.has_news || row.has.unread || !write.approvals.is_empty();
    if reads_more || write.history.is_some() || !write.keeps_run() {
        return None;
    }
    let mut row = row.clone();
    row.head.write(write, now).ok()?;
    row.position += u64::from(write.records.is_some());
    row.has.drafts |= !write.drafts.new.is_empty();
    row.changes += 1;
    Some(row)
}

/// Reads into the head the approvals and messages that the write changes, or that its worker has
/// not seen yet.
async fn read_for_write(tables: &mut dyn Tables, edit: &mut Edit, write: &Write) -> Stored<()> {
    if edit.row.head.has_news {
        let changed = Wanted::ChangedAfter(write.seen);
        edit.read_approvals(tables, changed).await?;
    }
    if !matches!(write.then, Then::Hold | Then::Renew(_) | Then::HandBack) {
        edit.read_approvals(tables, Wanted::Open).await?;
    }
    for asked in &write.approvals {
        let earlier = Wanted::OfCall(&asked.call);
        edit.read_approvals(tables, earlier).await?;
    }
    edit.read_unread(tables).await
}

fn save_read_messages(tables: &mut dyn Tables, row: &RunRow, write: &Write) {
    for &(number, is_blocked) in &write.read {
        match row.head.unread.get(&number) {
            Some(content) if is_blocked => {
                let blocked = MessageRow {
                    number,
                    is_blocked,
                    content: content.clone(),
                };
                tables.put_message(row.number, &blocked);
            }
            Some(_) => tables.remove_message(row.number, number),
            None => {}
        }
    }
}

fn save_drafts(tables: &mut dyn Tables, edit: &mut Edit, write: &Write) {
    if edit.row.head.state != RunState::Running {
        return edit.remove_drafts(tables);
    }
    if !write.drafts.stale.is_empty() {
        tables.remove_drafts(edit.row.number, Some(&write.drafts.stale));
    }
    for draft in &write.drafts.new {
        edit.row.has.drafts = true;
        tables.put_draft(edit.row.number, draft);
    }
}

pub(crate) async fn change(
    tables: &mut dyn Tables,
    key: &RunKey,
    change: Change,
    now: Millis,
) -> Stored<()> {
    let mut edit = match &change {
        // An answer wakes the run, so the deadlines of its other approvals do not matter.
        Change::Answer { id, .. } => {
            let mut edit = Edit::find(tables, key).await?;
            edit.read_approvals(tables, Wanted::WithId(id)).await?;
            edit
        }
        Change::Send(_) | Change::Cancel => Edit::find_with_deadline(tables, key).await?,
    };
    apply(tables, &mut edit, change, now)?;
    edit.save(tables, now).map(drop)
}

fn apply(tables: &mut dyn Tables, edit: &mut Edit, change: Change, now: Millis) -> Stored<()> {
    edit.row.head.change(change, now)?;
    for (number, content) in std::mem::take(&mut edit.row.head.unread) {
        edit.row.has.unread = true;
        let sent = MessageRow {
            number,
            is_blocked: false,
            content,
        };
        tables.put_message(edit.row.number, &sent);
    }
    Ok(())
}

pub(crate) async fn intervene(
    tables: &mut dyn Tables,
    key: &RunKey,
    by: Name,
    intervention: Intervention,
    now: Millis,
) -> Stored<()> {
    let mut edit = Edit::find_with_deadline(tables, key).await?;
    intervention.check(&edit.row.head)?;
    edit.notes.push(Note::Intervened {
        action: intervention.kind(),
        by,
    });
    match intervention.0 {
        Action::Cancel => apply(tables, &mut edit, Change::Cancel, now)?,
        Action::Send { content, .. } => apply(tables, &mut edit, Change::Send(content), now)?,
        Action::Retry { .. } => reopen_if_last(tables, &mut edit, now).await?,
        Action::Dismiss { .. } => edit.row.head.is_dismissed = true,
    }
    edit.save(tables, now).map(drop)
}

pub(crate) async fn retry(tables: &mut dyn Tables, key: &RunKey, now: Millis) -> Stored<()> {
    let mut edit = Edit::find(tables, key).await?;
    reopen_if_last(tables, &mut edit, now).await?;
    edit.save(tables, now).map(drop)
}

async fn reopen_if_last(tables: &mut dyn Tables, edit: &mut Edit, now: Millis) -> Stored<()> {
    match sessions::later_run(tables, &edit.row).await? {
        Some(later) => Err(Conflict.because(later)),
        None => reopen(tables, edit, now).await,
    }
}

/// Reopens a failed run. The caller must have checked that no later run of its session has begun.
pub(super) async fn reopen(tables: &mut dyn Tables, edit: &mut Edit, now: Millis) -> Stored<()> {
    edit.notes.extend(Note::retried(&edit.row.head));
    edit.row.head.retry(now)?;
    if edit.row.head.state == RunState::Scheduled {
        return Ok(());
    }
    sessions::join_queue(tables, &mut edit.row, now).await
}
