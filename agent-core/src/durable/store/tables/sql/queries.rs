//! The statement for each read and write of the tables.

use serde::de::DeserializeOwned;

use super::statement::json;
use super::{Connection, Locking, Row, Sql, listing, sql, unless_damaged};
use crate::durable::digest::id_of;
use crate::durable::store::backend::{Call, Failures, RunKey, Stamp, Stored};
use crate::durable::store::draft::Draft;
use crate::durable::store::filter::{Place, Placed, Query};
use crate::durable::store::head::Head;
use crate::durable::store::history::HistoryPart;
use crate::durable::store::note::Entry;
use crate::durable::store::page::PageRow;
use crate::durable::store::tables::rows::{MessageRow, Number, RunRow, SessionRow};
use crate::durable::store::tables::{Moved, SessionKey, Tables, Wanted};
use crate::durable::store::unsettled::{CallRow, UnsettledCall};
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::error::Stage;
use crate::vocabulary::text::Name;

/// The tables that have a column `run`, and whose rows go with that run.
const TABLES_OF_RUNS: [&str; 9] = [
    "calls",
    "inputs",
    "outputs",
    "labels",
    "errors",
    "log",
    "drafts",
    "approvals",
    "messages",
];

fn value<T: DeserializeOwned>(mut row: Row) -> Stored<T> {
    row.json()
}

fn run_row(mut row: Row) -> Stored<RunRow> {
    let number = row.integer()?;
    Ok(RunRow {
        number,
        ..row.json()?
    })
}

/// A call is indexed by a digest of its idempotency key. The key ends in an id that a model chose,
/// which an index may refuse.
fn call_id(idempotency_key: &str) -> Name {
    id_of([idempotency_key.as_bytes()])
}

impl<C: Connection> Tables for Sql<C> {
    fn run(&mut self, run: &RunKey) -> Call<'_, Option<RunRow>> {
        let mut text =
            "SELECT number, value FROM store.runs r WHERE agent = $1 AND key = $2".to_owned();
        if let Locking::Wait | Locking::Skip = self.connection.locking() {
            // Postgres tests a row's conditions before it locks the row, so this subquery locks the
            // session before the run.
            let session = "SELECT 1 FROM store.sessions s WHERE s.agent = $1 AND s.id = r.session";
            let session = self.locked(session);
            text += &format!(" AND (session IS NULL OR EXISTS ({session}))");
        }
        let text = self.locked(&text);
        self.first(sql!(text, &run.agent, &run.key), run_row)
    }

    fn submitted(&mut self, run: &RunKey) -> Call<'_, Option<(Head, String)>> {
        let text = "SELECT r.value, i.value FROM store.runs r \
            LEFT JOIN store.inputs i ON i.run = r.number WHERE r.agent = $1 AND r.key = $2";
        self.first(sql!(text, &run.agent, &run.key), |mut row| {
            Ok((row.json::<RunRow>()?.head, row.text()?))
        })
    }

    fn add_run(
        &mut self,
        row: &RunRow,
        input: &str,
        session: Option<&SessionRow>,
    ) -> Call<'_, bool> {
        Box::pin(self.insert_run(row.clone(), input.to_owned(), session.cloned()))
    }

    fn put_run(&mut self, row: &RunRow, moved: Option<Moved>) {
        // Setting a column rewrites its indexes even if the value is the same, so the indexed
        // columns are set only when one has changed.
        let Some(Moved { due_at }) = moved else {
            let text = "UPDATE store.runs SET changes = $2, value = $3 WHERE number = $1";
            return self.execute(sql!(text, row.number, row.changes, json(row)));
        };
        self.execute(sql!(
            "UPDATE store.runs SET changes = $2, value = $3, \
             state = $4, ticket = $5, due_at = $6, ended_at = $7, stage = $8, cause = $9 \
             WHERE number = $1",
            row.number,
            row.changes,
            json(row),
            row.head.state.as_str(),
            row.ticket,
            due_at,
            row.ended_at(),
            row.head.stage().map(Stage::as_str),
            row.head.cause().as_deref()
        ));
    }

    fn input(&mut self, run: Number) -> Call<'_, Option<String>> {
        let text = "SELECT value FROM store.inputs WHERE run = $1";
        self.first(sql!(text, run), |mut row| row.text())
    }

    fn output(&mut self, run: Number) -> Call<'_, Option<String>> {
        let text = "SELECT value FROM store.outputs WHERE run = $1";
        self.first(sql!(text, run), |mut row| row.text())
    }

    fn put_output(&mut self, run: Number, output: String) {
        self.execute(sql!(
            "INSERT INTO store.outputs VALUES ($1, $2)",
            run,
            output
        ));
    }

    fn add_error(&mut self, run: Number, id: &str) {
        let text = "INSERT INTO store.errors VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.execute(sql!(text, id, run));
    }

    fn run_of_id(&mut self, id: &str) -> Call<'_, Option<RunKey>> {
        let text = "SELECT agent, key FROM store.runs WHERE number IN ( \
                SELECT number FROM store.runs WHERE run_id = $1 \
                UNION ALL SELECT run FROM store.approvals WHERE id = $1 \
                UNION ALL SELECT run FROM store.errors WHERE id = $1 \
                UNION ALL SELECT run FROM store.calls WHERE id = $2) \
            UNION ALL SELECT agent, key FROM store.pages WHERE about = $1 AND key IS NOT NULL";
        self.first(sql!(text, id, &call_id(id)), |mut row| {
            let (agent, key) = (row.name()?, row.name()?);
            Ok(RunKey { agent, key })
        })
    }

    fn due(&mut self, agent: &str, now: Millis, limit: usize) -> Call<'_, Vec<Name>> {
        let text = "SELECT key FROM store.runs WHERE agent = $1 AND due_at <= $2 \
            ORDER BY due_at LIMIT $3";
        self.all(sql!(text, agent, now, limit), |mut row| row.name())
    }

    fn active(&mut self, agent: &str, limit: usize) -> Call<'_, Vec<Name>> {
        let text = "SELECT key FROM store.runs WHERE agent = $1 AND state IN ('ready', 'running') \
            LIMIT $2";
        self.all(sql!(text, agent, limit), |mut row| row.name())
    }

    fn stamps(&mut self, runs: Vec<Number>) -> Call<'_, Vec<Stamp>> {
        let text = format!(
            "SELECT number, changes FROM store.runs WHERE number {}",
            C::IN_LIST
        );
        self.all(sql!(text, runs), |mut row| {
            let (run, changes) = (row.integer()?, row.integer()?);
            Ok(Stamp { run, changes })
        })
    }

    fn entries(&mut self, run: Number, after: u64, limit: usize) -> Call<'_, Vec<Entry>> {
        let text = "SELECT position, is_notes, value FROM store.log \
            WHERE run = $1 AND position > $2 ORDER BY position LIMIT $3";
        self.all(sql!(text, run, after, limit), |mut row| {
            Ok(Entry {
                position: row.integer()?,
                is_notes: row.flag()?,
                json: row.text()?,
            })
        })
    }

    fn commits_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, String)>> {
        let text = format!(
            "SELECT run, value FROM store.log WHERE is_notes = 0 AND run {} ORDER BY run, position",
            C::IN_LIST
        );
        self.all(sql!(text, runs), |mut row| {
            Ok((row.integer()?, row.text()?))
        })
    }

    fn append(&mut self, run: Number, entry: Entry) {
        let text = "INSERT INTO store.log VALUES ($1, $2, $3, $4)";
        self.execute(sql!(text, run, entry.position, entry.is_notes, entry.json));
    }

    fn drafts(&mut self, run: Number, after: u64) -> Call<'_, Vec<Draft>> {
        let text = "SELECT value FROM store.drafts WHERE run = $1 AND number > $2 ORDER BY number";
        self.all(sql!(text, run, after), value)
    }

    fn put_draft(&mut self, run: Number, draft: &Draft) {
        let text = "INSERT INTO store.drafts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(sql!(text, run, draft.number, json(draft)));
    }

    fn remove_drafts(&mut self, run: Number, numbers: Option<&[u64]>) {
        self.execute(match numbers {
            None => sql!("DELETE FROM store.drafts WHERE run = $1", run),
            Some(numbers) => sql!(
                format!(
                    "DELETE FROM store.drafts WHERE run = $2 AND number {}",
                    C::IN_LIST
                ),
                numbers,
                run
            ),
        });
    }

    fn approvals(&mut self, run: Number, wanted: Wanted<'_>) -> Call<'_, Vec<Approval>> {
        let select =
            |which| format!("SELECT value FROM store.approvals WHERE run = $1 AND {which}");
        let statement = match wanted {
            Wanted::Open => sql!(select("is_open = 1"), run),
            Wanted::ChangedAfter(position) => sql!(select("position > $2"), run, position),
            Wanted::OfCall(call) => sql!(select("call = $2"), run, call),
            Wanted::WithId(id) => sql!(select("id = $2"), run, id),
        };
        self.all(statement, value)
    }

    fn put_approval(&mut self, run: Number, position: u64, approval: &Approval) {
        self.execute(sql!(
            "INSERT INTO store.approvals VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) \
             DO UPDATE SET position = $5, is_open = $6, value = $7",
            &approval.id,
            run,
            &*approval.call,
            approval.asked_at,
            position,
            approval.is_open(),
            json(approval)
        ));
    }

    fn messages(&mut self, run: Number, are_blocked: bool) -> Call<'_, Vec<MessageRow>> {
        let text = "SELECT value FROM store.messages WHERE run = $1 AND is_blocked = $2 \
            ORDER BY number";
        self.all(sql!(text, run, are_blocked), value)
    }

    fn put_message(&mut self, run: Number, message: &MessageRow) {
        let text = "INSERT INTO store.messages VALUES ($1, $2, $3, $4) \
            ON CONFLICT (run, number) DO UPDATE SET is_blocked = $3, value = $4";
        self.execute(sql!(
            text,
            run,
            message.number,
            message.is_blocked,
            json(message)
        ));
    }

    fn remove_message(&mut self, run: Number, number: u64) {
        let text = "DELETE FROM store.messages WHERE run = $1 AND number = $2";
        self.execute(sql!(text, run, number));
    }

    fn call(&mut self, idempotency_key: &str) -> Call<'_, Option<CallRow>> {
        let text = "SELECT value FROM store.calls WHERE id = $1";
        self.first(sql!(text, &call_id(idempotency_key)), value)
    }

    fn calls_of_run(&mut self, run: Number) -> Call<'_, Vec<CallRow>> {
        let text = "SELECT value FROM store.calls WHERE run = $1 ORDER BY began_at, id";
        self.all(sql!(text, run), value)
    }

    fn calls_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<CallRow>> {
        let text = "SELECT value FROM store.calls WHERE agent = $1 AND session = $2 \
            ORDER BY began_at, id";
        self.all(sql!(text, session.agent, session.id), value)
    }

    fn put_call(&mut self, run: Option<Number>, row: &CallRow) {
        let (call, session) = (&row.call, row.session.as_deref());
        let (id, is_settled) = (&call_id(&call.idempotency_key), row.settled.is_some());
        let Some(run) = run else {
            let text =
                "UPDATE store.calls SET session = $2, is_settled = $3, value = $4 WHERE id = $1";
            return self.execute(sql!(text, id, session, is_settled, json(row)));
        };
        self.execute(sql!(
            "INSERT INTO store.calls VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) \
             DO UPDATE SET session = $4, began_at = $5, is_settled = $6, value = $7",
            id,
            run,
            &call.agent,
            session,
            call.began_at,
            is_settled,
            json(row)
        ));
    }

    fn remove_call(&mut self, idempotency_key: &str) {
        let text = "DELETE FROM store.calls WHERE id = $1";
        self.execute(sql!(text, &call_id(idempotency_key)));
    }

    fn session(&mut self, session: SessionKey<'_>) -> Call<'_, Option<SessionRow>> {
        let SessionKey { agent, id } = session;
        if self.connection.locking() != Locking::Wait {
            let text = "SELECT value FROM store.sessions WHERE agent = $1 AND id = $2";
            return self.first(sql!(text, agent, id), value);
        }
        // Only a row that exists can be locked, so this inserts the session's row if it is missing.
        let text = "INSERT INTO store.sessions AS s VALUES ($1, $2, $3) \
            ON CONFLICT (agent, id) DO UPDATE SET value = s.value RETURNING value";
        self.first(sql!(text, agent, id, json(&SessionRow::default())), value)
    }

    fn sessions_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, u64, SessionRow)>> {
        let text = format!(
            "SELECT r.number, r.ticket, s.value FROM store.runs r CROSS JOIN store.sessions s \
             WHERE s.agent = r.agent AND s.id = r.session AND r.ticket IS NOT NULL AND r.number {}",
            C::IN_LIST
        );
        self.all(sql!(text, runs), |mut row| {
            Ok((row.integer()?, row.integer()?, row.json()?))
        })
    }

    fn put_session(&mut self, session: SessionKey<'_>, row: &SessionRow) {
        let text = "INSERT INTO store.sessions VALUES ($1, $2, $3) \
            ON CONFLICT (agent, id) DO UPDATE SET value = $3";
        self.execute(sql!(text, session.agent, session.id, json(row)));
    }

    fn first_queued(&mut self, session: SessionKey<'_>) -> Call<'_, Option<RunRow>> {
        let text = "SELECT number, value FROM store.runs \
            WHERE agent = $1 AND session = $2 AND state = 'queued' ORDER BY ticket LIMIT 1";
        self.first(sql!(self.locked(text), session.agent, session.id), run_row)
    }

    fn runs_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<RunRow>> {
        let text = "SELECT number, value FROM store.runs WHERE agent = $1 AND session = $2";
        self.all(sql!(self.locked(text), session.agent, session.id), run_row)
    }

    fn history(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<(u64, HistoryPart)>> {
        let text = "SELECT ticket, replaces, value FROM store.histories \
            WHERE agent = $1 AND session = $2 ORDER BY ticket";
        self.all(sql!(text, session.agent, session.id), |mut row| {
            let (ticket, replaces, json) = (row.integer()?, row.flag()?, row.text()?);
            Ok((ticket, HistoryPart { replaces, json }))
        })
    }

    fn put_history(&mut self, session: SessionKey<'_>, ticket: u64, part: &HistoryPart) {
        let text = "INSERT INTO store.histories VALUES ($1, $2, $3, $4, $5) \
            ON CONFLICT (agent, session, ticket) DO UPDATE SET replaces = $4, value = $5";
        let SessionKey { agent, id } = session;
        self.execute(sql!(text, agent, id, ticket, part.replaces, &*part.json));
    }

    fn remove_history_before(&mut self, session: SessionKey<'_>, ticket: u64) {
        let text = "DELETE FROM store.histories WHERE agent = $1 AND session = $2 AND ticket < $3";
        self.execute(sql!(text, session.agent, session.id, ticket));
    }

    fn remove_session(&mut self, session: SessionKey<'_>) {
        for text in [
            "DELETE FROM store.sessions WHERE agent = $1 AND id = $2",
            "DELETE FROM store.histories WHERE agent = $1 AND session = $2",
            "DELETE FROM store.pages WHERE agent = $1 AND session = $2",
        ] {
            self.execute(sql!(text, session.agent, session.id));
        }
    }

    /// This leaps through the index from each agent to the next, where `DISTINCT` would read it all.
    fn agents(&mut self) -> Call<'_, Vec<Name>> {
        let text = "WITH RECURSIVE agents (agent) AS (SELECT min(agent) FROM store.runs \
                UNION ALL SELECT (SELECT min(r.agent) FROM store.runs r WHERE r.agent > a.agent) \
                FROM agents a WHERE a.agent IS NOT NULL) \
            SELECT agent FROM agents WHERE agent IS NOT NULL";
        self.all(sql!(text), |mut row| row.name())
    }

    fn list_runs(&mut self, query: &Query) -> Call<'_, Placed<Option<Head>>> {
        self.all(listing::runs(query), |mut row| {
            let place = Place::numbered(row.integer()?, row.integer()?);
            Ok((place, unless_damaged(row.json()).map(|it: RunRow| it.head)))
        })
    }

    fn list_approvals(&mut self, query: &Query) -> Call<'_, Placed<Option<Approval>>> {
        self.all(listing::approvals(query), |mut row| {
            let (at, tie) = (row.integer()?, row.name()?);
            Ok((Place { at, tie }, unless_damaged(row.json())))
        })
    }

    fn list_unsettled(&mut self, query: &Query) -> Call<'_, Placed<Option<UnsettledCall>>> {
        self.all(listing::unsettled(query), |mut row| {
            let (at, tie) = (row.integer()?, row.name()?);
            let call = unless_damaged(row.json()).map(|it: CallRow| it.call);
            Ok((Place { at, tie }, call))
        })
    }

    fn list_failures(&mut self, query: &Query) -> Call<'_, Vec<Failures>> {
        self.readable(listing::failures(query), |mut row| {
            let (runs, first) = (row.integer()?, row.json::<RunRow>()?);
            Ok(Failures {
                runs,
                first: first.head,
                submitted_at: first.submitted_at,
            })
        })
    }

    fn list_unsent_pages(&mut self, query: &Query) -> Call<'_, Placed<Option<PageRow>>> {
        self.all(listing::unsent_pages(query), |mut row| {
            let (at, tie) = (row.integer()?, row.name()?);
            Ok((Place { at, tie }, unless_damaged(row.json())))
        })
    }

    fn page(&mut self, outbox: &str, id: &str) -> Call<'_, Option<PageRow>> {
        let text = "SELECT value FROM store.pages WHERE id = $1 AND outbox = $2";
        self.first(sql!(self.locked(text), id, outbox), value)
    }

    fn put_page(&mut self, page: &PageRow) {
        let run = &page.run;
        self.execute(sql!(
            "INSERT INTO store.pages VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) \
             ON CONFLICT (id, outbox) DO UPDATE SET due_at = $8, is_sent = $9, value = $10",
            page.id(),
            &page.outbox,
            page.field("id"),
            run.as_ref().map(|run| &*run.agent),
            run.as_ref().map(|run| &*run.key),
            run.as_ref().map(|_| page.field("session_id")),
            page.stored_at,
            page.due_at,
            page.is_sent,
            json(page)
        ));
    }

    fn due_pages(&mut self, outbox: &str, now: Millis, limit: usize) -> Call<'_, Vec<PageRow>> {
        let text = "SELECT value FROM store.pages WHERE outbox = $1 AND due_at <= $2 \
            ORDER BY due_at LIMIT $3";
        self.readable(sql!(self.locked(text), outbox, now, limit), value)
    }

    fn remove_pages_of(&mut self, run: &RunKey) {
        let text = "DELETE FROM store.pages WHERE agent = $1 AND key = $2";
        self.execute(sql!(text, &run.agent, &run.key));
    }

    fn ended_by(&mut self, time: Millis, limit: usize) -> Call<'_, Vec<(Number, u64)>> {
        let text = "SELECT number, \
                coalesce((SELECT max(position) FROM store.log WHERE run = r.number), 0) \
            FROM store.runs r WHERE ended_at <= $1 \
            AND NOT EXISTS (SELECT 1 FROM store.calls WHERE run = r.number \
                AND (is_settled = 0 OR session IS NOT NULL)) \
            ORDER BY ended_at LIMIT $2";
        self.all(sql!(self.locked(text), time, limit), |mut row| {
            Ok((row.integer()?, row.integer()?))
        })
    }

    fn remove_runs(&mut self, runs: Vec<Number>) {
        let of_runs = TABLES_OF_RUNS.map(|table| format!("{table} WHERE run"));
        for rows in of_runs
            .iter()
            .map(String::as_str)
            .chain(["runs WHERE number"])
        {
            let text = format!("DELETE FROM store.{rows} {}", C::IN_LIST);
            self.execute(sql!(text, runs.clone()));
        }
    }

    fn remove_sent_pages(&mut self, time: Millis, limit: usize) -> Call<'_, usize> {
        let text = "DELETE FROM store.pages WHERE (id, outbox) IN (SELECT id, outbox \
            FROM store.pages WHERE is_sent = 1 AND stored_at <= $1 LIMIT $2) RETURNING is_sent";
        let removed = self.all(sql!(text, time, limit), |_| Ok(()));
        Box::pin(async move { Ok(removed.await?.len()) })
    }
}
