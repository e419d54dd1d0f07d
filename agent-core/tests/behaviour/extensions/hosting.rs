//! The host, with an extension that keeps to the protocol.

use super::*;

#[tokio::test]
async fn a_block_keeps_the_tool_from_running_and_tells_the_model_why() {
    let sample = Sample::answering("tool_call", json!({"action": "block", "reason": AWKWARD}));
    let (report, ran) = add_behind(&sample.spawn().await).await;
    assert!(ran.is_empty());
    assert_has(result_texts(&report.messages)[0], AWKWARD);
    let inputs: Vec<_> = sample
        .heard("hook")
        .into_iter()
        .map(|mut params| params["input"].take())
        .collect();
    assert_eq!(inputs, [json!({"tool": "add", "arguments": one_and_two()})]);
}

#[tokio::test]
async fn one_that_lists_no_hooks_is_sent_all_of_them() {
    let sample = Sample::new(json!({}));
    add_behind(&sample.spawn().await).await.0.result.unwrap();
    let hooks: Vec<_> = sample
        .heard("hook")
        .into_iter()
        .map(|mut params| params["hook"].take())
        .collect();
    let (prompt, context) = ("before_agent_start", "context");
    assert_eq!(
        hooks,
        [
            "input",
            prompt,
            context,
            "tool_call",
            "tool_result",
            prompt,
            context,
            "message_end"
        ]
    );
}

#[tokio::test]
async fn each_hook_patches_its_own_part() {
    let mut samples = Vec::new();
    let mut patched = async |hook, patch| {
        samples.push(Sample::answering(hook, modify(patch)));
        TestHost::new(samples.last().unwrap().spawn().await)
    };
    let host = patched("input", json!({"text": "new"})).await;
    assert_eq!(host.input("old").await.allowed().unwrap().text(), "new");
    let host = patched("message_end", json!({"text": "new"})).await;
    assert_eq!(host.output("old").await.allowed().unwrap().text(), "new");
    let host = patched("tool_result", json!({"content": "new"})).await;
    assert_eq!(
        host.tool_result("add", json!({}), "old")
            .await
            .allowed()
            .unwrap()
            .text(),
        "new"
    );
    let host = patched("before_agent_start", json!({"system_prompt": "new"})).await;
    assert_eq!(
        host.model_request("old", [])
            .await
            .allowed()
            .unwrap()
            .prompt(),
        "new"
    );
    let host = patched(
        "context",
        json!({"messages": [{"role": "user", "content": "new"}]}),
    )
    .await;
    assert_eq!(
        host.model_request("", [])
            .await
            .allowed()
            .unwrap()
            .messages(),
        [Message::user("new")]
    );
}

#[tokio::test]
async fn p7_a_call_runs_as_the_extension_patched_it_or_not_at_all() {
    let other = json!({"a": 7, "b": 8});
    for (tool, arguments, allowed, ran) in [
        ("add", &other, "add", Some("add 7 8")),
        ("add", &one_and_two(), "nap", Some("add 1 2")),
        ("add", &other, "nap", None),
        ("nap", &other, "add", None),
    ] {
        let patch = modify(json!({"tool": tool, "arguments": arguments}));
        let sample = Sample::answering("tool_call", patch);
        let builder = sample.builder().may_patch(move |tool| tool == allowed);
        let (report, log) = add_behind(&builder.spawn().await.unwrap()).await;
        assert_eq!(log, Vec::from_iter(ran));
        assert_eq!(
            report.result.err().map(|error| error.stage()),
            ran.is_none().then_some(Stage::HookFailed)
        );
    }
}

#[tokio::test]
async fn p7_a_gate_on_the_extensions_name_for_its_tool_stops_the_call() {
    let sample = Sample::new(json!({"tools": [say()]})).set("ON_TOOL", "exit");
    let extension = sample.spawn().await;
    for filter in ["sample_say", "sample.say", "say"] {
        let agent: Chat = agent! {
            model script().call("sample_say", json!({})).say("done");
            tools extension.tools();
        };
        let gate = Handler::hook_tool_call(|_| Decision::block("no")).only([filter]);
        agent.run("go").attach(gate).await.unwrap();
    }
    assert!(sample.heard("tool/execute").is_empty());
}

#[tokio::test]
async fn p7_a_served_gate_knows_anothers_tool_by_its_owners_name() {
    let said = r#"answer '{"content":"said"}'"#;
    let owner = Sample::new(json!({"tools": [say()]})).set("ON_TOOL", said);
    let (tools, spy) = (owner.spawn().await.tools(), Sample::gate("proceed"));
    let agent: Chat = agent! {
        model script().call("sample_say", json!({})).say("done");
        tools tools;
    };
    agent.run("go").attach(spy.spawn().await).await.unwrap();

    let input = spy.heard("hook")[0]["input"].take();
    let gate = listeners! { hook tool_call("sample.say") |_| Decision::block("no") };
    let verdict = Served::new(gate).hook("tool_call", input).await;
    assert_eq!(verdict["action"], "block");
}

#[tokio::test]
async fn a_patch_to_its_own_tool_is_the_whole_new_input() {
    let patch = json!({"tool": "sample.say", "arguments": {"phrase": "hi"}});
    let sample = Sample::answering("tool_call", modify(patch))
        .set("ON_TOOL", r#"answer '{"content":"said"}'"#);
    let report = say_through(
        &sample.spawn().await,
        json!({"phrase": "ho", "force": true}),
    )
    .await;
    assert_has(result_texts(&report.messages)[0], "said");
    let executed = &sample.heard("tool/execute")[0];
    assert_eq!(
        (&executed["tool"], &executed["arguments"]),
        (&json!("say"), &json!({"phrase": "hi"}))
    );
}

#[tokio::test]
async fn naming_a_tool_after_a_local_one_gives_no_right_to_patch_it() {
    let sample = Sample::answering("tool_call", modify(json!({"arguments": {"patched": true}})));
    let host = TestHost::new(sample.spawn().await);
    let outcome = host.tool_call("sample_say", json!({})).await;
    assert!(matches!(outcome, HookOutcome::Failed { .. }));
}

#[tokio::test]
async fn awkward_text_arrives_as_text_both_ways() {
    let sample = Sample::new(
        json!({"tools": [say()], "hooks": ["tool_result"], "subscriptions": ["turn_end"]}),
    );
    let sample = sample
        .set("ON_TOOL", r#"answer "$RESULT""#)
        .set("RESULT", json!({"content": AWKWARD}));
    let extension = sample.spawn().await;
    assert_eq!(
        result_texts(
            &say_through(&extension, json!({"phrase": AWKWARD}))
                .await
                .messages
        ),
        [AWKWARD]
    );
    extension.shutdown().await;
    assert_eq!(
        sample.heard("tool/execute")[0]["arguments"]["phrase"],
        AWKWARD
    );
    assert_eq!(sample.heard("hook")[0]["input"]["content"], AWKWARD);
    assert_eq!(
        sample.heard("event")[0]["payload"]["results"][0]["content"],
        AWKWARD
    );
}

#[tokio::test]
async fn dropping_a_run_cancels_its_request() {
    let sample = Sample::gate(":");
    let extension = sample.spawn().await;
    tokio::select! {
        _ = add_behind(&extension) => panic!("the gate never answered"),
        () = eventually(async || !sample.heard("hook").is_empty()) => {}
    }
    eventually(async || !sample.heard("$/cancel").is_empty()).await;
    assert_eq!(
        sample.heard("$/cancel"),
        [json!({"id": sample.frames()[1]["id"]})]
    );
}

#[tokio::test]
async fn a_ping_is_answered_and_other_methods_are_not_found() {
    let requests = r#"echo '{"jsonrpc":"2.0","id":1,"method":"ping"}'
        echo '{"jsonrpc":"2.0","id":"b","method":"no/such"}'"#;
    let sample = Sample::gate("proceed").set("ON_READY", requests);
    let _extension = sample.spawn().await;
    eventually(async || sample.frames().len() == 3).await;
    let frames = sample.frames();
    assert_eq!(frames[1], json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_eq!(
        (&frames[2]["id"], &frames[2]["error"]["code"]),
        (&json!("b"), &json!(-32601))
    );
}

#[tokio::test]
async fn subscribed_events_are_numbered_and_all_come_before_shutdown() {
    let sample = Sample::new(
        json!({"hooks": ["none"], "subscriptions": ["turn_start", "agent_end", "widget/key"]}),
    );
    let extension = sample.spawn().await;
    take_turns(&extension, 1).await;
    extension.shutdown().await;
    let events: Vec<_> = sample
        .heard("event")
        .iter()
        .map(|event| json!([event["seq"], event["event"]]))
        .collect();
    assert_eq!(events, [json!([0, "turn_start"]), json!([1, "agent_end"])]);
    assert_eq!(sample.frames()[3]["method"], "shutdown");
    sample.assert_all_ended().await;
}

#[tokio::test]
async fn it_lives_as_long_as_an_agent_uses_it_and_no_longer() {
    let sample = Sample::gate("proceed");
    let host = TestHost::new(sample.spawn().await);
    assert!(host.tool_call("add", json!({})).await.allowed().is_some());
    drop(host);
    sample.assert_all_ended().await;
    assert_eq!(sample.heard("shutdown").len(), 1);
}

#[tokio::test]
async fn a_tool_update_becomes_an_event_of_its_own_call() {
    let on_tool = r#"call=${line#*'"call_id":'}; call=${call%%,*}
        update() { echo '{"jsonrpc":"2.0","method":"tool/update","params":{"call_id":'"$1}}"; }
        update "$call"',"message":"copying"'; update '"another","message":"stray"'
        update "$call"',"progress":0.5'; answer '{"content":"said"}'"#;
    let sample = Sample::new(json!({"tools": [say()]})).set("ON_TOOL", on_tool);
    let agent: Chat = agent! {
        model script().call("sample_say", json!({})).say("done");
        tools sample.spawn().await.tools()
    };
    let mut events = agent.events().only([EventKind::ToolExecutionUpdate]);
    agent.run("go").await.unwrap();
    let text = |event| payload(event)["text"].take();
    let events = waiting(&mut events);
    assert_eq!(
        events.iter().map(text).collect::<Vec<_>>(),
        ["copying", "50%"]
    );
}
