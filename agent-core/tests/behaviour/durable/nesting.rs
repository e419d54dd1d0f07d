//! Runs inside a durable run, and durable runs inside a tool.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use agent_core::__private::Fate;
use agent_core::RunState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

/// Waits for a person, pays, and says "done", whatever its input is.
fn clerk<In: Serialize + Send + 'static>(ledger: &Log) -> Agent<In, String> {
    agent! {
        "clerk";
        model script().call("pay", json!({})).say("done").by_turn();
        clone ledger;
        /// Pay.
        tool pay() { ledger.add("paid") }
        hook tool_call |_| Decision::ask("money");
    }
}

#[tokio::test(start_paused = true)]
async fn p12_a_member_whose_input_has_a_map_goes_on_after_a_wait() {
    #[derive(Serialize)]
    struct Basket {
        prices: HashMap<String, u64>,
    }
    let (store, ledger) = (Store::memory(), Log::default());
    let pricer = agent! {
        "pricer": String -> Basket;
        /// Price.
        #[repeatable]
        skill price |_| Basket { prices: (0..32).map(|item| (item.to_string(), item)).collect() };
    };
    let desk = pricer.then(clerk(&ledger)).durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(start(&desk).await), "done");
    assert_eq!(ledger.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn p12_an_agent_as_a_tool_whose_input_has_a_set_goes_on_after_a_wait() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Batch {
        invoices: HashSet<u64>,
    }
    let (store, ledger) = (Store::memory(), Log::default());
    let desk = agent! {
        "boss": String -> String;
        model then_recite(script().call("clerk", json!({"invoices": Vec::from_iter(0..32)})));
        tools clerk::<Batch>(&ledger).as_tool("Pays.");
    }
    .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(start(&desk).await), "go|done");
    assert_eq!(ledger.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn p8_a_failure_ends_a_spawned_run_that_waits_for_a_person_and_is_paged() {
    let (store, ledger) = (Store::memory(), Log::default());
    let inner = clerk(&ledger);
    let both = Reply::call("delegate", json!({})).and_call("save", json!({}));
    let desk = agent! {
        "desk": String -> String;
        model script().reply(both).by_turn();
        /// Delegate.
        #[repeatable]
        tool delegate() -> Result<String, AgentError> { tokio::spawn(inner.run(())).await.unwrap() }
        /// Save.
        tool save() -> Result<(), DbDown> { sleep(1).await; Err(DbDown) }
    }
    .durable(&store, "desk");
    let pages = observed(desk.agent());
    let error = unless_stuck(start(&desk)).await.unwrap_err();
    assert_eq!(error.find_source(), Some(&DbDown));
    assert_eq!(pages.lines(), ["tool_failed"]);
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Failed);
    assert!(store.approvals().await.unwrap().is_empty() && ledger.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_does_not_count_against_the_time_out_of_the_tool_around_it() {
    let (store, ledger) = (Store::memory(), Log::default());
    let both = Reply::call("clerk", json!({"input": "inner"})).and_call("study", json!({}));
    let desk = agent! {
        "boss": String -> String;
        model then_recite(script().reply(both));
        tools clerk::<String>(&ledger).as_tool("Pays.");
        /// Study.
        #[timeout(none)]
        tool study() -> &'static str { sleep(11 * 60).await; "studied" }
    }
    .durable(&store, "desk");
    let approve = async {
        sleep(60).await;
        let open = store.approvals().await.unwrap();
        store.approve(open[0].id(), "ada").await.unwrap();
    };
    let both = async { tokio::join!(start(&desk), approve) };
    let (ended, ()) = tokio::time::timeout(secs(3600), both).await.unwrap();
    assert_eq!(done(ended), "go|done|studied");
    assert_eq!(ledger.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn p15_a_run_that_is_taken_alone_can_await_a_durable_run_of_its_own() {
    let (store, ledger) = (Store::memory(), Log::default());
    let model = || then_recite(script().call("delegate", json!({})));
    for _ in 0..2 {
        let (dying, is_dead) = switchable(&store, Fate::CrashBefore);
        let deadly = agent! {
            "desk": String -> String;
            model model();
            clone is_dead;
            /// Delegate.
            #[repeatable]
            #[timeout(none)]
            tool delegate() {
                is_dead.store(true, Ordering::Relaxed);
                std::future::pending::<()>().await
            }
        };
        dies(&deadly.durable(&dying, "desk"), &is_dead).await;
    }

    let inner = payer(&ledger).durable(&store, "inner");
    let desk = agent! {
        "desk": String -> String;
        model model();
        /// Delegate.
        #[repeatable]
        #[timeout(none)]
        tool delegate() -> String { done(inner.run("key", "inner".to_owned()).await) }
    }
    .durable(&store, "desk");
    let other = payer(&Log::default()).durable(&store, "other");
    let later = async {
        sleep(30).await;
        start(&other).await
    };
    let (alone, later) = unless_stuck(async { tokio::join!(start(&desk), later) }).await;
    assert_eq!([done(alone), done(later)], ["go|inner|paid", "go|paid"]);
    assert_eq!(ledger.lines(), ["paid 10"]);
}

#[tokio::test(start_paused = true)]
async fn p7_a_durable_run_in_a_tool_under_a_gate_is_refused_before_anything_is_stored() {
    let (store, ledger) = (Store::memory(), Log::default());
    let inner = payer(&ledger).durable(&store, "inner");
    let outer: Chat = agent! {
        model script().call("delegate", json!({})).say("done");
        clone inner;
        /// Delegate.
        tool delegate() -> Result<(), AgentError> { start(&inner).await.map(drop) }
        hook tool_call |call| match call.tool() {
            "pay" => Decision::block("no payments"),
            _ => Decision::proceed(),
        };
    };
    let ended = unless_stuck(outer.run("go")).await;
    assert_eq!(ledger.lines(), [""; 0]);
    assert_eq!(ended.unwrap_err().stage(), Stage::ToolFailed);
    assert_eq!(
        inner.status("key").await.unwrap_err().kind(),
        StoreErrorKind::NotFound
    );
}
