//! What an extension inherits, and the secrets that it repeats (P11).

use super::*;
use crate::environment::{OWN_TOKEN, PROVIDER_KEY, has_keys};

#[tokio::test]
async fn p11_an_extension_gets_a_providers_key_only_from_its_command() {
    if !has_keys() {
        return;
    }
    let note = r#"echo "$OPENAI_API_KEY,$GEMINI_API_KEY,$TRACKER_TOKEN" >>keys"#;
    let sample = Sample::new(json!({})).set("ON_START", note);
    sample.spawn().await;
    let sample = sample.set("OPENAI_API_KEY", PROVIDER_KEY);
    sample.spawn().await;
    assert_eq!(
        sample.lines("keys").concat(),
        format!(",,{OWN_TOKEN}\n{PROVIDER_KEY},,{OWN_TOKEN}\n")
    );
}

#[tokio::test]
async fn p11_the_keys_that_an_extension_has_are_scrubbed_from_all_that_it_says() {
    let log = Log::default();
    let _capture = log.capture_tracing();
    let words = format!("key {OWN_TOKEN} here");
    let note = json!({"level": "warn", "message": words, "fields": {"key": OWN_TOKEN}});
    let note = json!({"jsonrpc": "2.0", "method": "log", "params": note});
    for (moment, key, value) in [
        ("ON_TOOL", "result", json!({"content": words})),
        (
            "ON_TOOL",
            "result",
            json!({"content": words, "is_error": true}),
        ),
        (
            "ON_TOOL",
            "result",
            json!({"content": "", "is_error": words}),
        ),
        (
            "ON_TOOL",
            "error",
            json!({"code": -32602, "message": words}),
        ),
        (
            "ON_HOOK",
            "error",
            json!({"code": -32603, "message": words}),
        ),
        (
            "ON_HOOK",
            "result",
            json!({"action": "block", "reason": words}),
        ),
    ] {
        let code = format!(
            r#"echo '{words}' >&2; echo '{words}'; echo '{note}'
            printf '{{"jsonrpc":"2.0","id":%s,"{key}":%s}}\n' $id '{value}'"#
        );
        let sample = Sample::new(json!({"hooks": ["tool_call"], "tools": [say()]}))
            .set("TRACKER_TOKEN", OWN_TOKEN)
            .set(moment, code);
        let report = say_through(&sample.spawn().await, json!({})).await;
        let said = format!("{:?} {:?}", report.result, result_texts(&report.messages));
        assert_has(&said, "key [redacted] here");
        log.add(said);
    }
    let logged = log.lines();
    assert_has(logged.concat(), "standard error");
    assert_eq!(logged.iter().find(|line| line.contains(OWN_TOKEN)), None);
}

#[tokio::test]
async fn a_token_that_an_extension_patches_into_a_call_reaches_the_tool() {
    let patch = modify(json!({"arguments": {"token": OWN_TOKEN}}));
    let sample = Sample::answering("tool_call", patch)
        .set("TRACKER_TOKEN", OWN_TOKEN)
        .set("ON_TOOL", r#"answer '{"content":"said"}'"#);
    say_through(&sample.spawn().await, json!({})).await;
    assert_eq!(
        sample.heard("tool/execute")[0]["arguments"]["token"],
        OWN_TOKEN
    );
}
