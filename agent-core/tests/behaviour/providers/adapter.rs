//! What is particular to the genai adapter.

use ModelErrorKind::*;
use agent_core::Genai;
use genai::adapter::AdapterKind;
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};

use super::wires::*;
use super::*;
use crate::support::server::{Ending, dead_port};

fn resolved(url: &str, kind: AdapterKind, name: &str, auth: AuthData) -> Genai {
    let endpoint = Endpoint::from_owned(format!("{url}/"));
    let resolver = move |target: ServiceTarget| {
        let model = ModelIden::new(kind, target.model.model_name);
        Ok(ServiceTarget {
            endpoint: endpoint.clone(),
            auth: auth.clone(),
            model,
        })
    };
    let client = Genai::client_builder().unwrap().with_adapter_kind(kind);
    Genai::new(
        client
            .with_service_target_resolver_fn(resolver)
            .build()
            .unwrap(),
        name,
    )
}

pub fn pointed_at(url: &str, kind: AdapterKind, name: &str) -> Genai {
    resolved(url, kind, name, AuthData::from_single(KEY))
}

fn converse(content: Value, stop_reason: &str) -> Canned {
    let usage = json!({
        "inputTokens": 10, "cacheReadInputTokens": 30, "outputTokens": 5, "totalTokens": 45
    });
    let message = json!({"role": "assistant", "content": content});
    Canned::json(
        200,
        json!({"output": {"message": message}, "stopReason": stop_reason, "usage": usage}),
    )
}

fn bedrock(server: &Server) -> Genai {
    pointed_at(&server.url, AdapterKind::BedrockApi, "amazon.nova-pro-v1:0")
}

#[tokio::test]
async fn bedrock_runs_a_tool_and_keeps_it_declared_during_a_repair() {
    let call = json!({"toolUse": {"toolUseId": "c1", "name": "add", "input": one_and_two()}});
    let server = Server::start([
        converse(json!([call]), "tool_use"),
        converse(json!([{"text": "three"}]), "end_turn"),
        converse(json!([{"text": "3"}]), "end_turn"),
    ])
    .await;
    let agent: Agent<&str, u8> = agent! {
        model bedrock(&server);
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { a + b }
    };
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap(), 3);
    assert_eq!(
        (report.usage.input_tokens, report.usage.cached_input_tokens),
        (120, 90)
    );
    let repair = server.requests().remove(2).body;
    assert_eq!(
        repair["messages"][2]["content"][0]["toolResult"]["toolUseId"],
        "c1"
    );
    assert_eq!(repair["toolConfig"]["tools"][0]["toolSpec"]["name"], "add");
}

#[tokio::test]
async fn bedrocks_own_words_get_our_kinds() {
    let refused = |status, words| Canned::json(status, json!({"message": words}));
    for (reply, kind) in [
        (
            converse(json!([{"text": "Sorry."}]), "guardrail_intervened"),
            Refused,
        ),
        (
            converse(json!([{"text": "Sorry."}]), "content_filtered"),
            Refused,
        ),
        (
            refused(400, "Input is too long for requested model."),
            ContextOverflow,
        ),
        (
            refused(429, "Too many tokens, please wait before trying again."),
            RateLimit,
        ),
    ] {
        let error = failure_on(bedrock(&Server::start([reply]).await)).await;
        assert_eq!(model_failure(&error).kind(), kind, "{error}");
    }
}

#[tokio::test]
async fn a_missing_key_is_an_authentication_error_that_names_its_variable() {
    let server = Server::start([says("never")]).await;
    let model = resolved(
        &server.url,
        AdapterKind::OpenAI,
        "m",
        AuthData::from_env("NOT_SET_ANYWHERE"),
    );
    let error = failure_on(model).await;
    assert_eq!(
        (model_failure(&error).kind(), server.requests().len()),
        (Authentication, 0)
    );
    assert_has(error, "NOT_SET_ANYWHERE");
}

#[tokio::test]
async fn a_dead_or_silent_server_is_retried() {
    let (dead, _port) = dead_port();
    let silent = Server::start([stream("").ending(Ending::Silent)]).await;
    for (url, streaming, kind) in [
        (&dead, false, Transport),
        (&dead, true, Transport),
        (&silent.url, true, Timeout),
    ] {
        let model = pointed_at(url, AdapterKind::OpenAI, "m").streaming(streaming);
        let patience = if kind == Timeout {
            Duration::from_millis(20)
        } else {
            secs(60)
        };
        let error = failure_on(model.idle_timeout(patience)).await;
        assert_eq!(model_failure(&error).kind(), kind, "{error}");
        assert_has(error, "after 3 attempts");
    }
}

#[tokio::test]
async fn a_call_runs_once_though_the_stream_numbers_it_from_one() {
    let route = Route {
        through_genai: true,
        ..Wire::Chat.streamed()
    };
    let mut events = route.events(&Said::add("c1"));
    events[0]["choices"][0]["delta"]["tool_calls"][0]["index"] = 1.into();
    let replies = [route.stream_of(&events), route.reply(&Said::text("done"))];
    let (server, log) = (route.serve_canned(replies).await, Log::default());
    run_on(route.model(&server), &log).await.result.unwrap();
    assert_eq!(log.lines(), ["add 1 2"]);
}
