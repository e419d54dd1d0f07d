//! Reproducing a recorded run.

use super::*;

fn worker(model: impl Model, log: &Log) -> Chat {
    let agent = with_tools(model, Budget::new().time(secs(60)), log);
    agent.on_tool_error(|failure| {
        if failure.kind().is_model_mistake() {
            Recovery::decline()
        } else {
            Recovery::retry(1)
        }
    });
    agent
}

async fn record(agent: &Chat) -> (Scratch, AgentError) {
    let scratch = Scratch::new();
    doomed()
        .run("another run")
        .attach(scratch.journal().with_content())
        .await
        .unwrap_err();
    let error = agent
        .run("go")
        .attach(scratch.journal().with_content())
        .await
        .unwrap_err();
    (scratch, error)
}

#[tokio::test(start_paused = true)]
async fn a_failure_reproduces_with_its_stage_turn_and_words_and_no_side_effect() {
    let start = || {
        script()
            .fail(model_error(ModelErrorKind::RateLimit))
            .call("add", json!({"a": "x"}))
            .call("add", one_and_two())
    };
    // An idempotency key has the id of its run in it.
    let words = |error: &AgentError| error.to_string().replace(error.run_id(), "RUN");
    let down = model_error(ModelErrorKind::Overloaded)
        .with_status(503)
        .with_request_id("req_7");
    for model in [
        start().call("broken", json!({})),
        start().fail(down.clone()).fail(down.clone()).fail(down),
        start()
            .fail(model_error(ModelErrorKind::ContextOverflow))
            .fail(model_error(ModelErrorKind::Refused)),
        start().call("nap", json!({"seconds": 99})),
        start().stall(),
    ] {
        let (scratch, error) = record(&worker(model, &Log::default())).await;
        for id in [error.id(), error.run_id()] {
            let (replay, log) = (Replay::load(&scratch.path, id).unwrap(), Log::default());
            let again = worker(replay.clone(), &log)
                .run("go")
                .replace_tools(replay.tools())
                .await
                .unwrap_err();
            assert_eq!(
                (again.stage(), again.turn(), words(&again)),
                (error.stage(), 3, words(&error))
            );
            assert!(log.lines().is_empty());
        }
    }
}

#[tokio::test]
async fn nested_agents_and_a_later_run_of_a_session_replay_too() {
    let build = |model: AnyModel| {
        let helper = agent! { "helper": String -> u8; clone model; model model };
        agent! { "boss": &'static str -> String; model model; tools helper.as_tool("Count.") }
    };
    let model = script()
        .say("hello")
        .call("helper", json!({"input": "x"}))
        .say("a")
        .say("b")
        .say("c");
    let (scratch, boss) = (Scratch::new(), build(AnyModel::new(model)));
    boss.attach(scratch.journal().with_content());
    let mut chat = boss.session();
    chat.run("hi").await.unwrap();
    let error = chat.run("count").await.unwrap_err();

    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    let mut again = replay
        .session(&build(AnyModel::new(replay.clone())))
        .unwrap();
    let reproduced = again.run("count").await.unwrap_err();
    assert_eq!(
        (replay.input(), reproduced.turn(), reproduced.to_string()),
        ("count", 2, error.to_string())
    );
    assert_eq!(again.messages(), chat.messages());
}

#[tokio::test]
async fn a_divergence_says_where_and_how() {
    let build = |model: AnyModel, prompt: &str, result: u8| -> Chat {
        agent! { model model; prompt prompt; #[doc = "Look."] tool look() -> u8 { result } }
    };
    let (scratch, error) = record(&build(
        AnyModel::new(script().call("look", json!({}))),
        "Be brief.",
        1,
    ))
    .await;
    let replay = || Replay::load(&scratch.path, error.id()).unwrap();
    for (prompt, input, result, words) in [
        (
            "Be kind.",
            "go",
            1,
            r#"turn 1 of `agent`: the prompt was "Be brief." and is now "Be kind.""#,
        ),
        (
            "Be brief.",
            "stop",
            1,
            r#"turn 1 of `agent`: the input was "go" and is now "stop""#,
        ),
        (
            "Be brief.",
            "go",
            2,
            r#"turn 2 of `agent`: the result of `look` was "1" and is now "2""#,
        ),
    ] {
        assert_has(
            build(AnyModel::new(replay()), prompt, result)
                .run(input)
                .await
                .unwrap_err(),
            words,
        );
        let unchecked = build(AnyModel::new(replay().unchecked()), prompt, result)
            .run(input)
            .await;
        assert_eq!(unchecked.unwrap_err().to_string(), error.to_string());
    }
}

#[tokio::test]
async fn what_cannot_be_replayed_says_why() {
    let scratch = Scratch::new();
    let error = doomed()
        .run("go")
        .attach(scratch.journal())
        .await
        .unwrap_err();
    assert_has(
        Replay::load(&scratch.path, error.id()).unwrap_err(),
        "`Journal::with_content`",
    );
    assert_has(
        Replay::load(&scratch.path, "nope").unwrap_err(),
        "no run or error with the id \"nope\"",
    );
    let policies = [
        listeners! { hook input |_| Decision::block("no") },
        listeners! { hook output |_| Decision::block("no") },
    ];
    for (policy, words) in policies
        .into_iter()
        .zip(["called no model", "blocked this run's answer"])
    {
        let agent: Chat = agent! { model script().say("hello") };
        let blocked = agent
            .run("go")
            .attach(policy)
            .attach(scratch.journal().with_content())
            .await
            .unwrap_err();
        assert_has(
            Replay::load(&scratch.path, blocked.id()).unwrap_err(),
            words,
        );
    }
    scratch.add("{\"version\": 99}\n");
    assert_has(
        Replay::load(&scratch.path, error.id()).unwrap_err(),
        "format version 99",
    );
}

#[tokio::test]
async fn a_version_1_journal_reads_whole_and_replays() {
    let events: Vec<Event> = std::fs::read_to_string(SAMPLE)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_balanced(&events);
    let failed = events
        .iter()
        .find(|event| payload(event)["stage"] == "tool_failed" && event.agent() == "triage")
        .unwrap();
    let replay = Replay::load(SAMPLE, failed.run_id()).unwrap().unchecked();
    let agent: Chat = agent! {
        "triage";
        clone replay;
        model replay;
        retry RetryPolicy::new().backoff(secs(0), secs(0));
        tools replay.tools()
    };
    assert_has(
        agent.run("").await.unwrap_err(),
        "tool `find_order` failed: the order database timed out",
    );
}

#[tokio::test]
async fn a_restored_session_has_no_routing_turns() {
    let (scratch, model) = (Scratch::new(), script().say("greet").say("hello"));
    let agent: Chat =
        agent! { model model; #[doc = "Greet."] skill greet {} #[doc = "Part."] skill part {} };
    agent.attach(scratch.journal().with_content());
    let mut chat = agent.session();
    chat.run("hi").await.unwrap();
    let error = chat.run("bye").await.unwrap_err();
    assert_eq!(
        Replay::load(&scratch.path, error.id())
            .unwrap()
            .session(&agent)
            .unwrap()
            .messages(),
        chat.messages()
    );
}

#[tokio::test]
async fn a_run_that_a_rotation_split_is_refused_until_the_parts_are_joined() {
    let (older, newer) = (Scratch::new(), Scratch::new());
    let agent = with_tools(
        script().call("add", one_and_two()),
        Budget::new(),
        &Log::default(),
    );
    let (attached, rotated) = (
        agent.attach(older.journal().with_content()),
        newer.journal().with_content(),
    );
    agent.on_tool_use(move |_| attached.replace(rotated.clone()));
    let error = agent.run("go").await.unwrap_err();
    assert_has(
        Replay::load(&newer.path, error.id()).unwrap_err(),
        "start is not in the file",
    );
    older.add(&newer.text());
    assert_eq!(Replay::load(&older.path, error.id()).unwrap().input(), "go");
}

#[tokio::test]
async fn a_session_is_restored_through_within_and_named() {
    let (scratch, model) = (Scratch::new(), script().say("hello"));
    let agent: Chat = agent! { model model };
    let agent = agent.within(Budget::new()).named("desk");
    agent.attach(scratch.journal().with_content());
    let mut chat = agent.session();
    chat.run("hi").await.unwrap();
    let error = chat.run("bye").await.unwrap_err();
    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    assert_eq!(
        replay.session(&agent).unwrap().messages(),
        [Message::user("hi"), Message::assistant("hello")]
    );
}

#[tokio::test]
async fn a_line_over_the_limit_is_written_cut_and_its_run_is_refused_at_load() {
    let scratch = Scratch::new();
    let agent: Chat = agent! {
        model script().call("dump", json!({})).say("done");
        /// Dump.
        tool dump() -> String { "x".repeat(33 << 20) }
    };
    agent.attach(scratch.journal().with_content());
    let mut chat = agent.session().with_id("s-1");
    chat.run("go").await.unwrap();
    assert_balanced(&scratch.events());
    assert!(scratch.text().len() < 20_000);
    assert_has(scratch.text(), "x… (cut from 34603008 bytes)");
    assert_has(
        Replay::load(&scratch.path, "s-1").unwrap_err(),
        "was written cut",
    );

    let later = chat.run("again").await.unwrap_err();
    let replay = Replay::load(&scratch.path, later.id()).unwrap();
    assert_has(replay.session(&agent).unwrap_err(), "an earlier run");
}

#[tokio::test]
async fn a_run_with_a_line_that_cannot_be_read_is_refused_at_load() {
    let (scratch, model) = (Scratch::new(), script().call("add", one_and_two()));
    let run = with_tools(model, Budget::new(), &Log::default()).run("go");
    let error = run
        .attach(scratch.journal().with_content())
        .await
        .unwrap_err();
    let torn = scratch.text().replace(r#""tool_execution_end","#, "");
    std::fs::write(&scratch.path, torn).unwrap();
    assert_has(
        Replay::load(&scratch.path, error.id()).unwrap_err(),
        "a line of this run is missing",
    );
}

#[tokio::test]
async fn a_session_id_gives_its_latest_failed_run_or_else_its_latest_run() {
    let (scratch, quota) = (Scratch::new(), model_error(ModelErrorKind::Quota));
    let model = script()
        .say("1")
        .say("2")
        .fail(quota.clone())
        .fail(quota)
        .say("5");
    let agent: Chat = agent! { model model };
    let agent = agent.named("desk");
    agent.attach(scratch.journal().with_content());
    let mut chat = agent.session().with_id("s-1");
    for (input, found) in [("a", "a"), ("b", "b"), ("c", "c"), ("d", "d"), ("e", "d")] {
        let _ = chat.run(input).await;
        assert_eq!(Replay::load(&scratch.path, "s-1").unwrap().input(), found);
    }
}
