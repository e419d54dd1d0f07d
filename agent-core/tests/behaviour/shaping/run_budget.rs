use agent_core::prelude::*;
use agent_core::{ErrorKind, Limit};

use crate::support::*;

fn looping(budget: Budget) -> Chat {
    with_tools(
        script().call("nap", json!({"seconds": 1})).repeat(),
        budget,
        &Log::default(),
    )
}

async fn limit_of<Out: std::fmt::Debug>(run: Run<Out>) -> Limit {
    match run.await.unwrap_err().kind() {
        ErrorKind::Budget(limit) => *limit,
        other => panic!("{other}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_runs_budget_tightens_the_agents_for_that_run_alone() {
    let agent = looping(Budget::new().turns(6));
    let run = |budget| limit_of(agent.run("go").budget(budget));
    assert_eq!(run(Budget::new().turns(2)).await, Limit::Turns(2));
    assert_eq!(run(Budget::new().tool_calls(3)).await, Limit::ToolCalls(3));
    assert_eq!(run(Budget::new().time(secs(2))).await, Limit::Time(secs(2)));
    assert_eq!(run(Budget::new()).await, Limit::Turns(6));
    let twice = agent
        .run("go")
        .budget(Budget::new().turns(3))
        .budget(Budget::new().turns(5));
    assert_eq!(limit_of(twice).await, Limit::Turns(3));
}

#[tokio::test(start_paused = true)]
async fn a_runs_budget_replaces_a_default_and_never_loosens_a_setting() {
    let more = Budget::new().turns(100).repairs(9);
    let set = looping(Budget::new().turns(6)).run("go").budget(more);
    assert_eq!(limit_of(set).await, Limit::Turns(6));
    let default = looping(Budget::new()).named("desk").run("go").budget(more);
    assert_eq!(limit_of(default).await, Limit::Turns(100));

    let counter = agent! { "count": &str -> u8; model script().say("many").repeat() };
    assert_eq!(counter.run("go").budget(more).report().await.turns, 10);
    let none = Budget::new().repairs(0);
    assert_eq!(
        counter
            .named("desk")
            .run("go")
            .budget(none)
            .report()
            .await
            .turns,
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_runs_budget_reaches_the_agents_nested_in_it() {
    let outer = || delegating(looping(Budget::new()), Budget::new());
    let run = |budget| outer().run("go").budget(budget);
    assert_eq!(limit_of(run(Budget::new().turns(4))).await, Limit::Turns(4));
    let too_deep = run(Budget::new().depth(1)).report().await;
    assert_has(too_deep.result.unwrap_err(), "depth (1)");
    assert_eq!(too_deep.turns, 1);
}
