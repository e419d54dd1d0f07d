//! What a run that fails leaves in its session's history.

use super::*;

fn in_session(agent: Agent<String, String>, store: &Store) -> Desk {
    agent.durable(store, "desk").session_of(|_| "customer")
}

/// The texts of the history that the session's next run begins with.
async fn next_history(store: &Store) -> Vec<String> {
    let model = script().say("hi");
    let desk = in_session(agent! { model model.clone() }, store);
    done(desk.run("later", "more".to_owned()).await);
    let messages = model.requests().remove(0).messages;
    messages
        .iter()
        .map(|message| message.content().text().to_owned())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn p10_a_retry_that_fails_at_once_leaves_the_payment_in_the_history() {
    let store = Store::memory();
    let costly = Reply::text("done").usage(Usage::new(1_000, 0));
    let agent = agent! {
        model script().call("pay", json!({})).reply(costly).by_turn();
        budget Budget::new().tokens(100);
        /// Pay.
        tool pay() -> &'static str { "paid" }
    };
    let desk = in_session(agent, &store);
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::BudgetExceeded
    );
    desk.retry("key").await.unwrap();
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::BudgetExceeded
    );
    let history = next_history(&store).await;
    assert!(history.contains(&"paid".to_owned()), "{history:?}");
}

#[tokio::test(start_paused = true)]
async fn a_sent_message_is_unread_or_in_the_history_after_the_first_model_call_fails() {
    let store = Store::memory();
    let agent = agent! { model script().fail(model_error(ModelErrorKind::BadRequest)) };
    let desk = in_session(agent, &store);
    desk.submit("key", "go".to_owned()).await.unwrap();
    desk.send("key", "hurry").await.unwrap();
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::LlmCallFailed
    );

    let unread = desk.status("key").await.unwrap().unread;
    let mut kept = next_history(&store).await;
    kept.extend(unread.iter().map(|content| content.text().to_owned()));
    assert_eq!(
        kept.iter().filter(|text| *text == "hurry").count(),
        1,
        "{kept:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_history_that_was_compacted_for_a_small_fallback_is_whole_after_a_resume() {
    let store = Store::memory();
    let earlier = in_session(agent! { model script().say("one").repeat() }, &store);
    for input in ["1", "2"] {
        done(earlier.run(input, input.to_owned()).await);
    }
    let down = script().fail(model_error(ModelErrorKind::Quota)).repeat();
    let small = script().fail(model_error(ModelErrorKind::ContextOverflow));
    let small = small.call("pay", json!({})).say("sent");
    let agent = agent! {
        model down.or(small.clone());
        /// Pay.
        tool pay() -> &'static str { "paid" }
        hook tool_call |_| Decision::ask("it is money");
    };
    let desk = in_session(agent, &store);
    let approval = asked(start(&desk).await);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(desk.resume("key").await), "sent");
    assert!(!small.requests()[2].messages.contains(&Message::user("1")));

    let whole = ["1", "one", "2", "one", "go", "", "paid", "sent", "more"];
    assert_eq!(next_history(&store).await, whole);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_read_stays_in_the_history_when_a_retry_is_cancelled() {
    let store = Store::memory();
    let model = script().call("pay", json!({}));
    let agent = agent! {
        model model.fail(model_error(ModelErrorKind::Quota)).by_turn();
        /// Pay.
        tool pay() -> &'static str { "paid" }
        hook tool_call |_| Decision::ask("it is money");
    };
    let desk = in_session(agent, &store);
    let approval = asked(start(&desk).await);
    desk.send("key", "hurry").await.unwrap();
    store.approve(approval.id(), "ada").await.unwrap();
    start(&desk).await.unwrap_err();
    desk.retry("key").await.unwrap();
    desk.cancel("key").await.unwrap();
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(
        next_history(&store).await,
        ["go", "", "paid", "hurry", "more"]
    );
}
