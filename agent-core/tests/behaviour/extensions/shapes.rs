//! The reference host's shapes, on both sides.

use super::*;

/// Plain entries, from `role:content|role:content`.
fn plain(entries: &str) -> Value {
    let entry = |entry: &str| {
        let (role, content) = entry.split_once(':').unwrap();
        json!({"role": role, "content": content})
    };
    json!({"messages": entries.split('|').map(entry).collect::<Vec<_>>()})
}

/// Two replies, with the calls `a` and `b`, and `c`, and one more with `d` that reads as the last.
fn history() -> Vec<Message> {
    let reply = |ids: &[&str]| {
        let call = |id| json!({"id": id, "tool": "read", "arguments": "{}"});
        let calls: Vec<_> = ids.iter().map(call).collect();
        json!({"role": "assistant", "content": "", "tool_calls": calls})
    };
    let result = |id, text| json!({"role": "tool", "call_id": id, "tool": "read", "content": text});
    serde_json::from_value(json!([
        Message::user("go"),
        reply(&["a", "b"]),
        result("a", "1"),
        result("b", "2"),
        reply(&["c"]),
        result("c", "3"),
        reply(&["d"]),
        result("d", "3"),
    ]))
    .unwrap()
}

/// As for `plain`, with the ids of the calls in place of the roles that have them.
fn described(request: &PendingRequest) -> String {
    let mut entries = vec![format!("system:{}", request.prompt())];
    for message in request.messages() {
        let calls: String = message.tool_calls().iter().map(ToolCall::id).collect();
        let role = match message {
            Message::Tool(result) => result.call_id().to_owned(),
            Message::User(_) => "user".to_owned(),
            _ => format!("[{calls}]"),
        };
        entries.push(format!("{role}:{}", message.content()));
    }
    entries.join("|")
}

async fn patched_by(builder: ExtensionBuilder) -> HookOutcome<PendingRequest> {
    let host = TestHost::new(builder.spawn().await.unwrap());
    host.model_request("old", history()).await
}

const ALL: &str = "system:old|user:go|assistant:|tool:1|tool:2|assistant:|tool:3|assistant:|tool:3";

#[tokio::test]
async fn the_list_is_plain_with_the_prompt_first_and_an_echo_changes_nothing() {
    let sample = Sample::answering("context", modify(plain(ALL)));
    let outcome = patched_by(sample.builder().reference_shapes()).await;
    assert_eq!(sample.heard("hook")[0]["input"], plain(ALL));
    let request = outcome.allowed().unwrap();
    assert_eq!(
        (request.prompt(), request.messages()),
        ("old", &history()[..])
    );
}

#[tokio::test]
async fn a_plain_patch_never_parts_a_call_from_its_result() {
    for (patch, request) in [
        (
            "system:new|user:go|assistant:|tool:*|tool:*|assistant:hm|tool:*|assistant:|tool:3|x:y",
            "system:new|user:go|[ab]:|a:*|b:*|[c]:hm|c:*|[d]:|d:3|user:y",
        ),
        (
            "system:old|system:more|assistant:|tool:3",
            "system:old\n\nmore|[d]:|d:3",
        ),
        (
            "tool:2|assistant:|tool:3|assistant:|tool:3",
            "system:|user:2|[c]:|c:3|[d]:|d:3",
        ),
        (
            "system:old|user:go|assistant:|tool:1",
            "system:old|user:go|user:1",
        ),
        ("system:old|user:go|assistant:", "system:old|user:go"),
        (
            "system:old|assistant:hm|user:now|tool:3",
            "system:old|[]:hm|user:now|user:3",
        ),
        (
            "system:old|assistant:|tool:3|assistant:|tool:1|tool:2",
            "system:old|[d]:|d:3|[ab]:|a:1|b:2",
        ),
    ] {
        let sample = Sample::answering("context", modify(plain(patch)));
        let outcome = patched_by(sample.builder().reference_shapes()).await;
        assert_eq!(described(outcome.allowed().unwrap()), request);
    }
}

#[tokio::test]
async fn either_shape_is_read_whichever_was_sent() {
    let own = Sample::answering("context", modify(json!({"messages": history()[6..]})));
    let outcome = patched_by(own.builder().reference_shapes()).await;
    assert_eq!(described(outcome.allowed().unwrap()), "system:old|[d]:|d:3");

    let reference = Sample::answering("context", modify(plain("system:new|assistant:|tool:3")));
    let outcome = patched_by(reference.builder()).await;
    assert_eq!(described(outcome.allowed().unwrap()), "system:new|[d]:|d:3");
    assert_eq!(
        reference.heard("hook")[0]["input"],
        json!({"messages": history()})
    );
}

#[tokio::test]
async fn an_entry_with_no_role_is_dropped_and_a_list_that_cannot_be_used_is_a_broken_hook() {
    let patched = async |messages| {
        let sample = Sample::answering("context", modify(json!({"messages": messages})));
        patched_by(sample.builder().reference_shapes()).await
    };
    let outcome = patched(json!([{"content": "x"}, 5, {"role": "user", "content": "y"}])).await;
    assert_eq!(outcome.allowed().unwrap().messages(), [Message::user("y")]);
    for messages in [
        json!([]),
        json!([{"content": "x"}]),
        json!([{"role": "user", "content": 5}]),
        json!(history()[..3]),
    ] {
        assert!(matches!(
            patched(messages).await,
            HookOutcome::Failed { .. }
        ));
    }
}

#[tokio::test]
async fn the_prompt_is_asked_for_once_a_run_and_holds_for_all_of_it() {
    let sample = Sample::answering(
        "before_agent_start",
        modify(json!({"system_prompt": "new"})),
    );
    let extension = sample.builder().reference_shapes().spawn().await.unwrap();
    let (log, mut runs) = (Log::default(), Vec::new());
    for _ in 0..5 {
        let model = script().call("add", one_and_two()).say("done");
        let agent = with_tools(model, Budget::new(), &Log::default());
        agent.attach(&extension);
        agent.attach(listeners! {
            clone log;
            hook model_request |request| { log.add(request.prompt()); Decision::proceed() }
        });
        runs.push(agent.run("go").into_future());
    }
    futures_util::future::try_join_all(runs).await.unwrap();
    assert_eq!(log.lines(), ["new"; 10]);
    assert_eq!(sample.heard("hook").len(), 5);
}

#[tokio::test]
async fn a_patch_can_turn_a_success_into_a_failure_and_back() {
    for (tool, patch, is_error, text) in [
        ("add", json!({"is_error": true}), true, "3"),
        ("add", json!({"details": {}}), false, "3"),
        (
            "broken",
            json!({"content": "fine", "is_error": false}),
            false,
            "fine",
        ),
        ("broken", json!({"content": "bad"}), true, "bad"),
    ] {
        let sample = Sample::answering("tool_result", modify(patch));
        let arguments = if tool == "add" {
            one_and_two()
        } else {
            json!({})
        };
        let model = script().call(tool, arguments).say("done");
        let agent = with_tools(model, Budget::new(), &Log::default());
        agent.attach(listeners! { on_tool_error |_| Recovery::tell_model("down") });
        agent.attach(sample.spawn().await);
        let report = agent.run("go").report().await;
        let result = results(&report.messages)[0];
        assert_eq!(
            (result.is_error(), result.content().text()),
            (is_error, text)
        );
    }
}

#[tokio::test]
async fn a_result_patch_with_no_known_field_is_a_broken_hook() {
    let sample = Sample::answering("tool_result", modify(json!({"text": "***"})));
    let extension = sample.spawn().await;
    assert_has(
        std::error::Error::source(&add_behind(&extension).await.0.result.unwrap_err()).unwrap(),
        "no `content`",
    );
}

#[tokio::test(start_paused = true)]
async fn a_served_block_answers_in_the_shape_that_it_is_asked_in() {
    let mut served = Served::new(listeners! {
        hook model_request |request| {
            let mut messages = request.messages().to_vec();
            for message in &mut messages {
                message.set_content(message.content().text().replace('3', "*"));
            }
            Decision::patch(RequestPatch::new().messages(messages))
        }
    });
    let redacted = plain(&ALL.replace('3', "*"));
    assert_eq!(
        served.hook("context", plain(ALL)).await,
        modify(redacted.clone())
    );
    assert_eq!(served.hook("context", redacted).await["action"], "continue");
    let own = json!({"messages": history()});
    let redacted = serde_json::from_str(&own.to_string().replace('3', "*")).unwrap();
    assert_eq!(served.hook("context", own).await, modify(redacted));
}

#[tokio::test(start_paused = true)]
async fn a_served_block_adds_to_the_prompt_only_once() {
    let mut served = Served::new(listeners! {
        hook model_request |request| {
            Decision::patch(RequestPatch::new().prompt(format!("{}!", request.prompt())))
        }
    });
    let (old, new) = (plain("system:a|user:go"), plain("system:a!|user:go"));
    assert_eq!(served.hook("context", old).await, modify(new.clone()));
    let patched = served
        .hook("before_agent_start", json!({"system_prompt": "a"}))
        .await;
    assert_eq!(patched, modify(json!({"system_prompt": "a!"})));
    assert_eq!(served.hook("context", new).await["action"], "continue");
}

#[tokio::test]
async fn a_patch_does_not_hide_a_failure_that_ends_the_run() {
    let patch = json!({"content": "***", "is_error": false});
    let sample = Sample::answering("tool_result", modify(patch));
    let agent = with_tools(
        script().call("broken", json!({})),
        Budget::new(),
        &Log::default(),
    );
    let error = agent
        .run("go")
        .attach(sample.spawn().await)
        .await
        .unwrap_err();
    assert_eq!(error.stage(), Stage::ToolFailed);
    assert_has(error, "***");
}

#[tokio::test]
async fn events_have_the_reference_hosts_fields() {
    let subscriptions = ["turn_start", "tool_execution_end", "message_end"];
    let sample = Sample::new(json!({"hooks": ["none"], "subscriptions": subscriptions}));
    let extension = sample.builder().reference_shapes().spawn().await.unwrap();
    add_behind(&extension).await.0.result.unwrap();
    extension.shutdown().await;
    let events = sample.heard("event");
    let field = |place: usize, field| &events[place]["payload"][field];
    assert!(field(0, "agent_id").is_string());
    assert_eq!(
        json!([
            field(2, "is_error"),
            field(4, "iteration"),
            field(4, "content")
        ]),
        json!([false, 2, "done"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_served_block_hears_the_reference_hosts_events() {
    let log = Log::default();
    let mut served = Served::new(listeners! {
        clone log;
        on_event |event| match event.payload() {
            Payload::ToolExecutionEnd { tool, outcome, .. } => log.add(format!("{tool} {outcome}")),
            Payload::MessageEnd { message, .. } => log.add(message.content()),
            _ => log.add(format!("{} {}", event.agent(), event.turn())),
        };
    });
    for (event, payload) in [
        (
            "tool_execution_end",
            json!({"iteration": 1, "tool": "ls", "is_error": true}),
        ),
        ("message_end", json!({"iteration": 2, "content": "done"})),
        ("turn_end", json!({"agent_id": "a", "iterations": 2})),
    ] {
        served
            .notify("event", json!({"event": event, "payload": payload}))
            .await;
    }
    served.ask("shutdown", json!({})).await;
    assert_eq!(log.lines(), ["ls error", "done", "a 2"]);
}
