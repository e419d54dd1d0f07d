//! The tables in SQL. Each row keeps its value as JSON, beside the columns that it is found by.

use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::failure;
use crate::durable::status::RunState;
use crate::durable::store::backend::Stored;
use crate::durable::store::error::StoreErrorKind::Damaged;
use crate::durable::store::head::Head;
use crate::durable::store::page::PageRow;
use crate::durable::store::tables::{Number, SessionRow, Tables};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;

pub(super) struct Queries<'a>(pub(super) &'a Connection);

fn to_json(value: &impl Serialize) -> Stored<String> {
    serde_json::to_string(value).map_err(|error| Damaged.because(error))
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Stored<T> {
    let json = str::from_utf8(json).map_err(|error| error.to_string());
    json.and_then(stored::read)
        .map_err(|why| Damaged.because(format_args!("a stored row is damaged: {why}")))
}

/// One damaged row must not hide the others.
fn readable<T>(rows: Vec<Stored<T>>) -> Vec<T> {
    let warned = rows
        .into_iter()
        .map(|row| row.inspect_err(|error| tracing::warn!("{error}")));
    warned.flatten().collect()
}

fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn json_at<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<Stored<T>> {
    Ok(from_json(
        row.get_ref(column)?.as_bytes().unwrap_or_default(),
    ))
}

impl Queries<'_> {
    fn execute(&self, sql: &str, parameters: impl Params) -> Stored<usize> {
        self.0
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(parameters))
            .map_err(failure)
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Stored<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql).map_err(failure)?;
        statement
            .query_map(parameters, read)
            .and_then(Iterator::collect)
            .map_err(failure)
    }

    fn column<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Stored<Vec<T>> {
        self.rows(sql, parameters, |row| row.get(0))
    }

    fn values<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Stored<Vec<Stored<T>>> {
        self.rows(sql, parameters, |row| json_at(row, 0))
    }

    fn heads_where(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Stored<Vec<Stored<(Number, Head)>>> {
        self.rows(
            &format!("SELECT number, head FROM runs WHERE {condition}"),
            parameters,
            |row| {
                let number = row.get(0)?;
                Ok(json_at(row, 1)?.map(|head| (number, head)))
            },
        )
    }
}

impl Tables for Queries<'_> {
    fn head(&self, agent: &str, key: &str) -> Stored<Option<(Number, Head)>> {
        self.heads_where("agent = ? AND key = ?", [agent, key])?
            .pop()
            .transpose()
    }

    fn head_by_run_id(&self, run_id: &str) -> Stored<Option<(Number, Head)>> {
        self.heads_where("run_id = ?", [run_id])?.pop().transpose()
    }

    fn add_run(&mut self, head: &Head, input: &str) -> Stored<()> {
        self.execute(
            "INSERT INTO runs (agent, key, run_id, session, state, since, due_at, head) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                &*head.agent,
                &*head.key,
                &*head.run_id,
                head.session.as_deref(),
                head.state.as_str(),
                integer(head.since),
                head.due_at().map(integer),
                to_json(head)?
            ],
        )?;
        self.execute(
            "INSERT INTO inputs VALUES (last_insert_rowid(), ?)",
            [input],
        )
        .map(drop)
    }

    fn put_head(&mut self, run: Number, head: &Head, moved: bool) -> Stored<()> {
        let json = to_json(head)?;
        // Setting a column rewrites its indexes, even to the same value.
        if !moved {
            return self
                .execute(
                    "UPDATE runs SET head = ? WHERE number = ?",
                    params![json, run],
                )
                .map(drop);
        }
        let sql = "UPDATE runs SET head = ?, state = ?, since = ?, due_at = ? WHERE number = ?";
        self.execute(
            sql,
            params![
                json,
                head.state.as_str(),
                integer(head.since),
                head.due_at().map(integer),
                run
            ],
        )
        .map(drop)
    }

    fn input(&self, run: Number) -> Stored<String> {
        let input = self
            .column("SELECT input FROM inputs WHERE run = ?", [run])?
            .pop();
        input.ok_or_else(|| Damaged.because("the run's input is missing"))
    }

    fn append(&mut self, run: Number, records: &str) -> Stored<()> {
        self.execute(
            "INSERT INTO commits (run, records) VALUES (?, ?)",
            params![run, records],
        )
        .map(drop)
    }

    fn commits(&self, run: Number) -> Stored<Vec<String>> {
        self.column(
            "SELECT records FROM commits WHERE run = ? ORDER BY number",
            [run],
        )
    }

    fn due(&self, agent: &str, now: Millis, limit: usize) -> Stored<Vec<Name>> {
        let sql = "SELECT key FROM runs WHERE agent = ? AND due_at <= ? ORDER BY due_at LIMIT ?";
        let keys: Vec<String> = self.column(sql, params![agent, integer(now), integer(limit)])?;
        Ok(keys.into_iter().map(Name::from).collect())
    }

    fn heads(
        &self,
        state: Option<RunState>,
        after: Number,
        limit: usize,
    ) -> Stored<Vec<(Number, Head)>> {
        let rest = "number > ?2 AND json_valid(head) ORDER BY number LIMIT ?3";
        let condition = format!(
            "{} AND {rest}",
            if state.is_some() {
                "state = ?1"
            } else {
                "?1 IS NULL"
            }
        );
        self.heads_where(
            &condition,
            params![state.map(RunState::as_str), after, integer(limit)],
        )
        .map(readable)
    }

    fn session_runs(
        &self,
        agent: &str,
        session: &str,
        from: Number,
    ) -> Stored<Vec<(Number, Head)>> {
        let condition = "agent = ? AND session = ? \
            AND (number >= ? OR state NOT IN ('done', 'failed')) ORDER BY number";
        self.heads_where(condition, params![agent, session, from])
            .map(readable)
    }

    fn session(&self, agent: &str, session: &str) -> Stored<Option<SessionRow>> {
        self.values(
            "SELECT session FROM sessions WHERE agent = ? AND id = ?",
            [agent, session],
        )?
        .pop()
        .transpose()
    }

    fn put_session(&mut self, agent: &str, session: &str, row: &SessionRow) -> Stored<()> {
        self.execute(
            "REPLACE INTO sessions VALUES (?, ?, ?)",
            [agent, session, &to_json(row)?],
        )
        .map(drop)
    }

    fn page(&self, outbox: &str, id: &str) -> Stored<Option<PageRow>> {
        self.values(
            "SELECT page FROM pages WHERE outbox = ? AND id = ?",
            [outbox, id],
        )?
        .pop()
        .transpose()
    }

    fn put_page(&mut self, page: &PageRow) -> Stored<()> {
        let row = params![
            &*page.outbox,
            page.id(),
            integer(page.stored_at),
            page.due_at.map(integer),
            page.is_sent,
            to_json(page)?
        ];
        self.execute("REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    fn due_pages(&self, outbox: &str, now: Millis, limit: usize) -> Stored<Vec<PageRow>> {
        let sql = "SELECT page FROM pages WHERE outbox = ? AND due_at <= ? \
            AND json_valid(page) ORDER BY due_at LIMIT ?";
        self.values(sql, params![outbox, integer(now), integer(limit)])
            .map(readable)
    }

    fn unsent_pages(&self) -> Stored<Vec<PageRow>> {
        self.values(
            "SELECT page FROM pages WHERE NOT is_sent ORDER BY stored_at",
            [],
        )
        .map(readable)
    }

    fn prune(&mut self, by: Millis) -> Stored<usize> {
        let (ended, by) = (
            "FROM runs WHERE state IN ('done', 'failed') AND since <= ?",
            [integer(by)],
        );
        for table in ["commits", "inputs"] {
            self.execute(
                &format!("DELETE FROM {table} WHERE run IN (SELECT number {ended})"),
                by,
            )?;
        }
        Ok(self.execute(&format!("DELETE {ended}"), by)?
            + self.execute("DELETE FROM pages WHERE is_sent AND stored_at <= ?", by)?)
    }
}
