//! Reading a reply. A whole one has the shape of a stream's chunk, so one reader serves both.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::integrations::openai::shared::Counts;
use crate::integrations::provider::reply::{
    Allowance, Draft, Stop, Unreadable, arguments_text, check_count, for_each, is_error,
};
use crate::integrations::provider::request::Family;
use crate::integrations::provider::wire::Reader;
use crate::{ModelErrorKind, ToolCall};

#[derive(Deserialize)]
struct Chunk<'a> {
    /// vLLM's errors are marked only by this.
    object: Option<String>,
    error: Option<IgnoredAny>,
    model: Option<String>,
    #[serde(borrow)]
    choices: Option<&'a RawValue>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    error: Option<IgnoredAny>,
    index: Option<u64>,
    #[serde(borrow)]
    message: Option<Said<'a>>,
    delta: Option<Said<'a>>,
    finish_reason: Option<String>,
    /// Moonshot gives a stream's usage here.
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Said<'a> {
    /// Text, or a list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    tool_calls: Option<&'a RawValue>,
    reasoning_content: Option<String>,
    /// Ollama's, Groq's and OpenRouter's name. None of them wants it back.
    reasoning: Option<&'a RawValue>,
    reasoning_details: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    text: Option<String>,
    refusal: Option<String>,
    /// Mistral's reasoning: more parts.
    #[serde(borrow)]
    thinking: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct CallPart<'a> {
    index: Option<i64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
    extra_content: Value,
}

/// A piece of one of OpenRouter's reasoning blocks.
#[derive(Deserialize)]
struct Detail {
    #[serde(rename = "type")]
    kind: Option<String>,
    index: Option<i64>,
    text: Option<String>,
    summary: Option<String>,
    signature: Option<String>,
    id: Option<String>,
    format: Option<String>,
}

#[derive(Default)]
pub(crate) struct Completion {
    is_gemini: bool,
    draft: Draft,
    counts: [u64; 6],
    allowance: Allowance,
    refusal: String,
    calls: Vec<Call>,
    /// The call that each of the stream's indexes now stands for.
    open: HashMap<Option<i64>, usize>,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
}

impl Completion {
    pub(super) fn new(family: Family) -> Self {
        Self {
            is_gemini: family == Family::Gemini,
            ..Self::default()
        }
    }

    /// Returns whether the text had a message in it.
    fn read(&mut self, text: &str, whole: bool) -> Result<bool, Unreadable> {
        if text.trim_start().starts_with('[') && is_error(text) {
            return Err(Unreadable::Error);
        }
        let chunk: Chunk = serde_json::from_str(text)?;
        self.draft.set_model(chunk.model);
        let has_usage = chunk.usage.is_some();
        self.count(chunk.usage);
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            return Err(Unreadable::Error);
        }
        let mut first = None;
        for_each(chunk.choices, |choice: Choice| {
            if whole || choice.index.unwrap_or(0) == 0 {
                first.get_or_insert(choice);
            }
            Ok(())
        })?;
        let Some(choice) = first else {
            return Ok(false);
        };
        self.count(choice.usage.filter(|_| !has_usage));
        if choice.error.is_some() {
            return Err(Unreadable::Error);
        }
        let reason = choice.finish_reason.filter(|reason| !reason.is_empty());
        if let Some(reason) = reason.filter(|_| !self.draft.has_failed()) {
            self.draft.stop = Some(Stop::from_reason(&reason));
        }
        match if whole { choice.message } else { choice.delta } {
            Some(said) => self.add(said, whole).map(|()| true),
            None => Ok(!matches!(
                self.draft.stop,
                None | Some(Stop::Finished | Stop::MaybeAtSequence)
            )),
        }
    }

    fn count(&mut self, counts: Option<Counts>) {
        if let Some(counts) = counts {
            self.draft.usage = counts.usage(&mut self.counts, self.is_gemini);
        }
    }

    fn add(&mut self, said: Said<'_>, whole: bool) -> Result<(), Unreadable> {
        match said.content.map(RawValue::get) {
            Some(text) if text.starts_with('"') => {
                self.draft.text += &serde_json::from_str::<String>(text)?;
            }
            _ => for_each(said.content, |part: Part| {
                if matches!(part.kind.as_deref(), None | Some("text" | "output_text")) {
                    self.draft.text.extend(part.text);
                }
                self.refusal.extend(part.refusal);
                // It is only shown, so a shape that we do not know is no failure.
                let _ = for_each(part.thinking, |thought: Part| {
                    self.draft.reasoning.extend(thought.text);
                    Ok(())
                });
                Ok(())
            })?,
        }
        self.refusal.extend(said.refusal);
        // vLLM sends both names.
        let shown = said
            .reasoning_content
            .clone()
            .filter(|text| !text.is_empty());
        self.draft
            .reasoning
            .extend(shown.or_else(|| serde_json::from_str(said.reasoning?.get()).ok()));
        if let Some(reasoning) = said.reasoning_content {
            *self.reasoning_content.get_or_insert_default() += &reasoning;
        }
        for_each(said.reasoning_details, |detail| {
            self.add_reasoning_detail(detail)
        })?;
        for_each(said.tool_calls, |part| self.add_to_call(part, whole))
    }

    /// OpenRouter streams one block as many pieces, and its signature covers their whole text.
    fn add_reasoning_detail(&mut self, detail: &RawValue) -> Result<(), Unreadable> {
        if let Ok(piece) = serde_json::from_str::<Detail>(detail.get())
            && let Some(last) = self.reasoning_details.last_mut()
            && piece.kind.as_deref() != Some("reasoning.encrypted")
            && piece.kind.as_deref() == last["type"].as_str()
            && piece.index.is_some_and(|index| last["index"] == index)
        {
            let fields = [
                ("text", piece.text),
                ("summary", piece.summary),
                ("signature", piece.signature),
                ("id", piece.id),
                ("format", piece.format),
            ];
            for (field, more) in fields {
                let Some(more) = more.filter(|more| !more.is_empty()) else {
                    continue;
                };
                match &mut last[field] {
                    Value::String(text) if field == "text" || field == "summary" => *text += &more,
                    value => *value = more.into(),
                }
            }
            return Ok(());
        }
        self.reasoning_details
            .push(self.allowance.parse(detail.get())?);
        check_count(self.reasoning_details.len())
    }

    /// A new call starts at an unseen index or at a different id. A part with no index goes on with
    /// the last call.
    fn add_to_call(&mut self, part: CallPart<'_>, whole: bool) -> Result<(), Unreadable> {
        let (id, function) = (
            part.id.unwrap_or_default(),
            part.function.unwrap_or_default(),
        );
        let open = if part.index.is_some() {
            self.open.get(&part.index).copied()
        } else {
            self.calls.len().checked_sub(1)
        };
        let same_id = |place: &usize| {
            id.is_empty() || self.calls[*place].id.is_empty() || self.calls[*place].id == id
        };
        let place = open.filter(same_id).filter(|_| !whole).unwrap_or_else(|| {
            self.calls.push(Call::default());
            self.calls.len() - 1
        });
        self.open.insert(part.index, place);
        let call = &mut self.calls[place];
        if call.id.is_empty() {
            call.id = id;
        }
        // Some servers repeat the name in every chunk.
        call.name
            .extend(function.name.filter(|name| *name != call.name));
        match function.arguments.map(RawValue::get) {
            Some(object) if object.starts_with('{') && object != "{}" => {
                call.arguments = object.to_owned();
            }
            _ => call.arguments += &arguments_text(function.arguments),
        }
        if let Some(extra) = part.extra_content {
            call.extra_content = self.allowance.parse(extra.get())?;
        }
        check_count(self.calls.len())
    }
}

impl Reader for Completion {
    fn whole(&mut self, body: &str) -> Result<(), Unreadable> {
        if !self.read(body, true)? {
            return Err(Unreadable::Malformed("it has no choices".to_owned()));
        }
        Ok(())
    }

    fn event(&mut self, data: &str) -> Result<(), Unreadable> {
        self.draft.closed = data == "[DONE]";
        if self.draft.closed {
            Ok(())
        } else {
            self.read(data, false).map(drop)
        }
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    fn finish(mut self) -> Draft {
        if !self.refusal.is_empty() {
            self.draft.stop = Some(Stop::Failed(ModelErrorKind::Refused, self.refusal));
        }
        let mut kept = Map::new();
        if let Some(reasoning) = self.reasoning_content {
            kept.insert("reasoning_content".to_owned(), reasoning.into());
        }
        if !self.reasoning_details.is_empty() {
            kept.insert(
                "reasoning_details".to_owned(),
                self.reasoning_details.into(),
            );
        }
        if self.calls.iter().any(|call| !call.extra_content.is_null()) {
            let extras = self.calls.iter_mut().map(|call| call.extra_content.take());
            kept.insert("extra_content".to_owned(), extras.collect());
        }
        // Data of any kind marks a paused reply as this model's to continue.
        if !kept.is_empty() || matches!(self.draft.stop, Some(Stop::Unfinished)) {
            self.draft.provider_data = Some(kept.into());
        }
        let call = |call: Call| ToolCall::new(call.name, call.arguments).with_id(call.id);
        self.draft.calls = self.calls.into_iter().map(call).collect();
        self.draft
    }
}
