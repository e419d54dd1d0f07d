//! Runs and pages that would not fit in a memo on Temporal Cloud, whose limit the server has.

use agent_core::prelude::*;
use agent_core::{Filter, OutcomeUnknown, RunState, Settlement, StoreErrorKind};

use crate::durable::suite::settlements::{settle, the_call};
use crate::durable::suite::*;
use crate::server::{Queue, own_server_with};
use crate::support::*;

/// Posts `count` texts of this size at once, each with a person's approval.
fn poster(count: usize, bytes: usize) -> Agent<String, String> {
    let text = |nth: usize| json!({"text": format!("{nth}{}", "x".repeat(bytes))});
    let reply = (1..count).fold(Reply::call("post", text(0)), |reply, nth| {
        reply.and_call("post", text(nth))
    });
    agent! {
        model script().reply(reply).say("posted").by_turn();
        /// Post.
        tool post(text: String) -> usize { text.len() }
        hook tool_call |_| Decision::ask("it is public");
    }
}

#[tokio::test]
async fn large_approvals_and_many_approvals_are_listed_whole_and_answered() {
    for (count, bytes) in [(1, 60_000), (8, 6_000)] {
        let store = Queue::new().store().await;
        let desk = poster(count, bytes).durable(&store, "desk");
        start(&desk).await.unwrap();
        until(async || store.approvals().await.unwrap().len() == count).await;
        for approval in store.approvals().await.unwrap() {
            assert!(approval.arguments()["text"].as_str().unwrap().len() > bytes);
            store.approve(approval.id(), "ada").await.unwrap();
        }
        assert_eq!(done(start(&desk).await), "posted");
    }
}

#[tokio::test]
async fn a_large_message_is_kept_through_a_cancelled_workflow_and_a_retry() {
    let queue = Queue::new();
    let store = queue.store().await;
    let desk = asking(&Log::default()).durable(&store, "desk");
    asked(start(&desk).await);
    desk.send("key", "x".repeat(50_000)).await.unwrap();
    queue.workflow("cancel", "desk/key");
    until(async || desk.status("key").await.unwrap().state == RunState::Ready).await;
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);

    desk.retry("key").await.unwrap();
    let approval = asked(start(&desk).await);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await).matches('x').count(), 50_000);
}

#[tokio::test]
async fn a_large_error_is_paged_and_listed_and_its_large_call_is_settled() {
    let (store, tries) = (Queue::new().store().await, Log::default());
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("post", json!({"text": "x".repeat(1_500_000)})));
        /// Post.
        tool post(text: String) -> Result<(), OutcomeUnknown> {
            Err(OutcomeUnknown::new(std::io::Error::other(text[..60_000].to_owned())))
        }
    }
    .durable(&store, "desk");
    desk.agent().attach(pager(&store, &tries, 2));
    let error = start(&desk).await.unwrap_err();
    until(async || tries.lines() == [error.id(); 2]).await;
    let failed = store.runs(Filter::new().state(RunState::Failed)).await;
    assert_eq!(
        &*failed.unwrap().items[0].error.as_ref().unwrap().id,
        error.id()
    );

    let call = the_call(&store).await;
    assert_eq!(call.arguments()["text"].as_str().unwrap().len(), 1_500_000);
    let receipt = Settlement::done("r".repeat(50_000));
    settle(&store, receipt).await.unwrap();
    let second = store.settle(call.idempotency_key(), "bo", Settlement::repeat());
    assert_has(second.await.unwrap_err(), "settled by \"ada\"");
    assert_eq!(done(start(&desk).await).len(), "go|".len() + 50_000);
}

#[tokio::test]
async fn a_namespace_whose_limit_would_terminate_runs_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let _server = own_server_with(folder.path(), "limit.memoSize.error=4096").await;
    let refused = agent_temporal::connect(Queue::of_folder(folder.path()).options()).await;
    let refused = refused.unwrap_err();
    assert_eq!(refused.kind(), StoreErrorKind::Unusable);
    assert_has(refused, "`limit.memoSize.error` at 4096");
}
