//! The host, with an extension that does not keep to the protocol.

use super::*;

async fn assert_no_tool_runs(extension: &Extension, why: &str) {
    let (report, ran) = add_behind(extension).await;
    let error = report.result.unwrap_err();
    assert_eq!((error.stage(), ran.len()), (Stage::HookFailed, 0));
    assert_has(&error, "extension `sample`");
    assert_has(&error, why);
}

#[tokio::test]
async fn a_gate_that_crashes_lets_no_tool_run_and_leaves_no_process() {
    for (on_hook, why) in [
        ("exit", "it exited"),
        ("yes", "it prints garbage"),
        ("cat /dev/zero", "longer than 32 MiB"),
        (
            r#"yes '{"jsonrpc":"2.0","id":1,"method":"kv/get"}'"#,
            "does not read the answers",
        ),
    ] {
        let sample = Sample::gate(on_hook);
        let extension = sample.spawn().await;
        assert_no_tool_runs(&extension, why).await;
        sample.assert_all_ended().await;
        assert_no_tool_runs(&extension, "it is down").await;
    }
}

#[tokio::test]
async fn a_gate_that_answers_nonsense_lets_no_tool_run() {
    for on_hook in [
        "answer null",
        r#"answer '["continue"]'"#,
        r#"answer '{"action":"modify","patch":{"arguments":3}}'"#,
        r#"echo '{"id":'$id',"result":{"action":"continue"}}'"#,
    ] {
        let sample = Sample::gate(on_hook);
        assert_no_tool_runs(&sample.spawn().await, "its answer is not valid").await;
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_fails_its_call_at_once() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    for note in [r#""\\ud83c""#, r#""caf\351""#, "1e999", &deep] {
        let sample = Sample::gate(&format!(
            r#"answer "$(printf '{{"action":"continue","note":{note}}}')""#
        ));
        assert_no_tool_runs(&sample.spawn().await, "its answer is not valid").await;
    }
}

#[tokio::test]
async fn a_gate_that_hangs_times_out_and_is_killed_at_shutdown() {
    let sample = Sample::gate("trap '' TERM; sleep 600");
    let extension = sample
        .builder()
        .gate_timeout(millis(100))
        .shutdown_timeout(millis(100))
        .spawn()
        .await
        .unwrap();
    assert_no_tool_runs(&extension, "timed out").await;
    extension.shutdown().await;
    sample.assert_all_ended().await;
    assert_no_tool_runs(&extension, "it was shut down").await;
}

#[tokio::test]
async fn the_default_time_outs_are_the_protocols() {
    let sample = Sample::new(json!({})).set("ON_HOOK", ":");
    let host = TestHost::new(sample.spawn().await);
    tokio::time::pause();
    let HookOutcome::Failed { fault, .. } = host.input("hi").await else {
        panic!("the input has passed")
    };
    assert_has(fault, "timed out after 5s");
    let HookOutcome::Failed { fault, .. } = host.tool_call("add", json!({})).await else {
        panic!("the gate is open")
    };
    assert_has(fault, "timed out after 60s");
}

#[tokio::test]
async fn every_hook_of_an_extension_that_crashes_ends_the_run() {
    for hook in [
        "input",
        "before_agent_start",
        "context",
        "tool_call",
        "tool_result",
        "message_end",
    ] {
        let sample = Sample::new(json!({"hooks": [hook]})).set("ON_HOOK", "exit");
        let (report, _) = add_behind(&sample.spawn().await).await;
        assert_eq!(report.result.unwrap_err().stage(), Stage::HookFailed);
        if hook == "tool_result" {
            assert!(!result_texts(&report.messages).contains(&"3"));
        }
    }
}

#[tokio::test]
async fn stray_lines_and_a_flood_on_standard_error_do_no_harm() {
    let sample =
        Sample::gate(r"printf 'debug\n\377\n\n[1]\n'; head -c 1000000 /dev/zero >&2; proceed");
    assert_eq!(add_behind(&sample.spawn().await).await.1, ["add 1 2"]);
}

#[tokio::test]
async fn a_failed_handshake_says_why_and_leaves_no_process() {
    for (variable, value, why) in [
        ("ON_START", "exit", "it exited"),
        ("ON_START", "sleep 600", "no answer"),
        ("GREETING", "{}", "protocol_version"),
    ] {
        let sample = Sample::gate("proceed").set(variable, value);
        assert_has(
            sample
                .builder()
                .start_timeout(secs(2))
                .spawn()
                .await
                .unwrap_err(),
            why,
        );
        sample.assert_all_ended().await;
    }
    assert_has(
        Extension::spawn(Command::new("./no-such-extension"))
            .await
            .unwrap_err(),
        "cannot start",
    );
}

#[tokio::test]
async fn a_crashed_gate_comes_back_and_is_told_how_many_events_it_missed() {
    let sample = Sample::new(json!({"hooks": ["tool_call"], "subscriptions": ["agent_end"]}));
    let sample = sample.set(
        "ON_HOOK",
        "[ -e crashed ] || { : >crashed; exit; }; proceed",
    );
    let sample = sample.set("ON_START", "[ ! -e crashed ] || await_file resume");
    let extension = sample
        .builder()
        .restart_after([millis(1)])
        .spawn()
        .await
        .unwrap();
    assert_no_tool_runs(&extension, "it exited").await;
    assert_no_tool_runs(&extension, "it is down").await;
    sample.touch("resume");
    eventually(async || !sample.heard("event").is_empty()).await;
    assert_eq!(add_behind(&extension).await.1, ["add 1 2"]);
    extension.shutdown().await;
    let events = sample.heard("event");
    assert_eq!(
        (&events[0]["payload"], &events[1]["seq"]),
        (&json!({"lost": 2}), &json!(0))
    );
}

#[tokio::test]
async fn it_stays_down_once_its_restarts_are_used_up_or_its_hooks_have_changed() {
    let other_hooks = r#"[ ! -e heard ] || GREETING=$(echo "$GREETING" | sed s/tool_call/input/)"#;
    for (variable, value) in [("ON_READY", "exit"), ("ON_START", other_hooks)] {
        let log = Log::default();
        let _capture = log.capture_tracing();
        let sample = Sample::gate("exit").set(variable, value);
        let extension = sample
            .builder()
            .restart_after([millis(1); 2])
            .spawn()
            .await
            .unwrap();
        assert_no_tool_runs(&extension, "it is down").await;
        eventually(async || log.lines().concat().contains("stays down")).await;
        assert_eq!(sample.heard("initialize").len(), 3);
        sample.assert_all_ended().await;
    }
}

#[tokio::test]
async fn one_that_misses_two_pings_has_crashed() {
    let sample = Sample::gate("proceed").set("ON_READY", "sleep 600");
    let extension = sample
        .builder()
        .ping_interval(millis(20))
        .spawn()
        .await
        .unwrap();
    sample.assert_all_ended().await;
    assert_no_tool_runs(&extension, "missed two pings").await;
}

#[tokio::test]
async fn one_that_stops_reading_gets_requests_first_and_then_the_exact_loss() {
    let sample = Sample::new(json!({"hooks": ["tool_call"], "subscriptions": ["turn_start"]}));
    let sample = sample.set("ON_READY", "await_file resume");
    let extension = sample
        .builder()
        .shutdown_timeout(secs(30))
        .spawn()
        .await
        .unwrap();
    for _ in 0..30 {
        take_turns(&extension, 100).await;
        // Lets the pipe fill.
        tokio::time::sleep(millis(1)).await;
    }
    let host = TestHost::new(&extension);
    let abandoned = tokio::time::timeout(millis(10), host.tool_call("withdrawn", json!({}))).await;
    assert!(abandoned.is_err());
    tokio::join!(host.tool_call("add", json!({})), async {
        sample.touch("resume")
    })
    .0
    .allowed()
    .unwrap();
    extension.shutdown().await;

    let frames = sample.frames();
    let marker = frames
        .iter()
        .rposition(|frame| frame["params"]["event"] == "events_lost")
        .unwrap();
    assert_eq!(frames[marker - 1]["params"]["input"]["tool"], "add");
    assert_eq!(
        (sample.heard("hook").len(), sample.heard("$/cancel").len()),
        (1, 0)
    );
    assert_eq!(
        frames[marker..]
            .iter()
            .filter(|frame| frame["params"]["seq"].is_u64())
            .count(),
        1024
    );
    let mut next = 0;
    for event in sample.heard("event") {
        let lost = event["payload"]["lost"].as_u64();
        assert_eq!(event["seq"].as_u64(), lost.is_none().then_some(next));
        next += lost.unwrap_or(1);
    }
    assert_eq!(next, 3000);
}

#[tokio::test]
async fn one_that_hangs_is_found_out_even_while_calls_keep_coming() {
    let sample = Sample::gate("sleep 600");
    let extension = sample
        .builder()
        .gate_timeout(millis(30))
        .ping_interval(millis(50))
        .spawn()
        .await
        .unwrap();
    let host = TestHost::new(&extension);
    for _ in 0..200 {
        if format!("{:?}", host.tool_call("add", json!({})).await).contains("missed two pings") {
            return sample.assert_all_ended().await;
        }
    }
    panic!("it was never found out");
}

#[tokio::test]
async fn a_line_of_countless_tiny_values_is_a_crash_and_is_not_parsed() {
    let sample = Sample::gate(r"yes '{},' | head -n 60000 | tr -d '\n'; echo");
    assert_no_tool_runs(&sample.spawn().await, "more than 100000 values").await;
}

#[tokio::test]
async fn fail_open_lets_a_run_past_every_broken_hook_but_a_gate() {
    for (hook, result) in [("tool_result", Some("done")), ("tool_call", None)] {
        let sample = Sample::new(json!({"hooks": [hook]})).set("ON_HOOK", "exit");
        let lenient = sample.builder().fail_open().spawn().await.unwrap();
        assert_eq!(add_behind(&lenient).await.0.result.ok().as_deref(), result);
    }
}
