//! Routes support tickets to teams, and shows what happens when things fail.
//!
//!     cargo run -p examples
//!     cargo run -p examples -- --base-url http://127.0.0.1:18080/v1 --model smollm2 \
//!         "My card was charged twice."

use std::process::ExitCode;

use agent_core::prelude::*;
use examples::{Arguments, exit_code, input_lines, printable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
struct Ticket {
    text: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Team {
    Billing,
    Shipping,
    Technical,
}

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    team: Team,
    urgent: bool,
}

#[derive(Serialize)]
struct Order {
    id: u64,
    status: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("the order database timed out")]
struct DbError;

/// A stand-in for a database whose first answer to every query is a time-out.
fn query_order(id: u64, attempt: u32) -> Result<Order, DbError> {
    if attempt == 1 {
        Err(DbError)
    } else {
        Ok(Order {
            id,
            status: "held at the depot",
        })
    }
}

fn triage_agent(model: impl Model) -> Agent<Ticket, Verdict> {
    agent! {
        "triage": Ticket -> Verdict;
        model model;
        prompt "Route each support ticket to a team.";
        budget Budget::new().turns(8).time(Duration::from_secs(120));

        /// Look up an order that the ticket mentions.
        #[repeatable]
        tool find_order(
            /// The number on the receipt.
            id: u64,
            #[context] cx: &ToolContext,
        ) -> Result<Order, DbError> {
            query_order(id, cx.attempt())
        }

        on_tool_error(find_order) |failure| {
            println!("  on_tool_error: {failure}");
            Recovery::retry(2)
        }
        on_tool_use |used| println!(
            "  on_tool_use:   {} -> {}", used.tool(), printable(used.content())
        );
    }
}

/// What an operator adds later, to an agent that is already frozen.
fn operations() -> Listeners {
    listeners! {
        #[name("the audit log")]
        on_error |_| Err("disk full (this listener is broken on purpose)".into());
        on_error |e| println!("  on_error:      paging for {} in turn {}", e.stage(), e.turn());
    }
}

fn script() -> (ScriptedModel, Vec<String>) {
    let out_of_credit =
        ModelError::new(ModelErrorKind::Quota, "You have no credit left.").with_status(429);
    let model = ScriptedModel::new()
        .say_json(json!({"team": "billing", "urgent": true}))
        .call("find_order", json!({"id": 1042}))
        .say_json(json!({"team": "shipping", "urgent": false}))
        .fail(out_of_credit);
    let tickets = [
        "My card was charged twice.",
        "Where is order 1042?",
        "The app crashes on start.",
    ];
    (model, tickets.map(String::from).into())
}

/// Returns whether the ticket was routed.
async fn route(triage: &Agent<Ticket, Verdict>, text: String) -> bool {
    println!("\nticket: {}", printable(&text));
    let result = triage.run(Ticket { text }).await;
    match &result {
        Ok(Verdict { team, urgent }) => {
            println!(
                "  verdict:       {team:?}, {}urgent",
                if *urgent { "" } else { "not " }
            )
        }
        Err(error) => println!("  caller got:    {error:#}"),
    }
    result.is_ok()
}

async fn run() -> Result<(), BoxError> {
    let arguments = Arguments::parse()?;
    let Some(model) = arguments.model()? else {
        if !arguments.words.is_empty() {
            return Err(
                "your own tickets need a real model: add --base-url URL --model NAME".into(),
            );
        }
        println!(
            "Using a scripted model. For a real one, add: -- --base-url URL --model NAME [TICKET…]"
        );
        let (model, tickets) = script();
        let triage = triage_agent(model);
        triage.attach(operations());
        for ticket in tickets {
            route(&triage, ticket).await;
        }
        return Ok(());
    };

    let triage = triage_agent(model);
    triage.attach(operations());
    let mut failures = 0;
    if arguments.words.is_empty() {
        eprintln!("Reading tickets from standard input, one a line.");
        let mut lines = input_lines();
        while let Some(line) = lines.recv().await.transpose()? {
            let ticket = line.trim_start_matches('\u{feff}').trim();
            failures += u32::from(!ticket.is_empty() && !route(&triage, ticket.to_owned()).await);
        }
    }
    for ticket in arguments.words {
        failures += u32::from(!route(&triage, ticket).await);
    }
    if failures == 0 {
        Ok(())
    } else {
        Err(format!("tickets not routed: {failures}").into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
