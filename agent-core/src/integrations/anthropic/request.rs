//! The body of a request.

use serde_json::{Value, json};

use super::{Anthropic, Thinking};
use crate::integrations::provider::request::{
    Call, CallResult, Context, Entry, IdRule, Outgoing, Said, Tool, object,
};
use crate::integrations::provider::schema::{ANTHROPIC, strict_answer};
use crate::integrations::provider::wire::{Wire, base64_slot};
use crate::{Dialect, Media, ToolChoice};

type Turn = (&'static str, Vec<Value>);

pub(super) fn body(model: &Anthropic, outgoing: &Outgoing<'_>) -> (Value, Context) {
    let (request, settings, dialect) =
        (outgoing.request, &model.settings, model.settings.dialect());
    let mut body = json!({"model": settings.model, "max_tokens": model.output_cap()});

    let schema = request
        .output_schema()
        .filter(|_| dialect != Dialect::Basic);
    let schema = schema.and_then(|schema| strict_answer(schema, &ANTHROPIC));
    let is_enforced = schema.is_some() && dialect == Dialect::Official;
    let system = if is_enforced {
        request.prompt()
    } else {
        request.system()
    };
    if let Some(schema) = schema {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }

    // The tools stay declared during a repair, since the history's calls and thinking blocks refer
    // to them.
    let tools: Vec<Tool> = outgoing.tools(request.declared_tools()).collect();
    let (contexts, context) = Context::new(system, &tools).through(request.messages());
    let mut tools: Vec<Value> = tools.into_iter().map(tool).collect();
    let mut turns = turns(outgoing.history(IdRule::Word, |_| true), &contexts);
    let mut system = Some(Value::from(system)).filter(|system| system != "");
    if model.prompt_caching {
        system = system.map(|text| json!([{"type": "text", "text": text}]));
        let fixed_end = system
            .as_mut()
            .and_then(|blocks| blocks.get_mut(0))
            .or(tools.last_mut());
        // A paused reply goes back unchanged.
        let last_user = turns.iter_mut().rfind(|(role, _)| *role == "user");
        let history_end = last_user.and_then(|(_, blocks)| blocks.last_mut());
        for end in fixed_end.into_iter().chain(history_end) {
            end["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    if let Some(system) = system {
        body["system"] = system;
    }
    let message =
        |(role, blocks): Turn| object([("role", role.into()), ("content", blocks.into())]);
    body["messages"] = turns.into_iter().map(message).collect();

    let withheld = (request.tools().is_empty() && !tools.is_empty()).then_some(&ToolChoice::None);
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    if let Some(choice) = withheld.or(outgoing.tool_choice.as_ref()) {
        body["tool_choice"] = match choice {
            ToolChoice::Auto => json!({"type": "auto"}),
            ToolChoice::None => json!({"type": "none"}),
            ToolChoice::Required | ToolChoice::RequiredFirstTurn => json!({"type": "any"}),
            ToolChoice::NamedFirstTurn(name) => json!({"type": "tool", "name": name}),
        };
    }
    match model.thinking {
        Some(Thinking::Budget(tokens)) => {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
        Some(Thinking::Adaptive) => body["thinking"] = json!({"type": "adaptive"}),
        None => {}
    }
    if let Some(temperature) = settings.temperature {
        body["temperature"] = temperature.into();
    }
    if model.streams() {
        body["stream"] = true.into();
    }
    (body, context)
}

/// Not strict: the API limits how many strict tools a request has, and a mistake goes back to the
/// model anyway.
fn tool(tool: Tool<'_>) -> Value {
    object([
        ("name", tool.name.into()),
        ("description", tool.description.into()),
        ("input_schema", tool.parameters.schema),
    ])
}

/// Neighbours of one role are joined, which puts all of a turn's results in one user message,
/// before any text.
fn turns(history: Vec<Entry<'_>>, contexts: &[Context]) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for entry in history {
        let (role, blocks) = match entry {
            Entry::User(text, media) => ("user", blocks(&text, &media)),
            Entry::Assistant(said) => {
                let is_last = said.place + 1 == contexts.len();
                ("assistant", assistant(&said, contexts[said.place], is_last))
            }
            Entry::Results(results) => ("user", results.iter().map(tool_result).collect()),
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    turns
}

/// The API refuses a blank text block.
fn blocks(text: &str, media: &[&Media]) -> Vec<Value> {
    let text = Some(text).filter(|text| !text.trim().is_empty());
    text.map(text_block)
        .into_iter()
        .chain(media.iter().copied().map(media_block))
        .collect()
}

fn media_block(media: &Media) -> Value {
    let source = match media.as_url() {
        Some(url) => json!({"type": "url", "url": url}),
        None => {
            json!({"type": "base64", "media_type": media.media_type(), "data": base64_slot(media)})
        }
    };
    json!({"type": if media.is_image() { "image" } else { "document" }, "source": source})
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn assistant(said: &Said<'_>, context: Context, is_last: bool) -> Vec<Value> {
    let (mut blocks, mut calls) = (Vec::new(), said.calls.iter().map(tool_use));
    let is_valid = said
        .kept("context")
        .is_some_and(|digest| *digest == context.digest());
    match said.kept("blocks").and_then(Value::as_array) {
        _ if said.is_empty() => {}
        // Thinking may stand between calls, and must go back in its place.
        Some(kept) if is_valid => {
            for block in kept {
                match block["type"].as_str() {
                    // A paused reply's call never runs, so it has no result in a later request.
                    Some("tool_use") if !(said.is_unfinished && is_last) => {
                        blocks.extend(calls.next());
                    }
                    // The API refuses a blank text block.
                    Some("text")
                        if block["text"]
                            .as_str()
                            .is_none_or(|text| text.trim().is_empty()) => {}
                    _ => blocks.push(block.clone()),
                }
            }
        }
        _ if said.is_unfinished => {}
        _ => blocks.extend(said.words().map(text_block)),
    }
    blocks.extend(calls);
    blocks
}

fn tool_use(call: &Call<'_>) -> Value {
    let mut block = json!({"type": "tool_use", "id": call.id, "name": call.name});
    block["input"] = call.parsed_arguments();
    block
}

fn tool_result(result: &CallResult<'_>) -> Value {
    let content: Value = match result.text {
        text if !result.media.is_empty() => blocks(text, &result.media).into(),
        "" if result.is_error => "(no message)".into(),
        text => text.into(),
    };
    json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "content": content,
        "is_error": result.is_error
    })
}
