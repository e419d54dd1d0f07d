//! A run that passes from one execution of its workflow to another.

use agent_core::prelude::*;
use agent_core::{RunState, Value};
use futures_util::future::join_all;
use temporalio_common::protos::temporal::api::history::v1::WorkflowExecutionStartedEventAttributes as Started;

use crate::durable::suite::steps::{all, types};
use crate::durable::suite::*;
use crate::server::{Queue, own_server_with};
use crate::support::*;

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
    let second = queue.started("desk/key").await;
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
    // This is what a `retry` does that was held up.
    queue.start_like("desk/key", second, |_| {}).await;
    assert_has(start(&desk).await.unwrap_err(), "came after two others");
    assert_eq!(pages.lines(), ["store_failed"]);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_run_whose_log_is_gone_ends_observed_and_a_retry_runs_no_tool_again() {
    let (queue, log) = (Queue::new(), Log::default());
    let (desk, second) = paid_on_a_retry(&queue, &log).await;
    let pages = observed(desk.agent());
    let gone = |start: &mut Value| start["earlier"] = json!("00000000-0000-4000-8000-000000000000");
    queue.start_like("desk/key", second, gone).await;
    assert_has(start(&desk).await.unwrap_err(), "retention");
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Failed);
    desk.retry("key").await.unwrap();
    assert_has(start(&desk).await.unwrap_err(), "retention");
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
    assert_ne!(
        queue.started("desk/key").await.continued_execution_run_id,
        ""
    );
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Ready);
    assert_eq!(asked(start(&desk).await).id(), approval.id());
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await).matches('x').count(), 55 * 10_000);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_follower_gets_each_step_once_while_the_run_moves_through_three_executions() {
    let (queue, log) = (Queue::new(), Log::default());
    let store = queue.store().await;
    let desk = asking(&log).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    let work = async {
        // No worker carries the log over in between, so the answer is in an execution of its own.
        for nth in 0..70 {
            desk.send("key", "x".repeat(10_000)).await.unwrap();
            if nth == 45 {
                store.approve(approval.id(), "ada").await.unwrap();
            }
        }
        done(start(&desk).await)
    };
    let (followed, _) = tokio::join!(all(desk.follow("key")), work);
    let messages = "message ".repeat(70);
    let expected = format!("reply call approval answered result {messages}reply done");
    assert_eq!(types(&followed), expected);
    assert_eq!(types(&store.steps("desk", "key").await.unwrap()), expected);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn retried_runs_go_on_although_the_server_gives_one_list_a_second() {
    let folder = tempfile::tempdir().unwrap();
    let _server = own_server_with(folder.path(), "frontend.namespaceRPS.visibility=1").await;
    let store = Queue::of_folder(folder.path()).store().await;
    let (log, is_down) = (Log::default(), Log::default());
    let desk = payer(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        clone is_down;
        hook model_request |request| match request.turn() == 2 && is_down.lines().is_empty() {
            true => Decision::block("not now"),
            false => Decision::proceed(),
        }
    });
    let keys = || (0..30).map(|key| key.to_string());
    for key in keys() {
        desk.run(&key, "go".to_owned()).await.unwrap_err();
    }
    is_down.add("no longer");
    let retried = join_all(keys().map(async |key| {
        desk.retry(&key).await.unwrap();
        done(desk.resume(&key).await)
    }));
    assert_eq!(retried.await, ["go|paid"; 30]);
    assert_eq!(log.lines().len(), 30);
}

/// A reset applies the updates again, as a failover does.
#[tokio::test]
async fn p13_a_run_goes_on_from_updates_that_were_applied_again() {
    let (queue, log) = (Queue::new(), Log::default());
    let store = queue.store().await;
    let model = script().call("pay", json!({})).call("pay", json!({}));
    let desk = agent! {
        "desk": String -> String;
        model model.say("done").by_turn();
        clone log;
        /// Pay.
        tool pay() { log.add("paid") }
        hook tool_call |call| match call.turn() {
            1 => Decision::proceed(),
            _ => Decision::ask("it is the second"),
        }
    }
    .durable(&store, "desk");
    let approval = asked(start(&desk).await);
    queue.workflow("reset --type FirstWorkflowTask --reason test", "desk/key");
    until(async || desk.status("key").await.unwrap().state == RunState::Waiting).await;
    assert!(!queue.events("desk/key", "UPDATE_ADMITTED").is_empty());

    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "done");
    assert_eq!(log.lines(), ["paid"; 2]);
}

/// A change whose answer was lost is sent again, and must not reach the next execution as well.
#[tokio::test]
async fn an_execution_that_has_closed_still_answers_an_update_that_it_made() {
    let queue = Queue::new();
    let desk = asking(&Log::default()).durable(&queue.store().await, "desk");
    asked(start(&desk).await);
    let execution = queue.started("desk/key").await.original_execution_run_id;
    let cancel = json!({"change": "cancel"});
    let update =
        format!("update execute -r {execution} --name request --update-id once -i {cancel}");
    let first = queue.workflow(&update, "desk/key");
    start(&desk).await.unwrap_err();
    assert_eq!(queue.workflow(&update, "desk/key"), first);
}
