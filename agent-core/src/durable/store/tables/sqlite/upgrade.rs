//! Upgrading a file of version 1, in which a run's row had its approvals, messages and output, and a
//! session's row its whole history. Nothing else in the crate knows that version.

use std::collections::HashMap;
use std::mem::take;

use rusqlite::Connection;
use serde::Deserialize;

use super::connection::{failure, rows};
use super::file::SCHEMA;
use crate::durable::store::backend::Stored;
use crate::durable::store::head::Head;
use crate::durable::store::history::HistoryPart;
use crate::durable::store::page::PageRow;
use crate::durable::store::tables::rows::{MessageRow, Number, RunRow, SessionRow};
use crate::durable::store::tables::rules::edit::Edit;
use crate::durable::store::tables::rules::settling::keep_unsettled;
use crate::durable::store::tables::sql::{Sql, sql};
use crate::durable::store::tables::{Moved, SessionKey, Tables, at_once};
use crate::durable::store::unsettled::UnsettledCall;
use crate::vocabulary::text::Name;

/// Reads a run's commits, and gives the calls whose outcome the run has left unknown. Gives `None`
/// if the commits cannot be read.
pub(crate) type LeftUnsettled = fn(&Head, &[String]) -> Option<Vec<UnsettledCall>>;

const SET_ASIDE: &str = "
    ALTER TABLE runs RENAME TO old_runs; ALTER TABLE inputs RENAME TO old_inputs;
    ALTER TABLE sessions RENAME TO old_sessions; ALTER TABLE pages RENAME TO old_pages;";

/// Version 1 did not keep when a run was submitted. Each run gets the earliest time that is known
/// of it or of any later run, which keeps the runs in their order. A damaged row is copied as it
/// is.
const COPY: &str = "
    INSERT INTO runs SELECT
        number, agent, key, run_id, session, min(since) OVER (ORDER BY number DESC), state, NULL,
        due_at, iif(state IN ('done', 'failed'), since, NULL), NULL, NULL, 0, head FROM old_runs;
    INSERT INTO inputs SELECT * FROM old_inputs;
    INSERT INTO log SELECT run, row_number() OVER (PARTITION BY run ORDER BY number), 0, records
        FROM commits;
    DROP TABLE old_inputs; DROP TABLE commits;";

const DROP: &str = "DROP TABLE old_runs; DROP TABLE old_sessions; DROP TABLE old_pages;";

#[derive(Deserialize)]
struct OldSession {
    /// The id of the run that last wrote the history.
    by: Name,
    history: String,
    /// The history that this run started from, which was kept for as long as the run could be
    /// retried.
    before: Option<String>,
}

/// Moves the data of version 1 into the current tables. The connection must be in a transaction.
pub(super) fn from_version_1(file: Connection, unsettled: LeftUnsettled) -> Stored<Connection> {
    let statements = [SET_ASIDE, SCHEMA, COPY].concat();
    file.execute_batch(&statements).map_err(failure)?;
    let mut upgrade = Upgrade {
        tables: Sql::new(file),
        sessions: HashMap::new(),
        unsettled,
    };
    at_once(upgrade.all()).transpose()?;
    let file = upgrade.tables.connection;
    file.execute_batch(DROP).map_err(failure)?;
    Ok(file)
}

/// The tickets of runs are even, so that a part of a history can stand between any two.
fn ticket_of(run: Number) -> u64 {
    2 * run.unsigned_abs()
}

struct Upgrade {
    tables: Sql<Connection>,
    sessions: HashMap<(Name, Name), SessionRow>,
    unsettled: LeftUnsettled,
}

impl Upgrade {
    async fn all(&mut self) -> Stored<()> {
        let next = "SELECT number, submitted_at, value, \
            (SELECT count(*) FROM log WHERE run = number) FROM runs WHERE number > $1 LIMIT 1";
        let mut number = 0;
        while let Some(mut row) = rows(&self.tables.connection, sql!(next, number))?.pop() {
            number = row.integer()?;
            let (submitted_at, head, position) = (row.integer()?, row.json(), row.integer()?);
            let Ok(head) = head else { continue };
            let row = RunRow {
                number,
                position,
                ..RunRow::new(head, submitted_at)
            };
            self.run(row).await?;
        }
        self.histories().await?;
        for ((agent, id), row) in &self.sessions {
            self.tables.put_session(SessionKey { agent, id }, row);
        }
        self.pages().await?;
        self.tables.flush().await
    }

    async fn run(&mut self, mut row: RunRow) -> Stored<()> {
        let tables = &mut self.tables;
        let has_had_turn = row.head.behind.take().is_none();
        if let Some(id) = row.head.session.clone() {
            let session = (self.sessions.entry((row.head.agent.clone(), id))).or_default();
            session.tickets = ticket_of(row.number);
            row.ticket = Some(session.tickets);
            row.has.turn = has_had_turn && !row.head.has_ended();
            if row.has.turn {
                session.current = Some(row.head.key.clone());
            }
            if has_had_turn && row.head.claims > 0 {
                session.begun = (session.tickets, row.head.key.clone());
            }
        }
        if let Some(error) = &row.head.error {
            tables.add_error(row.number, &error.record.id);
            let entries = tables.entries(row.number, 0, usize::MAX).await?;
            let commits = Vec::from_iter(entries.into_iter().map(|entry| entry.json));
            let calls = (self.unsettled)(&row.head, &commits);
            keep_unsettled(tables, &mut row, calls.as_deref()).await?;
        }
        row.has.unread = !row.head.unread.is_empty();
        // Version 1 kept no numbers for blocked messages. They are numbered from 0, which keeps
        // them below the unread ones.
        let blocked = (0..).zip(take(&mut row.head.blocked)).map(|it| (it, true));
        let unread = take(&mut row.head.unread).into_iter().map(|it| (it, false));
        for ((number, content), is_blocked) in blocked.chain(unread) {
            let message = MessageRow {
                number,
                is_blocked,
                content,
            };
            tables.put_message(row.number, &message);
        }
        let (due_at, since) = (row.head.due_at(), row.head.since);
        tables.put_run(&row, Some(Moved { due_at }));
        Edit::of(row).save(tables, since)?;
        tables.flush().await
    }

    async fn histories(&mut self) -> Stored<()> {
        let next = "SELECT rowid, agent, id, session FROM old_sessions WHERE rowid > $1 LIMIT 1";
        let mut place = 0_i64;
        while let Some(mut row) = rows(&self.tables.connection, sql!(next, place))?.pop() {
            place = row.integer()?;
            let (agent, id) = (row.name()?, row.name()?);
            // A damaged history must stay damaged, or its next run would take it for empty.
            let old = row.json().unwrap_or(OldSession {
                by: Name::default(),
                history: String::new(),
                before: None,
            });
            let by = sql!("SELECT number FROM runs WHERE run_id = $1", &old.by);
            let by = rows(&self.tables.connection, by)?.pop();
            let by = by.map(|mut row| row.integer()).transpose()?;
            // If the run that wrote the history has been pruned, so have all runs before it, and
            // the history can take the lowest ticket.
            let ticket = by.map_or(1, ticket_of);
            let before = old.before.map(|json| (ticket - 1, json));
            for (ticket, json) in before.into_iter().chain([(ticket, old.history)]) {
                let (agent, id, replaces) = (&agent, &id, true);
                let part = HistoryPart { replaces, json };
                (self.tables).put_history(SessionKey { agent, id }, ticket, &part);
            }
            let session = self.sessions.entry((agent, id)).or_default();
            session.tickets = session.tickets.max(ticket);
            self.tables.flush().await?;
        }
        Ok(())
    }

    /// In version 1 a page did not name its run, so the run is found by the ids in the page's
    /// error.
    async fn pages(&mut self) -> Stored<()> {
        for mut row in rows(&self.tables.connection, sql!("SELECT page FROM old_pages"))? {
            let Ok(mut page) = row.json::<PageRow>() else {
                continue;
            };
            for field in ["id", "run_id", "parent_run_id"] {
                if page.run.is_none() {
                    page.run = self.tables.run_of_id(page.field(field)).await?;
                }
            }
            self.tables.put_page(&page);
        }
        Ok(())
    }
}
