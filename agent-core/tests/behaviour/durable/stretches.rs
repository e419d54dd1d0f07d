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

#[tokio::test(start_paused = true)]
async fn nested_runs_that_have_ended_are_not_heard_of_again() {
    let (store, log) = (Store::memory(), Log::default());
    let (helper, failing) = (payer(&log), doomed());
    let (mut helped, pages) = (helper.events(), observed(&failing));
    let forgiving: Agent<String, String> = agent! {
        clone log;
        /// Try, and go on.
        #[repeatable]
        skill forgive async |text| {
            log.add(failing.run("go").await.unwrap_err().id());
            Ok(text)
        };
    };
    let desk = helper
        .then(forgiving)
        .then(asking(&log))
        .durable(&store, "desk");
    let approval = asked(start(&desk).await);
    assert_eq!(kinds(&waiting(&mut helped)).last(), Some(&"agent_end"));
    store.approve(approval.id(), "ada").await.unwrap();
    done(start(&desk).await);

    assert_eq!(kinds(&waiting(&mut helped)), [""; 0]);
    assert_eq!(pages.lines(), ["llm_call_failed"]);
    let [_, first_id, second_id, _] = &log.lines()[..] else {
        panic!("{:?}", log.lines())
    };
    assert_eq!(first_id, second_id);
}

#[tokio::test(start_paused = true)]
async fn a_skill_that_no_longer_starts_a_recorded_run_does_not_fit_the_log() {
    let (store, log) = (Store::memory(), Log::default());
    let deployed = |delegates: bool| {
        let helper = payer(&log);
        let first: Agent<String, String> = agent! {
            "first";
            /// Perhaps delegate.
            #[repeatable]
            skill delegate async |text| match delegates {
                true => Ok(helper.run(text).await?),
                false => Ok("go|paid".to_owned()),
            };
        };
        first.then(asking(&log)).durable(&store, "desk")
    };
    let approval = asked(start(&deployed(true)).await);
    store.approve(approval.id(), "ada").await.unwrap();
    let error = start(&deployed(false)).await.unwrap_err();
    assert_eq!(error.stage(), Stage::ResumeFailed);
    assert_eq!(done(start(&deployed(true)).await), "go|paid|paid");
}

#[tokio::test(start_paused = true)]
async fn the_key_is_the_session_id_of_a_run_with_no_session() {
    let agent: Agent<String, String> = agent! { model script() };
    let error = start(&agent.durable(&Store::memory(), "desk")).await;
    assert_eq!(error.unwrap_err().session_id(), "key");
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
