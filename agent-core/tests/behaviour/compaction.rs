//! Shrinking a history that overflows.

use agent_core::prelude::*;

use crate::support::*;

/// A model whose context holds `bytes`. It calls `read` for as long as the input asks, and writes
/// summaries.
fn small_model(bytes: usize) -> ScriptedModel {
    let respond = move |request: Request<'_>| {
        let messages = request.messages();
        if messages
            .iter()
            .map(|message| message.content().text().len())
            .sum::<usize>()
            > bytes
        {
            return Err(model_error(ModelErrorKind::ContextOverflow));
        }
        assert!(matches!(messages[0], Message::User(_)));
        assert_eq!(
            messages.iter().flat_map(Message::tool_calls).count(),
            results(messages).len()
        );
        Ok(
            match messages
                .last()
                .unwrap()
                .content()
                .text()
                .strip_prefix("read ")
            {
                _ if request.system().starts_with("Summarize") => {
                    Reply::text("they chatted").usage(Usage::new(0, 7))
                }
                Some(bytes) => {
                    Reply::call("read", json!({"bytes": bytes.parse::<usize>().unwrap()}))
                }
                None => Reply::text("ok"),
            },
        )
    };
    script().reply_with(respond).repeat()
}

fn reader(model: impl Model, compaction: Compaction) -> Agent<String, String> {
    agent! {
        model model;
        prompt "Read.";
        compaction compaction;
        /// Read a file.
        tool read(bytes: usize) -> String { "€".repeat(bytes / 3) }
    }
}

/// A session of four inputs of 200 bytes, `a…` to `d…`.
async fn four_turns(agent: &Agent<String, String>) -> Session<String, String> {
    let mut chat = agent.session();
    for letter in ["a", "b", "c", "d"] {
        chat.run(letter.repeat(200)).await.unwrap();
    }
    chat
}

fn initials(messages: &[Message]) -> String {
    messages
        .iter()
        .filter_map(|message| message.content().text().chars().next())
        .collect()
}

#[tokio::test]
async fn p3_old_tool_results_are_cut_before_any_turn_goes() {
    let agent = reader(small_model(1000), Compaction::trim());
    let (seen, mut events, mut chat) = (
        observed(&agent),
        agent.events().only([EventKind::Compaction]),
        agent.session(),
    );
    chat.run("read 900".to_owned()).await.unwrap();
    chat.run("read 600".to_owned()).await.unwrap();
    let messages = chat.messages();
    assert_eq!(
        (
            messages.len(),
            seen.lines().len(),
            waiting(&mut events).len()
        ),
        (8, 0, 1)
    );
    assert_has(result_texts(&messages)[0], "cut to fit");
    assert_eq!(result_texts(&messages)[1].len(), 600);
}

#[tokio::test]
async fn then_the_oldest_whole_turns_go_and_the_prompt_and_input_stay() {
    let model = small_model(1000);
    let mut chat = four_turns(&reader(model.clone(), Compaction::trim())).await;
    chat.run("e".repeat(200)).await.unwrap();
    assert_eq!(
        (
            initials(&chat.messages()),
            &*model.requests().pop().unwrap().system
        ),
        ("codoeo".to_owned(), "Read.")
    );
}

#[tokio::test]
async fn one_huge_result_is_cut_without_costing_the_earlier_turns() {
    let model = small_model(3000);
    let mut chat = four_turns(&reader(model.clone(), Compaction::trim())).await;
    chat.run("read 3000000".to_owned()).await.unwrap();
    assert_eq!(initials(&chat.messages()), "aobocodor€o");
    assert!(model.request_count() < 16);
}

#[tokio::test]
async fn a_long_run_loses_its_own_early_turns_but_not_its_input_or_latest() {
    let overflow = model_error(ModelErrorKind::ContextOverflow);
    let adds = (1..=4).fold(script(), |model, a| {
        model.call("add", json!({"a": a, "b": 0}))
    });
    let model = adds.fail(overflow.clone()).fail(overflow).say("ok");
    let messages = with_tools(model, Budget::new(), &Log::default())
        .run("go")
        .report()
        .await
        .messages;
    assert_eq!(
        (initials(&messages), messages.len()),
        ("gY4o".to_owned(), 5)
    );
    assert_has(messages[1].content(), r#"add {"a":3,"b":0} succeeded: 3"#);
}

#[tokio::test]
async fn a_summary_stands_in_for_the_turns_and_passes_hooks_and_the_budget() {
    let (agent, prompts) = (
        reader(small_model(1000), Compaction::summarize()),
        Log::default(),
    );
    let mut chat = four_turns(&agent).await;
    agent.attach(listeners! {
        clone prompts;
        hook model_request |r| { prompts.add(&r.prompt()[..4]); Decision::proceed() }
    });
    let report = chat.run("e".repeat(200)).report().await;
    assert_eq!(
        (initials(&report.messages), report.usage.output_tokens),
        ("Scodoeo".to_owned(), 7)
    );
    assert_eq!(prompts.lines(), ["Read", "Summ", "Read"]);
}

#[tokio::test]
async fn a_failed_summary_is_kept_and_the_turns_are_dropped() {
    let summarizer = script().fail(model_error(ModelErrorKind::Quota));
    let mut chat = four_turns(&reader(
        small_model(1000),
        Compaction::summarize_with(summarizer),
    ))
    .await;
    let report = chat.run("e".repeat(200)).report().await;
    assert_eq!(
        (initials(&report.messages), report.suppressed[0].who()),
        ("codoeo".to_owned(), "the summary")
    );
}

#[tokio::test]
async fn when_nothing_more_can_go_there_is_one_error_and_the_history_is_whole() {
    for compaction in [
        Compaction::trim(),
        Compaction::summarize(),
        Compaction::none(),
    ] {
        let agent = reader(small_model(1000), compaction);
        let (seen, mut chat) = (observed(&agent), four_turns(&agent).await);
        assert_has(
            chat.run("e".repeat(2000)).await.unwrap_err(),
            "context overflow",
        );
        assert_eq!(
            (seen.lines(), initials(&chat.messages())),
            (vec!["llm_call_failed".to_owned()], "aobocodo".to_owned())
        );
    }
}

#[tokio::test]
async fn a_custom_compaction_is_used_if_it_keeps_the_rules() {
    type Shrink = fn(Vec<Message>, usize) -> Vec<Message>;
    let cases: [(Shrink, &str); 4] = [
        (|mut messages, input_at| messages.split_off(input_at), "eo"),
        (|mut messages, _| messages.split_off(2), "follows no call"),
        (
            |messages, input_at| messages[..input_at].to_vec(),
            "dropped the run's input",
        ),
        (|_, _| panic!("bug"), "the compaction panicked"),
    ];
    for (shrink, expected) in cases {
        let compaction = Compaction::custom(move |overflow| async move {
            Ok(shrink(overflow.messages, overflow.input_at))
        });
        let mut chat = reader(small_model(1000), compaction).session();
        chat.run("read 900".to_owned()).await.unwrap();
        let result = chat.run("e".repeat(200)).await;
        assert_has(
            result.map_or_else(|error| format!("{error:#}"), |_| initials(&chat.messages())),
            expected,
        );
    }
}
