//! What counts between one stretch of a run and the next.

use super::*;

#[tokio::test(start_paused = true)]
async fn days_of_waiting_do_not_count_against_a_time_budget() {
    let store = Store::memory();
    let desk = asking(&Log::default())
        .within(Budget::new().time(secs(5)))
        .durable(&store, "desk");
    let approval = asked(start(&desk).await);
    sleep(3 * 24 * 3600).await;
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid");
}

#[tokio::test]
async fn in_a_run_that_is_not_durable_an_ask_is_a_broken_hook_even_if_it_fails_open() {
    let log = Log::default();
    let agent = payer(&log);
    agent.attach(listeners! { #[fail_open] hook tool_call |_| Decision::ask("money") });
    assert_eq!(
        agent.run("go".to_owned()).await.unwrap_err().stage(),
        Stage::HookFailed
    );
    assert!(log.lines().is_empty());
}
