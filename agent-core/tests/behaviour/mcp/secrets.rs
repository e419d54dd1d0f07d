//! What a server inherits, and the secrets that it repeats (P11).

use super::scripted::*;
use super::*;
use crate::environment::{OWN_TOKEN, PROVIDER_KEY, has_keys};

#[tokio::test]
async fn p11_a_server_gets_a_providers_key_only_from_its_command() {
    if !has_keys() {
        return;
    }
    let note = r#"echo "$OPENAI_API_KEY,$GEMINI_API_KEY,$TRACKER_TOKEN" >>keys"#;
    let sample = Scripted::new().set("ON_START", note);
    sample.spawn().await;
    let sample = sample.set("OPENAI_API_KEY", PROVIDER_KEY);
    sample.spawn().await;
    assert_eq!(
        sample.lines("keys"),
        [
            format!(",,{OWN_TOKEN}"),
            format!("{PROVIDER_KEY},,{OWN_TOKEN}")
        ]
    );
}

#[tokio::test]
async fn p11_the_keys_that_a_server_has_are_scrubbed_from_all_that_it_says() {
    if !has_keys() {
        return;
    }
    let log = Log::default();
    let _capture = log.capture_tracing();
    let sample = Scripted::new().set("OPENAI_API_KEY", PROVIDER_KEY);
    let server = sample.spawn().await;
    let words = r#""keys $OPENAI_API_KEY and $TRACKER_TOKEN""#;
    for code in ["say $ true", "refuse -32603 $", "refuse -32602 $", "say $"] {
        let code = format!("echo {words} >&2; {}", code.replace('$', words));
        let said = act(&server, doing(&code)).await;
        let said = said.unwrap_or_else(|error| format!("{error:?}"));
        assert_has(said, "keys [redacted] and [redacted]");
    }
    server.shutdown().await;
    let logged = log.lines().concat();
    assert_has(&logged, "keys [redacted] and [redacted]");
    assert!(!logged.contains(PROVIDER_KEY) && !logged.contains(OWN_TOKEN));
}

#[tokio::test]
async fn a_result_keeps_words_that_only_resemble_a_secret() {
    let sample = Scripted::new()
        .set("DB_PASSWORD", "postgres")
        .set("SEARCH_API_KEY", PROVIDER_KEY);
    let said = act(&sample.spawn().await, doing("say 'postgres sk-proj'")).await;
    assert_eq!(said.unwrap(), "postgres sk-proj");
}
