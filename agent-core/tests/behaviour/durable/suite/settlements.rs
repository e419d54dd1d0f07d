//! A person says what became of a call whose outcome is unknown.

use agent_core::{OutcomeUnknown, Settlement, UnsettledCall};

use super::*;

on_every_store! {
    p17_a_call_that_was_cut_off_is_listed_and_its_result_ends_the_run_with_no_deploy,
    p17_a_repeat_runs_under_the_same_key_and_can_be_settled_again,
    p17_a_run_is_reopened_once_all_its_calls_are_settled,
    p17_a_nested_agent_goes_on_from_its_settled_call,
    p17_a_tool_is_not_repeated_around_the_calls_of_a_plain_agent,
    p17_a_call_that_the_model_asked_for_again_is_one_call_to_settle,
    a_model_that_asks_again_for_a_settled_call_gets_its_result,
    a_cancelled_run_stays_cancelled,
    p17_a_settlement_for_an_earlier_attempt_is_refused,
}

/// Its first `lost` payments get no answer from the bank. It logs each one's idempotency key.
pub fn unlucky(model: ScriptedModel, keys: &Log, lost: usize) -> Agent<String, String> {
    agent! {
        "payer";
        model model;
        clone keys;
        /// Pay.
        tool pay(cents: u64, #[context] cx: &ToolContext) -> Result<String, OutcomeUnknown> {
            keys.add(cx.idempotency_key());
            match keys.lines().len() > lost {
                true => Ok(format!("paid {cents}")),
                false => Err(OutcomeUnknown::new(DbDown)),
            }
        }
    }
}

pub fn pays() -> ScriptedModel {
    then_recite(script().call("pay", json!({"cents": 10})))
}

pub async fn the_call(store: &Store) -> UnsettledCall {
    // Temporal lists a workflow a moment after it has started.
    until(async || !store.unsettled().await.unwrap().is_empty()).await;
    let mut calls = store.unsettled().await.unwrap();
    assert_eq!(calls.len(), 1, "{calls:?}");
    calls.remove(0)
}

pub async fn settle(store: &Store, settlement: Settlement) -> Result<(), agent_core::StoreError> {
    let call = the_call(store).await;
    store
        .settle(call.idempotency_key(), "ada", settlement)
        .await
}

pub async fn state(desk: &Desk) -> RunState {
    desk.status("key").await.unwrap().state
}

/// Runs `inner` inside a tool that is not repeatable.
pub fn around(inner: Agent<String, String>, model: ScriptedModel) -> Agent<String, String> {
    agent! {
        model model;
        clone inner;
        /// Delegate.
        tool delegate() -> Result<String, AgentError> { inner.run("inner".to_owned()).await }
    }
}

async fn p17_a_call_that_was_cut_off_is_listed_and_its_result_ends_the_run_with_no_deploy(
    store: Store,
) {
    let (log, before) = (Log::default(), std::time::SystemTime::now() - secs(1));
    cut_off(&store, payer(&log)).await;
    let desk = payer(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_result |result| Decision::patch(result.text().replace("4111", "****"))
    });
    let (error, call) = (start(&desk).await.unwrap_err(), the_call(&store).await);
    assert_eq!(
        (call.agent(), call.key(), call.tool()),
        ("desk", "key", "pay")
    );
    assert_eq!(call.arguments(), &json!({"cents": 10}));
    assert_eq!(
        call.idempotency_key(),
        error.unknown_calls()[0].idempotency_key()
    );
    // The run failed only after the dead worker's lease of 2 s.
    let failed_at = store
        .steps("desk", "key")
        .await
        .unwrap()
        .pop()
        .unwrap()
        .at();
    assert!((before..failed_at - secs(1)).contains(&call.began_at()));

    settle(&store, Settlement::done("to card 4111"))
        .await
        .unwrap();
    let second = store.settle(call.idempotency_key(), "bo", Settlement::repeat());
    assert_has(second.await.unwrap_err(), "settled by \"ada\", as done");
    assert_eq!(done(start(&desk).await), "go|to card ****");
    assert_eq!(
        (log.lines().len(), store.unsettled().await.unwrap().len()),
        (1, 0)
    );
}

async fn p17_a_repeat_runs_under_the_same_key_and_can_be_settled_again(store: Store) {
    let (keys, gated) = (Log::default(), Log::default());
    let desk = unlucky(pays(), &keys, 2).durable(&store, "desk");
    desk.agent().attach(listeners! {
        clone gated;
        hook tool_call |call| { gated.add(call.attempt()); Decision::proceed() }
    });
    for _ in 0..2 {
        start(&desk).await.unwrap_err();
        // A retry must not take an earlier settlement for this attempt's.
        desk.retry("key").await.unwrap();
        start(&desk).await.unwrap_err();
        settle(&store, Settlement::repeat()).await.unwrap();
    }
    assert_eq!(done(start(&desk).await), "go|paid 10");
    assert_eq!(keys.lines(), [&*keys.lines()[0]; 3]);
    assert_eq!(gated.lines(), ["1", "2", "3"]);
}

async fn p17_a_run_is_reopened_once_all_its_calls_are_settled(store: Store) {
    let both = Reply::call("pay", json!({"cents": 1})).and_call("pay", json!({"cents": 2}));
    let keys = Log::default();
    let desk = unlucky(then_recite(script().reply(both)), &keys, 2).durable(&store, "desk");
    start(&desk).await.unwrap_err();
    until(async || store.unsettled().await.unwrap().len() == 2).await;
    let first = Settlement::not_done("the bank has no record");
    store.settle(&keys.lines()[0], "ada", first).await.unwrap();
    assert_eq!(state(&desk).await, RunState::Failed);
    settle(&store, Settlement::done("receipt 2")).await.unwrap();
    let answer = done(start(&desk).await);
    assert_eq!(
        answer,
        "go|The call had no effect: the bank has no record|receipt 2"
    );
    assert_eq!(keys.lines().len(), 2);
}

async fn p17_a_nested_agent_goes_on_from_its_settled_call(store: Store) {
    let keys = Log::default();
    let boss: Agent<String, String> = agent! {
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools unlucky(pays(), &keys, 1).as_tool("Pays.");
    };
    let desk = boss.durable(&store, "desk");
    let error = start(&desk).await.unwrap_err().to_string();
    assert_eq!(error.matches(&keys.lines()[0]).count(), 1, "{error}");
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(done(start(&desk).await), "go|inner|receipt");
    assert_eq!(keys.lines().len(), 1);
}

async fn p17_a_tool_is_not_repeated_around_the_calls_of_a_plain_agent(store: Store) {
    let (keys, model) = (
        Log::default(),
        then_recite(script().call("delegate", json!({}))),
    );
    let desk = around(unlucky(pays(), &keys, 1), model).durable(&store, "desk");
    start(&desk).await.unwrap_err();
    until(async || !store.unsettled().await.unwrap().is_empty()).await;
    let calls = store.unsettled().await.unwrap();
    let inner = calls.iter().find(|call| call.tool() == "pay").unwrap();
    assert_eq!((calls.len(), inner.arguments()), (2, &json!({"cents": 10})));
    for call in &calls {
        let (key, receipt) = (
            call.idempotency_key(),
            format!("receipt of {}", call.tool()),
        );
        let repeat = store.settle(key, "ada", Settlement::repeat()).await;
        assert_has(repeat.unwrap_err(), "cannot be repeated");
        store
            .settle(key, "ada", Settlement::done(receipt))
            .await
            .unwrap();
    }
    let answer = done(start(&desk).await);
    assert_has(&answer, "go|receipt of delegate|A person has looked into");
    assert_eq!(keys.lines().len(), 1);
}

async fn p17_a_call_that_the_model_asked_for_again_is_one_call_to_settle(store: Store) {
    let (keys, ten) = (Log::default(), json!({"cents": 10}));
    let model = then_recite(script().call("pay", ten.clone()).call("pay", ten));
    let desk = unlucky(model, &keys, 1).durable(&store, "desk");
    desk.agent().attach(listeners! {
        on_tool_error |failure| match failure.turn() {
            1 => Recovery::tell_model("no answer"),
            _ => Recovery::decline(),
        }
    });
    start(&desk).await.unwrap_err();
    settle(&store, Settlement::repeat()).await.unwrap();
    assert_eq!(done(start(&desk).await), "go|no answer|paid 10");
    assert_eq!(keys.lines(), [&*keys.lines()[0]; 2]);
}

async fn a_model_that_asks_again_for_a_settled_call_gets_its_result(store: Store) {
    let (keys, ten) = (Log::default(), json!({"cents": 10}));
    let told = script().call("pay", ten.clone());
    let failing = told.fail(model_error(ModelErrorKind::Quota)).by_turn();
    let desk = unlucky(failing, &keys, 1).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |_| Decision::patch(json!({"cents": 7}));
        on_tool_error |_| Recovery::tell_model("no answer");
    });
    start(&desk).await.unwrap_err();
    settle(&store, Settlement::done("receipt")).await.unwrap();

    let again = then_recite(script().call("pay", ten.clone()).call("pay", ten));
    let desk = unlucky(again, &keys, 1).durable(&store, "desk");
    let told = "|receipt\n\n(The arguments were changed. The call was made with {\"cents\":7})";
    assert_has(done(start(&desk).await), told);
    assert_eq!(keys.lines().len(), 1);
}

async fn a_cancelled_run_stays_cancelled(store: Store) {
    let log = Log::default();
    cut_off(&store, payer(&log)).await;
    let desk = payer(&log).durable(&store, "desk");
    desk.cancel("key").await.unwrap();
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);
    assert_has(
        settle(&store, Settlement::repeat()).await.unwrap_err(),
        "was cancelled",
    );
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(state(&desk).await, RunState::Failed);

    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|receipt");
}

async fn p17_a_settlement_for_an_earlier_attempt_is_refused(store: Store) {
    let desk = unlucky(pays(), &Log::default(), 2).durable(&store, "desk");
    start(&desk).await.unwrap_err();
    let looked_up = Settlement::repeat().for_attempt(the_call(&store).await.attempt());
    settle(&store, looked_up.clone()).await.unwrap();
    start(&desk).await.unwrap_err();
    assert_has(
        settle(&store, looked_up).await.unwrap_err(),
        "at attempt 2, not 1",
    );
}
