//! With no feature and no setting, a call runs only on arguments that the tool reads and whose
//! ranges and lengths hold, and an answer is held to its own.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::prelude::*;
use agent_core::{FnTool, Tool, ToolError, ToolSpec, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::*;

/// Gives what the model is told of its call.
async fn told(tool: impl Into<Tools>, arguments: Value) -> String {
    let agent = Chat::builder("a").model(script().call("act", arguments).say("done"));
    let report = agent.tools(tool).build().unwrap().run("go").report().await;
    result_texts(&report.messages)[0].to_owned()
}

fn typed<Args: DeserializeOwned + JsonSchema + Send + 'static>() -> FnTool {
    FnTool::new("act", "Act.", |_: Args| async { Ok("ran") })
}

struct Untyped(Value);

impl Tool for Untyped {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("act", "Act.", self.0.clone())
    }

    async fn call(&self, _: &Value, _: &ToolContext) -> Result<Content, ToolError> {
        Ok("ran".into())
    }
}

#[allow(dead_code, reason = "only their schemas and their parsing matter")]
mod shapes {
    use super::*;

    #[derive(Debug, Deserialize, JsonSchema)]
    pub struct Line {
        #[schemars(range(min = 1, max = 5000))]
        #[serde(alias = "amount")]
        pub cents: u64,
    }

    #[derive(Deserialize, JsonSchema)]
    pub enum External {
        #[serde(alias = "Send")]
        Pay(Line),
        Count {
            cents: u64,
        },
        Nothing,
    }

    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    pub enum Internal {
        #[serde(alias = "Send")]
        Pay(Line),
        Count {
            cents: u64,
        },
    }

    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    pub enum Untagged {
        Signed { cents: u64, by: String },
        One(Line),
        Abroad { iban: String, dry_run: bool },
        Many(Vec<Line>),
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Flat {
        note: Option<String>,
        #[serde(flatten)]
        action: Option<Internal>,
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    pub struct Review {
        #[schemars(range(max = 5))]
        stars: Option<u8>,
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Tree {
        line: Line,
        below: Option<Box<Tree>>,
    }

    #[derive(Default, Deserialize, JsonSchema)]
    #[serde(default)]
    pub struct Order {
        #[schemars(length(min = 2, max = 3))]
        code: Option<String>,
        #[schemars(length(max = 2))]
        lines: Vec<Line>,
        #[schemars(range(max = 9_007_199_254_740_992_u64))]
        large: u64,
        #[schemars(range(min = 0.5))]
        share: f64,
        by_name: BTreeMap<String, Line>,
        pair: Option<(u8, Line)>,
        external: Option<External>,
        internal: Option<Internal>,
        tree: Option<Tree>,
        by_number: BTreeMap<u64, Line>,
        untagged: Option<Untagged>,
        flat: Option<Flat>,
        #[schemars(length(min = 2))]
        approvers: BTreeSet<String>,
    }
}

use shapes::{Line, Order, Review};

#[tokio::test]
async fn a_range_or_length_holds_wherever_it_stands() {
    type WithCents = fn(u64) -> Value;
    let of_cents: [(WithCents, &str); 14] = [
        (
            |n| json!({"by_number": {"7": {"cents": n}}}),
            "/by_number/7/cents",
        ),
        (
            |n| json!({"flat": {"kind": "Pay", "cents": n}}),
            "/flat/cents",
        ),
        (
            |n| json!({"internal": {"kind": "Send", "cents": n}}),
            "/internal/cents",
        ),
        (
            |n| json!({"external": {"Send": {"cents": n}}}),
            "/external/Send/cents",
        ),
        (
            |n| json!({"untagged": {"cents": n, "by": null}}),
            "/untagged/cents",
        ),
        (|n| json!({"untagged": [{"cents": n}]}), "/untagged/0/cents"),
        (|n| json!({"lines": [{"cents": n}]}), "/lines/0/cents"),
        (|n| json!({"lines": [{"amount": n}]}), "/lines/0/amount"),
        (
            |n| json!({"lines": [{"cents": n.to_string()}]}),
            "/lines/0/cents",
        ),
        (
            |n| json!({"by_name": {"a": {"cents": n}}}),
            "/by_name/a/cents",
        ),
        (|n| json!({"pair": [1, {"cents": n}]}), "/pair/1/cents"),
        (
            |n| json!({"external": {"Pay": {"cents": n}}}),
            "/external/Pay/cents",
        ),
        (
            |n| json!({"internal": {"kind": "Pay", "cents": n}}),
            "/internal/cents",
        ),
        (
            |n| json!({"tree": {"line": {"cents": 1}, "below": {"line": {"cents": n}}}}),
            "/tree/below/line/cents",
        ),
    ];
    for (arguments, place) in of_cents {
        assert_eq!(told(typed::<Order>(), arguments(5000)).await, "ran");
        let refusal = told(typed::<Order>(), arguments(900_000)).await;
        assert_has(
            refusal,
            &format!("at {place}: it must be at most 5000, and is 900000"),
        );
    }
    let line = json!({"cents": 1});
    for (arguments, why) in [
        (
            json!({"code": "é"}),
            "its length must be at least 2, and is 1",
        ),
        (
            json!({"code": "éééé"}),
            "its length must be at most 3, and is 4",
        ),
        (
            json!({"lines": [line, line, line]}),
            "number of items must be at most 2",
        ),
        (json!({"lines": [[900_000]]}), "it must be an object"),
        (
            json!({"external": {"Pay": [900_000]}}),
            "it must be an object",
        ),
        (
            json!({"tree": [{"cents": 900_000}, null]}),
            "it must be an object",
        ),
        (
            json!({"large": 9_007_199_254_740_993_u64}),
            "it must be at most",
        ),
        (json!({"untagged": [900_000]}), "it must be an object"),
        (json!({"untagged": {"cents": 900_000, "by": "Ada"}}), "ran"),
        (json!({"approvers": ["Ada", "Ada"]}), "must all differ"),
        (json!({"share": 0.25}), "it must be at least 0.5"),
        (
            json!({"code": "ééé", "share": 1, "external": "Nothing"}),
            "ran",
        ),
        (json!({"external": {"Count": {"cents": 900_000}}}), "ran"),
        (
            json!({"internal": {"kind": "Count", "cents": 900_000}}),
            "ran",
        ),
    ] {
        assert_has(told(typed::<Order>(), arguments).await, why);
    }
}

#[tokio::test]
async fn a_range_holds_for_a_parameter_after_the_gates_have_patched_it() {
    for (patch, paid) in [(json!({}), 0), (json!({"cents": 5000}), 1)] {
        let ledger = Log::default();
        let agent: Chat = agent! {
            model script().call("pay", json!({"cents": 900_000})).say("done");
            clone ledger;
            /// Pay.
            tool pay(#[schemars(range(max = 5000))] cents: u64) { ledger.add(cents) }
            hook tool_call |_| Decision::patch(patch.clone());
        };
        agent.run("go").await.unwrap();
        assert_eq!(ledger.lines().len(), paid);
    }
}

#[tokio::test]
async fn a_schema_without_a_type_is_held_to_its_ranges_and_a_circle_in_it_refuses_nothing() {
    let schema = |n: Value| Untyped(json!({"type": "object", "properties": {"n": n}}));
    for (n, why) in [
        (json!({"exclusiveMaximum": 7}), "less than 7"),
        (
            json!({"allOf": [{"minimum": 0}, {"maximum": 6}]}),
            "at most 6",
        ),
        (json!({"anyOf": [{"maximum": 6}, {"minimum": 7}]}), "ran"),
        (
            json!({"anyOf": [{"maximum": 6}, {"type": "null"}]}),
            "at most 6",
        ),
        (json!({"$ref": "#/properties/n", "minimum": 1}), "ran"),
    ] {
        assert_has(told(schema(n), json!({"n": 7})).await, why);
    }
}

#[tokio::test]
async fn an_answer_out_of_its_range_is_repaired() {
    let model = script().say(r#"{"cents": 9999}"#).say(r#"{"cents": 5}"#);
    let agent = Agent::<&str, Line>::builder("a")
        .model(model)
        .build()
        .unwrap();
    let report = agent.run("go").report().await;
    assert_has(
        report.messages[2].content(),
        "at /cents: it must be at most 5000",
    );
    assert_eq!(report.result.unwrap().cents, 5);
}

#[tokio::test]
async fn a_key_that_an_answer_does_not_read_is_held_to_no_range() {
    let agent = agent! { "a": &str -> Review; model script().say(r#"{"confidence": 90}"#) };
    agent.run("go").await.unwrap();
}

#[tokio::test]
async fn an_unread_key_is_found_in_every_kind_of_object_and_after_a_repair() {
    let pay = |kind: &str| json!({"kind": kind, "cents": 1, "dry_run": true});
    for arguments in [
        json!({"by_number": {"7": {"cents": 1, "dry_run": true}}}),
        json!({"flat": pay("Pay")}),
        json!({"untagged": {"cents": 1, "dry_run": true}}),
        json!({"internal": pay("Send")}),
    ] {
        assert_has(told(typed::<Order>(), arguments).await, "no key `dry_run`");
    }
    let malformed =
        Reply::default().with_calls([ToolCall::new("act", "{cents: 1, dry_run: true}")]);
    let agent: Chat = agent! {
        model script().reply(malformed).say("done");
        tools typed::<Line>();
        on_tool_error |failure| match failure.kind() {
            ToolFailureKind::MalformedJson => Recovery::with_arguments(json!({"cents": 1, "dry_run": true})),
            _ => Recovery::decline(),
        };
    };
    let messages = agent.run("go").report().await.messages;
    assert_has(result_texts(&messages)[0], "no key `dry_run`");
}

#[tokio::test]
async fn a_key_that_the_tool_does_not_read_is_a_mistake() {
    let (dry, unknown) = (
        json!({"cents": 1, "dry_run": true}),
        "there is no key `dry_run`",
    );
    assert_has(told(typed::<Line>(), dry.clone()).await, unknown);
    assert_has(
        told(typed::<Order>(), json!({"lines": [dry]})).await,
        unknown,
    );
    let bare = tools! {
        /// Act.
        tool act() -> &'static str { "ran" }
    };
    assert_has(
        told(bare, json!({"dry_run": true})).await,
        "`dry_run`; it takes none",
    );

    let listed = json!({"cents": {"type": "integer"}});
    for (schema, why) in [
        (json!({"type": "object", "properties": listed}), unknown),
        (
            json!({"type": "object", "properties": listed, "additionalProperties": true}),
            "ran",
        ),
        (json!({"type": "object"}), "ran"),
    ] {
        assert_has(told(Untyped(schema), dry.clone()).await, why);
    }
}

#[tokio::test]
async fn many_aliases_hide_no_unread_key() {
    let mut lines = BTreeMap::from_iter((0..50).map(|n| (n.to_string(), json!({"amount": 1}))));
    lines.insert("last".into(), json!({"cents": 1, "dry_run": true}));
    let refusal = told(typed::<Order>(), json!({"by_name": lines})).await;
    assert_has(refusal, "there is no key `dry_run` in `by_name/last`");
}
