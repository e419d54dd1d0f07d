//! A run that passes from one execution of its workflow to another.

use agent_core::RunState;
use agent_core::prelude::*;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::Request;
use temporalio_common::protos::temporal::api::history::v1::WorkflowExecutionStartedEventAttributes as Started;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::workflowservice::v1 as rpc;

use crate::durable::suite::*;
use crate::server::Queue;
use crate::support::*;

async fn started(queue: &Queue) -> Started {
    match queue.history("desk/key").await.events.remove(0).attributes {
        Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => started,
        other => panic!("{other:?}"),
    }
}

/// Starts another execution as this one was started, as a `retry` does that was held up.
async fn start_again(queue: &Queue, started: Started) {
    let request = Request::new(rpc::StartWorkflowExecutionRequest {
        namespace: "default".to_owned(),
        workflow_id: format!("{}/desk/key", queue.name),
        workflow_type: started.workflow_type,
        task_queue: started.task_queue,
        input: started.input,
        memo: started.memo,
        request_id: "again".to_owned(),
        ..Default::default()
    });
    let mut connection = queue.connection().await;
    connection.start_workflow_execution(request).await.unwrap();
}

/// Fails, is retried, pays, and fails again. Gives how its second execution began.
async fn paid_on_a_retry(queue: &Queue, log: &Log) -> (Desk, Started) {
    let (desk, tries) = (
        payer(log).durable(&queue.store().await, "desk"),
        Log::default(),
    );
    desk.agent().attach(listeners! {
        hook model_request |_| {
            tries.add("");
            match tries.lines().len() {
                1 | 3 | 4 => Decision::block("not now"),
                _ => Decision::proceed(),
            }
        }
    });
    start(&desk).await.unwrap_err();
    desk.retry("key").await.unwrap();
    let second = started(queue).await;
    start(&desk).await.unwrap_err();
    assert_eq!(log.lines(), ["paid 10"]);
    (desk, second)
}

#[tokio::test]
async fn p13_a_retry_that_comes_after_two_others_runs_no_tool_again() {
    let (queue, log) = (Queue::new(), Log::default());
    let (desk, second) = paid_on_a_retry(&queue, &log).await;
    desk.retry("key").await.unwrap();
    start(&desk).await.unwrap_err();

    let pages = observed(desk.agent());
    start_again(&queue, second).await;
    assert_has(start(&desk).await.unwrap_err(), "came after two others");
    assert_eq!(pages.lines(), ["store_failed"]);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_run_whose_log_is_gone_ends_observed_and_a_retry_runs_no_tool_again() {
    let (queue, log) = (Queue::new(), Log::default());
    let (desk, mut second) = paid_on_a_retry(&queue, &log).await;
    let input = &mut second.input.as_mut().unwrap().payloads[0].data;
    let mut json: agent_core::Value = serde_json::from_slice(input).unwrap();
    json["value"]["earlier"] = json!("00000000-0000-4000-8000-000000000000");
    *input = json.to_string().into();

    let pages = observed(desk.agent());
    start_again(&queue, second).await;
    assert_has(start(&desk).await.unwrap_err(), "retention");
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Failed);
    desk.retry("key").await.unwrap();
    assert_has(start(&desk).await.unwrap_err(), "its log was lost");
    assert_eq!(pages.lines(), ["store_failed"; 2]);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_waiting_run_whose_messages_fill_its_execution_is_due_so_that_its_log_is_carried() {
    let (queue, log) = (Queue::new(), Log::default());
    let store = queue.store().await;
    let desk = asking(&log).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    for _ in 0..55 {
        desk.send("key", "x".repeat(10_000)).await.unwrap();
    }
    assert_ne!(started(&queue).await.continued_execution_run_id, "");
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Ready);
    assert_eq!(asked(start(&desk).await).id(), approval.id());
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await).matches('x').count(), 55 * 10_000);
    assert_eq!(log.lines(), ["paid 10"]);
}

/// A change whose answer was lost is sent again, and must not reach the next execution as well.
#[tokio::test]
async fn an_execution_that_has_closed_still_answers_an_update_that_it_made() {
    let queue = Queue::new();
    let desk = asking(&Log::default()).durable(&queue.store().await, "desk");
    asked(start(&desk).await);
    let execution = started(&queue).await.original_execution_run_id;
    let cancel = json!({"change": "cancel"});
    let update =
        format!("update execute -r {execution} --name request --update-id once -i {cancel}");
    let first = queue.workflow(&update, "desk/key");
    start(&desk).await.unwrap_err();
    assert_eq!(queue.workflow(&update, "desk/key"), first);
}
