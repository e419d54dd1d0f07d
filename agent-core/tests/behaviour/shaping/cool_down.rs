use agent_core::prelude::*;
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::support::*;

fn guarded(primary: &ScriptedModel, fallback: ScriptedModel) -> Chat {
    agent! {
        model primary.clone().or(fallback.repeat()).cool_down(secs(100));
        budget Budget::new().model_timeout(secs(10));
        retry RetryPolicy::none();
    }
}

async fn seconds_for(run: Run<String>) -> u64 {
    let start = Instant::now();
    run.await.unwrap();
    start.elapsed().as_secs()
}

async fn in_a_row(agent: &Chat, runs: usize) -> Vec<u64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(seconds_for(agent.run("go")).await);
    }
    times
}

#[tokio::test(start_paused = true)]
async fn a_dead_primary_is_passed_over_then_tried_with_one_request_and_comes_back() {
    let primary = script()
        .stall()
        .stall()
        .stall()
        .stall()
        .say("back")
        .say("back");
    let agent = guarded(&primary, script().say("spare"));
    assert_eq!(in_a_row(&agent, 5).await, [10, 10, 10, 0, 0]);

    let mut events = agent.events();
    sleep(100).await;
    assert_eq!(
        join_all([(); 3].map(|()| seconds_for(agent.run("go")))).await,
        [10, 0, 0]
    );
    let events = waiting(&mut events);
    let passed = events
        .iter()
        .find(|event| event.kind() == EventKind::ModelSelect);
    assert_has(
        payload(passed.unwrap()),
        "cooling down after 3 failures in a row",
    );

    sleep(99).await;
    assert_eq!(agent.run("go").await.unwrap(), "spare");
    sleep(1).await;
    for _ in 0..2 {
        assert_eq!(agent.run("go").await.unwrap(), "back");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_lets_another_try() {
    let primary = script().stall().stall().stall().stall().say("back");
    let agent = guarded(&primary, script().say("spare"));
    in_a_row(&agent, 3).await;
    sleep(100).await;
    tokio::time::timeout(secs(1), agent.run("go"))
        .await
        .unwrap_err();
    assert_eq!(agent.run("go").await.unwrap(), "back");
}

#[tokio::test(start_paused = true)]
async fn bad_requests_and_failures_between_successes_cool_nothing_down() {
    let bad = script().fail(model_error(ModelErrorKind::BadRequest));
    let down = || model_error(ModelErrorKind::Overloaded);
    for primary in [
        bad.repeat(),
        script().fail(down()).fail(down()).say("hi").repeat(),
    ] {
        in_a_row(&guarded(&primary, script().say("spare")), 9).await;
        assert_eq!(primary.request_count(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_for_a_share_of_the_time_counts_as_a_failure() {
    let agent = guarded(&script().stall().repeat(), script().say("spare"));
    let agent = agent.within(Budget::new().time(secs(8)));
    assert_eq!(in_a_row(&agent, 4).await, [4, 4, 4, 0]);
}

#[tokio::test(start_paused = true)]
async fn when_all_members_are_cooling_down_all_are_asked() {
    let down = || {
        (0..3).fold(script(), |model, _| {
            model.fail(model_error(ModelErrorKind::Transport))
        })
    };
    let agent = guarded(&down().say("back"), down());
    for _ in 0..3 {
        agent.run("go").await.unwrap_err();
    }
    assert_eq!(agent.run("go").await.unwrap(), "back");
}
