//! Runs, model calls and tool executions as `tracing` spans, in OpenTelemetry's GenAI conventions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tracing::field::{Empty, display};
use tracing::level_filters::LevelFilter;
use tracing::span::Entered;
use tracing::{Span, info_span};

use super::state::RunState;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::AgentError;
use crate::vocabulary::event::Outcome;
use crate::vocabulary::message::{Message, ToolCall};
use crate::vocabulary::model::{AnyModel, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::vocabulary::run_info::{Context, RunIds};
use crate::vocabulary::usage::Usage;

/// A value in a run's context that lets its spans hold content. A target or level would not do as
/// the switch, since a subscriber with no filter enables them all.
pub(crate) struct WithContent;

/// Whether any `tracing` subscriber is enabled.
fn is_traced() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// The span in which a run was made.
#[derive(Default)]
pub(crate) struct MadeIn(Option<Box<Span>>);

impl MadeIn {
    pub(crate) fn here() -> Self {
        if !is_traced() {
            return Self(None);
        }
        Self(
            Some(Span::current())
                .filter(|span| !span.is_disabled())
                .map(Box::new),
        )
    }
}

/// A span, if a subscriber wants it. Otherwise it is `None`, which adds only one pointer to the
/// future that holds it.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<Arc<Open>>);

struct Open {
    span: Span,
    with_content: bool,
    ended: AtomicBool,
}

/// A span with the fields that all three kinds have. `tracing` can record only those that are
/// declared at the start.
macro_rules! operation {
    ($operation:literal, $subject:expr, $kind:literal, $ids:expr, $($fields:tt)*) => {
        info_span!(
            target: "agent_core",
            $operation,
            otel.name = format_args!("{} {}", $operation, $subject),
            otel.kind = $kind,
            otel.status_code = Empty,
            "error.type" = Empty,
            gen_ai.operation.name = $operation,
            gen_ai.agent.name = &*$ids.agent,
            gen_ai.conversation.id = &*$ids.session_id,
            agent_core.outcome = Empty,
            $($fields)*
        )
    };
}

impl Trace {
    pub(crate) fn run(ids: &RunIds, context: &Context, made_in: MadeIn) -> Self {
        if !is_traced() {
            return Self::default();
        }
        // The span in which the run is awaited takes precedence over the one in which it was made,
        // or `run.instrument(span)` would have no effect.
        let _parent = made_in
            .0
            .as_deref()
            .filter(|_| Span::current().is_disabled())
            .map(Span::enter);
        let span = operation!(
            "invoke_agent",
            ids.agent,
            "internal",
            ids,
            agent_core.run.id = &*ids.run_id,
            agent_core.run.stretch = Empty,
            agent_core.error.id = Empty,
            otel.status_description = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            agent_core.usage.estimated = Empty,
            gen_ai.output.messages = Empty,
        );
        Self::of(span, context)
    }

    pub(crate) fn stretch(&self, number: u64) {
        if let Some(open) = &self.0 {
            let number = i64::try_from(number).unwrap_or(i64::MAX);
            open.span.record("agent_core.run.stretch", number);
        }
    }

    pub(crate) fn model_call(model: &AnyModel, request: &Request<'_>) -> Self {
        // A failover sends nothing itself, and each of its members gets a span.
        if !is_traced() || model.failover.is_some() {
            return Self::default();
        }
        let span = operation!(
            "chat",
            model.name(),
            "client",
            request.run.ids,
            agent_core.turn = i64::from(request.turn()),
            gen_ai.provider.name = model.provider(),
            gen_ai.request.model = model.name(),
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            agent_core.usage.estimated = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
        );
        let trace = Self::of(span, &request.run.context);
        if let Some(span) = trace.for_content() {
            span.record(
                "gen_ai.system_instructions",
                display(json!([text_part(request.system())])),
            );
            span.record(
                "gen_ai.input.messages",
                display(Value::from_iter(request.messages().iter().map(message))),
            );
        }
        trace
    }

    pub(crate) fn tool(
        ids: &RunIds,
        context: &Context,
        call: &ToolCall,
        attempt: u32,
        arguments: &Value,
    ) -> Self {
        if !is_traced() {
            return Self::default();
        }
        let span = operation!(
            "execute_tool",
            call.tool(),
            "internal",
            ids,
            agent_core.attempt = i64::from(attempt),
            gen_ai.tool.name = call.tool(),
            gen_ai.tool.call.id = call.id(),
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
        );
        let trace = Self::of(span, context);
        if let Some(span) = trace.for_content() {
            span.record("gen_ai.tool.call.arguments", display(arguments));
        }
        trace
    }

    fn of(span: Span, context: &Context) -> Self {
        if span.is_disabled() {
            return Self(None);
        }
        Self(Some(Arc::new(Open {
            span,
            with_content: context.get::<WithContent>().is_some(),
            ended: AtomicBool::new(false),
        })))
    }

    fn for_content(&self) -> Option<&Span> {
        self.0
            .as_ref()
            .filter(|open| open.with_content)
            .map(|open| &open.span)
    }

    pub(crate) fn enter(&self) -> Option<Entered<'_>> {
        self.0.as_ref().map(|open| open.span.enter())
    }

    pub(crate) fn span(&self) -> Span {
        self.0
            .as_ref()
            .map_or_else(Span::none, |open| open.span.clone())
    }

    /// Records the answer on the run's span. The model call's span cannot have it, because that
    /// closes before the `output` hooks have seen the answer.
    pub(crate) fn answered(&self, answer: &Content) {
        if let Some(span) = self.for_content() {
            let answer = json!([
                {"role": "assistant", "parts": [text_part(answer.text())], "finish_reason": "stop"}
            ]);
            span.record("gen_ai.output.messages", display(answer));
        }
    }

    pub(crate) fn delivered(&self, result: &Content) {
        if let Some(span) = self.for_content() {
            span.record("gen_ai.tool.call.result", result.text());
        }
    }

    pub(crate) fn spent(&self, usage: Usage) {
        if let Some(open) = &self.0 {
            // OpenTelemetry has no unsigned integers, and would export one as text.
            let signed = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
            open.span
                .record("gen_ai.usage.input_tokens", signed(usage.input_tokens));
            open.span
                .record("gen_ai.usage.output_tokens", signed(usage.output_tokens));
            let parts = [
                (
                    "gen_ai.usage.cache_read.input_tokens",
                    usage.cached_input_tokens,
                ),
                (
                    "gen_ai.usage.cache_write.input_tokens",
                    usage.cache_write_tokens,
                ),
                (
                    "gen_ai.usage.reasoning.output_tokens",
                    usage.reasoning_tokens,
                ),
            ];
            // A part that is 0 may be one that the server did not report.
            for (name, tokens) in parts.into_iter().filter(|(_, tokens)| *tokens > 0) {
                open.span.record(name, signed(tokens));
            }
            if usage.is_estimated() {
                open.span.record("agent_core.usage.estimated", true);
            }
        }
    }

    pub(crate) fn succeeded(&self) {
        if let Some(open) = &self.0 {
            open.end("success");
        }
    }

    pub(crate) fn failed(&self, error_type: &str) {
        if let Some(open) = &self.0 {
            open.span
                .record("error.type", error_type)
                .record("otel.status_code", "ERROR");
            open.end("error");
        }
    }

    pub(crate) fn run_failed(&self, error: &AgentError) {
        let Some(open) = &self.0 else { return };
        self.failed(error.stage().as_str());
        open.span.record("agent_core.error.id", error.id());
        // The message can quote a tool or the model.
        if open.with_content {
            open.span.record("otel.status_description", display(error));
        }
    }

    pub(crate) fn replied(&self, replied: Result<&Reply, &ModelError>) {
        let Some(open) = &self.0 else { return };
        let finish_reasons = match replied {
            Ok(reply) => {
                self.succeeded();
                self.spent(reply.0.usage);
                open.span
                    .record("gen_ai.response.model", reply.0.model.as_deref());
                if let Some(reason) = &reply.0.stop_reason {
                    &json!([reason]).to_string()
                } else if reply.0.message.calls.is_empty() {
                    r#"["stop"]"#
                } else {
                    r#"["tool_call"]"#
                }
            }
            Err(error) => {
                self.failed(error.kind().as_str());
                if error.0.usage != Usage::default() {
                    self.spent(error.0.usage);
                }
                match error.kind() {
                    ModelErrorKind::Truncated => r#"["length"]"#,
                    ModelErrorKind::Refused => r#"["content_filter"]"#,
                    _ => return,
                }
            }
        };
        open.span
            .record("gen_ai.response.finish_reasons", finish_reasons);
    }

    /// Marks the span as suspended if it is being dropped with a suspended run, which a worker may
    /// resume later.
    pub(super) fn end_if_suspended(&self, run: &RunState) {
        if let Some(open) = &self.0
            && run.outcome_of(Outcome::Dropped) == Outcome::Suspended
        {
            open.end("suspended");
        }
    }
}

impl Open {
    fn end(&self, outcome: &str) {
        if !self.ended.swap(true, Ordering::Relaxed) {
            self.span.record("agent_core.outcome", outcome);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.end("dropped");
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": text})
}

/// Gives `first` followed by a part for each attachment, with only its type and size. The
/// conventions' `blob` and `uri` parts are not used, since they would hold the media itself.
fn with_media(first: Value, message: &Message) -> Vec<Value> {
    let media = message.content().media().iter();
    let media = media.map(
        |media| json!({"type": "media", "mime_type": media.media_type(), "size": media.size()}),
    );
    std::iter::once(first).chain(media).collect()
}

fn message(message: &Message) -> Value {
    let text = message.content().text();
    match message {
        Message::User(_) => json!({"role": "user", "parts": with_media(text_part(text), message)}),
        Message::Assistant(_) => {
            let calls = message.tool_calls().iter().map(|call| {
                let arguments = serde_json::from_str(call.arguments())
                    .unwrap_or_else(|_| json!(call.arguments()));
                json!({
                    "type": "tool_call",
                    "id": call.id(),
                    "name": call.tool(),
                    "arguments": arguments
                })
            });
            let parts = (!text.is_empty())
                .then(|| text_part(text))
                .into_iter()
                .chain(calls);
            json!({"role": "assistant", "parts": Value::from_iter(parts)})
        }
        Message::Tool(result) => {
            let part =
                json!({"type": "tool_call_response", "id": result.call_id(), "response": text});
            json!({"role": "tool", "parts": with_media(part, message)})
        }
    }
}
