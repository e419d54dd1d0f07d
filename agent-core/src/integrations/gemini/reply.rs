//! Reading a reply. Each event of a stream is a whole reply with only the new parts.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::integrations::provider::reply::{
    Allowance, Count, Draft, Stop, Unreadable, arguments_text, check_count, for_each, is_error,
    latest, with_total,
};
use crate::integrations::provider::request::object;
use crate::integrations::provider::wire::Reader;
use crate::{ToolCall, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    error: Option<IgnoredAny>,
    model_version: Option<String>,
    #[serde(borrow)]
    candidates: Option<&'a RawValue>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Counts>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Choice<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Said<'a>>,
    finish_reason: Option<String>,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    parts: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    #[serde(borrow)]
    function_call: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Count,
    tool_use_prompt_token_count: Count,
    candidates_token_count: Count,
    thoughts_token_count: Count,
    cached_content_token_count: Count,
    total_token_count: Count,
}

#[derive(Default)]
pub(crate) struct Candidate {
    draft: Draft,
    /// What goes back to the server. A call here lacks what the history has of it.
    parts: Vec<Value>,
    counts: [u64; 6],
    allowance: Allowance,
    was_given: bool,
    is_paused: bool,
    /// Resumes the reply from where it now ends.
    continuation_token: Option<String>,
}

impl Candidate {
    fn read(&mut self, chunk: Chunk<'_>) -> Result<(), Unreadable> {
        self.draft.set_model(chunk.model_version);
        if let Some(counts) = chunk.usage_metadata {
            self.count(&counts);
        }
        if chunk.error.is_some() {
            return Err(Unreadable::Error);
        }
        if let Some(reason) = chunk
            .prompt_feedback
            .and_then(|feedback| feedback.block_reason)
        {
            self.draft.stop = Some(Stop::refused(&reason));
        }
        let mut first = None;
        for_each(chunk.candidates, |choice: Choice| {
            if choice.index.unwrap_or(0) == 0 {
                first.get_or_insert(choice);
            }
            Ok(())
        })?;
        let Some(choice) = first else { return Ok(()) };
        self.was_given = true;
        let is_given = |reason: &String| !matches!(&**reason, "" | "FINISH_REASON_UNSPECIFIED");
        if let Some(reason) = choice.finish_reason.filter(is_given) {
            self.is_paused = reason == "CONTINUATION";
            self.draft.stop = Some(Stop::from_reason(&reason));
        }
        let written = self.written();
        for_each(choice.content.and_then(|said| said.parts), |part| {
            self.add(part)
        })?;
        // A stream has tokens along the way, and an older one would repeat what came after it.
        if choice.continuation_token.is_some() || self.written() != written {
            self.continuation_token = choice.continuation_token;
        }
        Ok(())
    }

    fn written(&self) -> (usize, usize) {
        (self.draft.text.len(), self.draft.calls.len())
    }

    fn add(&mut self, raw: &RawValue) -> Result<(), Unreadable> {
        let part: Part = serde_json::from_str(raw.get())?;
        let (is_thought, signature) = (part.thought == Some(true), part.thought_signature);
        let mut kept = if let Some(function) = part.function_call {
            let id = function.id.filter(|id| !id.is_empty());
            let fields = Value::from_iter(id.as_deref().map(|id| ("id", id)));
            let call = ToolCall::new(
                function.name.unwrap_or_default(),
                arguments_text(function.args),
            );
            self.draft.calls.push(call.with_id(id.unwrap_or_default()));
            object([("functionCall", fields)])
        } else if let Some(text) = part.text {
            if is_thought {
                self.draft.reasoning += &text;
            } else {
                self.draft.text += &text;
            }
            if signature.is_none() && self.joins_last(&text, is_thought) {
                return Ok(());
            }
            let mut kept = object([("text", text.into())]);
            if is_thought {
                kept["thought"] = true.into();
            }
            kept
        } else if signature.is_some() && raw.get().starts_with('{') {
            self.allowance.parse(raw.get())?
        } else {
            return Ok(());
        };
        if let Some(signature) = signature {
            kept["thoughtSignature"] = signature.into();
        }
        self.parts.push(kept);
        check_count(self.parts.len())
    }

    /// A stream cuts text into many parts. A signature covers its own, so that one stays apart.
    fn joins_last(&mut self, more: &str, is_thought: bool) -> bool {
        if let Some(last) = self.parts.last_mut()
            && last.get("thoughtSignature").is_none()
            && last.get("thought").is_some() == is_thought
            && let Some(Value::String(text)) = last.get_mut("text")
        {
            *text += more;
            return true;
        }
        more.is_empty()
    }

    fn count(&mut self, counts: &Counts) {
        let given = [
            counts.prompt_token_count,
            counts.tool_use_prompt_token_count,
            counts.candidates_token_count,
            counts.thoughts_token_count,
            counts.cached_content_token_count,
            counts.total_token_count,
        ];
        let [prompt, for_tools, written, thoughts, cached, total] = latest(&mut self.counts, given);
        let usage = Usage {
            cached_input_tokens: cached,
            reasoning_tokens: thoughts,
            ..Usage::new(
                prompt.saturating_add(for_tools),
                written.saturating_add(thoughts),
            )
        };
        self.draft.usage = with_total(usage, total, true);
    }
}

impl Reader for Candidate {
    fn whole(&mut self, body: &str) -> Result<(), Unreadable> {
        // Errors come in a list, and so does a stream if a proxy has dropped `alt=sse`.
        if body.trim_start().starts_with('[') {
            for_each(Some(serde_json::from_str(body)?), |chunk| self.read(chunk))?;
        } else {
            self.event(body)?;
        }
        if !self.was_given && self.draft.stop.is_none() {
            return Err(Unreadable::Malformed("it has no candidates".to_owned()));
        }
        Ok(())
    }

    fn event(&mut self, data: &str) -> Result<(), Unreadable> {
        // Only gateways send this, and it gives no reason.
        if data == "[DONE]" {
            return Ok(());
        }
        if data.starts_with('[') && is_error(data) {
            return Err(Unreadable::Error);
        }
        self.read(serde_json::from_str(data)?)
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    fn resume(&mut self) -> Option<(&'static str, Value)> {
        let token = self.continuation_token.take();
        let token = token.filter(|token| self.is_paused && !token.is_empty())?;
        (self.counts, self.was_given, self.is_paused) = ([0; 6], false, false);
        Some(("continuationToken", token.into()))
    }

    fn finish(mut self) -> Draft {
        let is_plain = |part: &Value| {
            part.as_object()
                .is_some_and(|keys| keys.keys().eq(["text"]))
        };
        if !self.parts.iter().all(is_plain) {
            self.draft.provider_data = Some(object([("parts", self.parts.into())]));
        }
        self.draft
    }
}
