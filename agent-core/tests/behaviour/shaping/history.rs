use agent_core::prelude::*;
use agent_core::{ErrorKind, HistoryError};

use super::texts;
use crate::support::*;

fn earlier() -> [Message; 2] {
    [Message::user("I am Ada."), Message::assistant("Hello.")]
}

/// The messages of a run that called a tool.
async fn with_a_call() -> Vec<Message> {
    let agent = with_tools(
        script().call("add", one_and_two()).say("3"),
        Budget::new(),
        &Log::default(),
    );
    agent.run("add").report().await.messages
}

#[tokio::test]
async fn a_history_from_a_database_goes_on_and_gives_only_the_new_messages_to_store() {
    let model = script().call("add", one_and_two()).say("3").repeat();
    let agent = with_tools(model.clone(), Budget::new(), &Log::default());
    let mut rows: Vec<String> = Vec::new();
    for agent in [agent.clone(), agent.within(Budget::new()).named("desk")] {
        let stored: Vec<Message> = rows
            .iter()
            .map(|row| serde_json::from_str(row).unwrap())
            .collect();
        let report = agent.run("add").history(stored.clone()).report().await;
        assert_eq!(texts(&report.new_messages), ["add", "", "3", "3"]);
        assert_eq!(
            report.messages,
            [stored, report.new_messages.clone()].concat()
        );
        rows.extend(
            report
                .new_messages
                .iter()
                .map(|message| json!(message).to_string()),
        );
    }
    let last = model.requests().pop().unwrap().messages;
    assert_ne!(last[1].tool_calls()[0].id(), last[5].tool_calls()[0].id());
}

#[tokio::test]
async fn a_run_that_got_no_reply_leaves_the_given_history_and_adds_nothing() {
    let report = doomed().run("go").history(earlier()).report().await;
    assert_eq!(
        (report.messages, report.new_messages),
        (earlier().to_vec(), vec![])
    );
}

#[tokio::test]
async fn p10_a_history_that_parts_a_call_from_its_result_is_refused_before_any_request() {
    let (messages, model) = (with_a_call().await, script());
    let agent: Chat = agent! { model model.clone() };
    let errors = observed(&agent);
    for (broken, words) in [
        (&messages[..2], "has no result"),
        (&messages[2..], "follows no call"),
    ] {
        let error = agent.run("go").history(broken).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::History(_)));
        assert_has(error, words);
        let mut session = agent.session();
        assert_has(session.set_messages(broken).unwrap_err(), words);
        assert!(session.messages().is_empty());
    }
    assert_eq!((model.request_count(), errors.lines().len()), (0, 2));
}

#[tokio::test]
async fn an_agent_made_of_several_refuses_a_history_and_an_inbox() {
    let model = script();
    let member = agent! { "m": String -> String; model model.clone() };
    let both = member.then(member.clone()).within(Budget::new());
    let steered = both.run("go".into());
    let inbox = steered.inbox();
    inbox.send("more").unwrap();
    for run in [both.run("go".into()).history(earlier()), steered] {
        let error = run.await.unwrap_err();
        assert!(matches!(
            error.kind(),
            ErrorKind::History(HistoryError::Composed)
        ));
    }
    assert_eq!(
        (inbox.unread(), model.request_count()),
        (vec!["more".into()], 0)
    );
}

#[tokio::test]
async fn a_session_is_edited_and_forked_without_touching_the_other() {
    let agent: Chat = agent! { model script().say("one").say("two").say("again").say("forked") };
    let mut session = agent.session();
    session.run("a").await.unwrap();
    let mut fork = session.fork();
    session.run("b").await.unwrap();
    session.set_messages(&session.messages()[..2]).unwrap();
    let report = session.run("c").report().await;
    fork.run("d").await.unwrap();

    assert_eq!(texts(&report.new_messages), ["c", "again"]);
    assert_eq!(
        texts(&agent.resume(session.save()).unwrap().messages()),
        ["a", "one", "c", "again"]
    );
    assert_eq!(texts(&fork.messages()), ["a", "one", "d", "forked"]);
    assert_ne!(fork.id(), session.id());
}

#[tokio::test]
async fn a_history_given_to_a_sessions_run_replaces_its_own_only_once_the_model_replies() {
    let model = script()
        .say("one")
        .fail(model_error(ModelErrorKind::Quota))
        .say("two")
        .say("three");
    let agent: Chat = agent! { model model };
    let mut session = agent.session();
    session.run("a").await.unwrap();
    session.run("b").history(earlier()).await.unwrap_err();
    assert_eq!(texts(&session.messages()), ["a", "one"]);
    session.run("c").history(earlier()).await.unwrap();
    session.run("d").await.unwrap();
    assert_eq!(
        texts(&session.messages()),
        ["I am Ada.", "Hello.", "c", "two", "d", "three"]
    );
}

#[tokio::test]
async fn new_messages_are_whole_after_compaction_and_a_summary_is_synthetic() {
    let overflow = || model_error(ModelErrorKind::ContextOverflow);
    let model = script()
        .call("dump", json!({}))
        .call("dump", json!({}))
        .fail(overflow())
        .fail(overflow())
        .say("done");
    let agent: Chat = agent! {
        model model;
        compaction Compaction::summarize_with(script().say("Short."));
        /// Dump.
        tool dump() -> String { "x".repeat(1_000) }
    };
    let long = [Message::user("long ".repeat(400)), Message::assistant("ok")];
    let report = agent.run("go").history(long).report().await;
    let dump = "x".repeat(1_000);
    assert_eq!(
        texts(&report.new_messages),
        ["go", "", &dump, "", &dump, "done"]
    );
    assert_has(result_texts(&report.messages)[0], "cut to fit");

    let stored: Message = serde_json::from_value(json!(report.messages[0])).unwrap();
    assert_eq!(stored.content(), "Summary of earlier turns: Short.");
    assert!(stored.is_synthetic() && !report.messages[1].is_synthetic());
}

#[tokio::test]
async fn a_tool_reads_the_history_before_its_call_and_can_hand_it_on() {
    let specialist_model = script().say("Ada.");
    let specialist: Chat = agent! { model specialist_model.clone() };
    let agent: Chat = agent! {
        model script().reply(Reply::call("hand_over", json!({})).and_call("log", json!({})));
        /// Hand over.
        #[finishes]
        tool hand_over(#[context] cx: &ToolContext) -> Result<String, AgentError> {
            specialist.run("Take over.").history(cx.messages()).await
        }
        /// Log.
        tool log(#[context] cx: &ToolContext) -> String { format!("{cx:?}") }
    };
    let report = agent.run("Who am I?").history(earlier()).report().await;
    assert_eq!(report.result.unwrap(), "Ada.");
    assert_eq!(
        texts(&specialist_model.requests()[0].messages),
        ["I am Ada.", "Hello.", "Who am I?", "Take over."]
    );
    assert!(!result_texts(&report.messages)[1].contains("Ada"));
}
