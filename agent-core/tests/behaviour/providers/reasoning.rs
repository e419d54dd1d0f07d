//! Streamed reasoning, in each wire's words.

use super::wires::{Route, Said, Wire, routes};
use super::*;

async fn reasoning_of(route: &Route, reply: Canned) -> String {
    let server = route.serve_canned([reply]).await;
    let agent: Chat = agent! { model route.model(&server) };
    let mut events = agent.events().only([EventKind::ReasoningUpdate]);
    assert_eq!(agent.run("go").await.unwrap(), "hi", "{route:?}");
    waiting(&mut events)
        .iter()
        .map(|event| payload(event)["delta"].as_str().unwrap().to_owned())
        .collect()
}

/// A whole streamed answer, after these events.
fn after(events: &[Value], route: &Route) -> Canned {
    let mut reply = route.reply(&Said::text("hi"));
    reply.body.splice(..0, sse(events).into_bytes());
    reply
}

#[tokio::test]
async fn every_wire_streams_its_reasoning_and_a_whole_reply_streams_none() {
    for route in routes() {
        let reply = match route.wire {
            _ if !route.streaming => route.reply(&Said::text("hi").after_reasoning()),
            Wire::Messages => route.reply(&Said::text("hi").after_reasoning()),
            Wire::Chat => after(
                &[json!({"choices": [{"delta": {"reasoning_content": "hm"}}]})],
                &route,
            ),
            Wire::Responses => after(
                &[
                    json!({"type": "response.reasoning_summary_text.delta", "delta": "hm",
                        "item_id": "rs_1", "output_index": 0, "summary_index": 0}),
                ],
                &route,
            ),
            Wire::Gemini => after(
                &[json!({"candidates": [
                    {"content": {"parts": [{"text": "hm", "thought": true}]}}
                ]})],
                &route,
            ),
        };
        let expected = if route.streaming { "hm" } else { "" };
        assert_eq!(reasoning_of(&route, reply).await, expected, "{route:?}");
    }
}

#[tokio::test]
async fn chat_servers_other_names_for_reasoning_show_it_once() {
    let route = Wire::Chat.streamed();
    let deltas = [
        json!({"reasoning": "a"}),
        json!({"reasoning": "b", "reasoning_content": "b"}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "c"}]}]}),
        json!({"reasoning": {"effort": "low"}}),
    ];
    let events = deltas.map(|delta| json!({"choices": [{"delta": delta}]}));
    assert_eq!(reasoning_of(&route, after(&events, &route)).await, "abc");
}
