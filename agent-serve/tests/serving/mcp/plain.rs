use agent_core::prelude::*;
use agent_serve::Visitor;
use tokio::time::Instant;

use super::agents::{Claim, Log, SECRET, broken, errors_of, refunds, server};
use super::client::{Client, assert_refunded, outcome, settle, text};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_failure_has_the_id_and_none_of_the_words_and_is_paged_once() {
    let agent = broken("desk");
    let errors = errors_of(&agent);
    let client = Client::of(server().agent(&agent, ""));

    let result = client.call("desk", json!({"order": 7})).await;

    let [error] = &errors.entries()[..] else {
        panic!("not one page");
    };
    assert_eq!(outcome(&result), "failed");
    assert_eq!(result["_meta"]["agent-serve/errorId"], error.id());
    assert!(text(&result).contains(error.id()));
    assert!(format!("{error:#}").contains(SECRET) && !result.to_string().contains("sk-123"));
}

#[tokio::test(start_paused = true)]
async fn progress_rises_and_names_tools_without_their_words() {
    let agent = refunds(Duration::from_secs(1), drop);
    let client = Client::of(server().agent(&agent, ""));

    let call = json!({"name": "desk", "arguments": {"order": 7}, "_meta": {"progressToken": "p"}});
    let mut messages = client.messages("tools/call", call).await;

    assert_refunded(&messages.pop().unwrap()["result"]);
    let steps: Vec<_> = messages.iter().map(|it| it["params"].clone()).collect();
    let step = |n: f64, text| json!({"progressToken": "p", "progress": n, "message": text});
    let paying = "The agent is calling `refund`.";
    let started = step(0.0, "The agent has the call.");
    assert_eq!(steps, [started, step(1.0, paying), step(2.0, paying)]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_connection_cancels_the_run_and_the_page_names_the_payment_that_was_cut_off() {
    for revision in ["2026-07-28", "2025-06-18"] {
        let payments = Log::new();
        let log = payments.clone();
        let agent = refunds(HOUR, move |key| log.push(key));
        let errors = errors_of(&agent);
        let mut client = Client::of(server().agent(&agent, ""));
        client.revision = revision;

        client.hang_up_on("desk", json!({"order": 7})).await;
        settle().await;

        let [error] = &errors.entries()[..] else {
            panic!("not one page under {revision}");
        };
        assert_eq!(error.stage(), Stage::Cancelled);
        let unknown = error.unknown_calls()[0].idempotency_key();
        assert_eq!(payments.entries(), [unknown]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_refuses_new_calls_and_gives_open_ones_thirty_seconds() {
    let shutdown = CancellationToken::new();
    let quick = refunds(Duration::from_secs(20), drop).named("quick");
    let mcp = server().agent(&quick, "").agent(&refunds(HOUR, drop), "");
    let (client, start) = (Client::of(mcp.until(shutdown.clone())), Instant::now());

    let call = |tool| client.call(tool, json!({"order": 7}));
    let (quick, slow, late) = tokio::join!(call("quick"), call("desk"), async {
        settle().await;
        shutdown.cancel();
        call("quick").await
    });

    assert_refunded(&quick);
    assert_eq!([outcome(&slow), outcome(&late)], ["failed", "busy"]);
    assert_eq!(start.elapsed().as_secs(), 40);
}

#[tokio::test(start_paused = true)]
async fn a_caller_with_too_many_open_calls_is_refused_and_holds_up_no_other() {
    let agent = refunds(Duration::from_secs(20), drop);
    let ada = Client::of(server().agent(&agent, "").max_calls(1));
    let bo = ada.called("acme/bo");
    let claim = || json!({"order": 7});

    let (first, (second, other)) = tokio::join!(ada.call("desk", claim()), async {
        settle().await;
        let second = ada.call("desk", claim()).await;
        (second, bo.call("desk", claim()).await)
    });

    assert_eq!(outcome(&second), "busy");
    for result in [first, other, ada.call("desk", claim()).await] {
        assert_refunded(&result);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_has_its_caller_as_context() {
    let callers = Log::new();
    let agent: Agent<Claim, String> = refunds(Duration::ZERO, drop);
    agent.attach(listeners! {
        clone callers;
        on_tool_use |used| callers.push(format!("{:?}", used.context::<Visitor>()));
    });

    let client = Client::of(server().agent(&agent, ""));
    client.call("desk", json!({"order": 7})).await;

    let ada = Visitor::new("ada").label("tenant", "acme");
    assert_eq!(callers.entries(), [format!("{:?}", Some(ada))]);
}
