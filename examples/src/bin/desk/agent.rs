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

/// Stands in for a bank, which is given a call's idempotency key and an amount in cents.
pub fn print_payment(key: &str, cents: u64) {
    println!("The bank is asked for {cents} cents, under the key {key}.");
}

pub fn desk(
    model: impl Model,
    pay: impl Fn(&str, u64) + Send + Sync + 'static,
    store: &Store,
) -> Durable<String, String> {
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
            pay(&cx.idempotency_key(), cents);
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::SeqCst;

    use agent_core::Drill;

    use super::desk;
    use crate::scripted::Scripted;

    #[tokio::test]
    async fn no_fault_refunds_the_lamp_twice() {
        let messages = ["Where is order 42?", "Please refund order 42."];
        Drill::new(Arc::<AtomicU64>::default, |paid, store| {
            let paid = paid.clone();
            desk(
                Scripted,
                move |_, cents| _ = paid.fetch_add(cents, SeqCst),
                store,
            )
        })
        .check(|paid| assert!(paid.load(SeqCst) <= 12_900))
        .check_answer(|paid, _| assert_eq!(paid.load(SeqCst), 12_900))
        .run_session("chat", messages.map(str::to_owned))
        .await
        .assert_passed();
    }
}
