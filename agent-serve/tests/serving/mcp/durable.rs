use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::__private::{Fate, with_faults};
use agent_core::{Filter, Store, prelude::*};
use futures_util::future::join_all;
use tokio::time::Instant;

use super::agents::{Claim, Desk, broken, errors_of, server};
use super::client::{Client, assert_refunded, outcome, settle, text};

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_and_sent_again_to_other_replicas_pays_once() {
    let desk = Desk::new().with_worker();
    let claim = json!({"key": "t-88", "order": 7});
    Client::of(desk.server()).hang_up_on("desk", claim).await;

    let replicas = [(); 3].map(|()| Client::of(desk.server()));
    for result in join_all(replicas.iter().map(|it| it.refund("t-88"))).await {
        assert_refunded(&result);
    }
    assert_refunded(&replicas[0].refund("t-88").await);
    assert_eq!(desk.paid(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_same_key_with_other_arguments_is_refused() {
    let desk = Desk::new().with_worker();
    let client = Client::of(desk.server());
    client.refund("t-88").await;

    let result = client
        .call("desk", json!({"key": "t-88", "order": 8}))
        .await;

    assert_eq!(outcome(&result), "conflict");
    assert!(text(&result).contains("other arguments"));
    assert_eq!(desk.paid(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_keys_of_its_own() {
    let desk = Desk::new().with_worker();
    let client = Client::of(desk.server());
    for caller in ["acme/ada", "acme/bo", "globex/ada"] {
        assert_refunded(&client.called(caller).refund("t-88").await);
    }
    assert_eq!(desk.paid(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_named_in_the_arguments_is_the_callers_own() {
    let model = ScriptedModel::new().say("Yes.").repeat().keep_requests();
    let desk = agent! { "desk": Claim -> String; model model.clone(); }
        .durable(&Store::memory(), "desk")
        .session_of(|claim: &Claim| claim.order.to_string());
    tokio::spawn(desk.work().until(CancellationToken::new()));
    let ada = Client::of(server().durable(&desk, ""));

    ada.refund("first").await;
    ada.refund("second").await;
    ada.called("globex/ada").refund("third").await;

    let seen = model.requests().into_iter().map(|it| it.messages.len());
    assert_eq!(seen.collect::<Vec<_>>(), [1, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_waits_for_a_person_says_so_at_once_and_its_key_gives_the_result_later() {
    let desk = Desk::asking().with_worker();
    let (client, start) = (Client::of(desk.server()), Instant::now());

    for _ in 0..2 {
        let result = client.refund("t-88").await;
        assert_eq!(outcome(&result), "waiting");
        assert!(text(&result).contains("same key") && !text(&result).contains("sk-123"));
    }
    assert!(start.elapsed() < Duration::from_secs(2));
    assert_eq!(desk.paid(), 0);

    desk.approve().await;
    assert_refunded(&client.refund("t-88").await);
    assert_eq!(desk.paid(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_gives_the_same_id_each_time_and_is_paged_once() {
    let desk = broken("desk").durable(&Store::memory(), "desk");
    let errors = errors_of(desk.agent());
    tokio::spawn(desk.work().until(CancellationToken::new()));
    let client = Client::of(server().durable(&desk, ""));

    let results = [client.refund("t-88").await, client.refund("t-88").await];

    let [error] = &errors.entries()[..] else {
        panic!("not one page");
    };
    for result in results {
        assert_eq!(outcome(&result), "failed");
        assert_eq!(result["_meta"]["agent-serve/errorId"], error.id());
        assert!(!result.to_string().contains("sk-123"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_does_no_work_and_says_that_no_worker_has_come() {
    let desk = Desk::new();
    let (client, start) = (Client::of(desk.server()), Instant::now());

    let result = client.refund("t-88").await;

    assert_eq!(outcome(&result), "working");
    assert!(text(&result).contains("waits for a worker"));
    assert_eq!((start.elapsed().as_secs(), desk.paid()), (45, 0));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_the_call_and_not_the_run() {
    let desk = Desk::paying_for(Duration::from_secs(20)).with_worker();
    let shutdown = CancellationToken::new();
    let leaving = Client::of(desk.server().until(shutdown.clone()));

    let (result, ()) = tokio::join!(leaving.refund("t-88"), async {
        settle().await;
        shutdown.cancel();
    });

    assert_eq!(outcome(&result), "working");
    assert_refunded(&Client::of(desk.server()).refund("t-88").await);
    assert_eq!(desk.paid(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_or_hangs_is_no_failed_run_and_the_key_still_pays_once() {
    for fate in [Fate::Refused, Fate::MadeUnknown, Fate::CrashAfter] {
        let desk = Desk::new().with_worker();
        let writes = Arc::new(AtomicUsize::new(0));
        let first_fails = move || match writes.fetch_add(1, Ordering::Relaxed) {
            0 => fate,
            _ => Fate::Made,
        };
        let store = with_faults(desk.durable.store(), first_fails);
        let front = desk.durable.agent().durable(&store, "desk");
        let client = Client::of(server().durable(&front, ""));

        assert_eq!(outcome(&client.refund("t-88").await), "unavailable");
        assert_refunded(&client.refund("t-88").await);
        assert_eq!(desk.paid(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_at_the_limit_of_open_runs_can_start_no_more_and_can_still_fetch() {
    let desk = Desk::asking().with_worker();
    let ada = Client::of(desk.server().max_calls(2));
    for (key, expected) in [
        ("a", "waiting"),
        ("b", "waiting"),
        ("c", "busy"),
        ("a", "waiting"),
    ] {
        assert_eq!(outcome(&ada.refund(key).await), expected);
    }
    let namesake = ada.called("globex/ada");
    assert_eq!(outcome(&namesake.refund("c").await), "waiting");

    desk.approve().await;
    settle().await;
    assert_eq!(outcome(&ada.refund("c").await), "waiting");
}

/// A change to one of these values would make a call that is sent again after an upgrade pay twice.
#[tokio::test(start_paused = true)]
async fn the_stored_names_are_those_of_version_1() {
    let desk = Desk::new().durable.session_of(|_: &Claim| "chat-4");
    let client = Client::of(server().durable(&desk, ""));
    client.refund("t-88").await;

    let runs = desk.store().runs(Filter::new()).await.unwrap();
    let run = &runs.items[0];
    assert_eq!(&*run.key, "mcp1-1186172144e675bba03dcf4e4b003d8b");
    assert_eq!(
        run.session.as_deref(),
        Some("mcp-session1-4dfebb60888faae7e4e4691d15639c7d")
    );
    let labels = json!({
        "mcp_caller": "mcp-caller1-884212652180872e1c014492728d464e",
        "mcp_key": "t-88",
        "tenant": "acme",
        "visitor": "ada",
    });
    assert_eq!(json!(run.labels), labels);
}
