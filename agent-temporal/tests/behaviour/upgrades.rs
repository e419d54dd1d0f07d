//! Histories that a release recorded must replay on today's workflows. The samples never change.
//! They are in protobuf, since the SDK's JSON changes with each field that it gains.

use agent_core::prelude::*;
use agent_core::{Settlement, Submission};
use agent_temporal::__private::replay;
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::History;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;

use crate::durable::suite::settlements::{pays, settle, unlucky};
use crate::durable::suite::*;
use crate::server::Queue;
use crate::support::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

fn sample(name: &str) -> History {
    History::decode(&*std::fs::read(format!("{SAMPLES}/{name}.pb")).unwrap()).unwrap()
}

#[tokio::test]
async fn every_recorded_history_replays() {
    let first = ["waiting-v1", "failed-v1", "page-v1"];
    let second = ["waiting-v2", "failed-v2", "page-v2", "unsettled-v2"];
    for name in first.into_iter().chain(second) {
        let replayed = replay(sample(name)).await;
        replayed.unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[tokio::test]
async fn a_history_that_other_code_made_does_not() {
    let mut history = sample("waiting-v1");
    for event in &mut history.events {
        if let Some(Attributes::ActivityTaskScheduledEventAttributes(task)) = &mut event.attributes
        {
            task.activity_type.get_or_insert_default().name = "other".to_owned();
        }
    }
    assert_has(replay(history).await.unwrap_err(), "other");
}

#[tokio::test]
async fn a_run_that_format_1_started_under_a_long_id_goes_on_there() {
    let (queue, log, key) = (Queue::new(), Log::default(), "k".repeat(220));
    let Some(Attributes::WorkflowExecutionStartedEventAttributes(mut started)) =
        sample("waiting-v1").events.remove(0).attributes
    else {
        panic!("the sample has no start");
    };
    started.task_queue.get_or_insert_default().name = queue.name.clone();
    let path = format!("desk/{key}");
    let rename = |start: &mut agent_core::Value| {
        start["head"]["key"] = json!(key);
        start["head"]["address"] = json!(format!("{path}/"));
    };
    queue.start_like(&path, started, rename).await;

    let store = queue.store().await;
    let desk = asking(&log).durable(&store, "desk");
    // The sample's memo still has the sample's key, until a workflow task writes it anew.
    desk.send(&key, "hurry").await.unwrap();
    let approval = asked(desk.run(&key, "go".to_owned()).await);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_has(done(desk.resume(&key).await), "hurry");
    assert_has(queue.workflow("result", &path), "paid");
}

/// They have a lost lease, approvals, an expiry, a message, a failure, a page that is retried and a
/// settlement.
#[tokio::test]
#[ignore = "records the samples of a new format version, in the folder SAMPLES_TO"]
async fn record() {
    let (queue, tries) = (Queue::new(), Log::default());
    let store = queue.store().await;
    let keep = async |name: &str, path: &str| {
        let file = format!("{}/{name}.pb", std::env::var("SAMPLES_TO").unwrap());
        std::fs::write(file, queue.history(path).await.encode_to_vec()).unwrap();
    };
    let agent = || {
        agent! {
            "desk": String -> String;
            model script().call("read", json!({})).call("pay", json!({})).call("pay", json!({})).by_turn();
            /// Read.
            tool read() -> String { "long ".repeat(10_000) }
            /// Pay.
            tool pay() {}
            hook tool_call(pay) |_| Decision::ask_within("money", secs(3));
            on_tool_error |_| Recovery::repeat();
        }
    };
    cut_off(&store, agent()).await;
    let desk = agent().durable(&store, "desk");
    desk.agent().attach(pager(&store, &tries, 3));
    let approval = asked(start(&desk).await);
    desk.send("key", "hurry").await.unwrap();
    store.approve(approval.id(), "ada").await.unwrap();
    asked(start(&desk).await);
    keep("waiting", "desk/key").await;

    sleep(4).await;
    let error = start(&desk).await.unwrap_err();
    keep("failed", "desk/key").await;
    until(async || tries.lines().len() == 3).await;
    sleep(1).await;
    keep("page", &format!("pages/pager/{}", error.id())).await;

    let desk = unlucky(pays(), &Log::default(), 2).durable(&store, "bank");
    let soon = Submission::new().label("tenant", "acme");
    let soon = soon.not_before(std::time::SystemTime::now() + secs(1));
    desk.submit_with("key", "go".to_owned(), soon)
        .await
        .unwrap();
    sleep(2).await;
    desk.resume("key").await.unwrap_err();
    desk.retry("key").await.unwrap();
    desk.resume("key").await.unwrap_err();
    settle(&store, Settlement::repeat()).await.unwrap();
    desk.resume("key").await.unwrap_err();
    keep("unsettled", "bank/key").await;
}
