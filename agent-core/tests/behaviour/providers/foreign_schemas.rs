//! Tools whose schemas we did not write, as from an MCP server.

use agent_core::{Content, Tool, ToolSpec};

use super::wires::*;
use super::*;

/// Gives its arguments back.
struct Foreign(&'static str, Value);

impl Tool for Foreign {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "A tool of another's making.", self.1.clone())
    }

    async fn call(&self, arguments: &Value, _: &ToolContext) -> Result<Content, ToolError> {
        Ok(arguments.to_string().into())
    }
}

/// The schema as it went out, once the tool has got `arguments`.
async fn sent(route: &Route, schema: &Value, arguments: &Value) -> Value {
    let server = route
        .serve([Said::call("c1", "t", arguments.clone()), Said::text("done")])
        .await;
    let agent: Chat = agent! { model route.model(&server); tools Foreign("t", schema.clone()) };
    let report = agent.run("go").report().await;
    assert_eq!(
        report.result.map_err(|e| e.to_string()),
        Ok("done".to_owned()),
        "{route:?}"
    );
    assert_eq!(
        result_texts(&report.messages)[0].parse::<Value>().unwrap(),
        *arguments
    );
    route.asked(&server).remove(0).tools.remove(0).1
}

fn needs(key: &str) -> Value {
    json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]})
}

#[tokio::test]
async fn no_union_at_the_root_goes_out_and_the_tool_gets_its_arguments() {
    let definitions = json!({"ById": needs("id"), "ByName": needs("name")});
    let referred = json!([{"$ref": "#/definitions/ById"}, {"$ref": "#/definitions/ByName"}]);
    for schema in [
        json!({"anyOf": [needs("id"), needs("name")]}),
        json!({"type": "object", "oneOf": referred, "definitions": definitions}),
        json!({"allOf": [{"anyOf": [needs("id"), needs("name"), {"type": "null"}]}]}),
        json!({"$ref": "#/$defs/A", "$defs": {"A": {"oneOf": [needs("id"), needs("name")]}}}),
    ] {
        for route in routes().filter(|route| !route.streaming) {
            let route = Route {
                dialect: agent_core::Dialect::Official,
                ..route
            };
            let sent = sent(&route, &schema, &json!({"name": "Oslo"})).await;
            assert!(sent["properties"]["id"].is_object() && sent["properties"]["name"].is_object());
            assert!(
                sent["required"].as_array().is_none_or(Vec::is_empty),
                "{route:?}: {sent}"
            );
            assert_has(&sent["description"], "one of these sets: (id), (name)");
        }
    }
}

#[tokio::test]
async fn older_drafts_and_boolean_schemas_go_out_in_a_plain_form() {
    for (written, expected) in [
        (json!(true), json!({})),
        (
            json!({"type": "array", "items": true}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": {}}),
        ),
        (json!({"anyOf": [true, false]}), json!({"anyOf": [{}]})),
        (
            json!({"type": "STRING", "description": null}),
            json!({"type": "string"}),
        ),
        (json!({"type": "any", "required": false}), json!({})),
        (
            json!({"$ref": "https://example.com/elsewhere.json"}),
            json!({}),
        ),
        (
            json!({"type": "array", "items": [{"type": "string"}]}),
            json!({
                "type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "string"}
            }),
        ),
    ] {
        let schema = json!({"$schema": "old", "type": "object", "properties": {"x": written}});
        for route in own_routes().filter(|route| !route.streaming) {
            let sent = sent(&route, &schema, &json!({})).await;
            assert_eq!(
                sent,
                json!({"type": "object", "properties": {"x": expected}}),
                "{route:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_object_with_no_usable_properties_takes_any_arguments() {
    for properties in [json!(null), json!([]), json!({"never": false})] {
        let schema = json!({"type": "object", "properties": properties, "required": ["gone"]});
        for route in routes().filter(|route| !route.streaming) {
            let sent = sent(&route, &schema, &json!({"any": 1})).await;
            assert_eq!(sent["properties"], json!({}), "{route:?}");
        }
    }
}

#[tokio::test]
async fn references_point_only_into_defs() {
    let properties = json!({"from": needs("city"), "to": {"$ref": "#/properties/from"}});
    let schema = json!({"type": "object", "properties": properties});
    let sent = sent(&Wire::Chat.whole(), &schema, &json!({})).await;
    assert_eq!(sent["properties"]["to"], json!({"$ref": "#/$defs/from"}));
    assert_eq!(sent["$defs"]["from"], needs("city"));
}

#[tokio::test]
async fn gemini_gets_only_the_keywords_that_it_reads_and_recursion_that_can_end() {
    let node = json!({
        "type": "object",
        "properties": {
            "kind": {"const": "node"},
            "name": {"type": "string", "pattern": "^a"},
            "next": {"$ref": "#/$defs/Node", "description": "The rest."}
        },
        "required": ["kind", "next"]
    });
    let properties = json!({"first": {"$ref": "#/$defs/Node"}});
    let schema = json!({"properties": properties, "required": ["first"], "$defs": {"Node": node}});
    let sent = sent(&Wire::Gemini.whole(), &schema, &json!({})).await;
    let properties = json!({
        "kind": {"enum": ["node"]},
        "name": {"type": "string", "description": "(pattern: \"^a\")"},
        "next": {"$ref": "#/$defs/Node"}
    });
    let node = json!({"type": "object", "properties": properties, "required": ["kind"]});
    assert_eq!(
        (&sent["$defs"]["Node"], &sent["required"]),
        (&node, &json!(["first"]))
    );
}

#[tokio::test]
async fn a_tool_whose_name_gemini_refuses_goes_by_another_there() {
    for route in routes().filter(|route| route.wire == Wire::Gemini) {
        let server = route
            .serve([Said::call("c1", "_3d", json!({})), Said::text("done")])
            .await;
        let agent: Chat =
            agent! { model route.model(&server); tools Foreign("3d", json!({"type": "object"})) };
        let report = agent.run("go").report().await;
        assert_eq!(
            (
                results(&report.messages)[0].tool(),
                route.asked(&server)[0].tools[0].0.as_str()
            ),
            ("3d", "_3d")
        );
        assert_eq!(result_texts(&report.messages), ["{}"]);
    }
}
