//! Reading a reply: a list of items. A stream's deltas are only shown, since servers number them
//! in different ways.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::integrations::openai::shared::Counts;
use crate::integrations::provider::reply::{
    Allowance, Draft, Stop, Unreadable, arguments_text, check_count, cut_stream, for_each,
};
use crate::integrations::provider::request::object;
use crate::integrations::provider::wire::Reader;
use crate::integrations::provider::wire::settings::Settings;
use crate::{Dialect, ModelErrorKind, ToolCall};

#[derive(Deserialize)]
struct Response<'a> {
    object: Option<String>,
    error: Option<IgnoredAny>,
    model: Option<String>,
    status: Option<String>,
    incomplete_details: Option<Incomplete>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

/// Events and items that we do not know may use any name for any shape, so the type is read first.
#[derive(Deserialize)]
struct Typed {
    #[serde(rename = "type")]
    kind: Option<String>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    delta: Option<String>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    response: Option<Response<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    id: Option<String>,
    status: Option<String>,
    phase: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<&'a RawValue>,
    encrypted_content: Option<String>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: Option<String>,
    text: Option<String>,
    refusal: Option<String>,
}

/// The whole items of a reply.
#[derive(Default)]
struct Items {
    answer: Option<String>,
    commentary: String,
    refusal: String,
    calls: Vec<ToolCall>,
    /// What goes back to the server. A call here lacks what the history has of it.
    kept: Vec<Value>,
    allowance: Allowance,
    /// The server knows an item by its id, and then wants the reasoning that came before it.
    lost_reasoning: bool,
    has_cut_item: bool,
}

impl Items {
    fn add(&mut self, raw: &RawValue) -> Result<(), Unreadable> {
        let read = || serde_json::from_str::<Item>(raw.get());
        match serde_json::from_str::<Typed>(raw.get())?.kind.as_deref() {
            Some("message") => self.add_message(&read()?)?,
            Some("function_call") => {
                let item = read()?;
                let name = item.name.as_deref().unwrap_or_default();
                let call = ToolCall::new(name, arguments_text(item.arguments));
                self.calls
                    .push(call.with_id(item.call_id.as_deref().unwrap_or_default()));
                self.keep(json!({"type": "function_call"}), &item);
            }
            // Nothing is stored, so reasoning without its content would be a 404.
            Some("reasoning") if read()?.encrypted_content.is_none_or(|text| text.is_empty()) => {
                self.lost_reasoning = true;
            }
            Some("reasoning" | "compaction") => self.kept.push(self.allowance.parse(raw.get())?),
            _ => self.drop_last_reasoning(),
        }
        check_count(self.kept.len())
    }

    fn add_message(&mut self, item: &Item<'_>) -> Result<(), Unreadable> {
        let mut text = String::new();
        match item.content.map(RawValue::get) {
            Some(plain) if plain.starts_with('"') => text = serde_json::from_str(plain)?,
            _ => for_each(item.content, |part: Part| {
                if matches!(part.kind.as_deref(), None | Some("output_text" | "text")) {
                    text.extend(part.text);
                }
                self.refusal.extend(part.refusal);
                Ok(())
            })?,
        }
        if item.is_commentary() {
            self.commentary += &text;
        } else {
            *self.answer.get_or_insert_default() += &text;
        }
        if text.trim().is_empty() {
            self.drop_last_reasoning();
            return Ok(());
        }
        let mut message = json!({"type": "message", "role": "assistant"});
        let mut part = json!({"type": "output_text", "annotations": []});
        part["text"] = text.into();
        message["content"] = vec![part].into();
        self.keep(message, item);
        Ok(())
    }

    fn keep(&mut self, mut kept: Value, item: &Item<'_>) {
        self.has_cut_item |= item.status.as_deref() == Some("incomplete");
        let id = item.id.as_ref().filter(|_| !self.lost_reasoning);
        let fields = [
            ("id", id),
            ("status", item.status.as_ref()),
            ("phase", item.phase.as_ref()),
        ];
        for (field, value) in fields {
            if let Some(value) = value {
                kept[field] = value.as_str().into();
            }
        }
        self.kept.push(kept);
    }

    /// Reasoning never goes back without the item that followed it.
    fn drop_last_reasoning(&mut self) {
        while self
            .kept
            .pop_if(|last| last["type"] == "reasoning")
            .is_some()
        {
            self.lost_reasoning = true;
        }
    }

    fn is_empty(&self) -> bool {
        self.answer.is_none() && self.kept.is_empty()
    }
}

impl Item<'_> {
    fn is_commentary(&self) -> bool {
        self.phase.as_deref() == Some("commentary")
    }
}

pub(crate) struct Output {
    draft: Draft,
    items: Items,
    /// The stream is in a message that is not the answer.
    in_commentary: bool,
    /// llama.cpp and Ollama call a reply `completed` when this has cut it.
    silent_cap: Option<u64>,
}

impl Output {
    pub(super) fn new(settings: &Settings) -> Self {
        let cap = match settings.extra_body.get("max_output_tokens") {
            Some(cap) => cap.as_u64(),
            None => settings.max_tokens.map(u64::from),
        };
        Self {
            draft: Draft::default(),
            items: Items::default(),
            in_commentary: false,
            silent_cap: cap.filter(|_| settings.dialect() != Dialect::Official),
        }
    }

    /// `status` stands in for one that the response leaves out.
    fn conclude(&mut self, response: Response<'_>, status: &str) -> Result<(), Unreadable> {
        self.draft.set_model(response.model);
        if let Some(counts) = response.usage {
            self.draft.usage = counts.usage(&mut [0; 6], false);
        }
        let status = response.status.as_deref().unwrap_or(status);
        if response.error.is_some()
            || status == "failed"
            || response.object.as_deref() == Some("error")
        {
            return Err(Unreadable::Error);
        }
        let mut items = Items::default();
        for_each(response.output, |item| items.add(item))?;
        // ChatGPT's server leaves the output empty, having streamed each item.
        if !items.is_empty() {
            self.items = items;
        }
        let reason = response
            .incomplete_details
            .and_then(|details| details.reason);
        self.draft.stop = Some(match Stop::from_status(status, reason.as_deref()) {
            Stop::Finished => self.stop_by_items(),
            failure => failure,
        });
        match self.items.answer.take() {
            Some(answer) => self.draft.text = answer,
            None if self.items.is_empty() => {}
            None => self.draft.text = std::mem::take(&mut self.items.commentary),
        }
        self.draft.closed = true;
        Ok(())
    }

    fn stop_by_items(&mut self) -> Stop {
        let (items, usage) = (&mut self.items, self.draft.usage);
        // xAI does not count reasoning against the cap.
        let written = usage.output_tokens.saturating_sub(usage.reasoning_tokens);
        let is_capped = |cap| usage.output_tokens == cap || written >= cap;
        if !items.refusal.is_empty() {
            Stop::Failed(ModelErrorKind::Refused, std::mem::take(&mut items.refusal))
        } else if items.has_cut_item || self.silent_cap.is_some_and(is_capped) {
            Stop::from_reason("max_output_tokens")
        } else if items.answer.is_none() && items.calls.is_empty() && !items.commentary.is_empty() {
            Stop::Unfinished
        } else {
            Stop::Finished
        }
    }
}

impl Reader for Output {
    fn whole(&mut self, body: &str) -> Result<(), Unreadable> {
        let response: Response = serde_json::from_str(body)?;
        let has_output = response.output.is_some() || response.status.is_some();
        self.conclude(response, "completed")?;
        if !has_output {
            return Err(Unreadable::Malformed("it has no output".to_owned()));
        }
        Ok(())
    }

    fn event(&mut self, data: &str) -> Result<(), Unreadable> {
        if data == "[DONE]" {
            let cut = cut_stream();
            self.draft.stop = Some(Stop::Failed(cut.kind(), cut.message().to_owned()));
            self.draft.closed = true;
            return Ok(());
        }
        let Typed { kind, error } = serde_json::from_str(data)?;
        let kind = kind.unwrap_or_default();
        let event = || serde_json::from_str::<StreamEvent>(data);
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            kind if kind == "error" || error.is_some() => return Err(Unreadable::Error),
            "output_text.delta" | "refusal.delta" if !self.in_commentary => {
                self.draft.text.extend(event()?.delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.draft
                    .reasoning
                    .extend(event().ok().and_then(|event| event.delta));
            }
            "output_item.added" => {
                let item = event()?.item.map_or("", RawValue::get);
                let item = serde_json::from_str::<Item>(item);
                self.in_commentary = item.is_ok_and(|item| item.is_commentary());
            }
            "output_item.done" => {
                self.in_commentary = false;
                if let Some(item) = event()?.item {
                    self.items.add(item)?;
                }
            }
            status @ ("completed" | "incomplete" | "failed") => {
                let missing = || Unreadable::Malformed("it ends with no response".to_owned());
                self.conclude(event()?.response.ok_or_else(missing)?, status)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    fn finish(mut self) -> Draft {
        self.items.drop_last_reasoning();
        if !self.items.kept.is_empty() {
            self.draft.provider_data = Some(object([("items", self.items.kept.into())]));
        }
        self.draft.calls = self.items.calls;
        self.draft
    }
}
