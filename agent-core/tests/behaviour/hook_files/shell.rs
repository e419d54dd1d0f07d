//! Shell actions.

use super::*;

#[tokio::test]
async fn the_context_arrives_as_one_line_of_text_and_is_never_run() {
    let folder = Folder::new();
    let hooks = folder.load(
        shell("tool_call", "cat >> log")
            + &shell("tool_recovery", "printf %s \"$AGENT_HOOK_TOOL\" > name"),
    );
    let model = script()
        .call("add", json!({"a": 1, "b": 2, "note": NASTY}))
        .call(NASTY, json!({}))
        .say("done");
    let report = with_tools(model, Budget::new(), &Log::default())
        .run("go")
        .attach(hooks.unwrap())
        .report()
        .await;
    assert_eq!(
        (
            &folder.json_lines("log")[0]["arguments"]["note"],
            &*folder.read("name")
        ),
        (&json!(NASTY), NASTY)
    );
    assert!(!folder.0.path().join("pwned").exists() && report.suppressed.is_empty());
}

#[tokio::test]
async fn p7_a_gate_judges_the_final_arguments() {
    let (folder, log) = (Folder::new(), Log::default());
    let agent = adder(one_and_two(), &log);
    agent.attach(folder.load(SAMPLE).unwrap());
    agent
        .run("go")
        .hook_tool_call(|_| Decision::patch(json!({"a": 666})))
        .await
        .unwrap();
    assert!(log.lines().is_empty());
}

#[tokio::test]
async fn a_gate_that_cannot_start_dies_or_hangs_is_broken_and_no_veto() {
    for (command, words) in [
        ("./missing.sh", "cannot start"),
        ("./hooks.toml", "cannot start"),
        ("kill -9 $$", "killed"),
        ("sh -c 'kill -9 $$'; exit $?", "killed"),
        ("sleep 60 & echo $! > child; yes", "timed out after 500ms"),
    ] {
        let (folder, log) = (Folder::new(), Log::default());
        let hooks = folder
            .load(shell("pre_tool_use", command).replace(" }", ", timeout_ms = 500 }"))
            .unwrap();
        let error = adder(one_and_two(), &log)
            .run("go")
            .attach(hooks)
            .await
            .unwrap_err();
        assert_eq!((error.stage(), log.lines().len()), (Stage::HookFailed, 0));
        assert_has(&error, "hooks.toml:1");
        assert_has(&error, words);
        if words.starts_with("timed out") {
            assert_ne!(folder.read("child"), "");
            assert_ends(&folder.read("child")).await;
        }
    }
}

#[tokio::test]
async fn a_command_may_ignore_its_input_flood_its_output_and_leave_a_job_behind() {
    let (folder, large) = (
        Folder::new(),
        json!({"a": 1, "b": 2, "padding": "x".repeat(1 << 20)}),
    );
    let flood = "sleep 60 & yes | head -c 50000000; yes no | head -c 5000000 >&2; exit 1";
    let report = adder(large, &Log::default())
        .run("go")
        .attach(folder.load(shell("tool_call", flood)).unwrap())
        .report()
        .await;
    let told = result_texts(&report.messages)[0];
    assert!(told.starts_with("The call was refused: no\nno") && told.len() < 5000);
}

#[tokio::test]
async fn p2_a_failed_action_is_suppressed_and_the_next_still_runs() {
    let folder = Folder::new();
    let hooks = shell("turn_start", "exit 1")
        + &shell("error", "echo full >&2; exit 3")
        + &shell("error", "cat >> log");
    let error = doomed()
        .named("outer")
        .run("go")
        .attach(folder.load(hooks).unwrap())
        .await
        .unwrap_err();
    assert_eq!(
        (
            error.stage(),
            error.suppressed().len(),
            folder.json_lines("log").len()
        ),
        (Stage::LlmCallFailed, 2, 1)
    );
    assert_has(
        &error.suppressed()[1],
        "hooks.toml:4 failed: the command exited with 3: full",
    );
}

#[tokio::test]
async fn an_action_gets_content_as_a_string_with_the_type_and_size_of_its_media() {
    let folder = Folder::new();
    let file = folder.0.path().join("heard");
    let events = [
        "input",
        "model_request",
        "tool_result",
        "post_tool_use",
        "tool_execution_end",
    ];
    let hooks = events.map(|event| shell(event, &format!("(cat; echo) >> {}", file.display())));
    let agent = looking(script().call("look", json!({})).say("done"));
    agent
        .run(png().into())
        .attach(folder.load(hooks.concat()).unwrap())
        .await
        .unwrap();

    let heard = folder.read("heard");
    let contexts: Vec<_> = heard.lines().filter(|line| !line.is_empty()).collect();
    assert_eq!(contexts.len(), 6);
    for context in contexts {
        assert_has(context, r#""media":[{"media_type":"image/png","size":14}]"#);
        assert!(!context.contains(r#""content":{"#), "{context}");
    }
}
