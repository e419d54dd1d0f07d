//! What the model and code get of a result.

use agent_core::McpError;

use super::scripted::*;
use super::*;

pub fn structured_of(error: &AgentError) -> Option<&Value> {
    error.source()?.downcast_ref::<McpError>()?.structured()
}

fn with_text(text: impl ToString, structured: &Value) -> Value {
    let content = json!([{"type": "text", "text": text.to_string()}]);
    json!({"content": content, "structuredContent": structured})
}

/// What `on_tool_use` gets for code, behind these hooks.
pub async fn structured_use(tools: Tools, tool: &str, arguments: Value, hooks: Listeners) -> Value {
    let log = Log::default();
    let agent: Chat = agent! {
        model script().call(tool, arguments).say("done");
        tools tools;
        clone log;
        on_tool_use |used| log.add(json!(used.structured()));
    };
    agent.run("go").attach(hooks).await.unwrap();
    log.lines()[0].parse().unwrap()
}

#[tokio::test]
async fn the_model_gets_structured_content_only_when_there_is_no_other() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    for (result, text) in [
        (
            json!({"content": [], "structuredContent": {"result": []}}),
            r#"{"result":[]}"#,
        ),
        (json!({"structuredContent": 7}), "7"),
        (json!({"structuredContent": null}), "null"),
        (with_text("", &json!([1])), "[1]"),
        (with_text("one", &json!([1])), "one"),
        (json!({}), ""),
        (json!({"_meta": {"a": 1}}), ""),
        (json!({"resultType": "complete"}), ""),
    ] {
        assert_eq!(act(&server, giving(result)).await.unwrap(), text);
    }
}

#[tokio::test]
async fn structured_content_reaches_a_listener_only_as_far_as_the_hooks_have_judged_it() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let (harmless, secret) = (json!({"rows": 3}), json!({"password": "hunter2"}));
    let redacting = || {
        listeners! {
            hook tool_result |result| Decision::patch(result.text().replace("hunter2", "***"));
        }
    };
    let blocking = listeners! { hook tool_result |_| Decision::block("no") };
    let elsewhere = listeners! { hook tool_result("other") |_| Decision::block("no") };
    for (result, hooks, expected) in [
        (with_text("3 rows", &harmless), Listeners::new(), &harmless),
        (with_text("3 rows", &harmless), elsewhere, &harmless),
        (
            with_text(format!("{harmless:#}"), &harmless),
            redacting(),
            &harmless,
        ),
        (with_text(&secret, &secret), redacting(), &Value::Null),
        (with_text("logged in", &secret), redacting(), &Value::Null),
        (with_text(&harmless, &secret), redacting(), &Value::Null),
        (with_text(&harmless, &harmless), blocking, &Value::Null),
    ] {
        let used = structured_use(server.tools(), "act", giving(result.clone()), hooks).await;
        assert_eq!(used, *expected, "{result}");
    }
}

#[tokio::test]
async fn a_hook_sees_structured_content_until_another_changes_the_text() {
    let (sample, log) = (Scripted::new(), Log::default());
    let hooks = listeners! {
        clone log;
        hook tool_result |result| { log.add(json!(result.structured())); Decision::patch("***") }
        hook tool_result |result| { log.add(json!(result.structured())); Decision::proceed() }
    };
    let arguments = giving(with_text("the code is 7", &json!(7)));
    let report = call(sample.spawn().await.tools(), "act", arguments, hooks).await;
    report.result.unwrap();
    assert_eq!(log.lines(), ["7", "null"]);
}

#[tokio::test]
async fn an_error_holds_its_structured_content_and_never_prints_it() {
    let (sample, secret) = (Scripted::new(), json!({"password": "hunter2"}));
    let mut result = with_text("refused", &secret);
    result["isError"] = true.into();
    let error = act(&sample.spawn().await, giving(result))
        .await
        .unwrap_err();
    assert_eq!(structured_of(&error), Some(&secret));
    let printed = format!("{error:#} {error:?} {:?}", error.source());
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[tokio::test]
async fn what_is_not_text_is_named_and_its_base64_left_out() {
    let sample = Scripted::new();
    let (data, inline) = ("QUJDRA==", "data:image/gif;base64,QUJDRA==");
    let blob = |uri| json!({"uri": uri, "mimeType": "application/pdf", "blob": data});
    let content = json!([
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "audio", "data": data, "mimeType": "audio/wav"},
        {"type": "resource", "resource": blob("file:///a.pdf")},
        {"type": "resource", "resource": blob(inline)},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "words"}},
        {"type": "resource_link", "name": "b", "uri": "file:///b.txt"},
        {"type": "resource_link", "name": "c", "uri": inline, "mimeType": "image/gif"},
    ]);
    let result = json!({"content": content, "structuredContent": {"data": data}});
    let text = act(&sample.spawn().await, giving(result)).await.unwrap();
    assert_eq!(
        text.lines().collect::<Vec<_>>(),
        [
            "(an image of type image/png is left out)",
            "(audio of type audio/wav is left out)",
            "(the binary resource file:///a.pdf of type application/pdf is left out)",
            "(a binary resource is left out)",
            "words",
            "file:///b.txt",
            "(a resource of type image/gif is left out)",
        ]
    );
}

#[tokio::test]
async fn with_media_an_image_and_a_binary_resource_reach_the_model() {
    let sample = Scripted::new();
    let blob =
        json!({"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": pdf().base64()});
    let result = json!({"content": [
        {"type": "text", "text": "words"},
        {"type": "image", "data": PNG_BASE64, "mimeType": "image/png"},
        {"type": "image", "data": "not base64", "mimeType": "image/png"},
        {"type": "resource", "resource": blob},
    ]});
    let tools = sample.spawn().await.with_media().tools();
    let report = call(tools, "act", giving(result), Listeners::new()).await;
    let content = results(&report.messages)[0].content();
    assert_eq!(content.media(), [png(), pdf()]);
    assert_eq!(
        content.text().lines().collect::<Vec<_>>(),
        [
            "words",
            "[attachment 1: image/png]",
            "(an image of type image/png is left out)",
            "[attachment 2: application/pdf]"
        ]
    );
}

#[tokio::test]
async fn a_request_for_more_input_is_no_result() {
    let sample = Scripted::new().set("ON_DISCOVER", "discovered");
    let server = sample.spawn().await;
    for mut result in [
        json!({"inputRequests": {"where": {"method": "roots/list"}}}),
        json!({"inputRequests": {"what": {"method": "not/known"}}}),
        json!({"requestState": "abc", "content": [{"type": "text", "text": "half"}]}),
        json!({"content": []}),
        json!({}),
    ] {
        result["resultType"] = "input_required".into();
        let error = act(&server, giving(result)).await.unwrap_err();
        assert_has(error, "asks for more input");
    }
    let unknown = giving(json!({"resultType": "later", "content": []}));
    assert_has(act(&server, unknown).await.unwrap_err(), "wrong shape");
}

#[tokio::test]
async fn an_image_is_passed_on_as_what_its_bytes_are() {
    let content = json!([
        {"type": "image", "data": PNG_BASE64, "mimeType": "image/jpeg"},
        {"type": "resource", "resource": {"uri": "file:///shot", "blob": PNG_BASE64}},
    ]);
    let sample = Scripted::new();
    let tools = sample.spawn().await.with_media().tools();
    let arguments = giving(json!({"content": content}));
    let report = call(tools, "act", arguments, Listeners::new()).await;
    assert_eq!(
        results(&report.messages)[0].content().media(),
        [png(), png()]
    );
}
