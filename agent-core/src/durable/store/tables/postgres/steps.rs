//! Writes the steps and lease renewals of all this process's runs in as few commits as possible.
//!
//! One task caches the row of each run that this process holds. It applies the waiting writes to
//! those rows, and sends the new rows in one statement, over a connection of its own. The server
//! takes a new row only if the stored one is still the one that the task had cached. A write that
//! cannot be made in this way gets a transaction of its own.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgConnection;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::connection::answered;
use super::server::Server;
use crate::durable::store::StoreErrorKind::Damaged;
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::request::{News, Write};
use crate::durable::store::tables::rows::{Number, RunRow};
use crate::durable::store::tables::rules::runs::step;
use crate::vocabulary::approval::{Millis, millis};
use crate::vocabulary::json::stored;

/// These bound how long one statement keeps the next renewal waiting.
const MAX_STEPS: usize = 512;
const MAX_BYTES: usize = 8 << 20;

/// A cached row is dropped when its run has not been written for this long, since its worker has
/// gone. The connection is dropped after the same idle time.
const KEEP_FOR: Duration = Duration::from_secs(60);

const READ_ROWS: &str = "SELECT agent_core.now(), array_agg(r.number), array_agg(r.value) \
    FROM unnest($1::text[], $2::text[]) AS k (agent, key), \
    LATERAL (SELECT number, value FROM agent_core.runs WHERE agent = k.agent AND key = k.key LIMIT 1) r";
const WRITE_STEPS: &str =
    "SELECT agent_core.write_steps($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";

pub(super) struct Step {
    pub(super) run: RunKey,
    pub(super) write: Arc<Write>,
    pub(super) done: oneshot::Sender<Stored<Option<News>>>,
}

pub(super) struct Writer {
    server: Arc<Server>,
    connection: Option<PgConnection>,
    rows: HashMap<RunKey, (RunRow, Instant)>,
    /// The server's time at its last reading, and the local instant at which it was asked for.
    clock: (Millis, Instant),
}

impl Writer {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            connection: None,
            rows: HashMap::new(),
            clock: (0, Instant::now()),
        }
    }

    pub(super) async fn serve(mut self, mut steps: mpsc::UnboundedReceiver<Step>) {
        let (mut waiting, mut swept) = (VecDeque::new(), Instant::now());
        loop {
            while waiting.is_empty() {
                match timeout(KEEP_FOR, steps.recv()).await {
                    Ok(Some(first)) => waiting.push_back(first),
                    Ok(None) => return,
                    // The writer starts afresh, since a firewall may drop an idle connection and
                    // tell nobody.
                    Err(_) => self = Self::new(self.server),
                }
            }
            waiting.extend(std::iter::from_fn(|| steps.try_recv().ok()));
            let batch = next_batch(&mut waiting);
            let written = self.write(&batch).await;
            for Step { run, done, .. } in batch {
                let news = written.as_ref().map_err(Clone::clone).map(|written| {
                    let (row, _) = self.rows.get(&run).filter(|_| written.contains(&run))?;
                    Some(News {
                        position: row.position,
                        ..row.head.clone().into_news()
                    })
                });
                if !matches!(news, Ok(Some(_))) {
                    self.rows.remove(&run);
                }
                let _ = done.send(news);
            }
            if swept.elapsed() > KEEP_FOR {
                self.rows.retain(|_, (_, used)| used.elapsed() < KEEP_FOR);
                swept = Instant::now();
            }
        }
    }

    /// Sends the batch, and gives the runs whose steps were written. After an error the connection
    /// is dropped.
    async fn write(&mut self, batch: &[Step]) -> Stored<HashSet<RunKey>> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.server.start("SELECT agent_core.now()").await?.0,
        };
        // A pooler may give each request outside a transaction to another of its connections.
        if !self.server.is_direct {
            answered(sqlx::raw_sql("BEGIN").execute(&mut connection)).await?;
        }
        self.read_missing(&mut connection, batch).await?;
        let now = self.clock.0 + millis(self.clock.1.elapsed());
        let stepped = batch.iter().filter_map(|Step { run, write, .. }| {
            Some((step(&self.rows.get(run)?.0, write, now)?, &**write))
        });
        let stepped = Vec::from_iter(stepped);
        let numbers = self.send(&mut connection, &stepped, now).await?;
        if !self.server.is_direct {
            answered(sqlx::raw_sql("COMMIT").execute(&mut connection)).await?;
        }
        self.connection = Some(connection);
        let mut written = HashSet::new();
        for (row, write) in stepped {
            if numbers.contains(&row.number) {
                if write.records.is_some() || !write.drafts.new.is_empty() {
                    self.server.has_written.notify_one();
                }
                written.insert(row.head.run());
                self.rows.insert(row.head.run(), (row, Instant::now()));
            }
        }
        Ok(written)
    }

    async fn read_missing(&mut self, connection: &mut PgConnection, batch: &[Step]) -> Stored<()> {
        let is_missing = |Step { run, write, .. }: &&Step| {
            let known = self.rows.get(run);
            known.is_none_or(|(row, _)| row.head.check_holder(write).is_err())
        };
        let missing = batch.iter().filter(is_missing);
        let (agents, keys): (Vec<&str>, Vec<&str>) =
            missing.map(|it| (&*it.run.agent, &*it.run.key)).unzip();
        if keys.is_empty() {
            return Ok(());
        }
        let (query, asked) = (
            sqlx::query_as(READ_ROWS).bind(agents).bind(keys),
            Instant::now(),
        );
        let query = query.persistent(self.server.is_direct);
        let (now, numbers, values): (i64, Option<Vec<Number>>, Option<Vec<String>>) =
            answered(query.fetch_one(connection)).await?;
        self.clock = (now.unsigned_abs(), asked);
        for (number, value) in (numbers.into_iter().flatten()).zip(values.into_iter().flatten()) {
            // A damaged row is not cached. Its write then gets a transaction of its own, which
            // reports the damage.
            if let Ok(row) = stored::read::<RunRow>(&value) {
                let row = RunRow { number, ..row };
                self.rows.insert(row.head.run(), (row, asked));
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        connection: &mut PgConnection,
        stepped: &[(RunRow, &Write)],
        now: Millis,
    ) -> Stored<HashSet<Number>> {
        if stepped.is_empty() {
            return Ok(HashSet::new());
        }
        let rows = || stepped.iter().map(|(row, _)| row);
        let drafts = stepped
            .iter()
            .flat_map(|(row, write)| (write.drafts.new.iter()).map(|draft| (row.number, draft)));
        let drafts = Vec::from_iter(drafts);
        let stale = stepped.iter().flat_map(|(row, write)| {
            (write.drafts.stale.iter()).map(|number| (row.number, number.cast_signed()))
        });
        let (stale_runs, stale_numbers): (Vec<_>, Vec<_>) = stale.unzip();
        let records = stepped.iter().map(|(_, write)| write.records.as_deref());
        let query = sqlx::query_scalar(WRITE_STEPS)
            .bind(now.cast_signed())
            .bind(Vec::from_iter(rows().map(|row| row.number)))
            .bind(Vec::from_iter(rows().map(|row| row.changes)))
            .bind(Vec::from_iter(
                rows().map(|row| row.head.lease_ends.cast_signed()),
            ))
            .bind(all_as_json(rows())?)
            .bind(Vec::from_iter(rows().map(|row| row.position.cast_signed())))
            .bind(Vec::from_iter(records))
            .bind(Vec::from_iter(drafts.iter().map(|(run, _)| *run)))
            .bind(Vec::from_iter(
                drafts.iter().map(|(_, it)| it.number.cast_signed()),
            ))
            .bind(all_as_json(drafts.iter().map(|(_, draft)| draft))?)
            .bind(stale_runs)
            .bind(stale_numbers)
            .persistent(self.server.is_direct);
        let written: Vec<Number> = answered(query.fetch_one(connection)).await?;
        Ok(written.into_iter().collect())
    }
}

fn all_as_json(values: impl Iterator<Item = impl serde::Serialize>) -> Stored<Vec<String>> {
    let json = values.map(|value| serde_json::to_string(&value));
    json.collect::<Result<_, _>>()
        .map_err(|error| Damaged.because(error))
}

/// Takes at most one step of each run, since a second needs the row that the first has left.
fn next_batch(waiting: &mut VecDeque<Step>) -> Vec<Step> {
    let (mut batch, mut later, mut runs, mut bytes) = (Vec::new(), Vec::new(), HashSet::new(), 0);
    while batch.len() < MAX_STEPS
        && bytes < MAX_BYTES
        && let Some(step) = waiting.pop_front()
    {
        if runs.insert(step.run.clone()) {
            bytes += step.write.records.as_ref().map_or(0, String::len);
            batch.push(step);
        } else {
            later.push(step);
        }
    }
    for step in later.into_iter().rev() {
        waiting.push_front(step);
    }
    batch
}
