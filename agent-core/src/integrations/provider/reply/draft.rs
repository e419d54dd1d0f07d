//! From what was read to a reply or an error.

use serde_json::Value;

use super::Stop;
use super::arguments::without_repeats;
use crate::integrations::provider::classify::quote;
use crate::integrations::provider::request::{Family, Outgoing};
use crate::integrations::secrets::Secrets;
use crate::vocabulary::model::size::tokens_in;
use crate::{Message, ModelError, ModelErrorKind, Reply, Request, ToolCall, Usage};

/// A reply as far as it has been read.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) text: String,
    /// What has come and has not been shown yet.
    pub(crate) reasoning: String,
    /// The bytes of reasoning that have come in answer to the latest request.
    pub(crate) reasoning_bytes: usize,
    pub(crate) calls: Vec<ToolCall>,
    /// What the server has counted for the latest request.
    pub(crate) usage: Usage,
    pub(crate) earlier: EarlierRequests,
    pub(crate) model: Option<String>,
    pub(crate) provider_data: Option<Value>,
    /// Why the model stopped, once the server has said.
    pub(crate) stop: Option<Stop>,
    /// The stream's closing event has come.
    pub(crate) closed: bool,
}

/// The requests that a reply has taken before the latest one. The run has been charged for them.
#[derive(Default)]
pub(crate) struct EarlierRequests {
    usage: Usage,
    /// The bytes of text and calls that they gave.
    written: usize,
}

impl Draft {
    pub(crate) fn set_model(&mut self, model: Option<String>) {
        if self.model.is_none() {
            self.model = model.filter(|model| !model.is_empty());
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_failure)
    }

    fn written(&self) -> usize {
        let call = |call: &ToolCall| call.tool().len() + call.arguments().len();
        self.text.len() + self.calls.iter().map(call).sum::<usize>()
    }

    /// The latest request's usage, with an estimate for each count that the server left out.
    fn latest_usage(&self, request: Request<'_>) -> Usage {
        let written = self.written().saturating_sub(self.earlier.written) + self.reasoning_bytes;
        let mut usage = self.usage;
        // A failure before the model wrote anything is the server's, which does not bill it.
        if written == 0 && self.stop.is_none() {
            return usage;
        }
        if usage.input_tokens == 0 {
            usage.input_tokens = request.estimated_tokens();
        }
        if usage.output_tokens == 0 {
            usage.output_tokens = tokens_in(written);
        }
        usage.estimated = usage != self.usage;
        usage
    }

    fn whole_usage(&self, request: Request<'_>) -> Usage {
        let mut usage = self.earlier.usage;
        usage += self.latest_usage(request);
        usage
    }

    /// Charges the run for the latest request, so that the next can go on with this reply.
    pub(crate) fn end_request(&mut self, request: Request<'_>) {
        let usage = self.latest_usage(request);
        self.earlier.usage += request.host.charge_part(usage, request.purpose);
        self.earlier.written = self.written();
        (self.usage, self.reasoning_bytes, self.stop) = (Usage::default(), 0, None);
    }

    /// Adds what came before the failure, and what it cost.
    pub(crate) fn kept_in(
        &self,
        failure: ModelError,
        request: Request<'_>,
        secrets: &Secrets,
    ) -> ModelError {
        failure
            .with_partial_text(secrets.scrub(&self.text))
            .with_usage(self.whole_usage(request))
    }

    /// Why the model stopped, given what it wrote.
    fn judge(&self, stop: Stop, outgoing: &Outgoing<'_>) -> Stop {
        let is_empty = self.text.trim().is_empty() && self.calls.is_empty();
        // A model may have nothing to add to what its tools have done.
        let follows_results = matches!(outgoing.request.messages().last(), Some(Message::Tool(_)));
        let wrote_a_sequence = outgoing.family != Family::Gemini
            && self.usage.output_tokens > self.usage.reasoning_tokens;
        match stop {
            Stop::Unlisted(reason) if is_empty => Stop::gave_up(&reason),
            Stop::Calling if self.calls.is_empty() => {
                Stop::Botched("the model stopped to call tools, and none came".to_owned())
            }
            Stop::MaybeAtSequence if wrote_a_sequence => Stop::Finished,
            Stop::Finished | Stop::MaybeAtSequence if is_empty && !follows_results => {
                Stop::Botched("the model stopped without writing anything".to_owned())
            }
            stop => stop,
        }
    }

    pub(crate) fn into_reply(
        mut self,
        outgoing: &Outgoing<'_>,
        secrets: &Secrets,
    ) -> Result<Reply, ModelError> {
        let stop = self.stop.get_or_insert(Stop::Finished).clone();
        let stop = self.judge(stop, outgoing);
        let error = |kind, message: &str| {
            let error = ModelError::new(kind, quote(message, secrets));
            self.kept_in(error, outgoing.request, secrets)
        };
        let mut reply = Reply::default().usage(self.whole_usage(outgoing.request));
        match stop {
            Stop::Failed(kind, message) => return Err(error(kind, &message)),
            Stop::Botched(message) => {
                return Err(error(ModelErrorKind::MalformedReply, &message).with_retryable(true));
            }
            Stop::Unfinished => {
                reply.0.message.unfinished = true;
                self.calls.clear();
            }
            Stop::Unlisted(reason) => reply.0.stop_reason = Some(secrets.scrub(&reason).into()),
            Stop::Finished | Stop::MaybeAtSequence | Stop::Calling => {}
        }
        for call in &mut self.calls {
            if let Some(arguments) = without_repeats(call.arguments()) {
                call.arguments = arguments.into();
            }
            outgoing.names.restore(&mut call.tool);
        }
        reply.0.message.content = self.text.into();
        reply.0.model = self.model.map(Into::into);
        if let Some(data) = self.provider_data {
            reply = reply.provider_data(outgoing.origin, data);
        }
        Ok(reply.with_calls(self.calls))
    }
}
