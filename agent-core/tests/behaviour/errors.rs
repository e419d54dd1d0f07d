//! What a failed run returns, and who sees it first.

use agent_core::prelude::*;
use agent_core::{ErrorKind, Fault};

use crate::support::*;

/// One failing run for each stage.
pub fn failing_runs() -> Vec<(Stage, Agent<&'static str, u32>, CancellationToken)> {
    let cancelled = CancellationToken::new();
    cancelled.cancel();
    let answers = || script().say("1");
    let agents: Vec<(Stage, Agent<&'static str, u32>)> = vec![
        (
            Stage::LlmCallFailed,
            agent! { model script().fail(model_error(ModelErrorKind::Overloaded)).repeat() },
        ),
        (
            Stage::ResponseParseFailed,
            agent! { model script().say("many").repeat() },
        ),
        (
            Stage::BudgetExceeded,
            agent! { model script().call("nothing", json!({})).repeat() },
        ),
        (
            Stage::BudgetExceeded,
            agent! { model script().stall(); budget Budget::new().time(secs(1)) },
        ),
        (
            Stage::ToolFailed,
            agent! {
                model script().call("look", json!({}));
                /// Look.
                tool look() -> Result<u32, DbDown> { Err(DbDown) }
            },
        ),
        (
            Stage::SkillRoutingFailed,
            agent! {
                /// One.
                skill one |_| 1;
                route |input| *input;
            },
        ),
        (
            Stage::SkillFailed,
            agent! {
                /// One.
                skill one |_| Err(DbDown);
            },
        ),
        (
            Stage::PermissionDenied,
            agent! { model answers(); hook output |_| Decision::block("no") },
        ),
        (
            Stage::HookFailed,
            agent! { model answers(); hook input |_| Err("bug".into()) },
        ),
        (Stage::Cancelled, agent! { model answers() }),
    ];
    let token = |stage| {
        if stage == Stage::Cancelled {
            cancelled.clone()
        } else {
            CancellationToken::new()
        }
    };
    agents
        .into_iter()
        .map(|(stage, agent)| (stage, agent, token(stage)))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn p1_every_error_is_observed_once_and_then_returned_as_it_was() {
    for (stage, agent, token) in failing_runs() {
        let log = Log::default();
        agent.attach(listeners! {
            clone log;
            on_error |e| log.add(json!(e));
            on_error async |e| log.add(json!(e));
        });
        let error = agent.run("go").cancel_on(token).await.unwrap_err();
        assert_eq!(error.stage(), stage, "{error}");
        assert_eq!(
            log.lines(),
            [json!(error).to_string(), json!(error).to_string()]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn p2_failing_listeners_are_kept_in_order_and_never_win() {
    let (agent, log, traced) = (doomed(), Log::default(), Log::default());
    let _tracing = traced.capture_tracing();
    let mut events = agent.events().only([EventKind::ListenerFailed]);
    agent.attach(listeners! {
        clone log;
        #[name("erring")] on_error |_| Err("no signal".into());
        #[name("panicking")] on_error |_| panic!("oops");
        #[name("hanging")] on_error async |_| std::future::pending::<()>().await;
        on_error |e| log.add(format!("{} {}", e.id(), e.suppressed().len()));
    });
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(error.stage(), Stage::LlmCallFailed);
    let failures = [
        "erring failed: no signal",
        "panicking panicked: oops",
        "hanging timed out after 30s",
    ];
    assert_eq!(suppressed(&error), failures);
    assert_eq!(log.lines(), [format!("{} 0", error.id())]);
    assert_eq!(waiting(&mut events).len(), 3);
    failures
        .iter()
        .for_each(|failure| assert_has(traced.lines().concat(), failure));
}

#[tokio::test]
async fn p2_a_listener_that_fails_in_a_successful_run_is_reported() {
    let agent = with_tools(
        script().call("add", one_and_two()).say("3"),
        Budget::new(),
        &Log::default(),
    );
    let line = line!() + 2;
    agent.attach(listeners! {
        on_tool_use |_| anyhow::Result::<()>::Err(anyhow::Error::new(DbDown));
    });
    let mut events = agent.events().only([EventKind::ListenerFailed]);
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap(), "3");
    assert_eq!(
        report.suppressed[0].who(),
        format!("on_tool_use at {}:{line}", file!())
    );
    assert!(matches!(report.suppressed[0].fault(), Fault::Error(cause) if cause.is::<DbDown>()));
    assert_eq!(waiting(&mut events).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn p3_mended_failures_are_events_and_not_errors() {
    let model = script()
        .fail(model_error(ModelErrorKind::RateLimit))
        .call("look", json!({}))
        .say("seven")
        .say("7");
    let agent: Agent<&str, u32> = agent! {
        model model;
        /// Look.
        tool look() -> Result<u32, DbDown> { Err(DbDown) }
        on_tool_error |_| Recovery::value(7);
    };
    let (seen, mut events) = (
        observed(&agent),
        agent
            .events()
            .only([EventKind::Retry, EventKind::ToolRecovery]),
    );
    assert_eq!(agent.run("go").await.unwrap(), 7);
    assert!(seen.lines().is_empty());
    assert_eq!(
        kinds(&waiting(&mut events)),
        ["retry", "tool_recovery", "retry"]
    );
}

#[tokio::test(start_paused = true)]
async fn p6_panics_are_errors() {
    let model: Chat = agent! { model script().reply_with(|_| panic!("in the model")) };
    let tool: Chat = agent! {
        model script().call("look", json!({}));
        /// Look.
        tool look() -> u32 { sleep(1).await; panic!("in the tool") }
        on_tool_error |_| panic!("in the handler");
    };
    let hook: Chat = agent! { model script(); hook model_request async |_| panic!("in the hook") };
    for (agent, stage, words) in [
        (model, Stage::LlmCallFailed, "in the model"),
        (tool, Stage::ToolFailed, "in the tool"),
        (hook, Stage::HookFailed, "it panicked"),
    ] {
        let error = agent.run("go").await.unwrap_err();
        assert_eq!(error.stage(), stage);
        assert_has(error, words);
    }
}

#[tokio::test(start_paused = true)]
async fn p6_holds_for_destructors_and_serializers() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let agent: Chat = agent! {
        model script().call("hold", json!({}));
        budget Budget::new().time(secs(1));
        /// Hold.
        tool hold() { let _bomb = Bomb; sleep(9).await }
    };
    assert_has(
        format!("{:#}", agent.run("go").await.unwrap_err()),
        "in a destructor",
    );

    struct Unsayable;
    impl serde::Serialize for Unsayable {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic!("in a serializer")
        }
    }
    let agent: Agent<Unsayable, String> = agent! { model script() };
    assert!(matches!(
        agent.run(Unsayable).await.unwrap_err().kind(),
        ErrorKind::Input { .. }
    ));
}

#[tokio::test]
async fn the_json_context_names_session_turn_stage_and_message() {
    let model = script()
        .call("nothing", json!({}))
        .fail(model_error(ModelErrorKind::Quota));
    let agent = agent! { "triage": &str -> String; model model };
    let error = agent.run("go").session_id("s-1").await.unwrap_err();
    let json = json!(error);
    let keys = ["session_id", "turn", "stage", "message", "id", "agent"].map(|key| &json[key]);
    assert_eq!(
        json!(keys),
        json!([
            "s-1",
            2,
            "llm_call_failed",
            error.to_string(),
            error.id(),
            "triage"
        ])
    );
    assert_ne!(error.id(), agent.run("go").await.unwrap_err().id());
}

#[tokio::test]
async fn a_tools_own_error_can_be_downcast_even_through_anyhow() {
    let agent: Chat = agent! {
        model script().call("plain", json!({})).call("wrapped", json!({})).call(
            "explained", json!({})
        );
        /// Plain.
        tool plain() -> Result<(), DbDown> { Err(DbDown) }
        /// Wrapped.
        tool wrapped() -> anyhow::Result<()> { Err(DbDown)? }
        /// Explained.
        tool explained() -> anyhow::Result<()> {
            Err(anyhow::Error::new(DbDown).context("no orders"))
        }
    };
    for _ in 0..2 {
        assert_eq!(
            agent
                .run("go")
                .await
                .unwrap_err()
                .source()
                .unwrap()
                .downcast_ref(),
            Some(&DbDown)
        );
    }
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(error.find_source(), Some(&DbDown));
    assert_eq!(
        format!("{error:#}"),
        "tool `explained` failed: no orders\n  caused by: the database is down"
    );
}

#[tokio::test]
async fn an_error_is_one_short_line_whatever_the_server_said() {
    let words = format!("first\nsecond \u{1b}[2J{}", "x".repeat(100_000));
    let agent: Chat =
        agent! { model script().fail(ModelError::new(ModelErrorKind::BadRequest, words)) };
    let line = agent.run("go").await.unwrap_err().to_string();
    assert_has(&line, r"first second \u{1b}[2J");
    assert!(line.len() < 1000 && !line.contains(char::is_control));
}
