//! A redaction holds under load and for large results, and its end is announced.

use agent_core::Fault;
use futures_util::future::join_all;

use super::*;

const REDACT: &str = r#"answer '{"action":"modify","patch":{"content":"***"}}'"#;

/// It does `before` on each hook, and reads one line at a time.
fn redactor(before: &str) -> Sample {
    Sample::new(json!({"hooks": ["tool_result"]})).set("ON_HOOK", format!("{before}; {REDACT}"))
}

async fn shown(host: &TestHost) -> String {
    let outcome = host.tool_result("read", json!({}), "secret").await;
    outcome.allowed().unwrap().to_string()
}

#[tokio::test]
async fn a_result_too_large_to_send_is_withheld_and_the_next_is_redacted() {
    let sample = redactor(":");
    let host = TestHost::new(sample.builder().fail_open().spawn().await.unwrap());
    let strict = TestHost::new(sample.spawn().await);
    for (arguments, content, why) in [
        (json!({}), "s".repeat(32 << 20), "longer than 32 MiB"),
        (
            json!({"rows": vec![0; 100_000]}),
            "s".to_owned(),
            "more than 100000 values",
        ),
    ] {
        let outcome = host.tool_result("read", arguments.clone(), &content).await;
        assert_has(outcome.blocked().unwrap(), why);
        let outcome = strict.tool_result("read", arguments, content).await;
        assert!(matches!(outcome, HookOutcome::Failed { .. }));
    }
    assert_eq!(shown(&host).await, "***");
    assert_eq!(sample.heard("hook").len(), 1);
}

#[tokio::test]
async fn an_event_too_large_to_send_is_counted_as_lost() {
    let sample = Sample::new(json!({"hooks": ["none"], "subscriptions": ["tool_execution_start"]}));
    let extension = sample.spawn().await;
    let agent: Chat = agent! {
        model script().call("count", json!({"rows": vec![0; 100_000]})).say("done");
        /// Count.
        tool count(rows: Vec<u8>) -> usize { rows.len() }
    };
    agent.run("go").attach(&extension).await.unwrap();
    extension.shutdown().await;
    let events = sample.heard("event");
    assert_eq!(
        (events.len(), &events[0]["payload"]["lost"]),
        (1, &json!(1))
    );
}

#[tokio::test]
async fn an_answer_too_large_to_read_costs_only_its_own_call() {
    for (content, why) in [
        (
            r#"printf '"'; head -c 34000000 /dev/zero | tr '\0' x; printf '"'"#,
            "32 MiB",
        ),
        (
            r"printf '['; yes 0, | head -n 100000 | tr -d '\n'; printf '0]'",
            "100000 values",
        ),
    ] {
        let start = r#"printf '{"jsonrpc":"2.0","id":%s,"result":{"patch":' $id"#;
        let once =
            format!("[ -e big ] || {{ : >big; {start}; {content}; echo '}}}}'; continue; }}");
        let sample = redactor(&once);
        let builder = sample.builder().fail_open().hook_timeout(secs(60));
        let host = TestHost::new(builder.spawn().await.unwrap());
        let outcome = host.tool_result("read", json!({}), "secret").await;
        assert_has(outcome.blocked().unwrap(), why);
        assert_eq!(shown(&host).await, "***");
    }
}

#[tokio::test(start_paused = true)]
async fn a_served_block_survives_a_large_request_and_withholds_what_it_cannot_send_back() {
    let mut served =
        Served::new(listeners! { hook tool_result |_| Decision::patch("*".repeat(32 << 20)) });
    let refused = served.ask("ping", json!({"rows": vec![0; 100_000]})).await;
    assert_eq!(refused["error"]["code"], -32600);
    let result = json!({"tool": "read", "arguments": {}, "content": "", "is_error": false});
    assert_eq!(served.hook("tool_result", result).await["action"], "block");
}

#[tokio::test]
async fn the_wait_behind_other_calls_does_not_count_even_if_they_were_dropped() {
    let sample = redactor("sleep 0.05");
    let builder = sample
        .builder()
        .hook_timeout(secs(1))
        .ping_interval(millis(500));
    let host = TestHost::new(builder.spawn().await.unwrap());
    let calls = |count| join_all((0..count).map(|_| shown(&host)));
    tokio::time::timeout(millis(100), calls(30))
        .await
        .unwrap_err();
    assert_eq!(calls(30).await, ["***"; 30]);
}

#[tokio::test]
async fn the_wait_behind_events_does_not_count() {
    let sample = Sample::new(json!({"hooks": ["tool_result"], "subscriptions": ["turn_start"]}));
    let sample = sample.set("ON_HOOK", REDACT).set("ON_EVENT", "sleep 0.015");
    let extension = sample
        .builder()
        .hook_timeout(millis(1500))
        .spawn()
        .await
        .unwrap();
    take_turns(&extension, 200).await;
    eventually(async || !sample.heard("event").is_empty()).await;
    assert_eq!(shown(&TestHost::new(extension)).await, "***");
}

#[tokio::test]
async fn time_in_which_the_host_is_blocked_does_not_count() {
    let sample = redactor("await_file resume");
    let extension = sample.builder().hook_timeout(secs(2)).spawn().await;
    let host = TestHost::new(extension.unwrap());
    let block = async {
        tokio::time::sleep(millis(300)).await;
        std::thread::sleep(secs(2));
        sample.touch("resume");
    };
    assert_eq!(tokio::join!(shown(&host), block).0, "***");
}

#[tokio::test]
async fn a_call_that_is_passed_over_times_out_however_much_else_is_answered() {
    let repeat_an_answer = "this=$id; id=1; proceed; id=$this";
    let sample = redactor(&format!(
        "[ -e first ] || {{ : >first; continue; }}; {repeat_an_answer}"
    ));
    let extension = sample.builder().hook_timeout(millis(300)).spawn().await;
    let host = TestHost::new(extension.unwrap());
    let others = async {
        for _ in 0..1000 {
            host.tool_result("read", json!({}), "secret").await;
            tokio::time::sleep(millis(5)).await;
        }
    };
    tokio::select! {
        biased;
        outcome = host.tool_result("read", json!({}), "secret") => assert!(matches!(
            outcome,
            HookOutcome::Failed { fault: Fault::Timeout(limit), .. } if limit == millis(300)
        )),
        () = others => panic!("it never timed out"),
    }
}

#[tokio::test]
async fn dropping_a_later_call_does_not_get_a_process_killed_that_works_on_an_earlier_one() {
    let sample = redactor("await_file resume");
    let builder = sample
        .builder()
        .hook_timeout(None)
        .ping_interval(millis(100));
    let host = TestHost::new(builder.spawn().await.unwrap());
    let impatient = async {
        tokio::time::timeout(millis(10), shown(&host))
            .await
            .unwrap_err();
        sleep(1).await;
        sample.touch("resume");
    };
    assert_eq!(tokio::join!(shown(&host), impatient).0, "***");
}

async fn down_for_good(sample: &Sample) -> Extension {
    let log = Log::default();
    let _capture = log.capture_tracing();
    let extension = sample.builder().restart_after([millis(1)]).spawn().await;
    eventually(async || log.lines().concat().contains("stays down")).await;
    extension.unwrap()
}

#[tokio::test]
async fn staying_down_is_one_event_for_each_agent_that_uses_it() {
    let sample = Sample::new(json!({"hooks": ["none"], "tools": [say()]})).set("ON_READY", "exit");
    let extension = down_for_good(&sample).await;
    let inner: Chat = agent! { "inner"; model ScriptedModel::new().say("done").repeat() };
    let outer = delegating(inner, Budget::new());
    outer.attach(&extension);
    let with_tools_only: Chat = agent! {
        "caller";
        model script().call("sample_say", json!({})).repeat();
        tools extension.tools();
    };
    for agent in [outer, with_tools_only] {
        let log = Log::default();
        agent.attach(listeners! { clone log; on_event |event| log.add(json!(event)) });
        for _ in 0..3 {
            let _ = agent.run("go").await;
        }
        let mut lines = log.lines();
        assert_has(&lines[0], "agent_start");
        lines.retain(|line| line.contains("extension_down"));
        assert_eq!(lines.len(), 1);
        assert_has(
            &lines[0],
            "extension `sample` stays down, with no restart left: it exited",
        );
    }
}

#[cfg(feature = "hook-file")]
#[tokio::test]
async fn a_hook_file_pages_on_an_extension_that_stays_down() {
    let sample = Sample::new(json!({})).set("ON_READY", "exit");
    let extension = down_for_good(&sample).await;
    let (file, page) = (sample.folder.join("hooks.toml"), sample.folder.join("page"));
    let action = format!(
        "type = 'shell', command = 'cat >{0}; echo >>{0}'",
        page.display()
    );
    let hook = format!("[[hooks]]\nevent = 'extension_down'\naction = {{ {action} }}");
    std::fs::write(&file, hook).unwrap();
    let agent = doomed();
    agent.attach(&extension);
    agent.attach(HookFile::load(file).unwrap());
    agent.run("go").await.unwrap_err();
    assert_has(sample.lines("page").concat(), r#""extension":"sample""#);
}

#[tokio::test]
async fn an_extension_sees_the_type_and_size_of_media_and_can_remove_it_but_not_add_any() {
    let outline = json!({"media_type": "image/png", "size": 14});
    let forged = json!({"media_type": "image/gif", "media_base64": PNG_BASE64});
    let user = |media| json!({"messages": [{"role": "user", "content": "new", "media": media}]});
    for (hook, patch, kept) in [
        ("input", json!({"text": "new"}), vec![png()]),
        ("input", json!({"text": "new", "media": [forged]}), vec![]),
        ("context", user(json!([forged, outline])), vec![png()]),
        ("context", user(json!([])), vec![]),
    ] {
        let sample = Sample::answering(hook, json!({"action": "modify", "patch": patch}));
        let model = script().say("done");
        let run = looking(model.clone()).run(Content::from("old").with(png()));
        run.attach(sample.spawn().await).await.unwrap();
        let sent = &model.requests()[0].messages[0];
        assert_eq!(
            (sent.content().text(), sent.content().media()),
            ("new", &*kept)
        );
        let heard = sample.lines("heard").concat();
        assert!(
            heard.contains(r#""size":14"#) && !heard.contains(PNG_BASE64),
            "{heard}"
        );
    }
}
