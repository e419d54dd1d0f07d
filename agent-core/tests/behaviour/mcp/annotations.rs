//! What a server claims of its tools.

use agent_core::ToolAnnotations;

use super::scripted::*;
use super::*;

fn claims(of: ToolAnnotations) -> [bool; 4] {
    [
        of.is_read_only(),
        of.is_destructive(),
        of.is_idempotent(),
        of.is_open_world(),
    ]
}

#[tokio::test]
async fn a_gate_sees_each_claim_and_the_wary_default_for_the_rest() {
    for (annotations, expected) in [
        (Value::Null, [false, true, false, true]),
        (json!({"title": "Act"}), [false, true, false, true]),
        (json!({"readOnlyHint": true}), [true, true, false, true]),
        (
            json!({"destructiveHint": false}),
            [false, false, false, true],
        ),
        (json!({"idempotentHint": true}), [false, true, true, true]),
        (json!({"openWorldHint": false}), [false, true, false, false]),
    ] {
        let listed = json!([{"name": "act", "inputSchema": {}, "annotations": annotations}]);
        let sample = Scripted::new().set("TOOLS", listed);
        let tools = sample.spawn().await.tools();
        assert_eq!(claims(tools.specs()[0].annotations()), expected);
        let gate = listeners! {
            hook tool_call |call| Decision::block(format!("{:?}", claims(call.annotations())));
        };
        let report = call(tools, "act", json!({}), gate).await;
        assert_has(result_texts(&report.messages)[0], &format!("{expected:?}"));
    }
}
