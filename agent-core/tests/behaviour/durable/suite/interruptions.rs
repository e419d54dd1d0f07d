//! Workers that die in the middle of a step.

use super::*;

on_every_store! {
    p13_a_call_that_was_cut_off_is_interrupted_and_no_retry_runs_it,
    p13_a_handler_can_repeat_an_interrupted_call_under_the_same_key,
    p13_a_tool_is_interrupted_if_a_call_nested_in_it_was,
    p12_a_write_whose_answer_is_lost_is_made_again_and_counts_once,
    a_cancellation_lets_a_started_tool_finish_and_begins_nothing_more,
    a_retry_gives_an_answer_its_repairs_anew,
    a_retry_gives_a_call_its_attempts_anew,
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

async fn a_cancellation_lets_a_started_tool_finish_and_begins_nothing_more(store: Store) {
    let (log, cancelled) = (Log::default(), CancellationToken::new());
    let model = then_recite(script().call("pay", json!({})));
    let desk = agent! {
        "desk": String -> String;
        model model.clone();
        clone log, cancelled;
        /// Pay.
        tool pay() -> &'static str {
            log.add("paying");
            cancelled.cancelled().await;
            // Its worker hears of the cancellation when it next renews its lease.
            sleep(3).await;
            "paid"
        }
    }
    .durable(&store.lease(secs(3)), "desk");
    let pages = observed(desk.agent());
    let cancel = async {
        until(async || !log.lines().is_empty()).await;
        desk.cancel("key").await.unwrap();
        cancelled.cancel();
    };
    let (ended, ()) = tokio::join!(start(&desk), cancel);
    let error = ended.unwrap_err();
    assert_eq!(
        (error.stage(), error.unknown_calls()),
        (Stage::Cancelled, &[][..])
    );
    assert_eq!(
        (pages.lines(), model.request_count()),
        (vec!["cancelled".to_owned()], 1)
    );

    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid");
    assert_eq!(log.lines(), ["paying"]);
}

async fn a_retry_gives_an_answer_its_repairs_anew(store: Store) {
    let counter = |model: &ScriptedModel| {
        agent! { "counter": String -> Vec<u8>; model model.clone() }.durable(&store, "desk")
    };
    let babbles = script().say("many").repeat();
    for requests in [3, 5] {
        let error = counter(&babbles)
            .run("key", "go".to_owned())
            .await
            .unwrap_err();
        assert_eq!(
            (error.stage(), babbles.request_count()),
            (Stage::ResponseParseFailed, requests)
        );
        counter(&babbles).retry("key").await.unwrap();
    }
    let better = script().say_json([7]);
    let ended = counter(&better).resume("key").await;
    assert!(matches!(ended, Ok(Progress::Done(count)) if count == [7]));
}

async fn a_retry_gives_a_call_its_attempts_anew(store: Store) {
    let log = Log::default();
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({})));
        budget Budget::new().tool_attempts(3);
        clone log;
        /// Pay.
        tool pay() -> Result<(), DbDown> { log.add("tried"); Err(DbDown) }
        on_tool_error |_| Recovery::retry(2);
    }
    .durable(&store, "desk");
    for tries in [3, 6, 9] {
        start(&desk).await.unwrap_err();
        assert_eq!(log.lines().len(), tries);
        desk.retry("key").await.unwrap();
    }
}
