//! An event as a line of the journal.

use std::time::SystemTime;

use serde_json::{Map, Value};

use super::{MAX_LINE_BYTES, TEXT_ONLY_VERSION, VERSION};
use crate::Event;
use crate::vocabulary::media::MediaTable;
use crate::vocabulary::text::shortened;

/// The fields that hold prompts, arguments and results.
const CONTENT: [&str; 9] = [
    "prompt",
    "input",
    "arguments",
    "content",
    "results",
    "parse_error",
    "inbox",
    "history",
    "summary",
];

/// How much of each text a line keeps when it has to be cut.
const CUT_CHARS: usize = 4096;

/// With the media that the line refers to.
pub(super) fn line(event: &Event, with_content: bool) -> serde_json::Result<(String, MediaTable)> {
    let (mut media, to_json) = (MediaTable::default(), || serde_json::to_value(event));
    let json = if with_content {
        media.with(to_json)
    } else {
        to_json()
    }?;
    let version = if media.0.is_empty() {
        TEXT_ONLY_VERSION
    } else {
        VERSION
    };
    Ok((text(event, json, version, with_content)?, media))
}

fn text(
    event: &Event,
    mut json: Value,
    version: u64,
    with_content: bool,
) -> serde_json::Result<String> {
    let mut payload = match json["payload"].take() {
        Value::Object(payload) => payload,
        _ => Map::new(),
    };
    // No hook has seen the model's reasoning.
    if let Some(Value::Object(message)) = payload.get_mut("message") {
        message.remove("provider_data");
    }
    if let Some(Value::Array(history)) = payload.get_mut("history") {
        for message in history.iter_mut().filter_map(Value::as_object_mut) {
            message.remove("provider_data");
        }
    }
    if !with_content {
        remove_content(&mut payload);
    }
    let time = humantime::format_rfc3339_micros(SystemTime::now());
    let head = format!(
        r#""version":{version},"time":"{time}","event":"{}""#,
        event.kind()
    );
    let write = |mark: &str, payload: &Map<String, Value>| {
        serde_json::to_string(payload)
            .map(|payload| format!("{{{head}{mark},\"payload\":{payload}}}\n"))
    };

    let whole = write("", &payload)?;
    if whole.len() <= MAX_LINE_BYTES {
        return Ok(whole);
    }
    let mark = format!(r#","cut":{}"#, whole.len());
    drop(whole);
    for value in payload.values_mut() {
        cut_texts(value);
    }
    let cut = write(&mark, &payload)?;
    if cut.len() <= MAX_LINE_BYTES {
        return Ok(cut);
    }
    remove_content(&mut payload);
    write(&mark, &payload)
}

fn remove_content(payload: &mut Map<String, Value>) {
    payload.retain(|key, value| {
        !(CONTENT.contains(&key.as_str()) || (key == "message" && value.is_object()))
    });
}

fn cut_texts(value: &mut Value) {
    match value {
        Value::String(text) if text.chars().nth(CUT_CHARS).is_some() => {
            *text = format!(
                "{} (cut from {} bytes)",
                shortened(text, CUT_CHARS),
                text.len()
            );
        }
        Value::Array(items) => {
            for item in items {
                cut_texts(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                cut_texts(field);
            }
        }
        _ => {}
    }
}
