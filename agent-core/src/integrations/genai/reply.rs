//! Sending a request through genai, and reading its reply.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use futures_core::Stream;
use genai::adapter::AdapterKind;
use genai::chat::{
    ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, StopReason,
};
use genai::{Error, ServiceTarget};
use serde_json::{Value, json};

use super::failure::translate;
use super::overlooked::Overlooked;
use super::request::Prepared;
use super::{Destination, Genai};
use crate::integrations::provider::reply::{Draft, Stop, cut_stream, with_total, within};
use crate::integrations::provider::request::{Context, Family};
use crate::vocabulary::json;
use crate::vocabulary::sync::unpoisoned;
use crate::{ModelError, Request, ToolCall, Usage};

pub(super) struct Exchange<'a> {
    model: &'a Genai,
    to: &'a Destination,
    request: Request<'a>,
    draft: Draft,
    overlooked: Arc<Mutex<Overlooked>>,
}

/// What a whole reply and the end of a stream both give.
struct Ending {
    content: MessageContent,
    reasoning: Option<String>,
    reason: Option<StopReason>,
    usage: genai::chat::Usage,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(model: &'a Genai, to: &'a Destination, request: Request<'a>) -> Self {
        Self {
            model,
            to,
            request,
            draft: Draft::default(),
            overlooked: Arc::default(),
        }
    }

    pub(super) async fn read(
        mut self,
        target: ServiceTarget,
        Prepared {
            chat,
            mut options,
            context,
        }: Prepared,
    ) -> Result<Draft, ModelError> {
        options.capture_reasoning_content = Some(true);
        let ending = if self.model.streaming {
            self.read_stream(target, chat, options).await
        } else {
            self.read_whole(target, chat, options).await
        };
        let failure = ending.map(|ending| self.take(ending, context)).err();
        let secrets = &self.to.secrets;
        let overlooked = unpoisoned(self.overlooked.lock()).take_stop(secrets);
        match (overlooked, failure) {
            (Ok(Some(stop)), _) => self.draft.stop = Some(stop),
            (Ok(None), None) => {}
            (Err(error), _) | (_, Some(error)) => {
                return Err(self.draft.kept_in(error, self.request, secrets));
            }
        }
        Ok(self.draft)
    }

    async fn read_whole(
        &mut self,
        target: ServiceTarget,
        chat: ChatRequest,
        options: ChatOptions,
    ) -> Result<Ending, ModelError> {
        let options = options.with_capture_raw_body(true);
        let response = match self
            .model
            .client
            .exec_chat(target, chat, Some(&options))
            .await
        {
            Ok(response) => response,
            Err(error) => {
                if let Error::ChatResponseGeneration { response_body, .. } = &error {
                    let mut overlooked = unpoisoned(self.overlooked.lock());
                    overlooked.read(response_body);
                    overlooked.read_cut(response_body);
                }
                return Err(translate(&error, self.to));
            }
        };
        if let Some(body) = &response.captured_raw_body {
            unpoisoned(self.overlooked.lock()).read(body);
        }
        self.draft
            .set_model(Some(response.provider_model_iden.model_name.to_string()));
        Ok(Ending {
            content: response.content,
            reasoning: response.reasoning_content,
            reason: response.stop_reason,
            usage: response.usage,
        })
    }

    async fn read_stream(
        &mut self,
        target: ServiceTarget,
        chat: ChatRequest,
        options: ChatOptions,
    ) -> Result<Ending, ModelError> {
        let overlooked = self.overlooked.clone();
        let options = options
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_raw_frame_fn(move |_, frame| {
                let mut overlooked = unpoisoned(overlooked.lock());
                overlooked.is_done |= frame.data == "[DONE]";
                overlooked.read(&json::parse(frame.data).unwrap_or_default());
            });
        let started = self
            .model
            .client
            .exec_chat_stream(target, chat, Some(&options))
            .await;
        let mut stream = started.map_err(|error| translate(&error, self.to))?.stream;
        loop {
            let next = poll_fn(|cx| Pin::new(&mut stream).poll_next(cx));
            let event = within(self.model.idle_timeout, next)
                .await?
                .ok_or_else(cut_stream)?;
            match event.map_err(|error| translate(&error, self.to))? {
                ChatStreamEvent::Chunk(chunk) => {
                    self.draft.text += &chunk.content;
                    self.request.stream_text(&chunk.content).await;
                }
                ChatStreamEvent::ReasoningChunk(chunk) => {
                    self.draft.reasoning_bytes += chunk.content.len();
                    self.request.stream_reasoning(&chunk.content).await
                }
                ChatStreamEvent::End(end) => {
                    // For several providers, genai ends a stream that was cut as it ends any other.
                    let is_done = unpoisoned(self.overlooked.lock()).is_done;
                    if end.captured_stop_reason.is_none() && !is_done {
                        return Err(cut_stream());
                    }
                    return Ok(Ending {
                        content: without_gap_fillers(end.captured_content.unwrap_or_default()),
                        reasoning: end.captured_reasoning_content,
                        reason: end.captured_stop_reason,
                        usage: end.captured_usage.unwrap_or_default(),
                    });
                }
                ChatStreamEvent::Start | ChatStreamEvent::Heartbeat => {}
                _ => self.request.stream_text("").await,
            }
        }
    }

    fn take(&mut self, mut ending: Ending, context: Context) {
        self.draft.usage = self.usage(&ending.usage);
        let usage_in_choice = unpoisoned(self.overlooked.lock()).usage_in_choice;
        if let Some(usage) = usage_in_choice.filter(|_| self.draft.usage.total_tokens() == 0) {
            self.draft.usage = usage;
        }
        self.draft.reasoning_bytes = ending.reasoning.as_ref().map_or(0, String::len);
        self.draft.stop = ending.reason.map(|reason| Stop::from_reason(reason.raw()));
        // These two refuse a field for reasoning, though they give some.
        let takes_reasoning = !matches!(self.to.kind, AdapterKind::Groq | AdapterKind::Mistral);
        if let Some(reasoning) = ending.reasoning.filter(|_| takes_reasoning)
            && !ending.content.contains_reasoning_content()
            && !ending.content.contains_thought_signature()
        {
            ending
                .content
                .prepend(ContentPart::ReasoningContent(reasoning));
        }
        self.draft.text = ending.content.texts().concat();
        let mut parts = ending.content.into_parts();
        let mut needs_keeping = matches!(self.draft.stop, Some(Stop::Unfinished));
        for part in &mut parts {
            match part {
                ContentPart::Text(_) => {}
                ContentPart::ToolCall(call) => {
                    // genai passes on arguments that are not JSON as a string.
                    let arguments = match call.fn_arguments.take() {
                        Value::String(text) => text,
                        object => object.to_string(),
                    };
                    let read = ToolCall::new(&call.fn_name, arguments).with_id(&call.call_id);
                    self.draft.calls.push(read);
                    needs_keeping |= call.thought_signatures.is_some();
                }
                _ => needs_keeping = true,
            }
        }
        if needs_keeping {
            self.draft.provider_data = Some(json!({"context": context.digest(), "parts": parts}));
        }
    }

    fn usage(&self, given: &genai::chat::Usage) -> Usage {
        let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).unwrap_or(0);
        let mut usage = Usage::new(count(given.prompt_tokens), count(given.completion_tokens));
        if let Some(details) = &given.prompt_tokens_details {
            usage.cached_input_tokens = count(details.cached_tokens);
            usage.cache_write_tokens = count(details.cache_creation_tokens);
        }
        if let Some(details) = &given.completion_tokens_details {
            usage.reasoning_tokens = count(details.reasoning_tokens);
        }
        // Bedrock's input leaves the cache out, and its total does not.
        with_total(
            usage,
            count(given.total_tokens),
            self.to.family == Family::Gemini,
        )
    }
}

/// Where a stream's call indexes skip a number, genai fills the gap with a copy of the next call's
/// first piece. That copy must not run.
fn without_gap_fillers(content: MessageContent) -> MessageContent {
    let mut parts = content.into_parts();
    parts.reverse();
    parts.dedup_by(|earlier, later| match (earlier, later) {
        (ContentPart::ToolCall(earlier), ContentPart::ToolCall(later)) => {
            !later.call_id.is_empty()
                && earlier.call_id == later.call_id
                && earlier.fn_name == later.fn_name
                && (earlier.fn_arguments.is_string() || earlier.fn_arguments == later.fn_arguments)
        }
        _ => false,
    });
    parts.reverse();
    MessageContent::from_parts(parts)
}
