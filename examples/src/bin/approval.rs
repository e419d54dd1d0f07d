//! A refund that waits for a person, with no process running meanwhile. Run it, answer with the
//! command that it prints, and run it again.
//!
//!     cargo run -p examples --features sqlite --bin approval [-- STORE]

use std::process::ExitCode;

use agent_core::prelude::*;
use agent_core::{Progress, Store};
use examples::{Arguments, exit_code, printable};

fn scripted() -> AnyModel {
    println!("Using a scripted model.");
    let script = ScriptedModel::new().call("refund", json!({"order": 1042, "cents": 2599}));
    let script = script.reply_with(|request| {
        let result = request.messages().last().map(Message::content);
        Ok(Reply::text(result.cloned().unwrap_or_default()))
    });
    AnyModel::new(script.by_turn())
}

async fn run() -> Result<(), BoxError> {
    let arguments = Arguments::parse()?;
    let file = arguments
        .words
        .first()
        .map_or("approval.db", String::as_str);
    let model = arguments.model()?.map_or_else(scripted, AnyModel::new);
    let clerk = agent! {
        "clerk": String -> String;
        model model;

        /// Pay an amount back to the customer.
        tool refund(order: u64, cents: u64) -> String {
            println!("The bank pays {cents} cents.");
            format!("Refunded {cents} cents for order {order}.")
        }

        hook tool_call(refund) |_| Decision::ask("refunds need a person");
    }
    .durable(&Store::sqlite(file)?, "clerk");

    let ticket = "Order 1042 arrived broken. Please refund my 25.99.".to_owned();
    match clerk.run("ticket-88", ticket).await? {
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
            println!("Answer, and run this again.");
        }
        other => println!("{other:?}"),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
