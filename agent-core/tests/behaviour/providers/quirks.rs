//! Replies that bend their wire's rules, from public bug reports.

use super::wires::*;
use super::*;

fn chat_call(pieces: &[&str]) -> Vec<Value> {
    let part = |piece| {
        let function = json!({"name": "weather", "arguments": piece});
        json!({"index": 0, "id": "c1", "function": function})
    };
    let chunk = |piece| json!({"choices": [{"delta": {"tool_calls": [part(piece)]}}]});
    pieces.iter().map(chunk).chain([json!("[DONE]")]).collect()
}

fn messages_call(pieces: &[&str]) -> Vec<Value> {
    let mut events = Wire::Messages
        .streamed()
        .events(&Said::call("c1", "weather", json!({})));
    let delta = |piece| json!({"type": "input_json_delta", "partial_json": piece});
    let event = |piece| json!({"type": "content_block_delta", "index": 0, "delta": delta(piece)});
    events.splice(2..3, pieces.iter().map(event));
    events
}

#[tokio::test]
async fn placeholders_and_repeats_around_streamed_arguments_are_dropped() {
    let [oslo, rome] = [r#"{"city":"Oslo"}"#, r#"{"city":"Rome"}"#];
    for (pieces, runs) in [
        (&["{}", r#"{"city":"#, r#""Oslo"}"#][..], true),
        (&["", oslo, "{}"], true),
        (&[oslo, oslo], true),
        (&[oslo, rome], false),
    ] {
        for (wire, events) in [
            (Wire::Chat, chat_call(pieces)),
            (Wire::Messages, messages_call(pieces)),
        ] {
            let route = wire.streamed();
            let replies = [route.stream_of(&events), route.reply(&Said::text("done"))];
            let server = route.serve_canned(replies).await;
            let agent: Chat = agent! {
                model route.model(&server);
                /// The weather in a city.
                tool weather(city: String) -> String { city }
            };
            let report = agent.run("go").report().await;
            report.result.unwrap();
            let result = results(&report.messages)[0];
            assert_eq!(!result.is_error(), runs, "{pieces:?} on {wire:?}");
            assert!(!runs || result.content().text() == "Oslo");
        }
    }
}

#[tokio::test]
async fn a_later_zero_does_not_wipe_out_a_count() {
    for route in own_routes().filter(|route| route.streaming) {
        let mut events = route.events(&Said::text("done"));
        let (zeros, place) = match route.wire {
            Wire::Chat => (
                json!({"choices": [], "usage": {"prompt_tokens": 0}}),
                events.len() - 1,
            ),
            Wire::Messages => (
                json!({"type": "message_delta", "usage": {"input_tokens": 0}}),
                events.len() - 1,
            ),
            Wire::Gemini => (
                json!({"usageMetadata": {"promptTokenCount": 0}}),
                events.len(),
            ),
            Wire::Responses => continue,
        };
        events.insert(place, zeros);
        let server = Server::start([route.stream_of(&events)]).await;
        let usage = run_on(route.model(&server), &Log::default()).await.usage;
        assert_eq!(
            (usage.input_tokens, usage.output_tokens),
            (100, 20),
            "{route:?}"
        );
    }
}

#[tokio::test]
async fn what_only_the_total_counts_is_thinking_from_gemini_and_input_from_others() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 900});
    let body = json!({"choices": [{"message": {"content": "hi"}}], "usage": usage});
    for (name, expected) in [
        ("gemini-3.8-flash", (10, 890, 885)),
        ("voxtral", (895, 5, 0)),
    ] {
        let server = Server::start([Canned::json(200, body.clone())]).await;
        let model = Route {
            name,
            ..Wire::Chat.whole()
        }
        .model(&server);
        let usage = run_on(model, &Log::default()).await.usage;
        assert_eq!(
            (
                usage.input_tokens,
                usage.output_tokens,
                usage.reasoning_tokens
            ),
            expected
        );
    }
}

#[tokio::test]
async fn cache_writes_are_counted() {
    for (wire, counts) in [
        (
            Wire::Chat,
            json!({"prompt_tokens": 9, "prompt_tokens_details": {"cache_write_tokens": 7}}),
        ),
        (
            Wire::Responses,
            json!({"input_tokens": 9, "input_tokens_details": {"cache_write_tokens": 7}}),
        ),
        (
            Wire::Messages,
            json!({"input_tokens": 2, "cache_creation_input_tokens": 7}),
        ),
    ] {
        let (mut body, _) = wire.whole().forms(&Said::text("done"));
        body["usage"] = counts;
        let server = Server::start([Canned::json(200, body)]).await;
        let usage = run_on(wire.whole().model(&server), &Log::default())
            .await
            .usage;
        assert_eq!(
            (usage.input_tokens, usage.cache_write_tokens),
            (9, 7),
            "{wire:?}"
        );
    }
}

/// The server runs on another thread, so the count is the client's alone.
#[test]
#[ignore = "takes about ten seconds"]
fn a_reply_of_tiny_objects_takes_at_most_ten_times_its_size_in_memory() {
    let flood = format!("[{}{{}}]", r#"{"a":1},"#.repeat(50_000));
    let serving = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let serving = serving.unwrap();
    let asking = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    for route in own_routes() {
        let said = Said::text("hi")
            .and_call("c1", "add", json!({"a": 1}))
            .after_reasoning();
        let (whole, events) = route.forms(&said);
        let form = if route.streaming {
            json!(events)
        } else {
            whole
        };
        // The flood goes in place of each list and object in turn, and into each as a new field.
        for pointer in containers(&form, String::new()).into_iter().skip(1) {
            let mut form = form.clone();
            match form.pointer_mut(&pointer).unwrap() {
                Value::Object(fields) => drop(fields.insert("more".to_owned(), "FLOOD".into())),
                list => *list = "FLOOD".into(),
            }
            let (content_type, body) = match form.as_array() {
                Some(events) => ("text/event-stream", sse(events)),
                None => ("application/json", form.to_string()),
            };
            let reply = Canned::new(200, content_type, body.replace("\"FLOOD\"", &flood));
            let server = serving.block_on(Server::start([reply, refusal(400, "enough")]));
            let agent = with_tools(route.model(&server), Budget::new(), &Log::default());
            let used =
                allocation_counter::measure(|| drop(asking.block_on(agent.run("go").report())));
            let times = used.bytes_max as f64 / flood.len() as f64;
            assert!(times <= 10.0, "{times:.1} times at {pointer} on {route:?}");
        }
    }
}

fn containers(value: &Value, pointer: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), field))
            .collect(),
        Value::Array(items) => (0..)
            .map(|place: usize| place.to_string())
            .zip(items)
            .collect(),
        _ => return Vec::new(),
    };
    let inside = children
        .iter()
        .flat_map(|(step, child)| containers(child, format!("{pointer}/{step}")));
    [pointer.clone()].into_iter().chain(inside).collect()
}
