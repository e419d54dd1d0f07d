//! What is particular to Gemini.

use ModelErrorKind::*;
use agent_core::{Dialect, Gemini};

use super::wires::*;
use super::*;

fn candidate(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]})
}

#[tokio::test]
async fn the_path_has_the_version_the_model_and_the_method() {
    for (name, base, streaming, path) in [
        ("g", "", false, "/v1/models/g:generateContent"),
        (
            "models/g",
            "/",
            true,
            "/v1/models/g:streamGenerateContent?alt=sse",
        ),
        (
            "g-latest",
            "",
            false,
            "/v1beta/models/g-latest:generateContent",
        ),
        (
            "g",
            "/proxy/v1beta/models",
            false,
            "/proxy/v1beta/models/g:generateContent",
        ),
    ] {
        let server = Server::start([Canned::json(200, candidate(json!([{"text": "ok"}])))]).await;
        let model = Gemini::new(name)
            .base_url(format!("{}{base}", server.url))
            .api_key(KEY);
        let report = run_on(model.streaming(streaming), &Log::default()).await;
        assert_eq!(report.result.unwrap(), "ok");
        let sent = server.requests().remove(0);
        assert_eq!(
            (sent.path.as_str(), sent.headers["x-goog-api-key"].as_str()),
            (path, KEY)
        );
    }
}

#[tokio::test]
async fn settings_and_the_users_own_fields_share_the_generation_config() {
    let route = Route {
        max_tokens: Some(50),
        tool_choice: Some(ToolChoice::NamedFirstTurn("add".to_owned())),
        extra_body: Some(("generationConfig", json!({"seed": 7}))),
        ..Wire::Gemini.whole()
    };
    let server = route.serve([Said::text("done")]).await;
    run_on(route.model(&server), &Log::default())
        .await
        .result
        .unwrap();
    let body = server.requests().remove(0).body;
    assert_eq!(
        body["generationConfig"],
        json!({"maxOutputTokens": 50, "seed": 7})
    );
    let choice = json!({"mode": "ANY", "allowedFunctionNames": ["add"]});
    assert_eq!(body["toolConfig"], json!({"functionCallingConfig": choice}));
}

#[tokio::test]
async fn signatures_go_back_on_their_parts_and_all_results_in_one_content() {
    let parts = json!([
        {"text": "Hm.", "thought": true},
        {"text": "Adding.", "thoughtSignature": "on text"},
        {"functionCall": {"name": "add", "args": one_and_two()}, "thoughtSignature": "on a call"},
        {"functionCall": {"name": "add", "args": {}, "id": "c2"}},
        {"text": "", "thoughtSignature": "on nothing"}
    ]);
    let route = Wire::Gemini.whole();
    let replies = [
        Canned::json(200, candidate(parts.clone())),
        route.reply(&Said::text("done")),
    ];
    let server = route.serve_canned(replies).await;
    let report = run_on(route.model(&server), &Log::default()).await;
    assert_eq!(report.messages[1].content().text(), "Adding.");
    let mistake = result_texts(&report.messages)[1];
    let results = json!([
        {"functionResponse": {"name": "add", "response": {"output": "3"}}},
        {"functionResponse": {"name": "add", "id": "c2", "response": {"error": mistake}}}
    ]);
    let expected = [
        json!({"role": "model", "parts": parts}),
        json!({"role": "user", "parts": results}),
    ];
    assert_eq!(route.asked(&server)[1].history[1..], expected);
}

#[tokio::test]
async fn a_stream_is_read_to_its_end_and_parts_of_other_kinds_are_skipped() {
    let first = candidate(json!([{"text": "a"}, {"executableCode": {"code": "1"}}]));
    let mut last = candidate(json!([{"text": "b"}]));
    last["candidates"][0]["finishReason"] = "MAX_TOKENS".into();
    last["usageMetadata"] = json!({"promptTokenCount": 7, "toolUsePromptTokenCount": 2});
    let server = Server::start([stream(sse(&[first, last]))]).await;
    let report = run_on(Wire::Gemini.streamed().model(&server), &Log::default()).await;
    let error = report.result.unwrap_err();
    let failure = model_failure(&error);
    assert_eq!(
        (failure.kind(), failure.partial_text()),
        (Truncated, Some("ab"))
    );
    assert_eq!(report.usage.input_tokens, 9);
}

#[tokio::test]
async fn an_errors_details_tell_of_a_bad_key_and_of_the_delay() {
    for (code, detail, kind, delay) in [
        (
            400,
            json!({"reason": "API_KEY_INVALID"}),
            Authentication,
            None,
        ),
        (
            429,
            json!({"retryDelay": "94.5s"}),
            RateLimit,
            Some(Duration::from_millis(94_500)),
        ),
    ] {
        let body = json!({"error": {"code": code, "message": "words", "details": [{}, detail]}});
        for reply in [
            Canned::json(code, json!([body])),
            stream(sse(std::slice::from_ref(&body))),
            stream(format!("{body:#}")),
        ] {
            let server = Server::start([reply]).await;
            let error = failure_on(Wire::Gemini.streamed().model(&server)).await;
            let failure = model_failure(&error);
            assert_eq!(
                (failure.kind(), failure.retry_after()),
                (kind, delay),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_schema_stands_beside_tools_only_from_gemini_3() {
    for (name, is_enforced) in [("gemini-3.8-flash", true), ("gemini-2.5-flash", false)] {
        let route = Route {
            name,
            dialect: Dialect::Official,
            ..Wire::Gemini.whole()
        };
        let server = route.serve([Said::text(r#"{"value": 3}"#)]).await;
        let agent: Agent<&str, u8> = agent! {
            model route.model(&server);
            /// Add two numbers.
            tool add(a: i64, b: i64) -> i64 { a + b }
        };
        assert_eq!(agent.run("go").await.unwrap(), 3);
        let asked = route.asked(&server).remove(0);
        let config = &asked.body["generationConfig"];
        assert_eq!(config["responseJsonSchema"].is_object(), is_enforced);
        assert_eq!(
            config["responseMimeType"] == "application/json",
            is_enforced
        );
        assert_eq!(asked.system.is_empty(), is_enforced);
    }
}

#[tokio::test]
async fn with_both_keys_in_the_environment_googles_is_sent() {
    // A test cannot set its own environment, so this one runs again in a child process.
    if std::env::var("GOOGLE_API_KEY").as_deref() == Ok("googles-key") {
        let model = agent_core::Gemini::from_env("m").unwrap();
        run_on(model, &Log::default()).await.result.unwrap();
        return;
    }
    let server = Wire::Gemini.whole().serve([Said::text("done")]).await;
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .arg("with_both_keys_in_the_environment_googles_is_sent")
        .env("GOOGLE_API_KEY", "googles-key")
        .env("GEMINI_API_KEY", "geminis-key")
        .env("GEMINI_BASE_URL", &server.url);
    let ended = tokio::task::spawn_blocking(move || child.output()).await;
    assert!(ended.unwrap().unwrap().status.success());
    assert_eq!(
        server.requests()[0].headers["x-goog-api-key"],
        "googles-key"
    );
}
