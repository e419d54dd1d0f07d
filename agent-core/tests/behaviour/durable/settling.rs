//! What a call whose outcome is unknown means for its session, a cancellation and a prune.

use agent_core::{RunState, Settlement, Submission};

use super::suite::settlements::{around, pays, settle, state, the_call, unlucky};
use super::*;

on_every_store! {
    p17_the_next_call_of_the_tool_in_the_session_asks_a_person,
    p17_a_call_where_nobody_can_be_asked_is_refused_while_the_session_is_in_doubt,
    a_session_that_has_gone_on_is_told_the_outcome_once,
    a_notice_quotes_no_result_that_a_hook_would_see,
    a_run_that_is_under_way_is_told_of_a_settlement,
    a_session_is_told_of_a_settled_call_whose_run_was_cancelled_before_it_went_on,
    a_session_whose_history_has_a_settled_result_gets_no_notice_of_it,
    a_run_that_is_done_stays_done_when_its_call_is_settled,
    p17_a_call_that_a_successful_run_passed_over_keeps_its_session_in_doubt,
    p17_a_session_learns_of_the_calls_inside_an_agent_that_was_cancelled,
    a_cancellation_lets_no_new_call_begin_inside_a_tool,
    a_prune_spares_a_run_until_its_calls_are_settled,
}

async fn say(desk: &Desk, key: &str) -> Result<Progress<String>, AgentError> {
    let submission = Submission::new().session("chat");
    desk.submit_with(key, key.to_owned(), submission)
        .await
        .unwrap();
    desk.resume(key).await
}

async fn p17_the_next_call_of_the_tool_in_the_session_asks_a_person(store: Store) {
    let (keys, ten) = (Log::default(), json!({"cents": 10}));
    let model = then_recite(script().call("pay", ten.clone()).call("pay", ten));
    let desk = unlucky(model, &keys, 1).durable(&store, "desk");
    say(&desk, "key").await.unwrap_err();
    let approval = asked(say(&desk, "where is my money?").await);
    assert_has(&approval.reasons()[0], &keys.lines()[0]);

    let repeat = settle(&store, Settlement::repeat()).await;
    assert_has(repeat.unwrap_err(), "of its session has begun");
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(state(&desk).await, RunState::Failed);
    store
        .deny(approval.id(), "ada", "it is paid")
        .await
        .unwrap();
    let answer = done(say(&desk, "where is my money?").await);
    assert_has(
        answer,
        "it is paid|A person has looked into the earlier call of `pay` with {\"cents\":10}",
    );
    assert_eq!(keys.lines().len(), 1);
}

async fn p17_a_call_where_nobody_can_be_asked_is_refused_while_the_session_is_in_doubt(
    store: Store,
) {
    let keys = Log::default();
    let first = unlucky(pays(), &keys, 1).durable(&store, "desk");
    say(&first, "key").await.unwrap_err();
    let model = then_recite(script().say("unused").call("delegate", json!({})));
    let second = around(unlucky(pays(), &keys, 1), model).durable(&store, "desk");
    assert_has(
        done(say(&second, "again").await),
        "nobody can be asked here",
    );
    assert_eq!(keys.lines().len(), 1);
}

/// A session whose first run has left a call unknown, and whose second has ended.
async fn gone_on(store: &Store, keys: &Log) -> Desk {
    let model = script().call("pay", json!({"cents": 10})).say("sorry");
    let model = model.say("noted").call("pay", json!({"cents": 5}));
    let desk = unlucky(then_recite(model), keys, 1).durable(store, "desk");
    say(&desk, "key").await.unwrap_err();
    done(say(&desk, "second").await);
    desk
}

async fn a_session_that_has_gone_on_is_told_the_outcome_once(store: Store) {
    let desk = gone_on(&store, &Log::default()).await;
    settle(&store, Settlement::done("receipt 9")).await.unwrap();
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 1);
    done(say(&desk, "third").await);
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 2);
    let answer = done(say(&desk, "fourth").await);
    assert_has(
        &answer,
        "It had its effect. Its result: receipt 9|noted|fourth|paid 5",
    );
    assert_eq!(answer.matches("receipt 9").count(), 1);
}

async fn a_run_that_is_under_way_is_told_of_a_settlement(store: Store) {
    let first = unlucky(pays(), &Log::default(), 1).durable(&store, "desk");
    let error = say(&first, "key").await.unwrap_err();
    let key = error.unknown_calls()[0].idempotency_key().to_owned();
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().say("unused").call("look", json!({})));
        clone store;
        /// Look it up, while a person settles the call.
        tool look() { store.settle(&key, "ada", Settlement::done("receipt 9")).await.unwrap() }
    };
    let answer = done(say(&desk.durable(&store, "desk"), "second").await);
    assert_has(answer, "Its result: receipt 9");
}

async fn a_session_whose_history_has_a_settled_result_gets_no_notice_of_it(store: Store) {
    let model = then_recite(script().call("pay", json!({"cents": 10})).say("paid"));
    let desk = unlucky(model, &Log::default(), 1).durable(&store, "desk");
    say(&desk, "key").await.unwrap_err();
    settle(&store, Settlement::done("receipt 9")).await.unwrap();
    done(desk.resume("key").await);
    assert_eq!(done(say(&desk, "next").await), "key|receipt 9|paid|next");
}

async fn a_session_is_told_of_a_settled_call_whose_run_was_cancelled_before_it_went_on(
    store: Store,
) {
    let desk = unlucky(pays(), &Log::default(), 1).durable(&store, "desk");
    say(&desk, "key").await.unwrap_err();
    settle(&store, Settlement::done("receipt 9")).await.unwrap();
    desk.cancel("key").await.unwrap();
    desk.resume("key").await.unwrap_err();
    assert_has(done(say(&desk, "next").await), "Its result: receipt 9");
}

async fn a_run_that_is_done_stays_done_when_its_call_is_settled(store: Store) {
    let desk = unlucky(pays(), &Log::default(), 1).durable(&store, "desk");
    (desk.agent()).on_tool_error(|_| Recovery::tell_model("no answer"));
    done(say(&desk, "key").await);
    let repeat = settle(&store, Settlement::repeat()).await;
    assert_has(repeat.unwrap_err(), "its run is done");
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(state(&desk).await, RunState::Done);
}

async fn a_notice_quotes_no_result_that_a_hook_would_see(store: Store) {
    let desk = gone_on(&store, &Log::default()).await;
    desk.agent()
        .attach(listeners! { hook tool_result |_| Decision::patch("hidden") });
    settle(&store, Settlement::done("card 4111")).await.unwrap();
    done(say(&desk, "third").await);
    let history = json!(desk.history("chat").await.unwrap()).to_string();
    assert!(history.contains("It had its effect.") && !history.contains("4111"));
    assert_has(
        store.erase("desk", "key").await.unwrap_err(),
        "erase its session",
    );
}

async fn p17_a_call_that_a_successful_run_passed_over_keeps_its_session_in_doubt(store: Store) {
    let (keys, ten) = (Log::default(), json!({"cents": 10}));
    let model = script()
        .call("pay", ten.clone())
        .say("sorry")
        .call("pay", ten);
    let desk = unlucky(then_recite(model), &keys, 1).durable(&store, "desk");
    desk.agent()
        .attach(listeners! { on_tool_error |_| Recovery::tell_model("no answer") });
    done(say(&desk, "key").await);
    let approval = asked(say(&desk, "try again").await);
    settle(&store, Settlement::done("receipt")).await.unwrap();
    assert_eq!(state(&desk).await, RunState::Done);
    store
        .deny(approval.id(), "ada", "it is paid")
        .await
        .unwrap();
    assert_has(done(say(&desk, "try again").await), "Its result: receipt");
    assert_eq!(keys.lines().len(), 1);
}

fn pays_twice() -> ScriptedModel {
    let first = script().call("pay", json!({"cents": 1}));
    then_recite(first.call("pay", json!({"cents": 2})))
}

async fn p17_a_session_learns_of_the_calls_inside_an_agent_that_was_cancelled(store: Store) {
    let inner = unlucky(pays_twice(), &Log::default(), 0);
    inner.attach(listeners! {
        hook tool_call |call| match call.turn() {
            1 => Decision::proceed(),
            _ => Decision::ask("money"),
        }
    });
    let boss: Agent<String, String> = agent! {
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools inner.as_tool("Pays.");
    };
    let desk = boss.durable(&store, "desk");
    asked(say(&desk, "key").await);
    desk.cancel("key").await.unwrap();
    say(&desk, "key").await.unwrap_err();
    assert_has(
        done(say(&desk, "next").await),
        "already made these calls: `pay` (succeeded)",
    );
}

async fn a_cancellation_lets_no_new_call_begin_inside_a_tool(store: Store) {
    let (keys, model) = (
        Log::default(),
        then_recite(script().call("delegate", json!({}))),
    );
    let inner = unlucky(pays_twice().latency(secs(2)), &keys, 0);
    let desk = around(inner, model).durable(&store.clone().lease(secs(1)), "desk");
    let cancel = async {
        until(async || !keys.lines().is_empty()).await;
        desk.cancel("key").await.unwrap();
    };
    let (ended, ()) = tokio::join!(start(&desk), cancel);
    assert_eq!(ended.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(
        (keys.lines().len(), store.unsettled().await.unwrap().len()),
        (1, 0)
    );
}

async fn a_prune_spares_a_run_until_its_calls_are_settled(store: Store) {
    let desk = unlucky(pays(), &Log::default(), 1).durable(&store, "desk");
    start(&desk).await.unwrap_err();
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 0);
    assert_has(
        store.erase("desk", "key").await.unwrap_err(),
        "unsettled call",
    );
    assert_eq!(store.erase("desk", "key").force().await.unwrap(), 1);
    assert!(store.unsettled().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_outlasts_a_cancellation_by_30_seconds_is_left_to_settle() {
    let (store, began) = (Store::memory(), tokio::time::Instant::now());
    let desk = agent! {
        "desk": String -> String;
        model script().call("hang", json!({})).by_turn();
        /// Hang.
        tool hang() { std::future::pending::<()>().await }
    }
    .durable(&store, "desk");
    let cancel = async {
        sleep(5).await;
        desk.cancel("key").await.unwrap();
    };
    let (ended, ()) = tokio::join!(start(&desk), cancel);
    assert_eq!(ended.unwrap_err().stage(), Stage::Cancelled);
    assert!((secs(35)..secs(37)).contains(&began.elapsed()));
    assert_eq!(the_call(&store).await.tool(), "hang");
}

#[tokio::test]
async fn a_settled_call_leaves_the_file_with_its_session_although_runs_were_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = Store::sqlite(&path).unwrap();
    let desk = gone_on(&store, &Log::default()).await;
    settle(&store, Settlement::done("receipt 9")).await.unwrap();
    store.prune(Duration::ZERO).await.unwrap();
    done(say(&desk, "third").await);
    desk.erase_session("chat").await.unwrap();
    let file = rusqlite::Connection::open(path).unwrap();
    let calls = file.query_row("SELECT count(*) FROM calls", [], |row| row.get(0));
    assert_eq!(calls, Ok(0));
}
