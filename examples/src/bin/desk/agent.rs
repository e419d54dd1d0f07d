//! The desk's agent.

use agent_core::prelude::*;
use agent_core::{Durable, OutcomeUnknown, Store};
use examples::printable;

/// The bank never answers a refund for this order, so a person must settle that call.
const UNLUCKY_ORDER: u64 = 13;

#[derive(serde::Serialize)]
struct Order {
    id: u64,
    item: &'static str,
    paid_cents: u64,
    place: &'static str,
}

pub fn desk(model: impl Model, store: &Store) -> Durable<String, String> {
    agent! {
        "desk": String -> String;
        model model;
        prompt "You are a shop's support desk. Look an order up before you refund it. Be brief.";
        budget Budget::new().turns(8);

        /// Look an order up.
        #[repeatable]
        tool find_order(id: u64) -> Order {
            let (item, paid_cents) = if id % 2 == 0 { ("lamp", 12_900) } else { ("mug", 1_900) };
            Order { id, item, paid_cents, place: "the depot in Leeds" }
        }

        /// Pay money back for an order.
        tool refund(order: u64, cents: u64, #[context] cx: &ToolContext) -> Result<String, OutcomeUnknown> {
            println!("The bank is asked for {cents} cents, under the key {}.", cx.idempotency_key());
            match order {
                UNLUCKY_ORDER => Err(OutcomeUnknown::new("the bank has not answered")),
                _ => Ok(format!("We have paid back ${}.{:02}.", cents / 100, cents % 100)),
            }
        }

        /// Send the customer's parcels to another address.
        tool change_address(address: String) -> String {
            format!("Your parcels now go to {address}.")
        }

        hook tool_call(refund) |call| match call.arguments()["cents"].as_u64() {
            Some(..=5000) => Decision::proceed(),
            _ => Decision::ask("Refunds of over $50 need a manager."),
        };
        hook tool_call(change_address) |_| Decision::ask("Is this the right address?");
        on_error |error| eprintln!("PAGE {}: {}", error.id(), printable(error));
    }
    .durable(store, "desk")
}
