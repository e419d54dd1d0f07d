//! Workers that die or lose their store in the middle of a step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::__private::{Fate, with_faults};

use super::*;

/// A handle on the store whose writes meet `fate` while the switch is on.
fn switchable(store: &Store, fate: Fate) -> (Store, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let is_on = switch.clone();
    (
        with_faults(store, move || {
            if is_on.load(Ordering::Relaxed) {
                fate
            } else {
                Fate::Made
            }
        }),
        switch,
    )
}

/// Leaves a run whose worker died just after its tool had paid.
async fn cut_off(store: &Store, agent: Agent<String, String>) {
    let (dying, is_dead) = switchable(store, Fate::CrashBefore);
    agent.attach(listeners! {
        hook tool_result |_| { is_dead.store(true, Ordering::Relaxed); Decision::proceed() }
    });
    let desk = agent.durable(&dying, "desk");
    assert!(tokio::time::timeout(secs(1), start(&desk)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn p13_a_call_that_was_cut_off_is_interrupted_and_no_retry_runs_it() {
    let (store, log) = (Store::memory(), Log::default());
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

#[tokio::test(start_paused = true)]
async fn p13_a_handler_can_repeat_an_interrupted_call_under_the_same_key() {
    let (store, keys) = (Store::memory(), Log::default());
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

#[tokio::test(start_paused = true)]
async fn p13_a_tool_is_interrupted_if_a_call_nested_in_it_was() {
    let (store, log) = (Store::memory(), Log::default());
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

#[tokio::test(start_paused = true)]
async fn a_full_disk_is_store_failed_and_begins_no_effect_and_loses_nothing() {
    let (store, log) = (Store::memory(), Log::default());
    let (filling, is_full) = switchable(&store, Fate::Refused);
    let desk = payer(&log).durable(&filling, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |_| { is_full.store(true, Ordering::Relaxed); Decision::proceed() }
    });
    let pages = observed(desk.agent());
    assert_has(start(&desk).await.unwrap_err(), "the disk is full");
    assert_eq!(pages.lines(), ["store_failed"]);
    assert!(log.lines().is_empty());
    assert_eq!(
        done(start(&payer(&log).durable(&store, "desk")).await),
        "go|paid"
    );
}

#[tokio::test(start_paused = true)]
async fn a_worker_pages_once_for_each_outage_and_then_goes_on() {
    let (store, is_full) = switchable(&Store::memory(), Fate::Refused);
    let desk = payer(&Log::default()).durable(&store, "desk");
    let pages = observed(desk.agent());
    tokio::spawn(desk.work().until(CancellationToken::new()));
    for outage in 1..=2 {
        let keys = (0..5).map(|run| format!("{outage}-{run}"));
        for key in keys.clone() {
            desk.submit(&key, "go".to_owned()).await.unwrap();
        }
        is_full.store(true, Ordering::Relaxed);
        sleep(600).await;
        is_full.store(false, Ordering::Relaxed);
        for key in keys {
            assert_eq!(desk.result(&key).await.unwrap(), "go|paid");
        }
        assert_eq!(pages.lines(), vec!["store_failed"; outage]);
    }
}

#[tokio::test(start_paused = true)]
async fn at_shutdown_a_tool_gets_thirty_seconds_and_is_then_cut_off() {
    let (store, shutdown) = (Store::memory(), CancellationToken::new());
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().reply_with(|request| {
            let seconds: u64 = request.messages()[0].content().text().parse().unwrap();
            Ok(Reply::call("nap", json!({"seconds": seconds})))
        }));
        /// Wait.
        tool nap(seconds: u64) -> &'static str { sleep(seconds).await; "woke" }
    }
    .durable(&store, "desk");
    for seconds in ["20", "100"] {
        desk.submit(seconds, seconds.to_owned()).await.unwrap();
    }
    let (pages, began) = (observed(desk.agent()), tokio::time::Instant::now());
    let worker = tokio::spawn(desk.work().until(shutdown.clone()));
    sleep(1).await;
    shutdown.cancel();
    worker.await.unwrap().unwrap();
    assert_eq!((began.elapsed().as_secs(), pages.lines().len()), (31, 0));
    assert_eq!(done(desk.resume("20").await), "20|woke");
    assert_has(desk.resume("100").await.unwrap_err(), "outcome is unknown");
}
