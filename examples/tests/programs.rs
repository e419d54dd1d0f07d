//! Each example does what its comment says.

use std::io::Write;
use std::process::{Command, Stdio};

/// Runs a program with no model configured, and returns its exit code and all that it printed.
fn run(program: &str, arguments: &[&str], input: &str) -> (Option<i32>, String) {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_remove("OPENAI_API_KEY")
        .env_remove("OPENAI_BASE_URL")
        .env_remove("PAGER_URL");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn assert_prints(run: (Option<i32>, String), code: i32, parts: &[&str]) -> String {
    let mut rest = run.1.as_str();
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no {part:?} in its place in:\n{}", run.1))
            .1;
    }
    assert_eq!(run.0, Some(code), "{}", run.1);
    run.1
}

#[test]
fn triage_shows_a_mended_failure_an_observed_one_and_a_suppressed_one() {
    let steps = [
        "scripted",
        "timed out",
        "Shipping",
        "paging for llm_call_failed",
        "caller got",
        "suppressed: the audit log",
    ];
    assert_prints(run(env!("CARGO_BIN_EXE_triage"), &[], ""), 0, &steps);
}

#[test]
fn the_support_desk_mends_an_answer_keeps_a_guest_from_refunds_and_bills_each_shop() {
    let steps = [
        "Acme:",
        "Must I send the mug back?",
        "1042 is refunded",
        "bytes left out",
        "(library) That answer cannot be used: there is no order 7",
        "unread: 0, bill: $0.00084",
        "Globex:",
        "there is no such tool",
        "[supervisor]",
        "bill: $0.00084",
        "Please sign in first.",
    ];
    assert_prints(run(env!("CARGO_BIN_EXE_support-desk"), &[], ""), 0, &steps);
}

#[test]
fn receipts_reads_an_image_and_a_pdf_and_shows_each_answer_as_it_grows() {
    let steps = [
        "image/png",
        r#"so far: {"shop":"Corner "}"#,
        "Corner Cafe: 7.75",
        "application/pdf",
        "Harbour Hotel: 120.00",
    ];
    assert_prints(run(env!("CARGO_BIN_EXE_receipts"), &[], ""), 0, &steps);
}

#[test]
fn triage_says_what_a_real_model_needs() {
    assert_prints(
        run(env!("CARGO_BIN_EXE_triage"), &["--model", "m"], ""),
        1,
        &["OPENAI_API_KEY", "OPENAI_BASE_URL"],
    );
    assert_prints(
        run(env!("CARGO_BIN_EXE_triage"), &["a ticket"], ""),
        1,
        &["--model NAME"],
    );
}

#[track_caller]
fn assert_gates(program: &str, arguments: &[&str]) {
    let steps = [
        "`rm` is destructive",
        "would run:  git log --oneline",
        "API_TOKEN=[redacted]",
    ];
    let printed = assert_prints(run(program, arguments, ""), 0, &steps);
    assert!(!printed.contains("hunter2") && !printed.contains("would run:  rm"));
}

#[test]
fn the_gate_refuses_patches_and_redacts() {
    assert_gates(env!("CARGO_BIN_EXE_permission-gate"), &[]);
}

#[cfg(feature = "extensions")]
#[test]
fn the_gate_does_the_same_as_a_rust_extension() {
    assert_gates(env!("CARGO_BIN_EXE_gate-extension"), &[]);
}

#[cfg(feature = "extensions")]
#[test]
#[ignore = "needs python3"]
fn the_gate_does_the_same_as_a_python_extension() {
    assert_gates(
        env!("CARGO_BIN_EXE_gate-extension"),
        &["python3", concat!(env!("CARGO_MANIFEST_DIR"), "/gate.py")],
    );
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_refund_waits_for_a_yes_across_processes_and_is_paid_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("approval.db");
    let approval = || {
        run(
            env!("CARGO_BIN_EXE_approval"),
            &[file.to_str().unwrap()],
            "",
        )
    };
    let asked = assert_prints(approval(), 0, &["Waiting for approval", "agentctl store"]);
    assert!(!asked.contains("The bank pays"));

    let id = asked
        .split(' ')
        .skip_while(|word| *word != "approve")
        .nth(1)
        .unwrap();
    agent_core::Store::sqlite(&file)
        .unwrap()
        .approve(id, "ada")
        .await
        .unwrap();
    assert_prints(approval(), 0, &["The bank pays 2599", "Refunded 2599"]);
    assert!(!assert_prints(approval(), 0, &["Refunded 2599"]).contains("The bank pays"));
}

#[cfg(feature = "sqlite")]
#[test]
fn with_the_orders_down_it_pages_as_the_readme_shows() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_approval"));
    let output = command.env("ORDERS", "down").current_dir(&folder).output();
    let output = output.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let (page, rest) = printed.split_once(": ").unwrap();
    assert!(page.starts_with("PAGE "), "{printed}");
    assert!(include_str!("../../README.md").contains(rest), "{printed}");
}

#[test]
fn chat_streams_and_remembers() {
    let printed = run(env!("CARGO_BIN_EXE_chat"), &[], "hello\nagain\n");
    assert_prints(
        printed,
        0,
        &[
            "You said \"hello\", message 1 ",
            "You said \"again\", message 3 ",
        ],
    );
}

#[test]
fn failover_hides_one_outage_and_reports_two() {
    let steps = [
        "primary -> fallback",
        "answer: Paris",
        "on_error",
        "suppressed: fallback model `fallback`",
    ];
    let printed = assert_prints(run(env!("CARGO_BIN_EXE_failover"), &[], ""), 0, &steps);
    assert_eq!(printed.matches("on_error").count(), 1);
}

#[test]
fn the_pipeline_pays_one_claim_declines_one_and_pages_once_for_the_third() {
    let steps = [
        "Paid 25",
        "Declined: over the limit",
        "pager: llm_call_failed in claims > ",
    ];
    assert_eq!(
        assert_prints(run(env!("CARGO_BIN_EXE_pipeline"), &[], ""), 0, &steps)
            .matches("pager:")
            .count(),
        1
    );
}

#[test]
#[cfg(feature = "hook-file")]
fn a_dead_model_pages_exactly_once_and_the_caller_still_gets_the_error() {
    let order = ["the pager got", "the caller got"];
    let printed = assert_prints(run(env!("CARGO_BIN_EXE_pager"), &[], ""), 0, &order);
    assert_eq!(printed.matches("the pager got").count(), 1);
    let (page, _) = printed.split_once("the caller got").unwrap();
    for field in [
        "\"message\"",
        "\"session_id\"",
        "\"stage\":\"llm_call_failed\"",
        "\"turn\":1",
    ] {
        assert!(page.contains(field), "no {field} in {page}");
    }
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs `scripts/postgres start`"]
fn of_two_replicas_one_pays_and_dies_and_the_other_finishes_the_run() {
    let steps = [
        "The manager approves",
        "pays 7000 cents, and dies",
        "finds the receipt",
        "We have paid back 7000 cents.",
        "Refunds in the books: 1",
    ];
    assert_prints(run(env!("CARGO_BIN_EXE_replicas"), &[], ""), 0, &steps);
}

#[cfg(feature = "desk")]
#[test]
#[ignore = "needs Chromium, Node.js and the variables that scripts/web-clients prints"]
fn the_desk_passes_its_tests_in_a_browser() {
    let mut node = Command::new(std::env::var("NODE").expect("NODE is not set"));
    node.args(["--test-reporter=spec", "tests/browser/desk.test.mjs"]);
    assert!(
        node.env("DESK", env!("CARGO_BIN_EXE_desk"))
            .status()
            .unwrap()
            .success()
    );
}
