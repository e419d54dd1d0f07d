//! A tool's writes and their receipt in one transaction (P18).

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{PgConnection, PgPool, Postgres, Transaction};

use crate::durable::store::tables::postgres::is_missing;
use crate::durable::store::tables::postgres::schema::{RECEIPTS, create};
use crate::vocabulary::error::BoxError;
use crate::vocabulary::json::stored;
use crate::vocabulary::tool::{OutcomeUnknown, ToolContext};

/// How long the receipt is looked for after a commit that had no answer.
const LOOK_FOR: Duration = Duration::from_secs(15);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// Turns `synchronous_commit` on, since a commit that the server forgets would take back a result
/// that the run has recorded. Also sets an idle time-out if there is none, since a process that is
/// frozen in the transaction would keep the next attempt waiting for good.
const SETTINGS: &str = "SELECT set_config(name, new, true) FROM (VALUES \
        ('synchronous_commit', 'off', 'on'), ('synchronous_commit', 'local', 'on'), \
        ('idle_in_transaction_session_timeout', '0', '60s')) AS changes (name, old, new) \
    WHERE current_setting(name) = old";

/// Runs `work` in a transaction, which is committed together with a receipt that holds its result.
/// Called again under the same idempotency key and `name`, it gives that result and runs nothing. So
/// mark the tool `#[idempotent]`, and its call goes on by itself after a crash.
///
/// It works with any store and in plain runs. The receipts are in the table
/// `agent_core.receipts_v1` of the pool's database. The first call makes that table, unless a store
/// has made it already.
///
/// ```no_run
/// use agent_core::{postgres, prelude::*};
/// # fn example(pool: sqlx::PgPool) {
///
/// let bank = tools! {
///     clone pool;
///     /// Credit the account.
///     #[idempotent]
///     tool credit(account: i64, cents: i64, #[context] cx: &ToolContext) -> Result<i64, BoxError> {
///         postgres::once(&pool, cx, "credit", async |tx| {
///             let sql = "UPDATE accounts SET cents = cents + $1 WHERE id = $2 RETURNING cents";
///             Ok(sqlx::query_scalar(sql).bind(cents).bind(account).fetch_one(tx).await?)
///         })
///         .await
///     }
/// };
/// # }
/// ```
///
/// Only what `work` writes through its connection is covered. Give each use within one call a `name`
/// of its own, since a second with the same name only gets the first one's result. `work` must not
/// end the transaction, nor leave it idle for a minute. If the future is dropped before it commits,
/// nothing is written.
///
/// # Errors
///
/// An error of `work` rolls its writes back, and [`Recovery::retry`](crate::Recovery::retry) can try again.
/// If a commit gets no answer, this reads the receipt, and
/// gives [`OutcomeUnknown`] if it cannot within 15 s.
pub async fn once<T>(
    pool: &PgPool,
    cx: &ToolContext,
    name: &str,
    work: impl AsyncFnOnce(&mut PgConnection) -> Result<T, BoxError>,
) -> Result<T, BoxError>
where
    T: Serialize + DeserializeOwned,
{
    let receipt = Receipt::new(cx.idempotency_key(), name);
    let mut tx = match receipt.reserve_or_make_table(pool).await? {
        Reserved::New(tx) => tx,
        Reserved::Done(result) => return read(result),
    };
    let result = work(&mut tx).await?;
    let json = stored::write(&result);
    let json = json.map_err(|why| format!("the result cannot be stored in a receipt: {why}"))?;
    receipt.fill(&mut tx, json).await?;
    let Err(unanswered) = tx.commit().await else {
        return Ok(result);
    };
    drop(result);
    match tokio::time::timeout(LOOK_FOR, receipt.look_for(pool)).await {
        Ok(Reserved::Done(result)) => read(result),
        Ok(Reserved::New(_)) => Err(unanswered.into()),
        Err(_) => Err(OutcomeUnknown::new(unanswered).into()),
    }
}

/// Removes the receipts of [`once`] that are at least this old, and gives how many. A call whose
/// receipt is gone would write again, so keep them for longer than any run can still be retried.
pub async fn prune_receipts(pool: &PgPool, age: Duration) -> Result<u64, sqlx::Error> {
    let sql = "DELETE FROM agent_core.receipts_v1 WHERE id = ANY (ARRAY( \
        SELECT id FROM agent_core.receipts_v1 WHERE made_at <= now() - $1 * interval '1 second' \
        LIMIT 1000))";
    // The age is capped, since Postgres has no dates before 4713 BC.
    let seconds = age.as_secs_f64().min(1e11);
    let mut removed = 0;
    loop {
        let mut tx = pool.begin().await?;
        let some = sqlx::query(sql).bind(seconds).persistent(false);
        match some.execute(&mut *tx).await.map(|it| it.rows_affected()) {
            Err(error) if !is_missing(&error) => return Err(error),
            Ok(0) | Err(_) => return Ok(removed),
            Ok(some) => removed += some,
        }
        tx.commit().await?;
    }
}

/// Reads the result in a receipt. The call's writes were made, so a failure is `OutcomeUnknown`: an
/// ordinary error would let the model make the call again as a new one.
fn read<T: DeserializeOwned>(result: Option<String>) -> Result<T, BoxError> {
    let json = result.ok_or_else(|| "its work ended the transaction".to_owned());
    json.and_then(|json| stored::read(&json)).map_err(|why| {
        OutcomeUnknown::new(format!(
            "the call has a receipt with no usable result: {why}"
        ))
        .into()
    })
}

struct Receipt {
    /// The idempotency key and the name as JSON. The SHA-256 of this text is the id of the
    /// receipt's row.
    id: String,
    idempotency_key: String,
    name: String,
}

enum Reserved {
    /// There was no receipt, and any other attempt now waits for this transaction.
    New(Transaction<'static, Postgres>),
    Done(Option<String>),
}

impl Receipt {
    fn new(idempotency_key: String, name: &str) -> Self {
        // These two columns are only for people to read, and text in Postgres cannot have NUL.
        let readable = |text: &str| text.replace('\0', "\u{fffd}");
        Self {
            id: serde_json::json!([idempotency_key, name]).to_string(),
            idempotency_key: readable(&idempotency_key),
            name: readable(name),
        }
    }

    /// Begins a transaction and inserts an empty receipt, or reads the receipt that exists. If
    /// another attempt is still at work, the insert waits until that attempt has committed or
    /// rolled back.
    async fn reserve(&self, pool: &PgPool) -> sqlx::Result<Reserved> {
        let mut tx = pool.begin().await?;
        sqlx::raw_sql(SETTINGS).execute(&mut *tx).await?;
        let sql = "INSERT INTO agent_core.receipts_v1 (id, idempotency_key, name) \
            VALUES (sha256($1), $2, $3) ON CONFLICT DO NOTHING";
        let insert = sqlx::query(sql).bind(self.id.as_bytes()).persistent(false);
        let insert = insert.bind(&self.idempotency_key).bind(&self.name);
        if insert.execute(&mut *tx).await?.rows_affected() == 1 {
            return Ok(Reserved::New(tx));
        }
        let sql = "SELECT result FROM agent_core.receipts_v1 WHERE id = sha256($1)";
        let select = sqlx::query_scalar(sql).bind(self.id.as_bytes());
        Ok(Reserved::Done(
            select.persistent(false).fetch_one(&mut *tx).await?,
        ))
    }

    async fn reserve_or_make_table(&self, pool: &PgPool) -> sqlx::Result<Reserved> {
        match self.reserve(pool).await {
            Err(error) if is_missing(&error) => {}
            reserved => return reserved,
        }
        let mut tx = (pool.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED")).await?;
        create(&mut tx, &[RECEIPTS]).await?;
        tx.commit().await?;
        self.reserve(pool).await
    }

    async fn look_for(&self, pool: &PgPool) -> Reserved {
        loop {
            match self.reserve(pool).await {
                Ok(reserved) => return reserved,
                Err(_) => tokio::time::sleep(LOOK_AGAIN).await,
            }
        }
    }

    /// Stores the result in the receipt. This also fails if `work` has ignored a failed statement,
    /// after which a commit would silently roll back.
    async fn fill(&self, tx: &mut PgConnection, result: String) -> Result<(), BoxError> {
        let sql = "UPDATE agent_core.receipts_v1 SET result = $2 WHERE id = sha256($1)";
        let update = sqlx::query(sql).bind(self.id.as_bytes()).bind(result);
        match update.persistent(false).execute(tx).await?.rows_affected() {
            0 => Err(OutcomeUnknown::new("the work of `once` has ended its transaction").into()),
            _ => Ok(()),
        }
    }
}
