//! The paths of steps, as the `agent_core::step` target of `tracing` shows them.

use agent_core::prelude::*;

use crate::support::*;

async fn steps_of(agent: Chat) -> Vec<String> {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(move || writer.clone());
    let _tracing = trace_to(subscriber.finish());
    agent.run("go").await.unwrap();
    let step = |line: &String| Some(line.split_once("agent_core::step: ")?.1.trim().to_owned());
    log.lines().iter().filter_map(step).collect()
}

/// Two parallel calls, each of which fails after so many seconds and is tried again.
fn racing(first: u64, second: u64) -> Chat {
    let calls =
        Reply::call("flaky", json!({"wait": first})).and_call("flaky", json!({"wait": second}));
    agent! {
        model script().fail(model_error(ModelErrorKind::Overloaded)).reply(calls).say("done");
        /// Fail once.
        tool flaky(wait: u64, #[context] cx: &ToolContext) -> Result<(), DbDown> {
            sleep(wait).await;
            if cx.attempt() == 1 { Err(DbDown) } else { Ok(()) }
        }
        on_tool_error |_| Recovery::retry(1);
        hook tool_call |_| Decision::proceed();
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_has_a_kind_and_path_of_its_own_whatever_the_order_of_parallel_calls() {
    let (mut one, mut other) = (steps_of(racing(1, 5)).await, steps_of(racing(5, 1)).await);
    assert_ne!(one, other);
    one.sort();
    other.sort();
    other.dedup();
    assert_eq!(one, other);
    for step in [
        "ModelCall at Turn(1), attempt 2",
        "Recovery at Call(1, 0), attempt 1",
        "Hooks(ToolCall) at Call(1, 1), attempt 2",
        "ToolExecution at Call(1, 1), attempt 2",
        "Check at Check(2), attempt 1",
    ] {
        assert!(
            one.iter().any(|taken| taken == step),
            "{step} is not in {one:#?}"
        );
    }
}
