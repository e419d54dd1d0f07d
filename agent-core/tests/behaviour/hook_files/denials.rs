//! Gates that report success, and deny in what they print.

use super::*;
use crate::support::server::Ending;

/// What the model is told of its call, by a shell gate and by an HTTP gate that both say `output`.
async fn told(output: &str) -> [String; 2] {
    let folder = Folder::new();
    std::fs::write(folder.0.path().join("output"), output).unwrap();
    let server = Server::start([Canned::new(200, "text/plain", output)]).await;
    let http = hook(
        "tool_call",
        &format!("type = \"http\", url = \"{}\"", server.url),
    );
    let mut told = [shell("tool_call", "cat output"), http];
    for gate in &mut told {
        let run = adder(one_and_two(), &Log::default()).run("go");
        let report = run.attach(folder.load(&gate).unwrap()).report().await;
        *gate = result_texts(&report.messages)[0].to_owned();
    }
    told
}

#[tokio::test]
async fn p7_a_denial_in_each_known_shape_is_a_veto_with_its_reason() {
    let nested = json!({"permissionDecision": "deny", "permissionDecisionReason": "why"});
    for denial in [
        nested.clone(),
        json!({"hookSpecificOutput": nested, "systemMessage": "other"}),
        json!({"hookSpecificOutput": {"decision": {"behavior": "deny", "message": "why"}}}),
        json!({"hook_specific_output": {"permission_decision": "deny"}, "reason": "why"}),
        json!({"permissionDecision": "ask", "permissionDecisionReason": "why"}),
        json!({"decision": "block", "reason": "why"}),
        json!({"decision": "Deny", "reason": "why"}),
        json!({"decision": "approve", "continue": false, "stopReason": "why"}),
        json!({"permission": "deny", "user_message": "other", "agent_message": "why"}),
        json!({"permission": "deny", "userMessage": "why"}),
        json!({"cancel": true, "errorMessage": "why"}),
        json!({"shouldContinue": false, "errorMessage": "why"}),
    ] {
        assert_eq!(
            told(&denial.to_string()).await,
            ["The call was refused: why"; 2],
            "{denial}"
        );
    }
}

#[tokio::test]
async fn p7_a_denial_holds_among_log_lines_and_in_broken_json() {
    let denial = json!({"decision": "block", "reason": "why"});
    for output in [
        format!("\u{feff}{denial:#}\r\n"),
        format!("checking {{a}}… {{\"decision\": \"allow\"}}\nresult: {denial} done"),
        format!("{}{denial}", "{ a log line\n".repeat(200_000)),
        r#"{"decision": "block", "reason": "no "rm" here"}"#.to_owned(),
        r#"{"reason": "no "rm" here", "decision": "block"}"#.to_owned(),
        r#"{"hookSpecificOutput": {"permissionDecision": "deny""#.to_owned(),
        "{'cancel': True}".to_owned(),
        "{decision: block}".to_owned(),
        "{\n  permission: 'deny'\n}".to_owned(),
        r#"{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecision": "allow"}}"#
            .to_owned(),
    ] {
        for told in told(&output).await {
            assert_has(told, "The call was refused");
        }
    }
}

#[tokio::test]
async fn other_output_is_ignored() {
    for output in [
        "deny",
        "{}",
        r#"{"permissionDecision": "allow", "reason": "no need to deny"}"#,
        r#"{"continue": true, "cancel": false, "decision": null}"#,
        r#"{"arguments": {"decision": "deny"}, "note": "{\"cancel\": true}"}"#,
    ] {
        assert_eq!(told(output).await, ["3"; 2], "{output}");
    }
}

#[tokio::test]
async fn p7_an_answer_that_cannot_be_read_to_its_end_opens_no_gate() {
    let body = Canned::new(200, "application/json", "{ ".repeat(1 << 16));
    for ending in [Ending::Cut, Ending::Endless] {
        let (server, log) = (
            Server::start([body.clone().ending(ending)]).await,
            Log::default(),
        );
        let gate = hook(
            "tool_call",
            &format!("type = \"http\", url = \"{}\"", server.url),
        );
        let run = adder(one_and_two(), &log).run("go");
        let error = run
            .attach(Folder::new().load(gate).unwrap())
            .await
            .unwrap_err();
        assert_eq!((error.stage(), log.lines().len()), (Stage::HookFailed, 0));
    }
}

#[tokio::test]
async fn a_script_for_another_agent_finds_the_call_where_it_looks() {
    let folder = Folder::new();
    let hooks = folder.load(shell("pre_tool_use", "cat > context")).unwrap();
    adder(one_and_two(), &Log::default())
        .run("go")
        .attach(hooks)
        .await
        .unwrap();
    let context = &folder.json_lines("context")[0];
    assert_eq!(
        json!([context["tool_name"], context["tool_input"]]),
        json!(["add", one_and_two()])
    );
}

#[tokio::test]
async fn what_a_pager_prints_is_no_denial() {
    let folder = Folder::new();
    let hooks = folder
        .load(shell("error", r#"echo '{"continue": false}'"#))
        .unwrap();
    assert!(
        doomed()
            .run("go")
            .attach(hooks)
            .await
            .unwrap_err()
            .suppressed()
            .is_empty()
    );
}

#[tokio::test]
async fn a_gate_that_logs_its_input_denies_nothing_by_that() {
    let added = json!({"note": "x\n\\n {'block': True}", "cancel": true});
    for command in ["cat", r#"input=$(cat); echo "checking $input""#] {
        let (folder, log) = (Folder::new(), Log::default());
        let (run, added) = (adder(one_and_two(), &log).run("go"), added.clone());
        let run = run.hook_tool_call(move |_| Decision::patch(added.clone()));
        run.attach(folder.load(shell("tool_call", command)).unwrap())
            .await
            .unwrap();
        assert_eq!(log.lines(), ["add 1 2"]);
    }
}

#[tokio::test]
async fn a_gates_reason_keeps_the_ordinary_words_of_a_pagers_url() {
    let url = "http://127.0.0.1:9/notifications?env=production&v=1";
    let pager = hook("compaction", &format!("type = \"http\", url = \"{url}\""));
    let gate = shell(
        "tool_call",
        "echo production notifications need 1 approval >&2; exit 1",
    );
    let (folder, run) = (
        Folder::new(),
        adder(one_and_two(), &Log::default()).run("go"),
    );
    let report = run
        .attach(folder.load(pager + &gate).unwrap())
        .report()
        .await;
    assert_has(
        result_texts(&report.messages)[0],
        "production notifications need 1 approval",
    );
}

#[tokio::test]
async fn p7_a_prompt_that_user_prompt_submit_blocks_is_not_sent() {
    let block = r#"grep -q '"prompt":"go"' && echo '{"decision": "block", "reason": "why"}'; :"#;
    for (command, more) in [(block, ""), ("echo why >&2; exit 2", ", retry_ms = 0")] {
        let (folder, model) = (Folder::new(), script().say("done"));
        let hooks = folder.load(shell_with("user_prompt_submit", command, more));
        let agent: Chat = agent! { model model.clone() };
        let error = agent.run("go").attach(hooks.unwrap()).await.unwrap_err();
        assert_eq!(error.stage(), Stage::PermissionDenied);
        assert_has(error, "why");
        assert!(model.requests().is_empty());
    }
}
