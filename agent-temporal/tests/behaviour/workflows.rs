//! A run as Temporal's own tools see it, and what they can do to it.

use agent_core::prelude::*;
use agent_core::{RunState, StoreErrorKind};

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
async fn a_workflow_that_is_terminated_is_an_observed_error_for_whoever_waits() {
    let queue = Queue::new();
    let desk = asking(&Log::default()).durable(&queue.store().await, "desk");
    let pages = observed(desk.agent());
    asked(start(&desk).await);
    let (ended, _) = tokio::join!(desk.result("key"), async {
        queue.workflow("terminate", "desk/key")
    });
    assert_has(ended.unwrap_err(), "closed from outside");
    assert_eq!(pages.lines(), ["resume_failed"]);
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
async fn a_stored_session_is_refused_by_name() {
    let desk = payer(&Log::default())
        .durable(&Queue::new().store().await, "desk")
        .session_of(|_| "customer");
    let refused = desk.submit("key", "go".to_owned()).await.unwrap_err();
    assert_eq!(refused.kind(), StoreErrorKind::Unsupported);
    assert_has(refused, "`session_of`");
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
