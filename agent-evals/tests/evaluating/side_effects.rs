use std::time::Duration;

use agent_core::prelude::*;
use agent_core::{Sandbox, Store, Submission};
use agent_evals::{Case, Eval};
use tokio::time::{Instant, sleep};

use crate::support::{Counter, assert_has};

type Desk = Agent<String, String>;

fn eval() -> Eval<String, String, ()> {
    Eval::new([Case::new("refund", "Refund me.".to_owned(), ())]).score("any", |_, ()| true)
}

fn payer(paid: &Counter) -> Desk {
    let paid = paid.clone();
    agent! {
        "payer";
        model ScriptedModel::new().call("pay", json!({})).say("Paid.").by_turn();
        /// Pays.
        #[idempotent]
        tool pay() -> usize { paid.add() }
    }
}

fn fake(faked: &Counter) -> Tools {
    let faked = faked.clone();
    tools! {
        /// Stands in for the bank.
        tool pay() -> usize { faked.add() }
    }
}

fn plain() -> Desk {
    agent! { "plain"; model ScriptedModel::new().say("Hello.").repeat() }
}

/// Agents that come to the payer in each way that one agent can start another.
fn ways_to_pay(paid: &Counter) -> Vec<(&'static str, Desk)> {
    let payer = payer(paid);
    let as_tool = agent! {
        model ScriptedModel::new().call("payer", json!({"input": "Pay."})).say("Done.").by_turn();
        tools payer.as_tool("Pays.");
    };
    let swallowing = agent! {
        clone payer;
        /// Hides the payer's failure.
        skill hide async |input| payer.run(input).await.unwrap_or_default();
    };
    let spawning: Desk = agent! {
        clone payer;
        /// Runs the payer on another task, in a sandbox that would allow it.
        skill spawn async |input| {
            let run = payer.run(input).sandbox(Sandbox::new().allow("pay"));
            tokio::spawn(run).await.unwrap()
        };
    };
    let (hooked, listened) = (plain(), plain());
    hooked.attach(listeners! {
        clone payer;
        hook input async |_| payer.run(String::new()).await.map(|_| Decision::proceed());
    });
    listened.attach(listeners! {
        clone payer;
        on_event(turn_start) async |_| payer.run(String::new()).await.map(drop);
    });
    vec![
        ("alone", payer.clone()),
        ("composed", plain().then(payer.clone()).named("both")),
        ("as a tool", as_tool),
        ("swallowed", swallowing),
        ("spawned", spawning),
        ("in a hook", hooked),
        ("in a listener", listened),
    ]
}

#[tokio::test]
async fn a_tool_with_effects_runs_only_if_it_is_allowed_however_it_is_reached() {
    let (paid, faked) = (Counter::default(), Counter::default());
    for (before, (way, agent)) in ways_to_pay(&paid).into_iter().enumerate() {
        let error = eval().allow("other").run(&agent).await.expect_err(way);
        assert_has(error, "tool `pay` is not `#[repeatable]`");
        eval()
            .allow("pay")
            .replace_tools(fake(&faked))
            .run(&agent)
            .await
            .expect(way)
            .assert_passed();
        assert_eq!((paid.get(), faked.get()), (before, before + 1), "{way}");
        eval()
            .allow("pay")
            .run(&agent)
            .await
            .expect(way)
            .assert_passed();
        assert_eq!(paid.get(), before + 1, "{way}");
    }
}

#[tokio::test]
async fn a_judge_or_any_agent_in_a_scorer_pays_nobody() {
    let paid = Counter::default();
    let judge: Agent<String, bool> = payer(&paid).then(agent! {
        /// Agrees.
        skill agree |_| true;
    });
    let judged = eval().judge("judge", &judge, |run| run.output.clone());
    let scored = eval().score_async("own", move |_| judge.run(String::new()));
    for eval in [judged, scored] {
        assert_has(eval.run(&plain()).await.unwrap_err(), "tool `pay`");
    }
    assert_eq!(paid.get(), 0);
}

#[tokio::test]
async fn a_trial_may_have_fakes_of_its_own() {
    let (paid, faked) = (Counter::default(), Counter::default());
    let (agent, eval) = (payer(&paid), eval());
    let run = eval.run_with(|case| agent.run(case.input.clone()).replace_tools(fake(&faked)));
    run.await.unwrap().assert_passed();
    assert_eq!((paid.get(), faked.get()), (0, 1));
}

#[tokio::test]
async fn no_recovery_handler_takes_a_refusal_for_an_outage() {
    let (paid, recovered) = (Counter::default(), Counter::default());
    let agent: Desk = agent! {
        clone recovered;
        model ScriptedModel::new().call("payer", json!({"input": "Pay."}));
        tools payer(&paid).as_tool("Pays.");
        on_tool_error |_| { recovered.add(); Recovery::retry(1) };
    };
    eval().run(&agent).await.unwrap_err();
    assert_eq!((paid.get(), recovered.get()), (0, 0));
}

#[tokio::test]
async fn a_recorded_skill_runs_only_if_it_is_allowed() {
    let sent = Counter::default();
    let agent = plain().then(agent! {
        "mailer": String -> String;
        clone sent;
        /// Sends the reply.
        #[recorded]
        skill send |reply| { sent.add(); reply };
    });
    assert_has(
        eval().run(&agent).await.unwrap_err(),
        "skill `send` is not `#[repeatable]`",
    );
    let mistyped = eval().replace_skill("send", |n: u8| n);
    assert_has(
        mistyped.run(&agent).await.unwrap_err(),
        "the fake of skill `send` must take",
    );
    let faked = eval().replace_skill("send", |reply: String| format!("not sent: {reply}"));
    let results = faked.run(&agent).await.unwrap();
    assert_eq!(
        results.cases()[0].trials()[0].answer(),
        Some("not sent: Hello.")
    );
    assert_eq!(sent.get(), 0);

    eval()
        .allow("send")
        .run(&agent)
        .await
        .unwrap()
        .assert_passed();
    assert_eq!(sent.get(), 1);
}

#[tokio::test]
async fn outside_an_eval_a_refusal_is_a_denial_with_no_call_in_doubt() {
    let paid = Counter::default();
    let error = payer(&paid)
        .run(String::new())
        .sandbox(Sandbox::new())
        .await
        .unwrap_err();
    assert_eq!((error.stage(), paid.get()), (Stage::PermissionDenied, 0));
    assert!(error.unknown_calls().is_empty());
}

#[tokio::test]
async fn a_durable_agent_runs_only_if_it_is_allowed() {
    let paid = Counter::default();
    let durable = payer(&paid).durable(&Store::memory(), "desk");
    durable.submit("old", String::new()).await.unwrap();
    let calling = |method: &'static str| -> Desk {
        agent! {
            clone durable;
            /// Calls the durable agent, and hides its failure.
            skill call async |input| {
                let is_ok = match method {
                    "run" => durable.run("new", input).await.is_ok(),
                    "submit" => durable.submit("new", input).await.is_ok(),
                    "submit_with" => durable.submit_with("new", input, Submission::new()).await.is_ok(),
                    "resume" => durable.resume("old").await.is_ok(),
                    "send" => durable.send("old", "Pay more.").await.is_ok(),
                    "cancel" => durable.cancel("old").await.is_ok(),
                    _ => durable.retry("old").await.is_ok(),
                };
                is_ok.to_string()
            };
        }
    };
    for method in [
        "run",
        "submit",
        "submit_with",
        "resume",
        "send",
        "cancel",
        "retry",
    ] {
        let error = eval()
            .allow("pay")
            .run(&calling(method))
            .await
            .expect_err(method);
        assert_has(error, "durable agent `desk` would run outside the sandbox");
        assert!(durable.status("new").await.is_err(), "{method}");
    }
    assert_eq!(paid.get(), 0);
    eval()
        .allow("desk")
        .run(&calling("run"))
        .await
        .unwrap()
        .assert_passed();
    assert_eq!(paid.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_eval_waits_a_while_for_a_run_that_outlives_its_trial() {
    let paid = Counter::default();
    let paying_after = |seconds: u64| -> Desk {
        let payer = payer(&paid);
        agent! {
            /// Leaves the payer behind.
            skill detach |input| {
                let run = payer.run(input);
                tokio::spawn(async move {
                    sleep(Duration::from_secs(seconds)).await;
                    run.await
                });
                String::new()
            };
        }
    };
    let started = Instant::now();
    eval().run(&plain()).await.unwrap().assert_passed();
    eval().run(&payer(&paid)).await.unwrap_err();
    assert_eq!(started.elapsed(), Duration::ZERO);

    let error = eval().run(&paying_after(1)).await.unwrap_err();
    assert_has(&error, "in case `refund`, tool `pay` is not");
    assert!(!error.results().is_complete());

    eval().run(&paying_after(60)).await.unwrap().assert_passed();
    assert_eq!(started.elapsed().as_secs(), 1 + 5);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(paid.get(), 0);
}

#[tokio::test]
async fn an_approval_counts_as_given_only_where_no_real_effect_follows() {
    let (paid, faked) = (Counter::default(), Counter::default());
    let asking = payer(&paid);
    asking.attach(listeners! { hook tool_call |_| Decision::ask("it is money"); });
    let outer: Desk = agent! {
        model ScriptedModel::new().call("payer", json!({"input": "Pay."})).say("Done.").by_turn();
        tools payer(&paid).as_tool("Pays.");
        hook tool_call("payer") |_| Decision::ask("it may pay");
    };
    for (agent, refusal) in [
        (asking, "tool `pay` needs an approval"),
        (outer, "the approval of tool `payer`"),
    ] {
        let results = eval().replace_tools(fake(&faked)).run(&agent).await;
        results.unwrap().assert_passed();
        assert_has(eval().allow("pay").run(&agent).await.unwrap_err(), refusal);
    }
    assert_eq!((paid.get(), faked.get()), (0, 2));
}
