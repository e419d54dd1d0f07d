//! A refund that waits for a person, with no process running meanwhile. Run it, do what it prints,
//! and run it again. With `ORDERS=down` the order cannot be looked up, and the run fails.
//!
//!     cargo run -p examples --features sqlite --bin approval [-- STORE]

use std::process::ExitCode;

use agent_core::prelude::*;
use agent_core::{Durable, Progress, Store};
use examples::{Arguments, exit_code, printable};

fn scripted() -> AnyModel {
    let script = ScriptedModel::new()
        .call("find_order", json!({"order": 1042}))
        .call("refund", json!({"order": 1042, "cents": 2599}));
    let script = script.reply_with(|request| {
        let result = request.messages().last().map(Message::content);
        Ok(Reply::text(result.cloned().unwrap_or_default()))
    });
    AnyModel::new(script.by_turn())
}

/// Stands in for a bank, which pays once for each key that it is given.
fn pay(account: &str, key: &str, cents: u64) -> std::io::Result<()> {
    let paid = std::fs::read_to_string(account).unwrap_or_default();
    if !paid.lines().any(|line| line == key) {
        std::fs::write(account, format!("{paid}{key}\n"))?;
        println!("The bank pays {cents} cents.");
    }
    Ok(())
}

fn clerk(model: impl Model, account: String, store: &Store) -> Durable<String, String> {
    agent! {
        "clerk": String -> String;
        model model;

        /// Look up an order.
        #[repeatable]
        tool find_order(order: u64) -> Result<String, BoxError> {
            match std::env::var("ORDERS").as_deref() {
                Ok("down") => Err("the order database is down".into()),
                _ => Ok(format!("Order {order} cost 2599 cents.")),
            }
        }

        /// Pay an amount back to the customer.
        #[idempotent]
        tool refund(order: u64, cents: u64, #[context] cx: &ToolContext) -> Result<String, BoxError> {
            pay(&account, &cx.idempotency_key(), cents)?;
            Ok(format!("Refunded {cents} cents for order {order}."))
        }

        hook tool_call(refund) |_| Decision::ask("refunds need a person");
        on_error |error| println!("PAGE {}: {}", error.id(), printable(error));
    }
    .durable(store, "clerk")
}

async fn run() -> Result<(), BoxError> {
    let arguments = Arguments::parse()?;
    let file = arguments
        .words
        .first()
        .map_or("approval.db", String::as_str);
    let model = arguments.model()?.map_or_else(scripted, AnyModel::new);
    let clerk = clerk(model, format!("{file}.bank"), &Store::sqlite(file)?);

    let ticket = "Order 1042 arrived broken. Please refund my 25.99.".to_owned();
    let progress = clerk.run("ticket-88", ticket).await;
    let retry = |error: AgentError| {
        let stage = error.stage();
        format!("{stage}; to go on: agentctl store {file} retry clerk ticket-88")
    };
    match progress.map_err(retry)? {
        Progress::Done(answer) => println!("{}", printable(answer)),
        Progress::Waiting(approvals) => {
            for approval in approvals {
                println!(
                    "Waiting for approval: refund {}",
                    printable(approval.arguments())
                );
                println!(
                    "  agentctl store {file} approve {} --by YOUR_NAME",
                    approval.id()
                );
            }
        }
        other => println!("{other:?}"),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

#[cfg(test)]
mod tests {
    use agent_core::Drill;
    use tempfile::NamedTempFile;

    use super::*;

    fn payments(account: &NamedTempFile) -> usize {
        std::fs::read_to_string(account).unwrap().lines().count()
    }

    #[tokio::test]
    async fn no_fault_pays_twice() {
        let new_account = || NamedTempFile::new().unwrap();
        Drill::new(new_account, |account, store| {
            clerk(scripted(), account.path().display().to_string(), store)
        })
        .check(|account| assert!(payments(account) <= 1))
        .check_answer(|account, _| assert_eq!(payments(account), 1))
        .run("Order 1042 arrived broken.".to_owned())
        .await
        .assert_passed();
    }
}
