//! The user's own fields in a request's body.

use serde_json::{Map, Value};

use crate::integrations::provider::request::ABOUT_TOOLS;

pub(super) fn apply(body: &mut Value, extra: &Map<String, Value>, offers_tools: bool) {
    let Value::Object(fields) = body else { return };
    // Tools that are declared and not offered have a choice of none, which must hold.
    let withheld = fields.get("tool_choice").filter(|_| !offers_tools).cloned();
    merge(fields, extra);
    if let Some(choice) = withheld
        && let Some(merged) = fields.get_mut("tool_choice")
    {
        *merged = choice;
    }
    if !fields.contains_key("tools") {
        fields.retain(|name, _| !ABOUT_TOOLS.contains(&name.as_str()));
    }
    if fields.get("stream") != Some(&Value::Bool(true)) {
        fields.remove("stream_options");
    }
}

fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (_, Value::Null) => drop(fields.remove(name)),
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            // Without our entry, the Responses API would leave out the model's reasoning.
            (Some(Value::Array(ours)), Value::Array(theirs)) if name == "include" => {
                for entry in theirs {
                    if !ours.contains(entry) {
                        ours.push(entry.clone());
                    }
                }
            }
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
