//! What a model's arguments may get wrong and still run, and what they may not.

use std::collections::HashMap;

use agent_core::prelude::*;
use agent_core::{Content, Tool, ToolSpec, Value};

use crate::support::*;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[allow(dead_code, reason = "the tests read it through `Debug`")]
struct Filter {
    #[serde(alias = "max")]
    limit: Option<u32>,
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[allow(dead_code, reason = "the tests read it through `Debug`")]
struct Open {
    limit: Option<u32>,
    #[serde(flatten)]
    rest: HashMap<String, Value>,
}

/// A tool with a schema and no Rust type.
struct Untyped;

impl Tool for Untyped {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"dry_run": {"type": "boolean"}, "count": {"type": "integer"}});
        ToolSpec::new(
            "untyped",
            "Anything.",
            json!({"type": "object", "properties": properties}),
        )
    }

    async fn call(&self, arguments: &Value, _: &ToolContext) -> Result<Content, ToolError> {
        Ok(arguments.to_string().into())
    }
}

fn calling(tool: &str, arguments: Value) -> Chat {
    agent! {
        model script().call(tool, arguments).say("done");
        tools Untyped;
        /// Delete.
        tool delete(dry_run: Option<bool>) -> String { format!("{dry_run:?}") }
        /// Count.
        tool count(n: u32) -> u32 { n }
        /// Label.
        tool label(text: String) -> String { text }
        /// Keep anything.
        tool keep(any: Value) -> String { any.to_string() }
        /// Search.
        tool search(filters: Vec<Filter>) -> String { format!("{filters:?}") }
        /// Search with any keys.
        tool browse(filter: Open) -> String { format!("{filter:?}") }
    }
}

/// The result, or the mistake that the model is told of.
async fn told(agent: &Chat) -> Result<String, String> {
    let report = agent.run("go").report().await;
    report.result.unwrap();
    let result = results(&report.messages)[0];
    let text = result.content().to_string();
    if result.is_error() {
        Err(text)
    } else {
        Ok(text)
    }
}

#[tokio::test]
async fn a_value_that_can_mean_only_one_thing_is_taken() {
    for (tool, arguments, expected) in [
        ("count", json!({"n": 4.0}), "4"),
        ("count", json!({"n": "4"}), "4"),
        ("count", json!({"n": 1e3}), "1000"),
        ("delete", json!({"dry_run": "true"}), "Some(true)"),
        (
            "search",
            json!({"filters": [{"limit": 2.0}]}),
            "[Filter { limit: Some(2) }]",
        ),
        (
            "search",
            json!({"filters": r#"[{"limit": "2"}]"#}),
            "[Filter { limit: Some(2) }]",
        ),
        ("untyped", json!({"count": 4.0}), r#"{"count":4}"#),
        ("label", json!({"text": "4"}), "4"),
        ("keep", json!({"any": "4"}), r#""4""#),
        ("keep", json!({"any": 4.0}), "4.0"),
    ] {
        assert_eq!(
            told(&calling(tool, arguments)).await,
            Ok(expected.to_owned())
        );
    }
}

#[tokio::test]
async fn a_value_that_would_have_to_be_guessed_at_is_a_mistake() {
    for (tool, arguments) in [
        ("count", json!({"n": 5.5})),
        ("count", json!({"n": -1.0})),
        ("count", json!({"n": 1e300})),
        ("count", json!({"n": "four"})),
        ("count", json!({"n": true})),
        ("delete", json!({"dry_run": "yes"})),
        ("delete", json!({"dry_run": 0})),
    ] {
        assert!(
            told(&calling(tool, arguments.clone())).await.is_err(),
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn p7_the_gate_judges_the_value_that_the_tool_will_get() {
    for n in [json!("1000"), json!(1000.0)] {
        let agent = calling("count", json!({"n": n}));
        agent.hook_tool_call(|call| match call.arguments()["n"].as_u64() {
            Some(100..) => Decision::block("too many"),
            _ => Decision::proceed(),
        });
        assert_has(told(&agent).await.unwrap_err(), "too many");
    }
}

#[tokio::test]
async fn a_typed_answer_takes_the_same_values() {
    let agent: Agent<&str, Vec<u32>> = agent! { model script().say(r#"{"value": [4.0, "5"]}"#) };
    assert_eq!(agent.run("go").await.unwrap(), [4, 5]);
}

#[tokio::test]
async fn an_unknown_key_is_a_mistake_that_names_the_right_keys() {
    for (tool, arguments, advice) in [
        (
            "delete",
            json!({"dryRun": true}),
            "no key `dryRun`; the keys are `dry_run`",
        ),
        (
            "delete",
            json!({"simulate": true, "dry_run": null}),
            "no key `simulate`",
        ),
        (
            "search",
            json!({"filters": [{}, {"top": 1}]}),
            "no key `top` in `filters/1`",
        ),
        ("untyped", json!({"Dry-Run": true}), "no key `Dry-Run`"),
        ("untyped", json!({"colour": "red"}), "no key `colour`"),
        ("count", json!({"n": 1, "why": "to see"}), "no key `why`"),
    ] {
        assert_has(told(&calling(tool, arguments)).await.unwrap_err(), advice);
    }
}

#[tokio::test]
async fn a_key_that_the_type_reads_or_the_schema_allows_is_no_mistake() {
    for (tool, arguments, expected) in [
        ("search", json!({"filters": [{"max": 1}]}), "limit: Some(1)"),
        ("browse", json!({"filter": {"colour": "red"}}), "colour"),
    ] {
        assert_has(told(&calling(tool, arguments)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_key_that_a_hook_adds_is_no_mistake() {
    let agent = calling("delete", json!({}));
    agent.hook_tool_call(|_| Decision::patch(json!({"tenant": "acme"})));
    assert_has(told(&agent).await.unwrap(), "None");
}

#[tokio::test]
async fn arguments_too_heavy_to_hold_are_a_mistake_and_such_an_answer_is_still_read() {
    let flood = format!("[{}{{}}]", r#"{"limit":1},"#.repeat(50_000));
    let call = ToolCall::new("search", format!(r#"{{"filters": {flood}}}"#));
    let agent: Agent<&str, Vec<Filter>> = agent! {
        model script().reply(Reply::default().with_calls([call])).say(flood);
        /// Search.
        tool search(filters: Vec<Filter>) -> usize { filters.len() }
    };
    let report = agent.run("go").report().await;
    assert_has(
        result_texts(&report.messages)[0],
        "split them over several calls",
    );
    assert_eq!(report.result.unwrap().len(), 50_001);
}
