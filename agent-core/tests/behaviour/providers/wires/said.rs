//! One reply, as each wire writes it.

use super::*;

/// What the server signs the model's reasoning with.
pub const SIGNATURE: &str = "c2lnbmVk";

#[derive(Clone, Default)]
pub struct Said {
    pub text: String,
    /// Each has an id, a tool and arguments.
    pub calls: Vec<(String, String, Value)>,
    pub reasons: bool,
    /// In the wire's own words. Without it the reply ends as usual.
    pub stop: Option<&'static str>,
}

impl Said {
    pub fn text(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::default()
        }
    }

    pub fn call(id: &str, tool: &str, arguments: Value) -> Self {
        Self::default().and_call(id, tool, arguments)
    }

    pub fn add(id: &str) -> Self {
        Self::call(id, "add", one_and_two())
    }

    pub fn and_call(mut self, id: &str, tool: &str, arguments: Value) -> Self {
        self.calls.push((id.to_owned(), tool.to_owned(), arguments));
        self
    }

    pub fn after_reasoning(self) -> Self {
        Self {
            reasons: true,
            ..self
        }
    }

    pub fn stop(self, reason: &'static str) -> Self {
        Self {
            stop: Some(reason),
            ..self
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }

    fn stop_or(&self, answered: &'static str, called: &'static str) -> &'static str {
        self.stop.unwrap_or(if self.calls.is_empty() {
            answered
        } else {
            called
        })
    }
}

impl Route {
    /// Each reply reads 100 tokens, 40 of them cached, and writes 20, 5 of them reasoning.
    pub fn reply(&self, said: &Said) -> Canned {
        if self.streaming {
            self.stream_of(&self.events(said))
        } else {
            Canned::json(200, self.forms(said).0)
        }
    }

    pub fn events(&self, said: &Said) -> Vec<Value> {
        self.forms(said).1
    }

    pub fn stream_of(&self, events: &[Value]) -> Canned {
        let named = events.iter().map(|event| {
            let name = event["type"]
                .as_str()
                .map(|name| format!("event: {name}\n"));
            name.unwrap_or_default() + &sse(std::slice::from_ref(event))
        });
        stream(named.collect::<String>())
    }

    /// The whole body, and the events of a stream.
    pub fn forms(&self, said: &Said) -> (Value, Vec<Value>) {
        match self.wire {
            Wire::Chat => chat(said),
            Wire::Responses => responses(said),
            Wire::Messages => messages(said),
            Wire::Gemini => gemini(said),
        }
    }
}

fn chat(said: &Said) -> (Value, Vec<Value>) {
    let usage = json!({
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens_details": {"reasoning_tokens": 5}
    });
    let mut message = json!({"role": "assistant", "content": said.text});
    let mut deltas = Vec::new();
    if said.reasons {
        message["reasoning_content"] = SIGNATURE.into();
        deltas.push(json!({"reasoning_content": SIGNATURE}));
    }
    deltas.extend(said.pieces().map(|piece| json!({"content": piece})));
    let calls = said
        .calls
        .iter()
        .enumerate()
        .map(|(index, (id, name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"index": index, "id": id, "type": "function", "function": function})
        });
    deltas.extend(calls.clone().map(|call| json!({"tool_calls": [call]})));
    if !said.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    let reason = said.stop_or("stop", "tool_calls");
    let chunk = |delta| json!({"model": "m", "choices": [{"index": 0, "delta": delta}]});
    let ending = [
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ];
    let choice = json!({"index": 0, "message": message, "finish_reason": reason});
    let whole = json!({"model": "m", "choices": [choice], "usage": usage});
    (whole, deltas.into_iter().map(chunk).chain(ending).collect())
}

fn responses(said: &Said) -> (Value, Vec<Value>) {
    let mut items = Vec::new();
    if said.reasons {
        items.push(json!({
            "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE
        }));
    }
    if !said.text.is_empty() || said.calls.is_empty() {
        let part = json!({"type": "output_text", "text": said.text});
        items.push(
            json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}),
        );
    }
    items.extend(said.calls.iter().map(|(id, name, arguments)| {
        json!({
            "type": "function_call",
            "id": format!("fc_{id}"),
            "call_id": id,
            "name": name,
            "arguments": arguments.to_string()
        })
    }));
    let mut events = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let edge = |name| json!({"type": name, "output_index": index, "item": item});
        let mut begun = edge("response.output_item.added");
        if item["type"] == "function_call" {
            begun["item"]["arguments"] = "".into();
        }
        events.push(begun);
        let delta = |name, delta| json!({"type": name, "output_index": index, "delta": delta});
        if let Some(arguments) = item["arguments"].as_str() {
            events.push(delta("response.function_call_arguments.delta", arguments));
        } else if item["type"] == "message" {
            events.extend(
                said.pieces()
                    .map(|piece| delta("response.output_text.delta", piece)),
            );
        }
        events.push(edge("response.output_item.done"));
    }
    let status = said.stop.map_or("completed", |_| "incomplete");
    let whole = json!({
        "id": "resp_1",
        "model": "m",
        "status": status,
        "incomplete_details": said.stop.map(|reason| json!({"reason": reason})),
        "output": items,
        "usage": {
            "input_tokens": 100,
            "output_tokens": 20,
            "total_tokens": 120,
            "input_tokens_details": {"cached_tokens": 40},
            "output_tokens_details": {"reasoning_tokens": 5}
        }
    });
    events.push(json!({"type": format!("response.{status}"), "response": whole}));
    (whole, events)
}

fn messages(said: &Said) -> (Value, Vec<Value>) {
    // Each block whole, as it begins in a stream, and its deltas.
    let mut blocks = Vec::new();
    if said.reasons {
        blocks.push((
            json!({"type": "thinking", "thinking": "hm", "signature": SIGNATURE}),
            json!({"type": "thinking", "thinking": ""}),
            vec![
                json!({"type": "thinking_delta", "thinking": "hm"}),
                json!({"type": "signature_delta", "signature": SIGNATURE}),
            ],
        ));
    }
    if !said.text.is_empty() {
        blocks.push((
            json!({"type": "text", "text": said.text}),
            json!({"type": "text", "text": ""}),
            said.pieces()
                .map(|piece| json!({"type": "text_delta", "text": piece}))
                .collect(),
        ));
    }
    blocks.extend(said.calls.iter().map(|(id, name, arguments)| {
        (
            json!({"type": "tool_use", "id": id, "name": name, "input": arguments}),
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
        )
    }));
    let read = json!({"input_tokens": 60, "cache_read_input_tokens": 40});
    let written = json!({"output_tokens": 20, "output_tokens_details": {"thinking_tokens": 5}});
    let reason = said.stop_or("end_turn", "tool_use");

    let begun = json!({"model": "m", "content": [], "usage": read});
    let mut events = vec![json!({"type": "message_start", "message": begun})];
    for (index, (_, block, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events
        .push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": written}));
    events.push(json!({"type": "message_stop"}));

    let usage = [read, written]
        .into_iter()
        .flat_map(|counts| counts.as_object().unwrap().clone());
    let whole = json!({
        "type": "message",
        "model": "m",
        "content": Value::from_iter(blocks.into_iter().map(|(whole, ..)| whole)),
        "stop_reason": reason,
        "usage": Value::from_iter(usage)
    });
    (whole, events)
}

fn gemini(said: &Said) -> (Value, Vec<Value>) {
    let texts = said.pieces().map(|piece| json!({"text": piece}));
    let calls = said.calls.iter().map(|(id, name, arguments)| {
        json!({"functionCall": {"id": id, "name": name, "args": arguments}})
    });
    let mut parts: Vec<Value> = texts.chain(calls).collect();
    if said.reasons {
        let first_call = parts
            .iter()
            .position(|part| part["functionCall"].is_object());
        let signed = first_call.unwrap_or(parts.len() - 1);
        parts[signed]["thoughtSignature"] = SIGNATURE.into();
    }
    let chunk = |parts: &[Value]| {
        let content = json!({"role": "model", "parts": parts});
        json!({"candidates": [{"content": content}], "modelVersion": "m"})
    };
    let last = |parts: &[Value]| {
        let mut last = chunk(parts);
        last["candidates"][0]["finishReason"] = said.stop_or("STOP", "STOP").into();
        last["usageMetadata"] = json!({
            "promptTokenCount": 100,
            "cachedContentTokenCount": 40,
            "candidatesTokenCount": 15,
            "thoughtsTokenCount": 5,
            "totalTokenCount": 120
        });
        last
    };
    let events = parts
        .chunks(1)
        .map(chunk)
        .chain([last(&[json!({"text": ""})])]);
    (last(&parts), events.collect())
}
