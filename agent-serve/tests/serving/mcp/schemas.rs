use std::collections::BTreeMap;

use agent_core::{Store, Value, prelude::*};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agents::{broken, server};
use super::client::{Client, outcome, text};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    #[schemars(range(max = 10))]
    items: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Setting {
    key: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    branches: Vec<Tree>,
}

fn echo<T: Send + 'static>() -> Agent<T, T> {
    agent! {
        "echo": T -> T;
        /// Gives the input back.
        #[repeatable]
        skill echo |input| input;
    }
}

fn durable_echo<T: Serialize + DeserializeOwned + JsonSchema + Send + 'static>() -> Client {
    let durable = echo::<T>().durable(&Store::memory(), "echo");
    tokio::spawn(durable.work().until(CancellationToken::new()));
    Client::of(server().durable(&durable, ""))
}

#[tokio::test(start_paused = true)]
async fn a_struct_is_the_arguments_and_the_result() {
    let client = Client::of(server().agent(&echo::<Order>(), "Gives it back."));

    let tool = &client.tools().await[0];
    assert_eq!(tool["description"], "Gives it back.");
    for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
        assert_eq!(schema["required"], json!(["items"]));
        assert_eq!(schema["properties"]["note"], json!({}));
    }
    let result = client.call("echo", json!({"items": 2})).await;
    assert_eq!(result["structuredContent"], json!({"items": 2}));
    assert_eq!(text(&result), r#"{"items":2}"#);
}

#[tokio::test(start_paused = true)]
async fn any_other_type_has_an_object_around_it() {
    let client = Client::of(server().agent(&echo::<Vec<Tree>>(), ""));

    let tool = &client.tools().await[0];
    for (schema, field) in [("inputSchema", "input"), ("outputSchema", "output")] {
        assert_eq!(tool[schema]["required"], json!([field]));
        assert_eq!(tool[schema]["$defs"]["Tree"]["type"], "object");
    }
    let trees = json!([{"branches": [{"branches": []}]}]);
    let result = client.call("echo", json!({"input": trees})).await;
    assert_eq!(result["structuredContent"], json!({"output": trees}));
}

#[tokio::test(start_paused = true)]
async fn an_input_that_may_have_a_field_named_key_keeps_it() {
    for client in [
        durable_echo::<Setting>(),
        durable_echo::<BTreeMap<String, String>>(),
    ] {
        let required = &client.tools().await[0]["inputSchema"]["required"];
        assert_eq!(*required, json!(["input", "key"]));
        let arguments = json!({"key": "call-1", "input": {"key": "colour"}});
        let result = client.call("echo", arguments).await;
        assert_eq!(result["structuredContent"], json!({"key": "colour"}));
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_that_do_not_fit_are_refused_with_the_cause() {
    let client = durable_echo::<Order>();
    for (arguments, cause) in [
        (json!({"key": "k"}), "missing field `items`"),
        (json!({"key": "k", "items": "two"}), "items: invalid type"),
        (json!({"key": "k", "items": 11}), "at most 10"),
        (json!({"key": "k", "items": 1, "notes": "x"}), "notes"),
        (json!({"items": 1}), "`key` must be"),
        (json!({"key": "a\0", "items": 1}), "control characters"),
        (json!({"key": "", "items": 1}), "`key` must be"),
        (json!({"key": "k".repeat(201), "items": 1}), "200 bytes"),
    ] {
        let result = client.call("echo", arguments).await;
        assert_eq!(outcome(&result), "invalid");
        assert!(text(&result).contains(cause), "{result}");
    }
    let longest = json!({"key": "k".repeat(200), "items": 1});
    assert_eq!(client.call("echo", longest).await["isError"], false);
}

#[tokio::test(start_paused = true)]
async fn an_input_that_no_store_can_keep_is_invalid_and_no_outage() {
    let arguments = json!({"key": "k", "input": 1e300});
    let result = durable_echo::<f32>().call("echo", arguments).await;
    assert_eq!(outcome(&result), "invalid");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_users_deserialize_is_answered() {
    #[derive(JsonSchema, Serialize)]
    struct Fragile {}
    impl<'de> Deserialize<'de> for Fragile {
        fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("fragile")
        }
    }
    let client = Client::of(server().agent(&echo::<Fragile>(), ""));

    let response = client.request("tools/call", json!({"name": "echo"})).await;
    assert_eq!(response["error"]["code"], -32603);
}

#[tokio::test]
async fn a_name_has_only_the_characters_that_the_protocol_allows() {
    let client = Client::of(server().agent(&broken("front desk"), ""));
    assert_eq!(client.tools().await[0]["name"], "front_desk");
}

#[test]
#[should_panic(expected = "two tools are named `desk`")]
fn two_tools_cannot_have_one_name() {
    let _ = server()
        .agent(&broken("desk"), "")
        .agent(&broken("desk"), "");
}
