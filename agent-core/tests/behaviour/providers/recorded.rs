//! Replies that real providers sent. `RECORDED_REPLIES` names a folder of `.jsonl` files, which
//! are not ours to ship.

use std::sync::{Arc, Mutex};

use super::wires::Wire;
use super::*;

/// Keeps what the model inside it gave, before the loop acts on it.
struct Tap(AnyModel, Arc<Mutex<Value>>);

impl Model for Tap {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let call = |call: &ToolCall| {
            json!({
                "name": call.tool(),
                "arguments": serde_json::from_str::<Value>(call.arguments()).ok()
            })
        };
        let replied = self.0.complete(request).await;
        let read = match replied.as_ref().map(Reply::message) {
            Ok(said) if said.tool_calls().is_empty() => {
                json!({"outcome": "text", "text": said.content()})
            }
            Ok(said) => {
                json!({
                    "outcome": "calls",
                    "text": said.content(),
                    "calls": Value::from_iter(said.tool_calls().iter().map(call))
                })
            }
            Err(error) if error.kind() == ModelErrorKind::Truncated => {
                json!({"outcome": "truncated"})
            }
            Err(error) if error.kind() == ModelErrorKind::Refused => json!({"outcome": "refused"}),
            Err(error) => {
                json!({"outcome": "error", "status": error.status(), "message": error.message()})
            }
        };
        *self.1.lock().unwrap() = read;
        replied
    }
}

#[tokio::test]
#[ignore = "needs RECORDED_REPLIES"]
async fn every_recording_is_read_as_the_official_sdk_reads_it() {
    let folder = std::env::var("RECORDED_REPLIES").expect("RECORDED_REPLIES");
    let (mut checked, mut wrong) = (0, Vec::new());
    let files = ["cases", "responses", "gemini"]
        .map(|name| std::fs::read_to_string(format!("{folder}/{name}.jsonl")).unwrap());
    for line in files.iter().flat_map(|file| file.lines()) {
        let mut case: Value = serde_json::from_str(line).unwrap();
        // The SDK passes null arguments on, and we read them as none.
        let calls = case["expect"]
            .get_mut("calls")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        calls
            .filter(|call| call["arguments"].is_null())
            .for_each(|call| call["arguments"] = json!({}));
        let [content_type, body] = ["content_type", "body"].map(|key| case[key].as_str().unwrap());
        let (reply, streaming) = (
            Canned::new(
                case["status"].to_string().parse().unwrap(),
                content_type,
                body,
            ),
            case["stream"] == true,
        );
        for reply in streaming
            .then(|| reply.clone().bytewise())
            .into_iter()
            .chain([reply])
        {
            let (server, read) = (Server::start([reply]).await, Arc::<Mutex<Value>>::default());
            let wire = match case["wire"].as_str().unwrap() {
                "openai" => Wire::Chat,
                "responses" => Wire::Responses,
                "gemini" => Wire::Gemini,
                _ => Wire::Messages,
            };
            let model = if streaming {
                wire.streamed()
            } else {
                wire.whole()
            }
            .model(&server);
            let agent: Chat = agent! {
                model Tap(model, read.clone());
                retry RetryPolicy::none();
                budget Budget::new().turns(1);
            };
            let usage = agent.run("go").report().await.usage;
            let mut read = read.lock().unwrap();
            read["usage"] = json!({
                "input": usage.input_tokens,
                "output": usage.output_tokens,
                "reasoning": usage.reasoning_tokens,
                "cache_read": usage.cached_input_tokens,
            });
            if case["expect"]
                .as_object()
                .unwrap()
                .iter()
                .any(|(key, expected)| read[key] != *expected)
            {
                wrong.push(format!(
                    "{}: read {read}, expected {}",
                    case["name"], case["expect"]
                ));
            }
            checked += 1;
        }
    }
    assert!(
        checked > 0 && wrong.is_empty(),
        "{} of {checked} misread:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    println!("{checked} deliveries read rightly");
}
