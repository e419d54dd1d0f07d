//! A failure stops the calls beside it, is seen, and names what it left unknown.

use super::*;

#[tokio::test(start_paused = true)]
async fn p8_a_failure_stops_a_nested_agents_call_that_waits_in_a_gate() {
    let ledger = Log::default();
    let inner = payer(pays_once(), &ledger);
    inner.attach(listeners! { hook tool_call async |_| { sleep(50).await; Decision::proceed() } });
    let both = Reply::call("payer", json!({"input": "go"})).and_call("save", json!({}));
    let boss: Chat = agent! {
        model script().reply(both);
        tools inner.as_tool("Pays.");
        /// Save.
        tool save() -> Result<(), DbDown> { sleep(1).await; Err(DbDown) }
    };
    let pages = paged_at(&boss);
    let error = boss.run("go").await.unwrap_err();
    sleep(100).await;
    assert_eq!(ledger.lines(), [""; 0]);
    assert_eq!(error.find_source(), Some(&DbDown));
    assert_eq!(pages.lines(), ["1"]);
}

#[tokio::test(start_paused = true)]
async fn p5_a_failure_is_paged_though_the_run_is_dropped_while_a_sibling_works() {
    let both = Reply::call("broken", json!({})).and_call("nap", json!({"seconds": 60}));
    let agent = with_tools(script().reply(both), Budget::new(), &Log::default());
    let pages = observed(&agent);
    assert!(
        tokio::time::timeout(secs(5), agent.run("go"))
            .await
            .is_err()
    );
    agent.drain().await;
    assert_eq!(pages.lines(), ["tool_failed"]);
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_time_budget_names_the_call_that_it_cut_off() {
    let ledger = Log::default();
    let run = hanging(&ledger).run("go");
    let error = run.budget(Budget::new().time(secs(5))).await.unwrap_err();
    assert_eq!(error.stage(), Stage::BudgetExceeded);
    let (key, json) = (&ledger.lines()[0], json!(error));
    let Some([call]) = json["unknown_calls"].as_array().map(Vec::as_slice) else {
        panic!("{json} does not list one unknown call")
    };
    assert_eq!(call["tool"], "transfer");
    assert_eq!(call["idempotency_key"], *key);
    assert_has(&error, "transfer");
    assert_has(&error, key);
}
