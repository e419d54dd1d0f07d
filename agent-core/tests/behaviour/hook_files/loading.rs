//! What is accepted, what is refused, and reloading.

use super::*;

#[tokio::test]
async fn the_version_1_sample_works_however_it_was_saved_or_spelt() {
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spelt = SAMPLE
        .replace("pre_tool_use", "Pre-Tool-Use")
        .replace("tool_name = \"add", "Tool-Name = \"Add")
        .replace("tool_failed", "TOOL_FAILED");
    for contents in [
        SAMPLE.into(),
        windows.into_bytes(),
        utf16,
        spelt.into_bytes(),
    ] {
        let (folder, log, report) = loop {
            let (folder, log) = (Folder::new(), Log::default());
            let model = script()
                .call("add", json!({"a": 666, "b": 0}))
                .call("add", one_and_two())
                .call("broken", json!({"after": 0}));
            let run = with_tools(model, Budget::new(), &log).run("go");
            let report = run.attach(folder.load(&contents).unwrap()).report().await;
            // The sample's gate looks for 666 in its whole input, where the random id may have it
            // too.
            if !report.result.as_ref().unwrap_err().run_id().contains("666") {
                break (folder, log, report);
            }
        };
        assert_eq!(
            result_texts(&report.messages)[0],
            "The call was refused: no add for pre_tool_use"
        );
        assert_eq!(log.lines(), ["add 1 2", "broken"]);
        assert_eq!(
            folder.json_lines("errors.jsonl")[0]["id"],
            report.result.unwrap_err().id()
        );
    }
}

#[test]
fn a_mistake_is_refused_with_its_file_its_line_and_a_way_out() {
    for (from, to, line, advice) in [
        (
            "\"error\"",
            "\"eror\"",
            7,
            "unknown event \"eror\"; did you mean `error`?",
        ),
        ("tool_failed", "tool_fail", 8, "did you mean `tool_failed`?"),
        (
            "tool_name",
            "tool",
            13,
            "unknown key \"tool\"; did you mean `tool_name`?",
        ),
        ("timeout_ms", "timeout", 16, "did you mean `timeout_ms`?"),
        ("5000", "\"5s\"", 16, "a whole number"),
        (
            "key = \"${env:CARGO_PKG_NAME}",
            "key = \"${env:NOT_SET_ANYWHERE}",
            32,
            "NOT_SET_ANYWHERE is not set",
        ),
        ("9/${env:", "9/S3cret${", 28, "`${env:NAME}`"),
        ("http://127.0.0.1:9", "S3cret", 28, "http:// or https://"),
        (
            "\"http://127.0.0.1:9/",
            "http://S3cret/",
            28,
            "not valid TOML",
        ),
        (
            "\"error\"",
            "\"stop\"",
            8,
            "goes only with `event = \"error\"`",
        ),
        ("\"pre_tool_use\"", "\"pre_turn\"", 13, "would never match"),
        (
            "[\"llm_call_failed\", \"tool_failed\"]",
            "[]",
            8,
            "at least one",
        ),
        (
            "[[hooks]]\nevent = \"error\"",
            "[[hook]]\nevent = \"error\"",
            6,
            "did you mean `[[hooks]]`?",
        ),
        ("event = \"compaction\"", "", 24, "`event` is missing"),
        ("cat >>", "${env:X} >>", 9, "$NAME"),
        ("hooks_version = 1", "hooks_version = 2", 1, "upgrade"),
        (SAMPLE, "# hooks\n", 1, "`hooks = []`"),
        ("[hooks", "[agent.hooks", 6, "write `[[hooks]]`"),
    ] {
        let error = Folder::new()
            .load(SAMPLE.replace(from, to))
            .unwrap_err()
            .to_string();
        assert_has(&error, &format!("hooks.toml:{line}: "));
        assert_has(&error, advice);
        assert!(!error.contains("S3cret"), "{error}");
    }
    assert_has(
        HookFile::load("no-such-file.toml").unwrap_err(),
        "no-such-file.toml: cannot be read",
    );
    assert_has(
        Folder::new().load(b"# caf\xe9").unwrap_err(),
        "save it as UTF-8",
    );
    assert_has(
        Folder::new().load("#".repeat(2 << 20)).unwrap_err(),
        "1 MiB",
    );
}

#[tokio::test]
async fn the_familiar_names_fire_in_order() {
    let names = [
        "user_prompt_submit",
        "pre_turn",
        "pre_tool_use",
        "post_tool_use",
        "post_turn",
        "stop",
    ];
    let folder = Folder::new();
    let hooks = folder
        .load(names.map(|name| shell(name, "cat >> log")).concat())
        .unwrap();
    adder(one_and_two(), &Log::default())
        .run("go")
        .attach(hooks)
        .await
        .unwrap();
    let log = folder.json_lines("log");
    assert_eq!(
        Value::from_iter(log.iter().map(|line| line["event"].clone())),
        json!([0, 1, 2, 3, 4, 1, 4, 5].map(|n| names[n]))
    );
    assert_eq!(
        json!([log[0]["text"], log[2]["arguments"], log[3]["content"]]),
        json!(["go", one_and_two(), "3"])
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_reload_never_leaves_the_gate_open_and_a_bad_file_changes_nothing() {
    let (folder, log) = (Folder::new(), Log::default());
    let (agent, gate) = (
        adder(one_and_two(), &log),
        folder.load(shell("tool_call", "exit 1")).unwrap(),
    );
    let attached = agent.attach(&gate);
    let runner = agent.clone();
    let runs = tokio::spawn(async move {
        for _ in 0..100 {
            runner.run("go").await.unwrap();
        }
    });
    while !runs.is_finished() {
        attached.replace(&gate);
    }
    runs.await.unwrap();
    assert!(
        folder
            .load("[[hooks]]")
            .map(|hooks| attached.replace(hooks))
            .is_err()
    );
    agent.run("go").await.unwrap();
    assert!(log.lines().is_empty());
    attached.replace(folder.load("hooks = []").unwrap());
    agent.run("go").await.unwrap();
    assert_eq!(log.lines(), ["add 1 2"]);
}
