//! The messages that are sent to a run while a worker has it.

use agent_core::Content;

use super::*;

on_every_store! {
    a_message_reaches_the_next_request_and_only_a_blocked_one_stays_unread,
}

async fn a_message_reaches_the_next_request_and_only_a_blocked_one_stays_unread(store: Store) {
    let sender = payer(&Log::default()).durable(&store, "desk");
    let model = script().call("look", json!({})).call("pay", json!({}));
    let desk = agent! {
        "desk": String -> String;
        model model.clone().by_turn();
        /// Look it up, while the customer writes.
        tool look() -> &'static str {
            for text in ["hurry", "card 4111"] {
                sender.send("key", text).await.unwrap();
            }
            "found"
        }
        /// Pay.
        tool pay() {}
        hook tool_call(pay) |_| Decision::ask("it is money");
        hook input |input| match input.text().contains("4111") {
            true => Decision::block("it names a card"),
            false => Decision::proceed(),
        };
    }
    .durable(&store, "desk");
    asked(start(&desk).await);
    let request = model.requests().pop().unwrap();
    assert_eq!(request.messages.last(), Some(&Message::user("hurry")));

    desk.send("key", "later").await.unwrap();
    let unread = desk.status("key").await.unwrap().unread;
    assert_eq!(unread, ["card 4111".into(), "later".into()] as [Content; 2]);
}
