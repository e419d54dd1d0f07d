//! Two accounts, and an agent that moves money between them.

use agent_core::postgres;

use super::*;

pub(super) async fn open_accounts(database: &Database) {
    let tables = "CREATE TABLE accounts (name text PRIMARY KEY, cents bigint); \
        INSERT INTO accounts VALUES ('from', 1000000), ('to', 0); \
        CREATE TABLE transfers (what text)";
    execute(&database.url, tables).await;
}

/// Gives the new balance of the account that gets the cent.
pub(super) async fn move_a_cent(tx: &mut sqlx::PgConnection, what: &str) -> Result<i64, BoxError> {
    let debit = "UPDATE accounts SET cents = cents - 1 WHERE name = 'from'";
    sqlx::query(debit).execute(&mut *tx).await?;
    let note = sqlx::query("INSERT INTO transfers VALUES ($1)").bind(what);
    note.execute(&mut *tx).await?;
    let credit = "UPDATE accounts SET cents = cents + 1 WHERE name = 'to' RETURNING cents";
    Ok(sqlx::query_scalar(credit).fetch_one(tx).await?)
}

/// Makes three transfers, each named for the run's input and its turn.
pub(super) fn teller(pool: &PgPool) -> Agent<String, String> {
    let model = ScriptedModel::new().reply_with(|request| {
        let what = format!("{} {}", request.messages()[0].content(), request.turn());
        Ok(match request.turn() {
            ..=3 => Reply::call("transfer", json!({"what": what})),
            _ => Reply::text("done"),
        })
    });
    agent! {
        model model.repeat().latency(Duration::from_millis(20));
        clone pool;
        /// Transfer.
        #[idempotent]
        tool transfer(what: String, #[context] cx: &ToolContext) -> Result<i64, BoxError> {
            let balance = postgres::once(&pool, cx, "transfer", async |tx| {
                move_a_cent(tx, &what).await
            });
            let balance = balance.await?;
            // A kill here falls between the transfer and its record.
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(balance)
        }
        on_tool_error |_| Recovery::retry(6).backoff(Duration::from_millis(250));
    }
}

/// The sum is kept, and there are this many transfers, none of them twice.
pub(super) async fn assert_transfers(database: &Database, count: usize) {
    let sql = "SELECT (SELECT sum(cents)::bigint FROM accounts), \
        (SELECT cents FROM accounts WHERE name = 'to'), count(*), count(DISTINCT what) FROM transfers";
    let books = sqlx::query_as(sql).fetch_one(&database.pool(1).await).await;
    let (books, count): ((i64, i64, i64, i64), i64) = (books.unwrap(), count.try_into().unwrap());
    assert_eq!(books, (1_000_000, count, count, count));
}
