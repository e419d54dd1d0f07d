//! When a worker ends, and what cannot hold it up.

use super::*;

on_every_store! {
    a_batch_ends_once_nothing_can_go_on_and_waits_for_a_dead_workers_run,
}

async fn a_batch_ends_once_nothing_can_go_on_and_waits_for_a_dead_workers_run(store: Store) {
    let log = Log::default();
    cut_off(&store, payer(&log)).await;
    let desk = asking(&log).durable(&store, "desk");
    desk.submit("asks", "go".to_owned()).await.unwrap();
    let other: Agent<u8, String> = agent! { model script() };
    other
        .durable(&store, "desk")
        .submit("misfit", 7)
        .await
        .unwrap();

    unless_stuck(desk.work().until_idle()).await.unwrap();
    for (key, state) in [("key", "failed"), ("asks", "waiting"), ("misfit", "ready")] {
        assert_eq!(desk.status(key).await.unwrap().state.as_str(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn the_pages_of_runs_that_no_longer_fit_hold_up_no_other_run() {
    let (store, began) = (Store::memory(), tokio::time::Instant::now());
    let other: Agent<u8, String> = agent! { model script() };
    for key in 0..40 {
        (other
            .durable(&store, "desk")
            .submit(&key.to_string(), 7)
            .await)
            .unwrap();
    }
    let desk = payer(&Log::default()).durable(&store, "desk");
    desk.agent()
        .attach(listeners! { on_error async |_| { sleep(5).await; Ok(()) } });
    let pages = observed(desk.agent());
    desk.submit("key", "go".to_owned()).await.unwrap();
    let _worker = working(&desk);
    desk.result("key").await.unwrap();
    assert!(began.elapsed() < secs(1), "{:?}", began.elapsed());
    sleep(60).await;
    assert_eq!(pages.lines(), ["resume_failed"; 40]);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_under_the_key_of_one_that_did_not_fit_is_worked_on() {
    let store = Store::memory();
    let other: Agent<u8, String> = agent! { model script().say("seven") };
    let other = other.durable(&store, "desk");
    other.submit("key", 7).await.unwrap();
    let desk = payer(&Log::default()).durable(&store, "desk");
    let pages = observed(desk.agent());
    let _worker = working(&desk);
    sleep(1).await;
    done(other.resume("key").await);
    store.erase("desk", "key").await.unwrap();

    desk.submit("key", "go".to_owned()).await.unwrap();
    sleep(60).await;
    assert_eq!(desk.status("key").await.unwrap().state.as_str(), "done");
    assert_eq!(pages.lines(), ["resume_failed"]);
}
