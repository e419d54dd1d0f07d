//! How a durable run knows its input, and its nested runs, again.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    items: Vec<u8>,
    tags: HashSet<u32>,
    weight: f64,
}

fn order(items: &[u8]) -> Order {
    Order {
        items: items.to_vec(),
        tags: (0..50).collect(),
        weight: 1.0,
    }
}

fn order_payer(log: &Log) -> Agent<Order, String> {
    agent! {
        "payer";
        model script().call("pay", json!({})).say("paid").by_turn();
        clone log;
        /// Pay.
        tool pay() { log.add("paid") }
        hook tool_call |_| Decision::ask("money");
    }
}

#[tokio::test(start_paused = true)]
async fn the_order_of_a_set_is_no_other_input_and_a_float_that_json_lacks_is_refused() {
    let desk = order_payer(&Log::default()).durable(&Store::memory(), "desk");
    for _ in 0..3 {
        desk.submit("key", order(&[1, 2])).await.unwrap();
    }
    let reordered = desk.submit("key", order(&[2, 1])).await.unwrap_err();
    assert_eq!(reordered.kind(), StoreErrorKind::Conflict);
    let weight = f64::NAN;
    assert_has(
        desk.submit(
            "nan",
            Order {
                weight,
                ..order(&[])
            },
        )
        .await
        .unwrap_err(),
        "NaN",
    );
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_input_has_changed_names_the_field() {
    let (store, log) = (Store::memory(), Log::default());
    let deployed = |items: &'static [u8]| {
        let first = agent! {
            "first": String -> Order;
            /// Make the order.
            #[repeatable]
            skill make |_| order(items);
        };
        first.then(order_payer(&log)).durable(&store, "desk")
    };
    let approval = asked(start(&deployed(&[1, 2])).await);
    store.approve(approval.id(), "ada").await.unwrap();
    let error = start(&deployed(&[2, 1])).await.unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("another input than it did, in `items`"),
        "{error}"
    );
    assert_eq!(done(start(&deployed(&[1, 2])).await), "paid");
    assert_eq!(log.lines(), ["paid"]);
}

/// Runs `each` for invoices 1 and 2, and after a wait for them in the other order.
async fn in_two_orders(
    each: impl Fn(u8) -> agent_core::Run<u8> + Clone + Send + Sync + 'static,
) -> Result<Progress<String>, AgentError> {
    let store = Store::memory();
    let deployed = |invoices: [u8; 2]| {
        let each = each.clone();
        let all = agent! {
            "all": String -> String;
            /// Pay each invoice.
            #[repeatable]
            skill pay async |text| {
                for invoice in invoices {
                    assert_eq!(each(invoice).await?, invoice);
                }
                Ok(text)
            };
        };
        all.then(asking(&Log::default())).durable(&store, "desk")
    };
    let Progress::Waiting(approvals) = start(&deployed([1, 2])).await? else {
        panic!("it does not wait")
    };
    store.approve(approvals[0].id(), "ada").await.unwrap();
    start(&deployed([2, 1])).await
}

#[tokio::test(start_paused = true)]
async fn p17_runs_of_a_rust_skill_are_found_by_an_input_that_serializes() {
    let log = Log::default();
    let one = agent! {
        "one": Order -> u8;
        clone log;
        /// Pay.
        #[recorded]
        skill pay |order| { log.add(order.items[0]); order.items[0] };
    };
    done(in_two_orders(move |invoice| one.run(order(&[invoice]))).await);
    assert_eq!(log.lines(), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn p17_runs_whose_input_does_not_serialize_are_found_by_a_key_and_refused_without() {
    struct Invoice(u8);
    let log = Log::default();
    let one = agent! {
        "one": Invoice -> u8;
        clone log;
        /// Pay.
        #[recorded]
        skill pay |invoice| { log.add(invoice.0); invoice.0 };
    };
    let keyed = one.clone();
    done(in_two_orders(move |invoice| keyed.run(Invoice(invoice)).key(invoice)).await);
    assert_eq!(log.lines(), ["1", "2"]);
    let refused = in_two_orders(move |invoice| one.run(Invoice(invoice))).await;
    assert_has(refused.unwrap_err(), ".key(id)");
}
