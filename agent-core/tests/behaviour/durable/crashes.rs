//! Workers that lose their store or are shut down in the middle of a step.

use std::sync::atomic::Ordering;

use agent_core::__private::Fate;

use super::*;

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

#[tokio::test(start_paused = true)]
async fn p14_a_late_write_is_refused_while_the_next_worker_is_at_the_run() {
    let (store, log) = (Store::memory(), Log::default());
    let (freezing, is_frozen) = switchable(&store, Fate::Late);
    let first = payer(&log).durable(&freezing, "desk");
    first.agent().attach(listeners! {
        hook tool_call |_| { is_frozen.store(true, Ordering::Relaxed); Decision::proceed() }
    });
    let next = payer(&log).durable(&store, "desk");
    next.agent().attach(listeners! {
        #[timeout(none)]
        hook tool_call async |_| { sleep(100).await; Decision::proceed() }
    });
    tokio::spawn(async move { start(&first).await });
    sleep(1).await;
    assert_eq!(done(start(&next).await), "go|paid");
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test(start_paused = true)]
async fn p15_deaths_at_different_steps_do_not_add_up() {
    let store = Store::memory();
    let model = (0..6).fold(script(), |model, _| model.call("look", json!({})));
    let looker = || {
        agent! {
            "desk": String -> String;
            model model.clone().say("done").by_turn();
            /// Look.
            #[repeatable]
            tool look() {}
        }
    };
    for _ in 0..5 {
        let (dying, is_dead) = switchable(&store, Fate::CrashBefore);
        let (desk, looks) = (looker().durable(&dying, "desk"), Log::default());
        desk.agent().attach(listeners! {
            clone is_dead;
            hook tool_result |_| {
                looks.add("looked");
                is_dead.store(looks.lines().len() == 2, Ordering::Relaxed);
                Decision::proceed()
            }
        });
        dies(&desk, &is_dead).await;
    }
    assert_eq!(done(start(&looker().durable(&store, "desk")).await), "done");
}

#[tokio::test(start_paused = true)]
async fn p15_the_failure_of_a_retry_is_paged_after_a_crash_too() {
    let (store, pages) = (Store::memory(), Log::default());
    let failing = |store: &Store| {
        agent! {
            "desk": String -> String;
            model script().call("save", json!({})).by_turn();
            clone pages;
            /// Save.
            tool save() -> Result<(), DbDown> { Err(DbDown) }
            on_error |e| pages.add(e.id());
        }
        .durable(store, "desk")
    };
    let first = start(&failing(&store)).await.unwrap_err();
    failing(&store).retry("key").await.unwrap();

    let (dying, is_dead) = switchable(&store, Fate::CrashAfter);
    let desk = failing(&dying);
    desk.agent().attach(listeners! {
        clone is_dead;
        on_tool_error |_| { is_dead.store(true, Ordering::Relaxed); Recovery::fail() }
    });
    dies(&desk, &is_dead).await;
    assert_eq!(pages.lines(), [first.id()]);

    let second = start(&failing(&store)).await.unwrap_err();
    assert_eq!(pages.lines(), [first.id(), second.id()]);
}
