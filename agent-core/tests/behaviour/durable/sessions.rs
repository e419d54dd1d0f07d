//! Stored histories, which a store on Temporal does not keep.

use super::*;

on_every_store! {
    runs_of_a_session_share_a_history_and_take_turns,
    a_failed_run_can_be_retried_until_a_later_one_of_its_session_has_begun,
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

async fn a_failed_run_can_be_retried_until_a_later_one_of_its_session_has_begun(store: Store) {
    let down = || model_error(ModelErrorKind::BadRequest);
    let model = script()
        .say("one")
        .call("look", json!({}))
        .fail(down())
        .fail(down())
        .say("three");
    let desk = agent! {
        "desk": String -> String;
        model model.clone();
        /// Look.
        tool look() -> u8 { 2 }
    }
    .durable(&store, "desk")
    .session_of(|_| "customer");
    done(desk.run("earlier", "hello".to_owned()).await);
    start(&desk).await.unwrap_err();
    desk.submit("later", "more".to_owned()).await.unwrap();

    desk.retry("key").await.unwrap();
    start(&desk).await.unwrap_err();
    let requests = model.requests();
    assert_eq!(requests[3].messages, requests[2].messages);

    assert_eq!(done(desk.resume("later").await), "three");
    assert_has(
        desk.retry("key").await.unwrap_err(),
        "the later run \"later\" of its session has begun",
    );
}
