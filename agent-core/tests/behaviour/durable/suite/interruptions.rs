//! Workers that die in the middle of a step.

use super::*;

on_every_store! {
    p13_a_call_that_was_cut_off_is_interrupted_and_no_retry_runs_it,
    p13_a_handler_can_repeat_an_interrupted_call_under_the_same_key,
    p13_a_tool_is_interrupted_if_a_call_nested_in_it_was,
    p12_a_write_whose_answer_is_lost_is_made_again_and_counts_once,
    a_run_is_cancelled_in_the_middle_of_a_tool,
}

async fn p13_a_call_that_was_cut_off_is_interrupted_and_no_retry_runs_it(store: Store) {
    let log = Log::default();
    cut_off(&store, payer(&log)).await;
    let desk = payer(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        clone log;
        on_tool_error |failure| { log.add(failure.kind()); Recovery::retry(3) }
    });
    assert_has(start(&desk).await.unwrap_err(), "outcome is unknown");
    desk.retry("key").await.unwrap();
    assert_has(start(&desk).await.unwrap_err(), "outcome is unknown");
    assert_eq!(log.lines(), ["paid 10", "interrupted", "interrupted"]);
}

async fn p13_a_handler_can_repeat_an_interrupted_call_under_the_same_key(store: Store) {
    let keys = Log::default();
    let agent = || {
        agent! {
            "desk": String -> String;
            model then_recite(script().call("pay", json!({})));
            clone keys;
            /// Pay.
            tool pay(#[context] cx: &ToolContext) -> u8 { keys.add(cx.idempotency_key()); 1 }
            on_tool_error |failure| { keys.add(failure.idempotency_key()); Recovery::repeat() };
        }
    };
    cut_off(&store, agent()).await;
    assert_eq!(done(start(&agent().durable(&store, "desk")).await), "go|1");
    let keys = keys.lines();
    assert_eq!(keys, [&*keys[0]; 3]);
}

async fn p13_a_tool_is_interrupted_if_a_call_nested_in_it_was(store: Store) {
    let log = Log::default();
    let boss = || {
        agent! {
            "boss": String -> String;
            model then_recite(script().call("payer", json!({"input": "inner"})));
            tools payer(&log).as_tool("Pays.");
            on_tool_error |_| Recovery::retry(3);
        }
    };
    cut_off(&store, boss()).await;
    assert_has(
        format!(
            "{:#}",
            start(&boss().durable(&store, "desk")).await.unwrap_err()
        ),
        "outcome is unknown",
    );
    assert_eq!(log.lines(), ["paid 10"]);
}

async fn p12_a_write_whose_answer_is_lost_is_made_again_and_counts_once(store: Store) {
    let (log, loses_answer) = (Log::default(), Arc::new(AtomicBool::new(false)));
    let is_next = loses_answer.clone();
    let flaky = with_faults(&store, move || {
        match is_next.swap(false, Ordering::Relaxed) {
            true => Fate::MadeUnknown,
            false => Fate::Made,
        }
    });
    let desk = payer(&log).durable(&flaky, "desk");
    desk.agent().attach(listeners! {
        hook tool_result |_| { loses_answer.store(true, Ordering::Relaxed); Decision::proceed() }
    });
    assert_eq!(done(start(&desk).await), "go|paid");
    assert_eq!(log.lines(), ["paid 10"]);
}

async fn a_run_is_cancelled_in_the_middle_of_a_tool(store: Store) {
    let log = Log::default();
    let desk = agent! {
        "desk": String -> String;
        model script().call("hang", json!({})).by_turn();
        clone log;
        /// Hang.
        tool hang() { log.add("hanging"); std::future::pending::<()>().await }
    }
    .durable(&store, "desk");
    let pages = observed(desk.agent());
    let cancel = async {
        until(async || !log.lines().is_empty()).await;
        desk.cancel("key").await.unwrap();
    };
    let (ended, ()) = tokio::join!(start(&desk), cancel);
    assert_eq!(ended.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(pages.lines(), ["cancelled"]);
}
