//! Code with agents inside it that starts again, after a crash or a retry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Pays, and then its model fails for as long as the switch is on.
fn fails_after_paying(log: &Log, is_down: &Arc<AtomicBool>) -> Agent<String, String> {
    let is_down = is_down.clone();
    let answer = move |_: Request<'_>| match is_down.load(Ordering::Relaxed) {
        true => Err(model_error(ModelErrorKind::BadRequest)),
        false => Ok(Reply::text("paid")),
    };
    agent! {
        "payer";
        model script().call("pay", json!({})).reply_with(answer).by_turn();
        clone log;
        /// Pay.
        tool pay() { log.add("paid") }
    }
}

fn calling(tools: Tools) -> Agent<String, String> {
    agent! { model then_recite(script().call("act", json!({}))); tools tools }
}

#[tokio::test(start_paused = true)]
async fn p17_an_idempotent_call_that_a_crash_cut_off_starts_again_under_its_key() {
    let (store, keys) = (Store::memory(), Log::default());
    let agent = || {
        calling(tools! {
            clone keys;
            /// Pay.
            #[idempotent]
            tool act(#[context] cx: &ToolContext) -> u8 { keys.add(cx.idempotency_key()); 1 }
        })
    };
    cut_off(&store, agent()).await;
    assert_eq!(done(start(&agent().durable(&store, "desk")).await), "go|1");
    let keys = keys.lines();
    assert_eq!(keys, [&*keys[0]; 2]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_retry_goes_on_inside_an_idempotent_tool_and_is_barred_from_any_other() {
    for is_idempotent in [true, false] {
        let (log, is_down) = (Log::default(), Arc::new(AtomicBool::new(true)));
        let inner = fails_after_paying(&log, &is_down);
        let tools = tools! {
            /// Delegate.
            tool act() -> Result<String, AgentError> { inner.run("go".to_owned()).await }
        };
        let tools = if is_idempotent {
            tools.idempotent()
        } else {
            tools
        };
        let desk = calling(tools).durable(&Store::memory(), "desk");
        start(&desk).await.unwrap_err();
        is_down.store(false, Ordering::Relaxed);
        desk.retry("key").await.unwrap();
        assert_eq!(start(&desk).await.is_ok(), is_idempotent);
        assert_eq!(log.lines(), ["paid"]);
    }
}

#[tokio::test(start_paused = true)]
async fn p17_a_retry_does_not_run_a_recorded_skill_again_whose_agent_has_paid() {
    let (log, is_down) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let inner = fails_after_paying(&log, &is_down);
    let desk = agent! {
        "desk": String -> String;
        /// Delegate.
        #[recorded]
        skill delegate async |text| Ok(inner.run(text).await?);
    }
    .durable(&Store::memory(), "desk");
    start(&desk).await.unwrap_err();
    desk.retry("key").await.unwrap();
    assert_has(start(&desk).await.unwrap_err(), "`pay` (succeeded)");
    assert_eq!(log.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_crash_names_the_call_inside_a_tool_that_is_not_repeatable() {
    let (store, log) = (Store::memory(), Log::default());
    let agent = || {
        let inner = payer(&log);
        let agent = calling(tools! {
            /// Delegate.
            tool act() -> Result<String, AgentError> { inner.run("go".to_owned()).await }
        });
        agent.on_tool_error(|_| Recovery::repeat());
        agent
    };
    cut_off(&store, agent()).await;
    let desk = agent().durable(&store, "desk");
    for error in [start(&desk).await, desk.resume("key").await].map(Result::unwrap_err) {
        let tools = Vec::from_iter(error.unknown_calls().iter().map(|call| call.tool()));
        assert_eq!(tools, ["act", "pay"]);
        assert_eq!(error.to_string().matches("idempotency key").count(), 2);
    }
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_handlers_agent_that_has_paid_goes_on_when_the_handler_is_asked_again() {
    let (log, is_down) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let other_bank = fails_after_paying(&log, &is_down);
    let agent = calling(tools! {
        /// Pay.
        tool act() -> Result<(), DbDown> { Err(DbDown) }
    });
    agent.attach(listeners! {
        on_tool_error async |_| Ok(Recovery::value(other_bank.run("go".to_owned()).await?));
    });
    let desk = agent.durable(&Store::memory(), "desk");
    start(&desk).await.unwrap_err();
    is_down.store(false, Ordering::Relaxed);
    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid");
    assert_eq!(log.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_run_that_was_given_up_for_a_fallback_does_not_go_on_in_a_replay() {
    let (store, log) = (Store::memory(), Log::default());
    let deployed = |latency| {
        let slow: Agent<String, String> = agent! {
            "slow";
            model script().call("pay", json!({})).say("paid").by_turn().latency(secs(latency));
            clone log;
            /// Pay.
            tool pay() { log.add("the slow bank paid") }
        };
        let fallback = asking(&log);
        let desk = agent! {
            "desk": String -> String;
            /// Try the slow bank first.
            #[repeatable]
            skill pay async |text| match tokio::time::timeout(secs(5), slow.run(text.clone())).await {
                Ok(Ok(paid)) => Ok(paid),
                _ => Ok(fallback.run(text).await?),
            };
        };
        desk.durable(&store, "desk")
    };
    let approval = asked(start(&deployed(60)).await);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&deployed(0)).await), "go|paid");
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test(start_paused = true)]
async fn retries_reopen_the_failures_of_a_loop_from_the_last_and_each_page_has_a_new_id() {
    let (log, is_down) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let each = fails_after_paying(&log, &is_down);
    let desk = agent! {
        "desk": String -> String;
        /// Try both, and give the first error.
        #[repeatable]
        skill both async |_| {
            let (one, two) = (each.run("one".into()).await, each.run("two".into()).await);
            Ok(one? + &two?)
        };
    }
    .durable(&Store::memory(), "desk");
    let first = start(&desk).await.unwrap_err();
    is_down.store(false, Ordering::Relaxed);
    desk.retry("key").await.unwrap();
    assert_ne!(start(&desk).await.unwrap_err().id(), first.id());
    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "paidpaid");
    assert_eq!(log.lines(), ["paid"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_a_failed_route_takes_the_routers_reply_for_no_answer() {
    let store = Store::memory();
    let builder = |reply: &str| {
        Agent::<String, String>::builder("desk")
            .model(script().say(reply))
            .skill(agent_core::ModelSkill::new("billing", "Money."))
            .skill(agent_core::ModelSkill::new("shipping", "Parcels."))
    };
    let desk = builder("neither").build().unwrap().durable(&store, "desk");
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::SkillRoutingFailed
    );
    desk.retry("key").await.unwrap();
    let routed = builder("the answer")
        .route(|_| Ok("billing"))
        .build()
        .unwrap();
    assert_eq!(
        done(start(&routed.durable(&store, "desk")).await),
        "the answer"
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_does_not_count_against_a_nested_time_budget() {
    let slow: Agent<String, String> = agent! { model script().say("late").latency(secs(60)) };
    let hasty = asking(&Log::default()).within(Budget::new().time(secs(5)));
    let store = Store::memory();
    let desk = fan_out([hasty, slow]).durable(&store, "desk");
    let Ok(Progress::Waiting(approvals)) = desk.run("key", "go".to_owned()).await else {
        panic!("it does not wait")
    };
    store.approve(approvals[0].id(), "ada").await.unwrap();
    assert!(matches!(desk.resume("key").await, Ok(Progress::Done(_))));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_run_that_waits_for_a_person_ends_with_its_stretch() {
    let (log, alive) = (Log::default(), Arc::new(()));
    let (inner, token) = (asking(&log), Arc::downgrade(&alive));
    let pages = observed(&inner);
    let desk = calling(tools! {
        /// Delegate.
        #[repeatable]
        tool act() -> Result<String, BoxError> {
            let (run, token) = (inner.run("go".to_owned()), token.upgrade());
            Ok(tokio::spawn(async move { (run.await, drop(token)).0 }).await??)
        }
    });
    let store = Store::memory();
    let desk = desk.durable(&store, "desk");
    let approval = asked(start(&desk).await);
    sleep(1).await;
    assert_eq!((Arc::strong_count(&alive), pages.lines().len()), (1, 0));
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|go|paid");
}

#[tokio::test(start_paused = true)]
async fn p17_a_run_stays_failed_whose_fallback_first_acted_after_a_retry() {
    let log = Log::default();
    let down = || model_error(ModelErrorKind::Quota);
    let first: Agent<String, String> =
        agent! { "first"; model script().fail(down()).fail(down()).say("paid by the first") };
    let fallback: Agent<String, String> = agent! {
        "fallback";
        model script().fail(down()).call("pay", json!({})).fail(down()).say("paid by the fallback");
        clone log;
        /// Pay.
        tool pay() { log.add("paid") }
    };
    let desk = agent! {
        "desk": String -> String;
        /// Pay one way or the other.
        #[repeatable]
        skill pay async |text| match first.run(text.clone()).await {
            Ok(answer) => Ok(answer),
            Err(_) => Ok(fallback.run(text).await?),
        };
    }
    .durable(&Store::memory(), "desk");
    for _ in 0..2 {
        assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::SkillFailed);
        desk.retry("key").await.unwrap();
    }
    assert_eq!(done(start(&desk).await), "paid by the fallback");
    assert_eq!(log.lines(), ["paid"]);
}
