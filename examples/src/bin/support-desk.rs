//! One agent for every tenant and role, with a checked answer, a hand-off, an inbox and a bill.
//!
//!     cargo run -p examples --bin support-desk
//!
//! With `--base-url URL --model NAME`, a real model works the desk.

use std::process::ExitCode;

use agent_core::prelude::*;
use agent_core::{Check, Cost, Limiter, Price};
use examples::{Arguments, exit_code, printable};

#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Resolution {
    /// The order that this is about.
    order: u32,
    /// What to tell the customer.
    reply: String,
}

struct Customer {
    shop: &'static str,
    is_signed_in: bool,
}

const ORDERS: [u32; 2] = [1042, 1043];

fn script() -> ScriptedModel {
    let steps = [
        Reply::call("refund", json!({"order": 1042})).and_call("tracking", json!({"order": 1042})),
        Reply::text(r#"{"order": 7, "reply": "Refunded."}"#),
        Reply::text(r#"{"order": 1042, "reply": "Refunded. Keep the mug."}"#),
        Reply::call("refund", json!({"order": 1043})),
        Reply::call(
            "supervisor",
            json!({"input": "A guest wants 1043 refunded."}),
        ),
        Reply::text(r#"{"order": 1043, "reply": "Please sign in first."}"#),
    ];
    let billed = steps.map(|reply| reply.usage(Usage::new(800, 40)));
    billed
        .into_iter()
        .fold(ScriptedModel::new(), ScriptedModel::reply)
}

fn desk(model: AnyModel) -> Agent<&'static str, Resolution> {
    let key = Limiter::new().concurrent(8).requests_per_minute(6_000);
    let model = model.priced(Price::per_million(0.25, 2.0)).limited(&key);
    let supervisor = agent! {
        "supervisor": String -> Resolution;
        model model.clone();
        prompt "Only a customer who has signed in can have a refund. Say so kindly.";
    };
    agent! {
        "desk";
        model model;
        prompt |run| {
            let shop = run.context::<Customer>().map_or("us", |customer| customer.shop);
            format!("You answer support tickets for {shop}. Use the tools.")
        };
        budget Budget::new().cost(Cost::dollars(0.05));
        compaction Compaction::trim().above(3_000);

        /// Refund an order.
        #[sequential]
        tool refund(order: u32) -> String { format!("Order {order} is refunded.") }

        /// The carrier's whole log for an order.
        #[max_output(120)]
        #[repeatable]
        tool tracking(order: u32) -> String {
            format!("Order {order} was packed. {}Delivered.", "In transit. ".repeat(500))
        }

        #[finishes]
        tools supervisor.as_tool("Hand the ticket over if you lack a tool for it.");

        validate |resolution| match ORDERS.contains(&resolution.order) {
            true => Check::pass(),
            false => Check::fail(format!("there is no order {}", resolution.order)),
        };
        hook model_request |request| match request.context::<Customer>() {
            Some(Customer { is_signed_in: true, .. }) => Decision::proceed(),
            _ => Decision::patch(RequestPatch::new().tools(["tracking", "supervisor"])),
        };
        on_error |e| eprintln!("paging for {}: {e}", e.stage());
    }
}

async fn run() -> Result<(), BoxError> {
    let desk = desk(match Arguments::parse()?.model()? {
        Some(model) => AnyModel::new(model),
        None => {
            println!("Using a scripted model.");
            AnyModel::new(script())
        }
    });
    let stored = [
        Message::user("Hello?"),
        Message::assistant("How can I help?"),
    ];
    for (shop, is_signed_in, ticket) in [
        ("Acme", true, "Order 1042 came broken. Refund it."),
        ("Globex", false, "Refund order 1043."),
    ] {
        let run = desk.run(ticket).history(stored.clone());
        let run = run
            .context(Customer { shop, is_signed_in })
            .budget(Budget::new().turns(8));
        let inbox = run.inbox();
        if is_signed_in {
            // Any task can do this while the agent works.
            let _ = inbox.send("Must I send the mug back?");
        }
        let report = run.report().await;

        println!("{shop}:");
        for message in &report.new_messages {
            let mark = if message.is_synthetic() {
                "(library) "
            } else {
                ""
            };
            let calls = message
                .tool_calls()
                .iter()
                .map(|call| format!("[{}]", call.tool()));
            let line = format!("{mark}{}{}", message.content(), calls.collect::<String>());
            println!("  {}", printable(line.replace('\n', " ")));
        }
        println!(
            "  unread: {}, bill: {}",
            inbox.unread().len(),
            report.usage.cost.unwrap_or_default()
        );
        println!("  {:?}", report.result?);
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
