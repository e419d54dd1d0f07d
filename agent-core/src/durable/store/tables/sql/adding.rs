//! Storing a new run.

use super::statement::{Parameter, json};
use super::{Connection, Sql, Statement, sql};
use crate::durable::store::backend::Stored;
use crate::durable::store::tables::Tables;
use crate::durable::store::tables::rows::{Number, RunRow, SessionRow};

const INSERT_RUN: &str = "INSERT INTO store.runs \
    (agent, key, run_id, session, submitted_at, state, ticket, due_at, changes, value) \
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9) \
    ON CONFLICT (agent, key) DO NOTHING RETURNING number";

/// The rest of the one statement that stores a run. It follows the `WITH` query `run`, which has a
/// row only if the key was free, so nothing is written for a key that is taken.
const THE_REST: &str = "input AS (INSERT INTO store.inputs SELECT number, $10 FROM run), \
    labels AS (INSERT INTO store.labels SELECT $1, l.key, l.value, $5, number \
        FROM run, json_each_text($11::json) l), \
    session AS (UPDATE store.sessions SET value = $12 FROM run \
        WHERE agent = $1 AND id = $4 AND $12 <> 'null') \
    SELECT number FROM run";

impl<C: Connection> Sql<C> {
    /// Stores a new run, and gives whether its key was free. The caller must have read the
    /// session's row in this transaction, which makes sure that there is a row to update.
    pub(super) async fn insert_run(
        &mut self,
        row: RunRow,
        input: String,
        session: Option<SessionRow>,
    ) -> Stored<bool> {
        let (head, at) = (&row.head, row.submitted_at);
        let columns: [Parameter; 9] = [
            (&head.agent).into(),
            (&head.key).into(),
            (&head.run_id).into(),
            head.session.as_deref().into(),
            at.into(),
            head.state.as_str().into(),
            row.ticket.into(),
            head.due_at().into(),
            json(&row),
        ];
        if C::WRITES_IN_WITH {
            let rest = [input.into(), json(&head.labels), json(&session)];
            let text = format!("WITH run AS ({INSERT_RUN}), {THE_REST}");
            let insert = Statement::new(text, columns.into_iter().chain(rest));
            return Ok(self.first(insert, |_| Ok(())).await?.is_some());
        }
        let insert = Statement::new(INSERT_RUN, columns);
        let Some(run) = self
            .first(insert, |mut row| row.integer::<Number>())
            .await?
        else {
            return Ok(false);
        };
        self.execute(sql!("INSERT INTO store.inputs VALUES ($1, $2)", run, input));
        for (name, value) in &head.labels {
            let text = "INSERT INTO store.labels VALUES ($1, $2, $3, $4, $5)";
            self.execute(sql!(text, &head.agent, name, value, at, run));
        }
        if let Some((key, session)) = row.session().zip(session) {
            self.put_session(key, &session);
        }
        Ok(true)
    }
}
