//! One request, read back from each wire, and the rules by which servers refuse it.

use std::collections::HashSet;

use super::*;

#[derive(Debug, Default)]
pub struct Asked {
    pub system: String,
    /// Each has a name and a schema.
    pub tools: Vec<(String, Value)>,
    pub turns: Vec<Turn>,
    pub body: Value,
    /// The history as the wire has it.
    pub history: Vec<Value>,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    User(String),
    /// Its text, and the ids of its calls.
    Model(String, Vec<String>),
    /// A call's id, and its result.
    Result(String, String),
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the texts of a list of parts.
fn words(value: &Value) -> String {
    let parts = || {
        list(value)
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect()
    };
    value.as_str().map_or_else(parts, str::to_owned)
}

impl Asked {
    pub fn read(wire: Wire, body: &Value) -> Self {
        let (history, system) = match wire {
            Wire::Chat | Wire::Messages => ("messages", &body["system"]),
            Wire::Responses => ("input", &body["instructions"]),
            Wire::Gemini => ("contents", &body["systemInstruction"]["parts"]),
        };
        let tools = match wire {
            Wire::Gemini => &body["tools"][0]["functionDeclarations"],
            _ => &body["tools"],
        };
        let tools = list(tools).iter().map(|tool| {
            let tool = tool.get("function").unwrap_or(tool);
            let names = ["parameters", "input_schema", "parametersJsonSchema"];
            let schema = names.into_iter().find_map(|name| tool.get(name));
            (words(&tool["name"]), schema.cloned().unwrap_or_default())
        });
        let mut asked = Self {
            system: words(system),
            tools: tools.collect(),
            turns: Vec::new(),
            body: body.clone(),
            history: list(&body[history]).to_vec(),
        };
        for item in list(&body[history]) {
            match wire {
                Wire::Chat | Wire::Responses => asked.read_item(item),
                Wire::Messages => asked.read_parts(&item["role"], &item["content"]),
                Wire::Gemini => asked.read_parts(&item["role"], &item["parts"]),
            }
        }
        asked
    }

    fn read_item(&mut self, item: &Value) {
        let text = words(&item["content"]);
        let turn = match item["role"].as_str().or(item["type"].as_str()).unwrap() {
            "system" => return self.system = text,
            "reasoning" | "compaction" => return,
            "user" => Turn::User(text),
            "tool" => Turn::Result(words(&item["tool_call_id"]), text),
            "function_call_output" => Turn::Result(words(&item["call_id"]), words(&item["output"])),
            "function_call" => match self.turns.last_mut() {
                Some(Turn::Model(_, ids)) => return ids.push(words(&item["call_id"])),
                _ => Turn::Model(text, vec![words(&item["call_id"])]),
            },
            _ => {
                let ids = list(&item["tool_calls"])
                    .iter()
                    .map(|call| words(&call["id"]));
                Turn::Model(text, ids.collect())
            }
        };
        self.turns.push(turn);
    }

    fn read_parts(&mut self, role: &Value, parts: &Value) {
        if role != "user" {
            let ids = list(parts).iter().filter_map(|part| {
                let call = part.get("functionCall").unwrap_or(part);
                call.get("name")
                    .map(|name| words(call.get("id").unwrap_or(name)))
            });
            return self.turns.push(Turn::Model(words(parts), ids.collect()));
        }
        for part in list(parts) {
            if let Some(result) = part.get("functionResponse") {
                let id = words(result.get("id").unwrap_or(&result["name"]));
                let told =
                    ["output", "error", "content"].map(|key| words(&result["response"][key]));
                self.turns.push(Turn::Result(id, told.concat()));
            } else if let Some(id) = part.get("tool_use_id") {
                self.turns
                    .push(Turn::Result(words(id), words(&part["content"])));
            }
        }
        if !words(parts).is_empty() {
            self.turns.push(Turn::User(words(parts)));
        }
    }

    /// Why the strictest server on this wire would refuse the request.
    pub fn fault(&self, wire: Wire) -> Option<&'static str> {
        let about_tools = ["tool_choice", "parallel_tool_calls", "toolConfig"];
        let has = |field: &&str| self.body.get(*field).is_some();
        let is_unsigned = |content: &Value| {
            let parts = list(&content["parts"]);
            parts.iter().any(|part| part["functionCall"].is_object())
                && parts.iter().all(|part| part["thoughtSignature"].is_null())
        };
        if self.tools.is_empty() && about_tools.iter().any(has) {
            Some("a setting for tools needs tools")
        } else if self
            .tools
            .iter()
            .any(|(_, schema)| !is_plain_object(schema))
        {
            Some("a tool's schema must be a plain object")
        } else if self
            .tools
            .iter()
            .any(|(_, schema)| has_bare_boolean(schema))
        {
            Some("a schema must be an object")
        } else if self.history.iter().any(is_unsigned) {
            Some("a call is missing a thought_signature")
        } else {
            self.fault_in_turns(wire)
        }
    }

    fn fault_in_turns(&self, wire: Wire) -> Option<&'static str> {
        let (mut open, mut seen, mut last) = (Vec::new(), HashSet::new(), None);
        for turn in &self.turns {
            match (last, turn) {
                (_, Turn::Result(id, _)) => match open.iter().position(|open| *open == id) {
                    Some(place) => drop(open.remove(place)),
                    None => return Some("a result has no call"),
                },
                _ if !open.is_empty() => return Some("a call has no result"),
                (_, Turn::Model(text, ids)) if text.trim().is_empty() && ids.is_empty() => {
                    return Some("an assistant message is empty");
                }
                (None | Some(&Turn::Model(..)), Turn::Model(..))
                | (Some(&Turn::User(_)), Turn::User(_)) => return Some("roles must alternate"),
                (Some(&Turn::Result(..)), Turn::User(_)) if wire != Wire::Messages => {
                    return Some("a user message cannot follow a tool's");
                }
                (_, Turn::Model(_, ids)) => {
                    // Gemini's calls need no id.
                    if wire != Wire::Gemini && !ids.iter().all(|id| seen.insert(id)) {
                        return Some("two calls have one id");
                    }
                    open.extend(ids);
                }
                (_, Turn::User(_)) => {}
            }
            last = Some(turn);
        }
        (!open.is_empty()).then_some("a call has no result")
    }

    pub fn results(&self) -> Vec<&str> {
        let results = self.turns.iter().filter_map(|turn| match turn {
            Turn::Result(_, text) => Some(text.as_str()),
            _ => None,
        });
        results.collect()
    }

    pub fn call_ids(&self) -> Vec<&str> {
        let ids = self.turns.iter().flat_map(|turn| match turn {
            Turn::Model(_, ids) => ids.as_slice(),
            _ => &[],
        });
        ids.map(String::as_str).collect()
    }

    pub fn has_signature(&self) -> bool {
        self.body.to_string().contains(SIGNATURE)
    }
}

fn is_plain_object(schema: &Value) -> bool {
    schema["type"]
        .as_str()
        .is_some_and(|kind| kind.eq_ignore_ascii_case("object"))
        && ["anyOf", "oneOf", "allOf", "$ref"]
            .iter()
            .all(|key| schema.get(key).is_none())
}

fn has_bare_boolean(schema: &Value) -> bool {
    let named = ["properties", "$defs"].map(|key| schema[key].as_object());
    let listed = ["anyOf", "oneOf", "prefixItems"].map(|key| list(&schema[key]));
    let mut inside = (named.into_iter().flatten().flat_map(|named| named.values()))
        .chain(listed.into_iter().flatten())
        .chain(schema.get("items"));
    schema.is_boolean() || inside.any(has_bare_boolean)
}
