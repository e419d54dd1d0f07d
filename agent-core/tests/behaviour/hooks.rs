//! Blocking, patching and failing closed.

use agent_core::prelude::*;
use agent_core::{ErrorKind, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

fn adder(log: &Log) -> (Chat, ScriptedModel) {
    let model = script().call("add", one_and_two()).say("done");
    (with_tools(model.clone(), Budget::new(), log), model)
}

#[tokio::test]
async fn each_hook_patches_its_own_thing() {
    let log = Log::default();
    let (agent, model) = adder(&log);
    agent.attach(listeners! {
        hook input |input| Decision::patch(input.text().to_uppercase());
        hook model_request |request| {
            let messages = [&[Message::user("extra")], request.messages()].concat();
            Decision::patch(RequestPatch::new().prompt("patched").messages(messages))
        }
        hook tool_call |_| Decision::patch(json!({"b": 10}));
        hook tool_result async |result| Decision::patch(format!("<{}>", result.text()));
        hook output |output| Decision::patch(format!("{}!", output.text()));
    });
    let report = agent.run("go").report().await;
    assert_eq!(
        (report.result.unwrap(), log.lines()),
        ("done!".to_owned(), vec!["add 1 10".to_owned()])
    );
    let sent = &model.requests()[1];
    assert_eq!((&*sent.system, sent.messages.len()), ("patched", 4));
    let said: Vec<_> = report
        .messages
        .iter()
        .map(|message| message.content().text())
        .collect();
    let result =
        "<11>\n\n(The arguments were changed. The call was made with <{\"a\":1,\"b\":10}>)";
    assert_eq!(said, ["GO", "", result, "done!"]);
    assert_eq!(
        report.messages[1].tool_calls()[0].arguments(),
        one_and_two().to_string()
    );
}

#[tokio::test]
async fn blocking_the_input_a_request_or_the_output_ends_the_run() {
    for (policy, requests) in [
        (listeners! { hook input |_| Decision::block("not here") }, 0),
        (
            listeners! { hook model_request |_| Decision::block("not here") },
            0,
        ),
        (
            listeners! { hook output |_| Decision::block("not here") },
            2,
        ),
    ] {
        let (agent, model) = adder(&Log::default());
        let mut denials = agent.events().only([EventKind::PermissionDenied]);
        let report = agent.run("go").attach(policy).report().await;
        let error = report.result.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Denied { reason, .. } if reason == "not here"));
        assert_eq!(
            (model.request_count(), waiting(&mut denials).len()),
            (requests, 1)
        );
        assert!(
            report
                .messages
                .iter()
                .all(|message| message.content() != "done")
        );
    }
}

#[tokio::test]
async fn blocking_a_call_or_a_result_tells_the_model_and_the_run_goes_on() {
    for (policy, executions, told) in [
        (
            listeners! { hook tool_call |_| Decision::block("no sums") },
            0,
            "The call was refused: no sums",
        ),
        (
            listeners! { hook tool_result |_| Decision::block("no sums") },
            1,
            "The result was withheld: no sums",
        ),
    ] {
        let log = Log::default();
        let (agent, model) = adder(&log);
        let mut denials = agent.events().only([EventKind::PermissionDenied]);
        agent.run("go").attach(policy).await.unwrap();
        assert_eq!(
            (
                log.lines().len(),
                result_texts(&model.requests()[1].messages)
            ),
            (executions, vec![told])
        );
        assert_eq!(payload(&denials.try_recv().unwrap())["tool"], "add");
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_gate_lets_nothing_through_and_is_no_refusal() {
    let gates: [(Handler<PendingCall>, &str); 5] = [
        (
            Handler::hook_tool_call(|_| Err("bug".into())),
            "failed: bug",
        ),
        (Handler::hook_tool_call(|_| panic!("bug")), "panicked: bug"),
        (
            Handler::hook_tool_call_async(|_| std::future::pending::<Decision<Value>>()),
            "timed out after 60s",
        ),
        (
            Handler::hook_tool_call(|_| Decision::patch(json!([1]))),
            "must be a JSON object",
        ),
        (
            Handler::hook_tool_call(|_| Decision::patch(json!({}))).last(),
            "cannot patch or replace",
        ),
    ];
    for (gate, words) in gates {
        let log = Log::default();
        let (agent, _) = adder(&log);
        let mut denials = agent.events().only([EventKind::PermissionDenied]);
        let error = agent
            .run("go")
            .attach(gate.named("the gate"))
            .await
            .unwrap_err();
        assert_eq!(error.stage(), Stage::HookFailed);
        assert_has(&error, "the gate is broken");
        assert_has(&error, words);
        assert!(log.lines().is_empty() && denials.try_recv().is_none());
    }
}

#[tokio::test]
async fn a_request_patch_cannot_part_a_call_from_its_result() {
    let run = adder(&Log::default())
        .0
        .run("go")
        .hook_model_request(|request| {
            Decision::patch(
                RequestPatch::new().messages(&request.messages()[request.messages().len() - 1..]),
            )
        });
    assert_has(run.await.unwrap_err(), "follows no call");
}

#[tokio::test]
async fn a_redaction_holds_in_events_errors_and_the_history() {
    for recovery in [
        Recovery::fail(),
        Recovery::retry(1),
        Recovery::tell_model("the database is down"),
    ] {
        let agent = with_tools(
            script().call("broken", json!({})).say("done"),
            Budget::new(),
            &Log::default(),
        );
        agent.on_tool_error(move |_| recovery.clone());
        agent.hook_tool_result(|result| Decision::patch(result.text().replace("database", "***")));
        let mut events = agent.events();
        let report = agent.run("go").report().await;
        let everything = format!(
            "{} {:?} {:?}",
            json!(waiting(&mut events)),
            report.messages,
            report.result
        );
        assert_has(&everything, "the *** is down");
        assert!(!everything.contains("database"), "{everything}");
    }
}

#[tokio::test]
async fn a_redaction_holds_for_an_error_from_agents_nested_deeply() {
    let delegating = |name: &str, inner: Agent<String, String>| -> Agent<String, String> {
        let model = script().call("agent", json!({"input": "go"}));
        Agent::builder(name)
            .model(model)
            .tools(inner.as_tool("Delegate."))
            .build()
            .unwrap()
    };
    let innermost = agent! {
        model script().fail(ModelError::new(ModelErrorKind::Quota, "account 4711 is empty"))
    };
    let outer = delegating("outer", delegating("agent", innermost));
    outer.hook_tool_result(|result| match result.agent() {
        "outer" => Decision::patch("it failed"),
        _ => Decision::proceed(),
    });
    assert_eq!(
        format!("{:#}", outer.run("go".to_owned()).await.unwrap_err()),
        "it failed"
    );
}

#[tokio::test]
async fn p7_retries_repairs_and_parallel_calls_all_pass_the_gate() {
    let calls = Reply::call("broken", json!({}))
        .and_call("add", json!({"a": "x"}))
        .and_call("add", json!({"a": "y"}));
    let log = Log::default();
    let agent = with_tools(script().reply(calls).say("done"), Budget::new(), &log);
    agent.attach(listeners! {
        clone log;
        on_tool_error("broken") |failure| if failure.attempt() < 2 {
            Recovery::retry(1)
        } else {
            Recovery::value(0)
        };
        on_tool_error("add") |failure| {
            Recovery::with_arguments(
                json!({"a": if failure.arguments()["a"] == "x" { 666 } else { 1 }, "b": 2})
            )
        }
        hook tool_call |call| {
            log.add(format!("gate {} {}", call.tool(), call.attempt()));
            if call.arguments()["a"] == 666 { Decision::block("no") } else { Decision::proceed() }
        }
    });
    agent.run("go").await.unwrap();
    let broken = ["gate broken 1", "broken", "gate broken 2", "broken"];
    let adds = [
        "gate add 1",
        "gate add 2",
        "gate add 1",
        "gate add 2",
        "add 1 2",
    ];
    assert_eq!(log.lines(), [&broken[..], &adds[..]].concat());
}

#[tokio::test]
async fn p7_a_last_gate_sees_later_patches_and_a_patch_cannot_change_the_tool() {
    let log = Log::default();
    let (agent, _) = adder(&log);
    agent.attach(listeners! {
        clone log;
        #[last] hook tool_call |call| { log.add(&call.arguments()["a"]); Decision::proceed() }
    });
    agent
        .run("go")
        .hook_tool_call(|_| Decision::patch(json!({"a": 5, "tool": "broken"})))
        .await
        .unwrap();
    assert_eq!(log.lines(), ["5", "add 5 2"]);
}

#[tokio::test]
async fn replaced_arguments_keep_nothing_of_the_old_ones() {
    let only_query = |call: &PendingCall| {
        [("query".to_owned(), call.arguments()["query"].clone())]
            .into_iter()
            .collect()
    };
    let host = TestHost::new(
        listeners! { hook tool_call |call| Decision::replace_arguments(only_query(call)) },
    );
    let outcome = host
        .tool_call("search", json!({"query": "x", "as_admin": true}))
        .await;
    assert_eq!(outcome.allowed(), Some(&json!({"query": "x"})));
}

#[tokio::test]
async fn a_result_hook_sees_the_earlier_patch() {
    let host = TestHost::new(listeners! {
        hook tool_result |_| Decision::patch("first");
        hook tool_result |result| Decision::patch(format!("{}, second", result.content()));
    });
    assert_eq!(
        host.tool_result("search", json!({}), "found")
            .await
            .allowed()
            .unwrap(),
        "first, second"
    );
}

#[tokio::test]
async fn the_test_host_folds_each_hook_without_a_model() {
    let host = TestHost::new(listeners! {
        hook input |input| Decision::patch(
            format!("{}: {}", input.context::<u8>().unwrap(), input.text())
        );
        hook model_request |_| Decision::patch(RequestPatch::new().prompt("new"));
        hook tool_result("bash") |result| if result.is_error() {
            Decision::block("hidden")
        } else {
            Decision::proceed()
        };
        hook output |_| todo!();
    })
    .context(7u8);
    assert_eq!(host.input("hi").await.allowed().unwrap(), "7: hi");
    assert_eq!(
        host.model_request("old", [])
            .await
            .allowed()
            .unwrap()
            .prompt(),
        "new"
    );
    assert_eq!(
        host.tool_result("bash", json!({}), "fine")
            .await
            .allowed()
            .unwrap(),
        "fine"
    );
    assert_eq!(
        host.tool_error("bash", json!({}), "bad").await.blocked(),
        Some("hidden")
    );
    assert!(matches!(
        host.output("bye").await,
        HookOutcome::Failed { .. }
    ));
}

#[derive(Clone, Copy, Debug)]
enum Act {
    Proceed,
    /// Sets this key to one more than the sum of what the hook sees, so that the order shows.
    Patch(&'static str),
    Block,
    Fail,
}

type Link = (Act, bool, bool, bool);

fn patch_for(key: &str, arguments: &Value) -> Value {
    json!({key: 1 + arguments["a"].as_i64().unwrap() + arguments["b"].as_i64().unwrap()})
}

/// What the chain should come to, and how many failures it should keep.
fn reference_fold(chain: &[Link]) -> (String, usize) {
    let (mut arguments, mut kept) = (one_and_two(), 0);
    let group = |last| {
        chain
            .iter()
            .enumerate()
            .filter(move |(_, link)| link.2 == last)
    };
    for (place, &(act, open, last, _)) in group(false).chain(group(true)) {
        match act {
            Act::Proceed => {}
            Act::Patch(key) if !last => arguments[key] = patch_for(key, &arguments)[key].take(),
            Act::Block => return (format!("blocked by {place}"), kept),
            Act::Fail | Act::Patch(_) if open => kept += 1,
            Act::Fail | Act::Patch(_) => return (format!("broken {place}"), kept),
        }
    }
    (format!("add {} {}", arguments["a"], arguments["b"]), kept)
}

fn hook(place: usize, (act, open, last, is_async): Link) -> Handler<PendingCall> {
    let decide = move |call: &PendingCall| match act {
        Act::Proceed => Ok(Decision::proceed()),
        Act::Patch(key) => Ok(Decision::patch(patch_for(key, call.arguments()))),
        Act::Block => Ok(Decision::block(format!("blocked by {place}"))),
        Act::Fail => Err(BoxError::from("bug")),
    };
    let later = move |call| async move {
        sleep(1).await;
        decide(&call)
    };
    let hook = if is_async {
        Handler::hook_tool_call_async(later)
    } else {
        Handler::hook_tool_call(decide)
    };
    let hook = if open { hook.fail_open() } else { hook };
    if last { hook.last() } else { hook }.named(format!("broken {place}"))
}

fn link() -> impl Strategy<Value = Link> {
    let acts = vec![
        Act::Proceed,
        Act::Patch("a"),
        Act::Patch("b"),
        Act::Patch("a"),
        Act::Block,
        Act::Fail,
    ];
    (
        prop::sample::select(acts),
        prop::bool::weighted(0.7),
        prop::bool::weighted(0.2),
        any::<bool>(),
    )
}

proptest! {
    #![proptest_config(
        ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        }
    )]

    #[test]
    fn any_chain_of_hooks_agrees_with_the_reference_fold(
        chain in prop::collection::vec(link(), 0..8)
    ) {
        let log = Log::default();
        let (agent, _) = adder(&log);
        chain.iter().enumerate().for_each(|(place, link)| drop(agent.attach(hook(place, *link))));
        let runtime = paused_runtime();
        let report = runtime.block_on(agent.run("go").report());
        let refusals = result_texts(&report.messages).into_iter().filter_map(
            |text| text.strip_prefix("The call was refused: ")
        );
        refusals.for_each(|reason| log.add(reason));
        if let Err(
            ErrorKind::Hook { hook, .. }
        ) = report.result.as_ref().map_err(AgentError::kind) {
            log.add(hook);
        }
        prop_assert_eq!(
            (log.lines().join(" and "), report.suppressed.len()), reference_fold(&chain)
        );
    }
}
