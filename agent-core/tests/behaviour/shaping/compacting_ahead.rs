use agent_core::prelude::*;

use super::texts;
use crate::support::*;

fn counted(text: &str, tokens: u64) -> Reply {
    Reply::text(text).usage(Usage::new(tokens, 0))
}

fn compactions(events: &[Event]) -> Vec<agent_core::Value> {
    events
        .iter()
        .filter(|event| event.kind() == EventKind::Compaction)
        .map(payload)
        .collect()
}

#[tokio::test]
async fn the_last_count_and_what_came_since_decide_even_in_a_resumed_session() {
    let model = script()
        .reply(counted("one", 500))
        .reply(counted("two", 998))
        .say("three");
    let agent: Chat = agent! { model model.clone(); compaction Compaction::trim().above(1_000) };
    let (mut session, mut events) = (agent.session(), agent.events());
    session.run("a").await.unwrap();
    session.run("b").await.unwrap();
    assert!(compactions(&waiting(&mut events)).is_empty());

    let mut session = agent.resume(session.save()).unwrap();
    session.run("eleven long").await.unwrap();
    assert_eq!(
        texts(&session.messages()),
        ["b", "two", "eleven long", "three"]
    );
    assert_eq!(model.request_count(), 3);
    let [event] = &compactions(&waiting(&mut events))[..] else {
        panic!("one compaction is enough")
    };
    assert_eq!(
        (&event["ahead"], &event["error"]["kind"]),
        (&json!(true), &json!("context_overflow"))
    );
    assert_eq!(
        event["error"]["message"],
        "about 1001 tokens, over `Compaction::above` (1000)"
    );
}

#[tokio::test]
async fn a_history_that_no_model_has_counted_is_estimated_and_shrunk_until_it_fits() {
    let model = script().say("done");
    let agent: Chat = agent! { model model.clone(); compaction Compaction::trim().above(1_000) };
    let exchange = [Message::user("x".repeat(1_000)), Message::assistant("ok")];
    let history: Vec<_> = exchange.iter().cycle().take(80).cloned().collect();
    agent.run("go").history(history).await.unwrap();
    let sent = texts(&model.requests()[0].messages).concat().len();
    assert!((1_000..4_000).contains(&sent), "{sent}");
}

#[tokio::test]
async fn the_tokens_of_a_member_that_failed_do_not_count_towards_the_size() {
    let cut_off = model_error(ModelErrorKind::Truncated).with_usage(Usage::new(600, 0));
    let model = script()
        .fail(cut_off)
        .repeat()
        .or(script().reply(counted("ok", 600)).repeat());
    let agent: Chat = agent! { model model; compaction Compaction::trim().above(1_000) };
    let mut session = agent.session();
    session.run("a").await.unwrap();
    session.run("b").await.unwrap();
    assert_eq!(session.messages().len(), 4);
}

#[tokio::test]
async fn p10_the_history_stays_whole_if_the_request_then_fails() {
    let model = script()
        .reply(counted("one", 5_000))
        .fail(model_error(ModelErrorKind::Quota));
    let agent: Chat = agent! { model model.clone(); compaction Compaction::trim().above(1_000) };
    let mut session = agent.session();
    session.run("a").await.unwrap();
    session.run("b").await.unwrap_err();
    assert_eq!(texts(&model.requests()[1].messages), ["b"]);
    assert_eq!(texts(&session.messages()), ["a", "one"]);
}

#[tokio::test]
async fn a_request_that_cannot_shrink_is_sent_unless_the_compaction_is_none() {
    let model = script().say("done");
    let run = |compaction: Compaction| {
        let agent: Chat = agent! { model model.clone(); compaction compaction.above(1) };
        agent.run("a long input")
    };
    assert_has(
        run(Compaction::none()).await.unwrap_err(),
        "the model was not called: context overflow: about 4 tokens",
    );
    assert_eq!(run(Compaction::trim()).await.unwrap(), "done");
}
