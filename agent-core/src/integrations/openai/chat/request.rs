//! The body of a request.

use serde_json::{Value, json};

use crate::integrations::openai::shared::{
    FILE_NAME, function, instructions, is_azure, media_url, tool_choice,
};
use crate::integrations::provider::request::{
    Entry, Family, IdRule, NO_REASONING, Outgoing, SKIP_SIGNATURE, Said, alternating, object,
};
use crate::integrations::provider::wire::settings::Settings;
use crate::{Dialect, Media};

pub(super) fn body(settings: &Settings, outgoing: &Outgoing<'_>) -> Value {
    let (request, dialect, host) = (outgoing.request, settings.dialect(), settings.host());
    // Mistral's own server, which Azure also runs, refuses any field that it does not know.
    let is_mistral =
        outgoing.family == Family::Mistral && (host.ends_with(".mistral.ai") || is_azure(&host));
    let mut body = json!({"model": settings.model});

    let (mut system, format) = instructions(request, dialect);
    if format.is_some() && host == "api.deepseek.com" {
        // It refuses a schema.
        system = request.system();
        body["response_format"] = json!({"type": "json_object"});
    } else if let Some(format) = format {
        body["response_format"] = object([("type", "json_schema".into()), ("json_schema", format)]);
    }
    let ids = if dialect == Dialect::Official {
        IdRule::AtMost(40)
    } else {
        IdRule::Any
    };
    body["messages"] = messages(system, outgoing, ids).into();

    if !request.tools().is_empty() {
        let tool = |tool| {
            object([
                ("type", "function".into()),
                ("function", function(tool, dialect)),
            ])
        };
        body["tools"] = outgoing.tools(request.tools()).map(tool).collect();
    }
    if let Some(choice) = &outgoing.tool_choice {
        let named = |name: &str| json!({"type": "function", "function": {"name": name}});
        body["tool_choice"] = tool_choice(choice, named);
    }
    if let Some(temperature) = settings.temperature {
        body["temperature"] = temperature.into();
    }
    if let Some(tokens) = settings.max_tokens {
        // OpenAI's newer models refuse the old name, and Ollama and DeepSeek read no other.
        let is_new = dialect == Dialect::Official && !is_mistral;
        body[if is_new {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = tokens.into();
    }
    if settings.streaming {
        body["stream"] = true.into();
        if !is_mistral {
            body["stream_options"] = json!({"include_usage": true});
        }
    }
    body
}

fn messages(system: &str, outgoing: &Outgoing<'_>, ids: IdRule) -> Vec<Value> {
    let mut messages = Vec::new();
    if !system.is_empty() {
        messages.push(json!({"role": "system", "content": system}));
    }
    for entry in alternating(outgoing.history(ids, |_| false)) {
        match entry {
            Entry::User(text, media) => {
                messages.push(json!({"role": "user", "content": content(&text, &media)}))
            }
            Entry::Assistant(said) => messages.push(assistant(&said, outgoing.family)),
            Entry::Results(results) => messages.extend(results.iter().map(
                |result| json!({"role": "tool", "tool_call_id": result.id, "content": result.text}),
            )),
        }
    }
    messages
}

fn content(text: &str, media: &[&Media]) -> Value {
    if media.is_empty() {
        return text.into();
    }
    let mut parts = vec![json!({"type": "text", "text": text})];
    for media in media {
        let url = media_url(media);
        parts.push(if media.is_image() {
            json!({"type": "image_url", "image_url": {"url": url}})
        } else {
            json!({"type": "file", "file": {"filename": FILE_NAME, "file_data": url}})
        });
    }
    parts.into()
}

fn assistant(said: &Said<'_>, family: Family) -> Value {
    let mut message = json!({"role": "assistant", "content": said.words()});
    let mut calls = Vec::new();
    for (place, call) in said.calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut sent = json!({"id": call.id, "type": "function"});
        sent["function"] = function;
        let extra = said
            .kept("extra_content")
            .and_then(|extras| extras.get(place));
        if let Some(extra) = extra.filter(|extra| !extra.is_null()) {
            sent["extra_content"] = extra.clone();
        } else if family == Family::Gemini && place == 0 && said.kept("reasoning_details").is_none()
        {
            sent["extra_content"] = json!({"google": {"thought_signature": SKIP_SIGNATURE}});
        }
        calls.push(sent);
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    for field in ["reasoning_content", "reasoning_details"] {
        if let Some(reasoning) = said.kept(field) {
            message[field] = reasoning.clone();
        }
    }
    let reasoning = said.kept("reasoning_content").and_then(Value::as_str);
    if family == Family::DeepSeek && reasoning.is_none_or(str::is_empty) {
        message["reasoning_content"] = NO_REASONING.into();
    }
    message
}
