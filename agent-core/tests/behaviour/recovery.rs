//! `on_tool_error`.

use agent_core::prelude::*;
use agent_core::{ErrorKind, Value};
use tokio::time::Instant;

use crate::support::*;

fn calling(tool: &str, arguments: &str, log: &Log) -> Chat {
    let call = Reply::default().with_calls([ToolCall::new(tool, arguments)]);
    with_tools(script().reply(call).say("done"), Budget::new(), log)
}

#[tokio::test]
async fn the_models_mistakes_go_back_to_it_even_under_retry() {
    for (tool, arguments, kind, told) in [
        (
            "sum",
            "{}",
            ToolFailureKind::UnknownTool,
            "the tools are `add`, `broken`, `nap`",
        ),
        (
            "add",
            "{\"a\": 1,",
            ToolFailureKind::MalformedJson,
            "not JSON",
        ),
        (
            "add",
            "[1, 2]",
            ToolFailureKind::InvalidArguments,
            "must be a JSON object",
        ),
        (
            "add",
            r#"{"a": 1}"#,
            ToolFailureKind::InvalidArguments,
            "argument `b` is missing",
        ),
        (
            "add",
            r#"{"a": "one", "b": 2}"#,
            ToolFailureKind::InvalidArguments,
            "argument `a`: invalid type",
        ),
    ] {
        let log = Log::default();
        let agent = calling(tool, arguments, &log);
        agent.attach(listeners! {
            clone log;
            on_tool_error |failure| { log.add(failure.kind()); Recovery::retry(3) }
        });
        let report = agent.run("go").report().await;
        assert_eq!(
            (report.result.unwrap(), log.lines()),
            ("done".to_owned(), vec![kind.to_string()])
        );
        assert!(results(&report.messages)[0].is_error());
        assert_has(result_texts(&report.messages)[0], told);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_runs_n_more_times_with_backoff_and_then_fails() {
    let (log, start) = (Log::default(), Instant::now());
    let agent = calling("broken", "{}", &log);
    agent.on_tool_error(|_| Recovery::retry(3).backoff(secs(1)));
    let error = agent.run("go").await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Tool(failure) if failure.attempt() == 4));
    assert_eq!((log.lines().len(), start.elapsed()), (4, secs(1 + 2 + 4)));
}

#[tokio::test]
async fn no_handler_can_ask_for_more_than_eight_attempts() {
    for recovery in [Recovery::retry(100), Recovery::with_arguments(json!({}))] {
        let log = Log::default();
        let error = calling("broken", "{}", &log)
            .run("go")
            .on_tool_error(move |_| recovery.clone())
            .await
            .unwrap_err();
        assert_has(error, "`Budget::tool_attempts`");
        assert_eq!(log.lines().len(), 8);
    }
}

#[tokio::test]
async fn a_value_is_a_result_and_telling_the_model_is_not() {
    for (recovery, is_error, uses) in [
        (Recovery::value("stale"), false, 1),
        (Recovery::tell_model("stale"), true, 0),
    ] {
        let (agent, used) = (calling("broken", "{}", &Log::default()), Log::default());
        agent.attach(listeners! {
            clone used;
            on_tool_error |_| recovery.clone();
            on_tool_use |u| used.add(u.tool())
        });
        let messages = agent.run("go").report().await.messages;
        let result = results(&messages)[0];
        assert_eq!(
            (
                result.content().text(),
                result.is_error(),
                used.lines().len()
            ),
            ("stale", is_error, uses)
        );
    }
}

#[tokio::test]
async fn fail_ends_the_run_even_for_a_mistake() {
    let run = calling("sum", "{}", &Log::default())
        .run("go")
        .on_tool_error(|_| Recovery::fail());
    assert_eq!(run.await.unwrap_err().stage(), Stage::ToolFailed);
}

#[tokio::test]
async fn handlers_for_the_tool_come_first_and_the_newest_first_and_a_broken_one_declines() {
    let (agent, log) = (calling("broken", "{}", &Log::default()), Log::default());
    agent.attach(listeners! {
        clone log;
        on_tool_error("broken") |_| { log.add("old specific"); Recovery::decline() }
        on_tool_error |_| { log.add("old general"); Recovery::decline() }
        on_tool_error("add") |_| Recovery::value("another tool's");
    });
    agent.attach(listeners! {
        clone log;
        #[name("buggy")] on_tool_error("broken") |_| { log.add("new specific"); Err("bug".into()) }
        on_tool_error |_| { log.add("new general"); Ok(Recovery::decline()) }
    });
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(
        log.lines(),
        ["new specific", "old specific", "new general", "old general"]
    );
    assert_eq!(
        (error.stage(), suppressed(&error)),
        (Stage::ToolFailed, vec!["buggy failed: bug".to_owned()])
    );
}

#[tokio::test]
async fn a_handler_can_await_another_agent_to_repair_the_arguments() {
    let repairing = script().reply(Reply::text(one_and_two().to_string()).usage(Usage::new(4, 1)));
    let repairer: Agent<String, Value> = agent! { clone repairing; model repairing };
    let log = Log::default();
    let agent = calling("add", "{a: 1, b: 2}", &log);
    agent.attach(listeners! {
        on_tool_error async |failure| Ok(
            Recovery::with_arguments(repairer.run(failure.arguments().to_string()).await?)
        );
    });
    let report = agent.run("go").report().await;
    assert_has(
        repairing.requests()[0].messages[0].content(),
        "{a: 1, b: 2}",
    );
    assert_eq!(
        (log.lines(), report.usage),
        (vec!["add 1 2".to_owned()], Usage::new(4, 1))
    );
    assert_has(result_texts(&report.messages)[0], "arguments were changed");
    assert_eq!(
        report.messages[1].tool_calls()[0].arguments(),
        "{a: 1, b: 2}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_times_out_after_its_limit_unless_it_has_none() {
    let agent: Chat = agent! {
        model script().call("patient", json!({})).call("hasty", json!({}));
        /// Patient.
        #[timeout(none)]
        tool patient() { sleep(9999).await }
        /// Hasty.
        #[timeout(secs(2))]
        tool hasty() { sleep(3).await }
    };
    let error = agent.run("go").await.unwrap_err();
    assert_has(error, "tool `hasty` timed out after 2s;");
}
