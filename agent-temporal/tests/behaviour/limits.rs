//! Runs that are too long or too large for one workflow, or for one payload.

use std::hash::{BuildHasher, RandomState};

use agent_core::prelude::*;
use agent_core::{Store, StoreErrorKind};
use futures_util::future::join_all;

use crate::durable::suite::*;
use crate::server::Queue;
use crate::support::*;

/// Text that compression shrinks only to about half.
fn noise(bytes: usize) -> String {
    let random = RandomState::new();
    (0..bytes / 16)
        .map(|nth| format!("{:016x}", random.hash_one(nth)))
        .collect()
}

/// Calls a tool `turns` times, which logs and gives `bytes` of noise. The answer is the size of all
/// that the tool gave.
pub fn looping(store: &Store, turns: u32, bytes: usize, log: &Log) -> Desk {
    let model = ScriptedModel::new().reply_with(move |request| {
        let given = result_texts(request.messages());
        Ok(match given.len() < turns as usize {
            true => Reply::call("fetch", json!({"nth": given.len()})),
            false => Reply::text(given.concat().len().to_string()),
        })
    });
    agent! {
        "desk": String -> String;
        model model.repeat();
        budget Budget::new().turns(turns + 1);
        clone log;
        /// Fetch.
        tool fetch(nth: u32) -> String { log.add(nth); noise(bytes) }
    }
    .durable(store, "desk")
}

fn each_once(turns: u32) -> Vec<String> {
    (0..turns).map(|nth| nth.to_string()).collect()
}

#[tokio::test]
async fn a_turn_takes_two_updates() {
    let updates = async |turns| {
        let queue = Queue::new();
        done(start(&looping(&queue.store().await, turns, 16, &Log::default())).await);
        queue.events("desk/key", "UPDATE_COMPLETED").len()
    };
    assert_eq!(updates(20).await - updates(10).await, 2 * 10);
}

#[tokio::test]
async fn a_run_of_1500_turns_goes_on_in_new_executions() {
    let (queue, log) = (Queue::new(), Log::default());
    let desk = looping(&queue.store().await, 1_500, 160, &log);
    assert_eq!(done(start(&desk).await), (1_500 * 160).to_string());
    assert_eq!(log.lines(), each_once(1_500));
    let started = &queue.events("desk/key", "EXECUTION_STARTED")[0];
    assert_has(started, "continuedExecutionRunId");
}

#[tokio::test]
async fn a_result_of_5_mb_is_stored_whole_and_its_tool_runs_once() {
    let (store, log) = (Queue::new().store().await, Log::default());
    let desk = looping(&store, 2, 5_000_000, &log);
    desk.agent().attach(listeners! {
        hook tool_call |call| match call.arguments()["nth"] == 1 {
            true => Decision::ask("so that the first is read back"),
            false => Decision::proceed(),
        }
    });
    let approval = asked(start(&desk).await);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "10000000");
    assert_eq!(log.lines(), each_once(2));
}

#[tokio::test]
async fn a_log_past_the_limit_is_a_final_observed_error_and_no_tool_runs_again() {
    let (queue, log) = (Queue::new(), Log::default());
    let desk = looping(&queue.store().await, 5, 17_000_000, &log);
    let pages = observed(desk.agent());
    let error = start(&desk).await.unwrap_err();
    assert_has(&error, "limit on Temporal of 30 MB");
    assert_eq!(start(&desk).await.unwrap_err().id(), error.id());
    assert_eq!(pages.lines(), ["store_failed"]);
    assert_eq!(log.lines(), each_once(3));
    assert_eq!(queue.events("desk/key", "EXECUTION_FAILED").len(), 1);
}

#[tokio::test]
async fn an_input_past_the_limit_is_refused_and_a_large_answer_is_kept() {
    let answer = noise(3_000_000);
    let agent: Agent<String, String> = agent! { model script().say(&answer) };
    let desk = agent.durable(&Queue::new().store().await, "desk");
    let refused = desk.submit("key", noise(3_000_000)).await.unwrap_err();
    assert_eq!(refused.kind(), StoreErrorKind::TooLarge);
    assert_has(refused, "1 MB");
    done(desk.run("key", noise(1_000_000)).await);
    assert!(desk.result("key").await.unwrap() == answer);
}

#[tokio::test]
async fn a_message_past_the_limit_is_refused_and_the_run_goes_on() {
    let store = Queue::new().store().await;
    let desk = asking(&Log::default()).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    for bytes in [160_000, 6_000_000] {
        let refused = desk.send("key", noise(bytes)).await.unwrap_err();
        assert_eq!(refused.kind(), StoreErrorKind::TooLarge, "{refused}");
    }
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid");
}

#[tokio::test]
async fn large_messages_that_come_at_once_are_each_kept_or_refused() {
    let store = Queue::new().store().await;
    let desk = asking(&Log::default()).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    let sizes = [[140_000; 8], [1_400_000; 8], [1; 8]];
    for (bytes, kept) in sizes.into_iter().zip([5, 0, 8]) {
        let sent = join_all(bytes.map(|bytes| desk.send("key", "x".repeat(bytes)))).await;
        let refused: Vec<_> = sent.into_iter().filter_map(Result::err).collect();
        assert_eq!(refused.len(), 8 - kept, "{refused:?}");
        assert!(
            refused
                .iter()
                .all(|error| error.kind() == StoreErrorKind::TooLarge)
        );
    }
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(
        done(start(&desk).await).matches('x').count(),
        5 * 140_000 + 8
    );
}

#[tokio::test]
async fn arguments_too_large_to_ask_about_are_a_final_observed_error() {
    let desk = agent! {
        "desk": String -> String;
        model script().call("post", json!({"text": noise(3_000_000)})).by_turn();
        /// Post.
        tool post(text: String) -> usize { text.len() }
        hook tool_call |_| Decision::ask("it is public");
    }
    .durable(&Queue::new().store().await, "desk");
    let pages = observed(desk.agent());
    let error = start(&desk).await.unwrap_err();
    assert_has(&error, "limit on Temporal");
    assert_eq!(start(&desk).await.unwrap_err().id(), error.id());
    assert_eq!(pages.lines(), ["store_failed"]);
}

#[tokio::test]
async fn an_error_too_large_to_keep_whole_still_ends_its_run() {
    let desk = agent! {
        "desk": String -> String;
        model script().call("fail", json!({})).by_turn();
        /// Fail.
        tool fail() -> Result<(), std::io::Error> { Err(std::io::Error::other(noise(3_000_000))) }
    }
    .durable(&Queue::new().store().await, "desk");
    let pages = observed(desk.agent());
    let error = start(&desk).await.unwrap_err();
    assert_eq!(desk.result("key").await.unwrap_err().id(), error.id());
    assert_eq!(pages.lines().last().unwrap(), error.stage().as_str());
}
