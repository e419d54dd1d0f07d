//! Agents inside tools, in a run that cannot resume them.

use super::*;

fn pays_and_fails() -> ScriptedModel {
    let model = script().call("pay", json!({}));
    model
        .fail(model_error(ModelErrorKind::BadRequest))
        .by_turn()
}

fn boss(asks: usize, tools: Tools, recovery: Recovery) -> Chat {
    let call = |model: ScriptedModel, _| model.call("payer", json!({"input": "go"}));
    agent! {
        model (0..asks).fold(script(), call).say("done");
        tools tools;
        on_tool_error |_| recovery.clone();
    }
}

#[tokio::test(start_paused = true)]
async fn p17_no_handler_starts_a_tool_again_whose_agent_has_paid() {
    let recoveries = [
        Recovery::retry(2),
        Recovery::with_arguments(json!({"input": "again"})),
        Recovery::repeat(),
    ];
    for recovery in recoveries {
        let ledger = Log::default();
        let inner = payer(pays_and_fails(), &ledger);
        let as_tool = inner.as_tool("Pays.");
        let by_hand = tools! {
            /// Delegate.
            tool payer(input: String) -> Result<String, AgentError> { inner.run(input).await }
        };
        for (tools, payments) in [as_tool, by_hand].into_iter().zip(1..) {
            let error = boss(1, tools, recovery.clone())
                .run("go")
                .await
                .unwrap_err();
            assert_has(error, "`pay` (succeeded)");
            assert_eq!(ledger.lines().len(), payments);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_has_only_looked_things_up_is_retried() {
    let model = script().call("look", json!({}));
    let looker = agent! {
        "payer": String -> String;
        model model.fail(model_error(ModelErrorKind::BadRequest)).say("found");
        /// Look.
        #[repeatable]
        tool look() {}
    };
    let boss = boss(1, looker.as_tool("Looks."), Recovery::retry(1));
    assert_eq!(
        result_texts(&boss.run("go").report().await.messages),
        ["found"]
    );
}

#[tokio::test(start_paused = true)]
async fn p17_a_model_is_told_what_a_failed_agent_did_and_cannot_have_it_done_again() {
    let ledger = Log::default();
    let tools = payer(pays_and_fails(), &ledger).as_tool("Pays.");
    let boss = boss(2, tools, Recovery::tell_model("it failed"));
    let report = boss.run("go").report().await;
    assert_has(result_texts(&report.messages)[0], "`pay` (succeeded)");
    assert_eq!(ledger.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn p17_a_run_that_a_failed_attempt_spawned_does_not_pay_beside_the_next_attempt() {
    let ledger = Log::default();
    let inner = payer(pays_once().latency(secs(10)), &ledger);
    let tools = tools! {
        /// Delegate.
        #[repeatable]
        tool payer(input: String, #[context] cx: &ToolContext) -> Result<String, BoxError> {
            let spawned = tokio::spawn(inner.run(input));
            if cx.attempt() == 1 { Err(DbDown.into()) } else { Ok(spawned.await??) }
        }
    };
    boss(1, tools, Recovery::retry(1)).run("go").await.unwrap();
    sleep(100).await;
    assert_eq!(ledger.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn p1_a_failure_inside_a_dropped_wrapper_is_paged_at_every_level() {
    let both = Reply::call("broken", json!({})).and_call("nap", json!({"seconds": 100}));
    let inner = with_tools(script().reply(both), Budget::new(), &Log::default());
    let outer = inner.within(Budget::new());
    let pages = [observed(&inner), observed(&outer)];
    tokio::time::timeout(secs(1), outer.run("go"))
        .await
        .unwrap_err();
    outer.drain().await;
    assert_eq!(pages.map(|pages| pages.lines()), [["tool_failed"]; 2]);
}
