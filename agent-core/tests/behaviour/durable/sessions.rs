//! Stored histories, which a store on Temporal does not keep.

use super::*;

on_every_store! {
    runs_of_a_session_share_a_history_and_take_turns,
}

async fn runs_of_a_session_share_a_history_and_take_turns(store: Store) {
    let model = script().call("pay", json!({})).say("first").say("second");
    let desk = agent! {
        "desk": String -> String;
        model model.clone();
        /// Pay.
        tool pay() -> u8 { 1 }
        hook tool_call |_| Decision::ask("money");
    }
    .durable(&store, "desk")
    .session_of(|_| "customer");
    let approval = asked(start(&desk).await);
    assert!(matches!(
        desk.run("later", "more".to_owned()).await,
        Ok(Progress::Queued)
    ));
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(desk.resume("later").await), "second");
    assert_eq!(desk.result("key").await.unwrap(), "first");
    let last = model.requests().pop().unwrap();
    let said: Vec<_> = last
        .messages
        .iter()
        .map(|message| message.content().text())
        .collect();
    assert_eq!(said, ["go", "", "1", "first", "more"]);
}
