//! The body of a request.

use serde_json::{Value, json};

use crate::integrations::openai::shared::{function, instructions, tool_choice};
use crate::integrations::provider::request::{
    Call, Entry, IdRule, Outgoing, Said, alternating, object,
};
use crate::integrations::provider::wire::settings::Settings;

pub(super) fn body(settings: &Settings, outgoing: &Outgoing<'_>) -> Value {
    let (request, dialect) = (outgoing.request, settings.dialect());
    let mut body = json!({
        "model": settings.model,
        "store": false,
        "include": ["reasoning.encrypted_content"]
    });

    let (system, format) = instructions(request, dialect);
    if !system.is_empty() {
        body["instructions"] = system.into();
    }
    if let Some(mut format) = format {
        format["type"] = "json_schema".into();
        body["text"] = object([("format", format)]);
    }
    body["input"] = input(outgoing).into();

    if !request.tools().is_empty() {
        let tools = outgoing.tools(request.tools()).map(|tool| {
            let mut tool = function(tool, dialect);
            tool["type"] = "function".into();
            // If it is not told, the server makes the schema strict itself.
            tool["strict"] = (tool["strict"] == true).into();
            tool
        });
        body["tools"] = tools.collect();
    }
    if let Some(choice) = &outgoing.tool_choice {
        body["tool_choice"] = tool_choice(choice, |name| json!({"type": "function", "name": name}));
    }
    if let Some(temperature) = settings.temperature {
        body["temperature"] = temperature.into();
    }
    if let Some(tokens) = settings.max_tokens {
        body["max_output_tokens"] = tokens.into();
    }
    if settings.streaming {
        body["stream"] = true.into();
    }
    body
}

fn input(outgoing: &Outgoing<'_>) -> Vec<Value> {
    let mut items = Vec::new();
    for entry in alternating(outgoing.history(IdRule::AtMost(64))) {
        match entry {
            Entry::User(text) => items.push(message("user", &text)),
            Entry::Assistant(said) => items.extend(assistant(&said)),
            Entry::Results(results) => items.extend(results.iter().map(|result| {
                json!({"type": "function_call_output", "call_id": result.id, "output": result.text})
            })),
        }
    }
    items
}

/// llama.cpp refuses an assistant message without `type`.
fn message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": text})
}

fn assistant(said: &Said<'_>) -> Vec<Value> {
    let (mut items, mut calls) = (Vec::new(), said.calls.iter());
    match said.kept("items").and_then(Value::as_array) {
        Some(kept) => {
            for item in kept {
                if item["type"] == "function_call" {
                    items.extend(calls.next().map(|call| function_call(item.clone(), call)));
                } else if item.is_object() {
                    items.push(item.clone());
                }
            }
        }
        None => items.extend(said.words().map(|text| message("assistant", text))),
    }
    items.extend(calls.map(|call| function_call(json!({"type": "function_call"}), call)));
    items
}

fn function_call(mut item: Value, call: &Call<'_>) -> Value {
    item["call_id"] = call.id.as_str().into();
    item["name"] = call.name.as_str().into();
    item["arguments"] = call.arguments.into();
    item
}
