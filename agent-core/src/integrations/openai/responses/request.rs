//! The body of a request.

use serde_json::{Value, json};

use crate::integrations::openai::shared::{
    FILE_NAME, function, instructions, media_url, tool_choice,
};
use crate::integrations::provider::request::{
    Call, Entry, IdRule, Outgoing, Said, alternating, object,
};
use crate::integrations::provider::wire::settings::Settings;
use crate::{Dialect, Media};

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
    body["input"] = input(outgoing, dialect).into();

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

fn input(outgoing: &Outgoing<'_>, dialect: Dialect) -> Vec<Value> {
    // Other servers take only text as a call's output.
    let fits_result = |_: &Media| dialect == Dialect::Official;
    let mut items = Vec::new();
    for entry in alternating(outgoing.history(IdRule::AtMost(64), fits_result)) {
        match entry {
            Entry::User(text, media) => items.push(message("user", content(&text, &media))),
            Entry::Assistant(said) => items.extend(assistant(&said)),
            Entry::Results(results) => items.extend(results.iter().map(|result| {
                let output = content(result.text, &result.media);
                json!({"type": "function_call_output", "call_id": result.id, "output": output})
            })),
        }
    }
    items
}

/// llama.cpp refuses an assistant message without `type`.
fn message(role: &str, content: Value) -> Value {
    object([
        ("type", "message".into()),
        ("role", role.into()),
        ("content", content),
    ])
}

fn content(text: &str, media: &[&Media]) -> Value {
    if media.is_empty() {
        return text.into();
    }
    let mut parts = vec![json!({"type": "input_text", "text": text})];
    for media in media {
        let url = media_url(media);
        parts.push(match media.as_url() {
            _ if media.is_image() => {
                json!({"type": "input_image", "image_url": url, "detail": "auto"})
            }
            Some(_) => json!({"type": "input_file", "file_url": url}),
            None => json!({"type": "input_file", "filename": FILE_NAME, "file_data": url}),
        });
    }
    parts.into()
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
        None => items.extend(said.words().map(|text| message("assistant", text.into()))),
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
