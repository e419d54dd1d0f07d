//! A run as Temporal's own tools see it, and what they can do to it.

use std::time::SystemTime;

use agent_core::prelude::*;
use agent_core::{Filter, Progress, RunState, Settlement, StoreErrorKind, Submission};

use crate::durable::suite::settlements::{settle, unlucky};
use crate::durable::suite::*;
use crate::server::Queue;
use crate::support::*;

#[tokio::test]
async fn a_run_is_a_workflow_named_for_its_agent_and_key_with_its_answer() {
    let queue = Queue::new();
    let desk = payer(&Log::default()).durable(&queue.store().await, "desk");
    done(desk.run("ticket/88 é", "go".to_owned()).await);
    let result = queue.workflow("result", "desk/ticket%2F88%20%C3%A9");
    assert_has(result, "go|paid");
}

#[tokio::test]
async fn a_failed_run_is_a_failed_workflow_with_the_id_and_stage_of_its_error() {
    let queue = Queue::new();
    let agent: Agent<String, String> =
        agent! { model script().fail(model_error(ModelErrorKind::Quota)) };
    let desk = agent.durable(&queue.store().await, "desk");
    let error = start(&desk).await.unwrap_err();
    let failed = &queue.events("desk/key", "EXECUTION_FAILED")[0];
    let failure = &failed["workflowExecutionFailedEventAttributes"]["failure"];
    assert_eq!(failure["applicationFailureInfo"]["type"], "llm_call_failed");
    assert_has(&failure["message"], error.id());
}

#[tokio::test]
async fn a_workflow_that_is_cancelled_ends_its_run_observed() {
    let queue = Queue::new();
    let desk = asking(&Log::default()).durable(&queue.store().await, "desk");
    let pages = observed(desk.agent());
    asked(start(&desk).await);
    queue.workflow("cancel", "desk/key");
    until(async || desk.status("key").await.unwrap().state == RunState::Ready).await;
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(pages.lines(), ["cancelled"]);
}

#[tokio::test]
async fn a_workflow_that_is_terminated_is_paged_although_nobody_waits() {
    let (queue, log) = (Queue::new(), Log::default());
    let store = queue.store().await;
    let desk = asking(&log).durable(&store, "desk");
    let pages = observed(desk.agent());
    asked(start(&desk).await);
    queue.workflow("terminate --reason stuck", "desk/key");
    sleep(2).await;

    let _worker = working(&desk);
    until(async || !pages.lines().is_empty()).await;
    let error = desk.result("key").await.unwrap_err();
    assert_has(error, "terminated, with the reason \"stuck\"");
    assert_eq!(
        (pages.lines(), log.lines().len()),
        (vec!["resume_failed".to_owned()], 0)
    );
}

#[tokio::test]
async fn p17_a_call_whose_workflow_is_terminated_can_be_settled_and_its_run_goes_on() {
    let (queue, log) = (Queue::new(), Log::default());
    let store = queue.store().await;
    cut_off(&store, payer(&log)).await;
    queue.workflow("terminate", "desk/key");
    let desk = payer(&log).durable(&store, "desk");
    assert_has(start(&desk).await.unwrap_err(), "terminated");
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(done(start(&desk).await), "go|receipt");
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_failed_run_keeps_its_workflow_open_until_its_call_is_settled() {
    let queue = Queue::new();
    let store = queue.store().await;
    cut_off(&store, payer(&Log::default())).await;
    let desk = payer(&Log::default()).durable(&store, "desk");
    desk.cancel("key").await.unwrap();
    let (waited, _) = tokio::join!(unless_stuck(desk.result("key")), start(&desk));
    assert_eq!(waited.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 0);
    assert!(queue.is_open("desk/key"));
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert!(!queue.is_open("desk/key"));
}

#[tokio::test]
async fn a_cancelled_workflow_keeps_its_failed_run_stopped_and_can_be_cancelled_after_a_retry() {
    let (queue, keys, ten) = (Queue::new(), Log::default(), json!({"cents": 10}));
    let store = queue.store().await;
    let model = then_recite(script().call("pay", ten.clone()).call("pay", ten));
    let desk = unlucky(model, &keys, 1).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |call| match call.turn() {
            1 => Decision::proceed(),
            _ => Decision::ask("it is the second"),
        }
    });
    start(&desk).await.unwrap_err();
    queue.workflow("cancel", "desk/key");
    let repeat = settle(&store, Settlement::repeat()).await;
    assert_has(repeat.unwrap_err(), "was cancelled");

    desk.retry("key").await.unwrap();
    start(&desk).await.unwrap_err();
    settle(&store, Settlement::done("receipt")).await.unwrap();
    asked(start(&desk).await);
    queue.workflow("cancel", "desk/key");
    until(async || desk.status("key").await.unwrap().state == RunState::Ready).await;
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(keys.lines().len(), 1);
}

#[tokio::test]
async fn a_long_key_has_short_ids_and_runs_once() {
    let (store, log) = (Queue::new().store().await, Log::default());
    let desk = asking(&log).durable(&store, "desk");
    let keys = [
        "請".repeat(28),
        "請".repeat(300) + "a",
        "請".repeat(300) + "b",
    ];
    for key in &keys {
        let approval = asked(desk.run(key, "go".to_owned()).await);
        assert!(approval.id().len() <= 255 && approval.key() == key);
        store.approve(approval.id(), "ada").await.unwrap();
        for _ in 0..2 {
            assert_eq!(done(desk.run(key, "go".to_owned()).await), "go|paid");
        }
    }
    assert_eq!(log.lines().len(), keys.len());
    let refused = desk.submit(&"k".repeat(9_000), "go".to_owned()).await;
    assert_has(refused.unwrap_err(), "7 kB");
}

#[tokio::test]
async fn a_scheduled_run_starts_at_its_time_with_its_labels() {
    let (store, log) = (Queue::new().store().await, Log::default());
    let (desk, later) = (
        asking(&log).durable(&store, "desk"),
        SystemTime::now() + secs(3),
    );
    let submit = async |tenant: &str| {
        let submission = Submission::new().label("tenant", tenant).not_before(later);
        desk.submit_with("key", "go".to_owned(), submission).await
    };
    submit("acme").await.unwrap();
    assert_has(submit("other").await.unwrap_err(), "other labels");
    let _worker = working(&desk);
    assert!(matches!(
        desk.resume("key").await,
        Ok(Progress::Scheduled(_))
    ));

    let of = async |tenant: &str| {
        let listed = store
            .approvals_of(Filter::new().label("tenant", tenant))
            .await;
        listed.unwrap().items
    };
    until(async || desk.status("key").await.unwrap().state == RunState::Waiting).await;
    assert!(of("acme").await[0].asked_at() + Duration::from_millis(1) >= later);
    assert!(of("other").await.is_empty());
}

#[tokio::test]
async fn an_approval_that_expired_with_no_process_up_is_denied_by_the_next() {
    let (queue, log) = (Queue::new(), Log::default());
    let agent = payer(&log);
    agent.attach(listeners! { hook tool_call |_| Decision::ask_within("money", secs(3)) });
    for answers_late in [false, true] {
        let key = answers_late.to_string();
        let first = agent.durable(&queue.store().await, "desk");
        let approval = asked(first.run(&key, "go".to_owned()).await);
        drop(first);
        sleep(4).await;
        let store = queue.store().await;
        if answers_late {
            assert_has(
                store.approve(approval.id(), "ada").await.unwrap_err(),
                "expired",
            );
        }
        let ended = agent.durable(&store, "desk").resume(&key).await;
        assert_has(done(ended), "nobody approved it in time");
    }
    assert_eq!(log.lines(), [""; 0]);
}

#[tokio::test]
async fn what_temporal_lacks_is_refused_by_name_with_the_way_out() {
    let store = Queue::new().store().await;
    let desk = payer(&Log::default()).durable(&store, "desk");
    let in_session = desk.clone().session_of(|_| "customer");
    for (refused, name) in [
        (
            in_session.submit("key", "go".to_owned()).await.err(),
            "`session_of`",
        ),
        (desk.history("chat").await.err(), "`history`"),
        (store.erase("desk", "key").await.err(), "`erase`"),
        (desk.work().until_idle().await.err(), "`until_idle`"),
    ] {
        let refused = refused.unwrap();
        assert_eq!(refused.kind(), StoreErrorKind::Unsupported);
        assert_has(&refused, name);
        assert_has(&refused, "Postgres");
    }
}

#[tokio::test]
async fn two_task_queues_are_two_stores() {
    let (one, other) = (Queue::new().store().await, Queue::new().store().await);
    let approval = asked(start(&asking(&Log::default()).durable(&one, "desk")).await);
    until(async || one.approvals().await.unwrap().len() == 1).await;
    assert!(other.approvals().await.unwrap().is_empty());
    let refused = other.approve(approval.id(), "ada").await.unwrap_err();
    assert_eq!(refused.kind(), StoreErrorKind::NotFound);
}
