//! The body of a request.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::integrations::provider::request::{
    Call, CallResult, Entry, IdRule, Outgoing, SKIP_SIGNATURE, Said, Tool, alternating, object,
};
use crate::integrations::provider::schema::{for_gemini, loose_answer};
use crate::integrations::provider::wire::base64_slot;
use crate::integrations::provider::wire::settings::Settings;
use crate::{Dialect, Media, ToolChoice};

pub(super) fn body(settings: &Settings, outgoing: &Outgoing<'_>) -> Value {
    let request = outgoing.request;
    let mut body = object([("contents", contents(outgoing, settings).into())]);
    let mut config = Map::new();

    let mut system = request.system();
    if let Some(schema) = request
        .output_schema()
        .filter(|_| enforces_schema(settings, outgoing))
    {
        // The prompt must not change from one request to the next.
        let is_always = settings.dialect() == Dialect::Official
            && !is_before_gemini_3(settings)
            && !settings.tool_choice.as_ref().is_some_and(forces_a_call);
        // Recursive properties lose their `required`, so the prompt has to say it.
        if is_always && schema.get("$defs").is_none() {
            system = request.prompt();
        }
        config.insert("responseMimeType".to_owned(), "application/json".into());
        let schema = for_gemini(loose_answer(schema, Dialect::Compatible));
        config.insert("responseJsonSchema".to_owned(), schema);
    }
    if !system.is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": system}]});
    }

    if !request.tools().is_empty() {
        let declarations = outgoing.tools(request.tools()).map(declaration).collect();
        body["tools"] = vec![object([("functionDeclarations", declarations)])].into();
    }
    if let Some(choice) = &outgoing.tool_choice {
        let choice = match choice {
            ToolChoice::Auto => json!({"mode": "AUTO"}),
            ToolChoice::None => json!({"mode": "NONE"}),
            ToolChoice::Required | ToolChoice::RequiredFirstTurn => json!({"mode": "ANY"}),
            ToolChoice::NamedFirstTurn(name) => {
                json!({"mode": "ANY", "allowedFunctionNames": [name]})
            }
        };
        body["toolConfig"] = json!({"functionCallingConfig": choice});
    }
    if let Some(temperature) = settings.temperature {
        config.insert("temperature".to_owned(), temperature.into());
    }
    if let Some(tokens) = settings.max_tokens {
        config.insert("maxOutputTokens".to_owned(), tokens.into());
    }
    if !config.is_empty() {
        body["generationConfig"] = config.into();
    }
    body
}

fn is_before_gemini_3(settings: &Settings) -> bool {
    ["gemini-1.", "gemini-2."]
        .iter()
        .any(|old| settings.model.contains(old))
}

fn forces_a_call(choice: &ToolChoice) -> bool {
    !matches!(choice, ToolChoice::Auto | ToolChoice::None)
}

/// A schema beside tools needs Gemini 3, and cannot stand beside a forced call.
fn enforces_schema(settings: &Settings, outgoing: &Outgoing<'_>) -> bool {
    let request = outgoing.request;
    settings.dialect().enforces_schema(request)
        && (request.tools().is_empty() || !is_before_gemini_3(settings))
        && !outgoing.tool_choice.as_ref().is_some_and(forces_a_call)
}

fn declaration(tool: Tool<'_>) -> Value {
    object([
        ("name", tool.name.into()),
        ("description", tool.description.into()),
        ("parametersJsonSchema", for_gemini(tool.parameters.schema)),
    ])
}

fn contents(outgoing: &Outgoing<'_>, settings: &Settings) -> Vec<Value> {
    let mut contents = Vec::new();
    // The calls that the model gave no id, and whose results get none either.
    let mut unnamed = HashSet::new();
    let fits_result = |media: &Media| {
        !is_before_gemini_3(settings)
            && media.as_url().is_none()
            && !media.media_type().starts_with("image/hei")
    };
    for entry in alternating(outgoing.history(IdRule::Word, fits_result)) {
        let (role, parts) = match entry {
            Entry::User(text, media) => {
                let media = media.into_iter().map(media_part);
                (
                    "user",
                    [json!({"text": text})].into_iter().chain(media).collect(),
                )
            }
            Entry::Assistant(said) => {
                let mut parts = model_parts(&said, &mut unnamed);
                let first_call = parts
                    .iter_mut()
                    .find(|part| part["functionCall"].is_object());
                if let Some(call) = first_call.filter(|_| !is_before_gemini_3(settings))
                    && call.get("thoughtSignature").is_none()
                {
                    call["thoughtSignature"] = SKIP_SIGNATURE.into();
                }
                ("model", parts)
            }
            Entry::Results(results) => (
                "user",
                results
                    .iter()
                    .map(|result| response(result, &unnamed))
                    .collect(),
            ),
        };
        contents.push(object([("role", role.into()), ("parts", parts.into())]));
    }
    contents
}

fn media_part(media: &Media) -> Value {
    let media_type = media.media_type();
    match media.as_url() {
        Some(url) => json!({"fileData": {"mimeType": media_type, "fileUri": url}}),
        None => json!({"inlineData": {"mimeType": media_type, "data": base64_slot(media)}}),
    }
}

fn model_parts(said: &Said<'_>, unnamed: &mut HashSet<String>) -> Vec<Value> {
    let (mut parts, mut calls) = (Vec::new(), said.calls.iter());
    match said.kept("parts").and_then(Value::as_array) {
        Some(kept) => {
            for part in kept {
                if !part["functionCall"].is_object() {
                    parts.push(part.clone());
                } else if let Some(call) = calls.next() {
                    let has_id = part["functionCall"].get("id").is_some();
                    if !has_id {
                        unnamed.insert(call.id.clone());
                    }
                    parts.push(function_call(part.clone(), call, has_id));
                }
            }
        }
        None => parts.extend(said.words().map(|text| json!({"text": text}))),
    }
    parts.extend(calls.map(|call| function_call(json!({}), call, true)));
    parts
}

fn function_call(mut part: Value, call: &Call<'_>, has_id: bool) -> Value {
    let mut fields = object([
        ("name", call.name.as_str().into()),
        ("args", call.parsed_arguments()),
    ]);
    if has_id {
        fields["id"] = call.id.as_str().into();
    }
    part["functionCall"] = fields;
    part
}

fn response(result: &CallResult<'_>, unnamed: &HashSet<String>) -> Value {
    let key = if result.is_error { "error" } else { "output" };
    let mut fields = json!({"name": result.name, "response": {key: result.text}});
    if !unnamed.contains(&result.id) {
        fields["id"] = result.id.as_str().into();
    }
    if !result.media.is_empty() {
        fields["parts"] = result.media.iter().copied().map(media_part).collect();
    }
    object([("functionResponse", fields)])
}
