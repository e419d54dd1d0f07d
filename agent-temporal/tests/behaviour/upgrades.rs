//! Histories that a release recorded must replay on today's workflows. The samples never change.
//! They are in protobuf, since the SDK's JSON changes with each field that it gains.

use agent_core::prelude::*;
use agent_temporal::__private::replay;
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::History;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;

use crate::durable::suite::*;
use crate::server::Queue;
use crate::support::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

fn sample(name: &str) -> History {
    History::decode(&*std::fs::read(format!("{SAMPLES}/{name}.pb")).unwrap()).unwrap()
}

#[tokio::test]
async fn every_recorded_history_replays() {
    for name in ["waiting-v1", "failed-v1", "page-v1"] {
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

/// They have a lost lease, approvals, an expiry, a message, a failure and a page that is retried.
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
}
