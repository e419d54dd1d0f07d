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

fn desk(store: &Store, pool: &PgPool, replica: String) -> Durable<String, String> {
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
            if is_new {
                println!("{replica} pays {paid} cents, and dies before it has recorded that.");
                std::process::exit(1);
            }
            println!("{replica} takes the run over, and finds the receipt.");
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
    let desk = desk(&store, &pool, name.clone().unwrap_or_default());
    if name.is_some() {
        return Ok(desk.work().until(CancellationToken::new()).await?);
    }

    let table = "CREATE TABLE IF NOT EXISTS example_refunds (chat text, cents bigint)";
    sqlx::query(table).execute(&pool).await?;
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

    let count = sqlx::query_scalar("SELECT count(*) FROM example_refunds WHERE chat = $1");
    let refunds: i64 = count.bind(&chat).fetch_one(&pool).await?;
    println!("Refunds in the books: {refunds}");
    desk.erase_session(&chat).await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
