//! History across runs, saved and resumed.

use agent_core::prelude::*;
use agent_core::{ResumeError, Value};

use crate::support::*;

const SAMPLE: &str = include_str!("../samples/session-v1.json");

#[tokio::test]
async fn each_run_sees_the_history_and_turns_count_on_but_budgets_do_not() {
    let model = script().say("one").say("two");
    let mut chat = with_tools(model.clone(), Budget::new().turns(1), &Log::default())
        .session()
        .with_id("s-1");
    chat.run("first").await.unwrap();
    chat.run("second").await.unwrap();
    let error = chat.run("third").await.unwrap_err();
    assert_eq!(
        model.requests()[1].messages,
        [
            Message::user("first"),
            Message::assistant("one"),
            Message::user("second")
        ]
    );
    assert_eq!((error.session_id(), error.turn()), ("s-1", 3));
}

#[tokio::test(start_paused = true)]
async fn p10_a_run_that_fails_before_a_reply_leaves_the_history_as_it_was() {
    let model = script()
        .say("one")
        .fail(model_error(ModelErrorKind::Quota))
        .stall();
    let mut chat = with_tools(model, Budget::new(), &Log::default()).session();
    chat.run("first").await.unwrap();
    let before = chat.messages();
    assert_eq!(chat.run("fails").report().await.messages, before);
    tokio::time::timeout(secs(1), chat.run("dropped"))
        .await
        .unwrap_err();
    assert_eq!(chat.messages(), before);
}

#[tokio::test(start_paused = true)]
async fn p10_every_call_has_a_result_however_the_run_ended() {
    let calls = Reply::call("add", one_and_two())
        .and_call("nap", json!({"seconds": 99}))
        .and_call("add", one_and_two());
    for patience in [secs(1), secs(9)] {
        let budget = Budget::new().parallel_tools(1).time(secs(5));
        let agent = with_tools(
            script().reply(calls.clone()).say("fine"),
            budget,
            &Log::default(),
        );
        let mut chat = agent.session();
        assert!(!matches!(
            tokio::time::timeout(patience, chat.run("go")).await,
            Ok(Ok(_))
        ));
        let messages = chat.messages();
        let [done, abandoned, never] = result_texts(&messages)[..] else {
            panic!("{messages:?}")
        };
        assert_eq!(done, "3");
        assert_has(abandoned, "outcome is unknown");
        assert_has(never, "did not run");
        assert_eq!(
            agent
                .resume(chat.save())
                .unwrap()
                .run("go on")
                .await
                .unwrap(),
            "fine"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn two_runs_of_one_session_take_turns() {
    let mut chat = with_tools(
        script().say("one").say("two").latency(secs(1)),
        Budget::new(),
        &Log::default(),
    )
    .session();
    let (first, second) = tokio::join!(biased; chat.run("a"), chat.run("b"));
    assert_eq!(
        (first.unwrap(), second.unwrap(), chat.messages().len()),
        ("one".to_owned(), "two".to_owned(), 4)
    );
}

#[tokio::test]
async fn a_version_1_session_opens_whole_and_goes_on() {
    let agent = with_tools(
        script().call("add", one_and_two()),
        Budget::new(),
        &Log::default(),
    );
    let from_windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let mut chat = agent.resume(from_windows).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&chat.save()).unwrap(),
        serde_json::from_str::<Value>(SAMPLE).unwrap()
    );
    let error = chat.run("again").await.unwrap_err();
    assert_eq!((error.session_id(), error.turn()), ("ticket-88", 4));
    assert_eq!(chat.messages()[5].tool_calls()[0].id(), "call00002");
}

#[test]
fn a_newer_or_damaged_session_is_refused_with_the_reason() {
    let refusal = |saved: &[u8]| doomed().resume(saved).unwrap_err();
    let newer = r#"{"format": "agent-core session", "version": 99, "messages": "elsewhere"}"#;
    assert_eq!(refusal(newer.as_bytes()), ResumeError::NewerVersion(99));
    assert_has(refusal(&SAMPLE.as_bytes()[..200]), "damaged: EOF");
    assert_has(refusal(b"{}"), "missing field `format`");
    assert_has(refusal(b"\xff\xfe{\0"), "not UTF-8");
    assert_has(
        refusal(
            SAMPLE
                .replace("\"call_id\": \"call00001", "\"call_id\": \"x")
                .as_bytes(),
        ),
        "`x` follows no call",
    );
}
