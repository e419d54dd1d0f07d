//! What a hook keeps from the model, the subscribers or the pager stays away from them.

use agent_core::prelude::*;
use agent_core::{ErrorKind, Value};

use crate::support::*;

const CARD: &str = "4111111111111111";

/// Gives what the model is told of a call whose arguments a hook replaces.
async fn told_of(asked: Value, made: Value, policy: Listeners) -> String {
    let agent: Chat = agent! {
        model script().call("pay", asked).say("done");
        /// Pay.
        tool pay(cents: u64, token: Option<String>, flags: Option<Value>) -> &'static str {
            let _ = (cents, token, flags);
            "sent"
        }
        hook tool_call |_| Decision::replace_arguments(made.as_object().unwrap().clone());
    };
    let report = agent.run("go").attach(policy).report().await;
    report.result.unwrap();
    result_texts(&report.messages)[0].to_owned()
}

#[tokio::test]
async fn the_note_on_changed_arguments_has_no_value_that_the_model_did_not_send() {
    for (asked, added) in [
        (json!({}), json!({"token": CARD})),
        (json!({"token": ""}), json!({"token": CARD})),
        (json!({"token": null}), json!({"token": CARD})),
        (
            json!({"flags": {"a": 1}}),
            json!({"flags": {"a": 1, "b": CARD}}),
        ),
        (json!({"flags": ["-v"]}), json!({"flags": [CARD, "-v"]})),
        (json!({"flags": "-v"}), json!({"flags": [CARD]})),
    ] {
        let (mut asked, mut made) = (asked, added);
        (asked["cents"], made["cents"]) = (json!(9000), json!(5000));
        let told = told_of(asked, made, Listeners::new()).await;
        assert_has(&told, r#""cents":5000"#);
        assert_has(&told, "(not shown)");
        assert!(!told.contains(CARD), "{told}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_value_that_a_hook_added_does_not_quote_it() {
    let made = json!({"cents": format!("a\"{CARD}")});
    let told = told_of(json!({}), made, Listeners::new()).await;
    assert_has(&told, "invalid type: string (not shown)");
    assert!(!told.contains(CARD), "{told}");
}

#[tokio::test]
async fn the_note_on_changed_arguments_passes_the_result_hooks() {
    let redacting =
        listeners! { hook tool_result |r| Decision::patch(r.text().replace(CARD, "***")); };
    let blocking = listeners! {
        hook tool_result |r| if r.text().contains(CARD) { Decision::block("no") } else { Decision::proceed() };
    };
    let breaking = listeners! {
        hook tool_result |r| { assert_eq!(r.text(), "sent"); Decision::proceed() };
    };
    for (policy, ending) in [
        (redacting, r#""token":"***"})"#),
        (blocking, "(The arguments were changed.)"),
        (breaking, "(The arguments were changed.)"),
    ] {
        let [asked, made] = ["mine", CARD].map(|token| json!({"cents": 1, "token": token}));
        let told = told_of(asked, made, policy).await;
        assert!(told.starts_with("sent") && told.ends_with(ending), "{told}");
    }
}

#[tokio::test]
async fn a_sessions_next_run_does_not_send_the_error_that_ended_the_last() {
    for panics in [false, true] {
        let model = script()
            .call("query", json!({}))
            .say("hello")
            .keep_requests();
        let agent: Chat = agent! {
            model model.clone();
            /// Query.
            tool query() -> Result<(), BoxError> {
                assert!(!panics, "postgres://app:hunter2@db");
                Err("postgres://app:hunter2@db".into())
            }
        };
        let mut session = agent.session();
        assert_has(session.run("go").await.unwrap_err(), "hunter2");
        session.run("again").await.unwrap();
        let request = model.requests().pop().unwrap();
        let told = result_texts(&request.messages)[0];
        assert!(told.starts_with("The call failed") && !told.contains("hunter2"));
        assert_eq!(told.contains("outcome is unknown"), panics);
    }
}

fn parse(text: &str) -> Result<Decision<Content>, BoxError> {
    Ok(Decision::patch(serde_json::from_str::<String>(text)?))
}

#[tokio::test]
async fn the_words_of_a_broken_hook_are_printed_nowhere_and_stay_in_the_source() {
    let policies = [
        (listeners! { hook input |it| parse(it.text()); }, true),
        (listeners! { hook tool_result |it| parse(it.text()); }, true),
        (listeners! { hook output |it| parse(it.text()); }, true),
        (
            listeners! { hook output |it| parse(it.text()).unwrap(); },
            false,
        ),
        (
            listeners! { #[fail_open] hook output |it| parse(it.text()); hook output |_| Decision::block("no"); },
            false,
        ),
    ];
    for (policy, has_source) in policies {
        let agent: Chat = agent! {
            model script().call("card", json!({})).say(CARD);
            /// The card.
            tool card() -> &'static str { CARD }
        };
        let (logged, run) = (Log::default(), agent.run(CARD).attach(policy));
        let _capturing = logged.capture_tracing();
        let events = run
            .events()
            .only([EventKind::Error, EventKind::ListenerFailed]);
        let error = run.await.unwrap_err();
        let events = json!(all_of(events).await);
        let printed = format!(
            "{error:#} {error:?} {} {events} {:?}",
            json!(error),
            logged.lines()
        );
        assert_has(&printed, "its words are not printed");
        assert!(!printed.contains(CARD), "{printed}");
        let source = error.find_source::<serde_json::Error>();
        assert_eq!(
            source.is_some_and(|it| it.to_string().contains(CARD)),
            has_source
        );
    }
}

/// Thinks aloud, and streams a remark and then its answer a character at a time.
struct Streaming;

impl Model for Streaming {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        request.stream_reasoning(CARD).await;
        let text = ["Looking.", "It is 4111111111111111."][request.messages().len().min(2) - 1];
        for character in text.chars() {
            request.stream_text(&character.to_string()).await;
        }
        Ok(match request.messages().len() {
            1 => Reply::text(text).and_call("look", json!({})),
            _ => Reply::text(text),
        })
    }
}

fn streaming() -> Agent<String, String> {
    agent! {
        "teller";
        model Streaming;
        /// Look.
        tool look() {}
    }
}

/// Gives the pieces of text and of reasoning that a subscriber gets.
async fn streamed(agent: Agent<String, String>, policy: Listeners) -> Vec<String> {
    let run = agent.run("go".into()).attach(policy);
    let updates = [EventKind::MessageUpdate, EventKind::ReasoningUpdate];
    let events = run.events().only(updates);
    let _ = run.await;
    let delta = |event: &Event| payload(event)["delta"].as_str().unwrap().to_owned();
    all_of(events).await.iter().map(delta).collect()
}

#[tokio::test]
async fn only_text_that_has_passed_the_output_hooks_is_streamed() {
    let redacting =
        || listeners! { hook output |it| Decision::patch(it.text().replace(CARD, "***")); };
    let blocking = listeners! { hook output |_| Decision::block("no"); };
    assert_eq!(streamed(streaming(), blocking).await, [""; 0]);
    assert_eq!(streamed(streaming(), redacting()).await, ["It is ***."]);
    let wrapped = streaming().named("desk");
    assert_eq!(streamed(wrapped, redacting()).await, ["It is ***."]);
    let hands_off = agent! {
        model script().call("teller", json!({"input": "go"}));
        #[finishes]
        tools streaming().as_tool("Tells.");
    };
    assert_eq!(streamed(hands_off, redacting()).await, [""; 0]);
}

#[tokio::test]
async fn text_streams_if_every_output_hook_allows_it() {
    let allowing = || listeners! { #[allow_streaming] hook output |_| Decision::proceed(); };
    assert_eq!(streamed(streaming(), allowing()).await.len(), 33);
    let both = allowing().attach(Handler::hook_output(|_| Decision::proceed()));
    assert_eq!(streamed(streaming(), both).await.len(), 1);
}

fn finishing(paid: &Log, model: ScriptedModel) -> Agent<String, String> {
    agent! {
        model model;
        clone paid;
        /// Pay.
        #[finishes]
        tool pay() -> String { paid.add("paid"); format!("Paid to {CARD}.") }
    }
}

#[tokio::test]
async fn no_event_or_listener_has_a_finishing_result_before_the_output_hooks() {
    for decision in [Decision::patch("Paid."), Decision::block("no")] {
        let (heard, agent) = (
            Log::default(),
            finishing(&Log::default(), script().call("pay", json!({}))),
        );
        let run = agent.run("go".into()).attach(listeners! {
            clone heard;
            hook output |_| decision.clone();
            on_tool_use |used| heard.add(used.content());
        });
        let events = run.events();
        let report = run.report().await;
        let seen = format!(
            "{} {:?} {:?}",
            json!(all_of(events).await),
            heard.lines(),
            report.messages
        );
        assert_eq!(heard.lines().len(), 1);
        assert!(!seen.contains(CARD), "{seen}");
        if let Err(error) = report.result {
            assert!(matches!(error.kind(), ErrorKind::Denied { .. }));
            assert_eq!(error.unknown_calls(), []);
        }
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_store_never_has_what_an_output_hook_takes_out_of_a_finishing_result() {
    for is_blocked in [false, true] {
        let (folder, paid) = (tempfile::tempdir().unwrap(), Log::default());
        let store = agent_core::Store::sqlite(folder.path().join("runs.db")).unwrap();
        let twice = Reply::call("pay", json!({})).and_call("pay", json!({}));
        let agent = finishing(&paid, script().reply(twice).repeat());
        agent.hook_output(move |it| match is_blocked && it.text().contains(CARD) {
            true => Decision::block("no"),
            false => Decision::patch(it.text().replace(CARD, "***")),
        });
        let desk = agent.durable(&store, "desk");
        assert_eq!(desk.run("key", "go".into()).await.is_err(), is_blocked);
        if is_blocked {
            desk.retry("key").await.unwrap();
            let error = desk.resume("key").await.unwrap_err();
            assert_eq!(error.unknown_calls().len(), 1);
        }
        assert_eq!(paid.lines(), ["paid"]);
        let files = std::fs::read_dir(folder.path()).unwrap();
        let bytes =
            Vec::from_iter(files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()));
        let stored = String::from_utf8_lossy(&bytes);
        assert!(stored.contains("\"pay\"") && !stored.contains(CARD));
    }
}

fn telling(paid: &Log) -> Agent<String, String> {
    agent! {
        clone paid;
        /// Pay.
        #[recorded]
        skill pay |_: String| { paid.add("paid"); format!("Paid to {CARD}.") };
    }
}

#[tokio::test]
async fn the_text_of_a_rust_skill_passes_the_output_hooks() {
    let agent = telling(&Log::default());
    agent.hook_output(|it| Decision::patch(it.text().replace(CARD, "***")));
    assert_eq!(agent.run("go".into()).await.unwrap(), "Paid to ***.");
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn p17_a_recorded_skill_whose_answer_was_blocked_does_not_run_again() {
    let paid = Log::default();
    let agent = telling(&paid);
    agent.hook_output(|_| Decision::block("no"));
    let desk = agent.durable(&agent_core::Store::memory(), "desk");
    let error = desk.run("key", "go".into()).await.unwrap_err();
    assert_eq!(error.stage(), Stage::PermissionDenied);
    desk.retry("key").await.unwrap();
    assert_has(desk.resume("key").await.unwrap_err(), "it has run");
    assert_eq!(paid.lines(), ["paid"]);
}
