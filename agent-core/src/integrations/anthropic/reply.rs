//! Reading a reply: a list of blocks, given whole or grown by a stream's events.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::integrations::provider::reply::{
    Allowance, Count, Draft, Stop, Unreadable, arguments_text, check_count, for_each, latest,
    with_total,
};
use crate::integrations::provider::request::{Context, object};
use crate::integrations::provider::wire::Reader;
use crate::{ToolCall, Usage};

#[derive(Deserialize)]
struct Whole<'a> {
    error: Option<IgnoredAny>,
    model: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    message: Option<Whole<'a>>,
    index: Option<u64>,
    content_block: Option<&'a RawValue>,
    delta: Option<Delta<'a>>,
    usage: Option<Counts>,
    /// The block that ends here was given up, and is no part of the reply.
    incomplete: Option<bool>,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    #[serde(borrow)]
    citation: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    encrypted_content: Option<&'a RawValue>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Count,
    cache_creation_input_tokens: Count,
    cache_read_input_tokens: Count,
    output_tokens: Count,
    output_tokens_details: Option<OutputCounts>,
    /// From gateways only.
    total_tokens: Count,
}

#[derive(Deserialize)]
struct OutputCounts {
    thinking_tokens: Count,
}

/// A block as it goes back. Those of the server's own tools do too, so any kind is kept.
struct Block {
    /// An object, or null once the block is given up.
    fields: Value,
    /// A call's arguments, which stay text.
    input: String,
    streamed_input: String,
}

pub(crate) struct Blocks {
    context: Context,
    draft: Draft,
    blocks: Vec<Block>,
    /// The block that each of the stream's indexes stands for.
    places: HashMap<Option<u64>, usize>,
    counts: [u64; 6],
    allowance: Allowance,
}

impl Blocks {
    pub(super) fn after(context: Context) -> Self {
        Self {
            context,
            draft: Draft::default(),
            blocks: Vec::new(),
            places: HashMap::new(),
            counts: [0; 6],
            allowance: Allowance::default(),
        }
    }

    fn begin(&mut self, message: Whole<'_>) -> Result<(), Unreadable> {
        self.draft.set_model(message.model);
        self.count(message.usage);
        for_each(message.content, |block| self.push(block))
    }

    fn push(&mut self, raw: &RawValue) -> Result<(), Unreadable> {
        let head: Head = serde_json::from_str(raw.get())?;
        let (fields, input) = match head.kind.as_deref() {
            Some("tool_use") => {
                let fields = json!({"type": "tool_use", "id": head.id, "name": head.name});
                (fields, arguments_text(head.input))
            }
            Some(_) if raw.get().starts_with('{') => {
                (self.allowance.parse(raw.get())?, String::new())
            }
            _ => (Value::Null, String::new()),
        };
        self.draft.text.extend(text_of(&fields));
        self.draft.reasoning.extend(fields["thinking"].as_str());
        self.blocks.push(Block {
            fields,
            input,
            streamed_input: String::new(),
        });
        check_count(self.blocks.len())
    }

    fn grow(&mut self, index: Option<u64>, delta: Delta<'_>) -> Result<(), Unreadable> {
        let Some(place) = self.places.get(&index) else {
            return Err(Unreadable::Malformed(
                "it adds to a block that never began".to_owned(),
            ));
        };
        let block = &mut self.blocks[*place];
        if block.fields.is_null() {
            return Ok(());
        }
        if block.fields["type"] == "text" {
            self.draft.text.extend(delta.text.as_deref());
        }
        self.draft.reasoning.extend(delta.thinking.as_deref());
        block.streamed_input.extend(delta.partial_json);
        let texts = [
            ("text", delta.text),
            ("thinking", delta.thinking),
            ("signature", delta.signature),
        ];
        for (field, more) in texts {
            let Some(more) = more else { continue };
            match &mut block.fields[field] {
                Value::String(text) => *text += &more,
                absent => *absent = more.into(),
            }
        }
        let wholes = [
            ("content", delta.content),
            ("encrypted_content", delta.encrypted_content),
        ];
        for (field, value) in wholes {
            if let Some(value) = value {
                block.fields[field] = self.allowance.parse(value.get())?;
            }
        }
        if let Some(citation) = delta.citation {
            let citation = self.allowance.parse(citation.get())?;
            match &mut block.fields["citations"] {
                Value::Array(citations) => citations.push(citation),
                absent => *absent = vec![citation].into(),
            }
        }
        Ok(())
    }

    fn give_up(&mut self, index: Option<u64>) {
        if let Some(place) = self.places.get(&index) {
            self.blocks[*place].fields = Value::Null;
        }
    }

    fn count(&mut self, counts: Option<Counts>) {
        let Some(counts) = counts else { return };
        let given = [
            counts.input_tokens,
            counts.cache_creation_input_tokens,
            counts.cache_read_input_tokens,
            counts.output_tokens,
            counts
                .output_tokens_details
                .and_then(|details| details.thinking_tokens),
            counts.total_tokens,
        ];
        let [input, written, cached, output, thinking, total] = latest(&mut self.counts, given);
        let usage = Usage {
            cached_input_tokens: cached,
            cache_write_tokens: written,
            reasoning_tokens: thinking,
            ..Usage::new(input.saturating_add(written).saturating_add(cached), output)
        };
        self.draft.usage = with_total(usage, total, false);
    }

    fn stop(&mut self, reason: Option<String>) {
        if let Some(reason) = reason.filter(|_| !self.draft.has_failed()) {
            self.draft.stop = Some(Stop::from_reason(&reason));
        }
    }
}

fn text_of(block: &Value) -> Option<&str> {
    block["text"].as_str().filter(|_| block["type"] == "text")
}

impl Reader for Blocks {
    fn whole(&mut self, body: &str) -> Result<(), Unreadable> {
        let mut message: Whole = serde_json::from_str(body)?;
        if message.error.is_some() {
            return Err(Unreadable::Error);
        }
        if message.content.is_none() && message.stop_reason.is_none() {
            return Err(Unreadable::Malformed("it has no content".to_owned()));
        }
        self.stop(message.stop_reason.take());
        self.begin(message)
    }

    fn event(&mut self, data: &str) -> Result<(), Unreadable> {
        let event: StreamEvent = serde_json::from_str(data)?;
        match event.kind.as_deref().unwrap_or_default() {
            _ if event.error.is_some() => return Err(Unreadable::Error),
            "message_start" => {
                if let Some(message) = event.message {
                    self.begin(message)?;
                }
            }
            "content_block_start" => {
                if let Some(block) = event.content_block {
                    self.push(block)?;
                    self.places.insert(event.index, self.blocks.len() - 1);
                }
            }
            "content_block_delta" => {
                if let Some(delta) = event.delta {
                    self.grow(event.index, delta)?;
                }
            }
            "content_block_stop" if event.incomplete == Some(true) => self.give_up(event.index),
            "message_delta" => {
                self.stop(event.delta.and_then(|delta| delta.stop_reason));
                self.count(event.usage);
            }
            "message_stop" => self.draft.closed = true,
            _ => {}
        }
        Ok(())
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    fn finish(mut self) -> Draft {
        let is_paused = matches!(self.draft.stop, Some(Stop::Unfinished));
        let mut kept = Vec::new();
        for Block {
            mut fields,
            mut input,
            streamed_input,
        } in self.blocks
        {
            if !streamed_input.is_empty() {
                input = streamed_input;
            }
            if fields["type"] == "tool_use" && !is_paused {
                let [id, name] = ["id", "name"].map(|key| fields[key].as_str().unwrap_or_default());
                self.draft
                    .calls
                    .push(ToolCall::new(name, input).with_id(id));
                // The history has the rest of it.
                fields = json!({"type": "tool_use"});
            } else if fields.is_null() {
                continue;
            } else if !input.is_empty() {
                fields["input"] = self.allowance.parse(&input).unwrap_or_else(|_| json!({}));
            } else if fields["type"] == "thinking" && fields["signature"].is_null() {
                fields["signature"] = "".into();
            }
            kept.push(fields);
        }
        if !self.draft.has_failed() {
            self.draft.text = kept.iter().filter_map(text_of).collect();
        }
        let is_plain = |block: &Value| block["type"] == "text" || block["type"] == "tool_use";
        if is_paused || !kept.iter().all(is_plain) {
            let data = [
                ("context", self.context.digest().into()),
                ("blocks", kept.into()),
            ];
            self.draft.provider_data = Some(object(data));
        }
        self.draft
    }
}
