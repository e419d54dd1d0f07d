//! A support desk as two replicas on one Postgres. This process takes a customer's message and
//! follows it, as a web server would, and answers as the manager. The replica that makes the refund
//! dies just after it has, and the other finishes the run.
//!
//!     scripts/postgres start && eval "$(scripts/postgres env)"
//!     cargo run -p examples --features postgres --bin replicas

use std::process::{Child, Command, ExitCode};
use std::time::SystemTime;

use agent_core::prelude::*;
use agent_core::{Durable, Store, Submission, UpdateKind, postgres};
use examples::{exit_code, printable};
use sqlx::PgPool;

fn scripted() -> ScriptedModel {
    let script = ScriptedModel::new().call("refund", json!({"cents": 9000}));
    let script = script.reply_with(|request| {
        let result = request.messages().last().map(Message::content);
        let result = result.and_then(|result| result.text().lines().next());
        Ok(Reply::text(result.unwrap_or_default()))
    });
    script.by_turn()
}

const TABLE: &str = "CREATE TABLE IF NOT EXISTS example_refunds (chat text, cents bigint)";

async fn count_refunds(pool: &PgPool, chat: &str) -> sqlx::Result<i64> {
    let count = sqlx::query_scalar("SELECT count(*) FROM example_refunds WHERE chat = $1");
    count.bind(chat).fetch_one(pool).await
}

/// `after_refund` is told the amount, and whether this very attempt has paid it.
fn desk(
    store: &Store,
    pool: &PgPool,
    after_refund: impl Fn(i64, bool) + Send + Sync + 'static,
) -> Durable<String, String> {
    agent! {
        "desk": String -> String;
        model scripted();
        clone pool;

        /// Pay an amount back to the customer.
        #[idempotent]
        tool refund(cents: i64, #[context] cx: &ToolContext) -> Result<String, BoxError> {
            let mut is_new = false;
            let paid: i64 = postgres::once(&pool, cx, "refund", async |tx| {
                is_new = true;
                let sql = "INSERT INTO example_refunds VALUES ($1, $2) RETURNING cents";
                Ok(sqlx::query_scalar(sql).bind(cx.session_id()).bind(cents).fetch_one(tx).await?)
            })
            .await?;
            after_refund(paid, is_new);
            Ok(format!("We have paid back {paid} cents."))
        }

        hook tool_call(refund) |_| Decision::ask("refunds need a manager");
        on_error |error| eprintln!("PAGE {}: {}", error.id(), printable(error));
    }
    .durable(store, "example desk")
}

struct Replica(Child);

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn run() -> Result<(), BoxError> {
    let url = std::env::var("POSTGRES_URL").map_err(|_| "set POSTGRES_URL to a database's URL")?;
    let store = Store::postgres(&url).await?.lease(Duration::from_secs(2));
    let (pool, name) = (PgPool::connect(&url).await?, std::env::args().nth(1));
    let replica = name.clone().unwrap_or_default();
    let desk = desk(&store, &pool, move |paid, is_new| {
        if is_new {
            println!("{replica} pays {paid} cents, and dies before it has recorded that.");
            std::process::exit(1);
        }
        println!("{replica} takes the run over, and finds the receipt.");
    });
    if name.is_some() {
        return Ok(desk.work().until(CancellationToken::new()).await?);
    }

    sqlx::query(TABLE).execute(&pool).await?;
    let start = |name| Command::new(std::env::current_exe()?).arg(name).spawn();
    let _replicas = [Replica(start("Replica A")?), Replica(start("Replica B")?)];

    let chat = format!("chat-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
    let (key, message) = (format!("{chat}/1"), Submission::new().session(&chat));
    let text = "The lamp arrived broken.".to_owned();
    desk.submit_with(&key, text, message).await?;

    let mut updates = desk.follow(&key);
    while let Some(update) = updates.next().await {
        match update?.kind() {
            UpdateKind::Call { arguments, .. } => println!("The desk wants to refund {arguments}."),
            UpdateKind::Approval { id, .. } => {
                println!("The manager approves 7000 cents.");
                store
                    .approve_with(id, "ada", json!({"cents": 7000}))
                    .await?;
            }
            UpdateKind::Done { output, .. } => println!("The customer reads: {output}"),
            UpdateKind::Failed { error, .. } => return Err(printable(&error.message).into()),
            _ => {}
        }
    }

    let refunds = count_refunds(&pool, &chat).await?;
    println!("Refunds in the books: {refunds}");
    desk.erase_session(&chat).await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

#[cfg(test)]
mod tests {
    use agent_core::Drill;

    use super::*;

    #[tokio::test]
    #[ignore = "needs `scripts/postgres start`"]
    async fn no_fault_refunds_twice() {
        let url = std::env::var("POSTGRES_URL").unwrap();
        let books = PgPool::connect(&url).await.unwrap();
        sqlx::query(TABLE).execute(&books).await.unwrap();

        let new_chat = || format!("drill-{:?}", SystemTime::UNIX_EPOCH.elapsed().unwrap());
        Drill::new(new_chat, move |chat, store| {
            // A connection dies with the process that opened it, so each has a pool of its own.
            let (pool, chat) = (PgPool::connect_lazy(&url).unwrap(), chat.clone());
            desk(store, &pool, |_, _| {}).session_of(move |_| chat.clone())
        })
        .real_time()
        .check_async(async move |chat| assert!(count_refunds(&books, chat).await.unwrap() <= 1))
        .run("The lamp arrived broken.".to_owned())
        .await
        .assert_passed();
    }
}
