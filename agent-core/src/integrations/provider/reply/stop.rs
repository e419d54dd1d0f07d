//! Why a model stopped. A 200 can be a failure, and only this says so.

use crate::ModelErrorKind;
use crate::vocabulary::text::shortened;

#[derive(Clone)]
pub(crate) enum Stop {
    Finished,
    /// The model finished, or wrote one of the user's stop sequences, which the text leaves out.
    MaybeAtSequence,
    /// To have its calls run.
    Calling,
    /// The reply goes back to the model to be continued.
    Unfinished,
    /// A reason that no provider documents. The reply stands if it has text or calls.
    Unlisted(String),
    /// The model botched its reply, and another sample may be fine.
    Botched(String),
    Failed(ModelErrorKind, String),
}

impl Stop {
    /// One table serves every wire, since gateways pass on the words of the model behind them.
    pub(crate) fn from_reason(reason: &str) -> Self {
        let reason = shortened(reason, 100);
        let failed = |kind, meaning| Self::Failed(kind, format!("{meaning} (`{reason}`)"));
        // Gemini's Chat Completions puts its own reason after a colon.
        let word = reason
            .split(':')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        match word.as_str() {
            "stop" | "stop_sequence" => Self::MaybeAtSequence,
            "eos" | "function_call" | "end_turn" | "complete" | "completed" => Self::Finished,
            "tool_calls" | "tool_call" | "tool_use" => Self::Calling,
            "pause_turn" | "compaction" => Self::Unfinished,
            "length"
            | "model_length"
            | "max_tokens"
            | "max_output_tokens"
            | "continuation"
            | "model_context_window_exceeded"
            | "error_limit" => failed(ModelErrorKind::Truncated, "the reply was cut off"),
            "sensitive"
            | "refusal"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "model_armor"
            | "escalation"
            | "pup_limited_disabled"
            | "image_safety"
            | "image_prohibited_content"
            | "image_recitation"
            | "guardrail_intervened"
            | "error_toxic" => Self::refused(&reason),
            word if word.starts_with("content_filter") => Self::refused(&reason),
            "function_call_filter"
            | "schema_enforcement_failed"
            | "malformed_function_call"
            | "malformed_response"
            | "unexpected_tool_call"
            | "malformed_model_output"
            | "malformed_tool_use" => {
                Self::Botched(format!("the model botched its reply (`{reason}`)"))
            }
            "error"
            | "insufficient_system_resource"
            | "abort"
            | "aborted"
            | "network_error"
            | "server_timeout"
            | "timeout" => failed(ModelErrorKind::Overloaded, "the server gave up"),
            "missing_thought_signature" | "too_many_tool_calls" | "no_image" | "image_other" => {
                Self::gave_up(&reason)
            }
            // In lower case it is a gateway's word for a reason that it does not know.
            _ if reason == "OTHER" => Self::gave_up(&reason),
            _ => Self::Unlisted(reason),
        }
    }

    pub(crate) fn refused(reason: &str) -> Self {
        let message = format!("the model declined to answer (`{reason}`)");
        Self::Failed(ModelErrorKind::Refused, message)
    }

    pub(crate) fn gave_up(reason: &str) -> Self {
        let message = format!("the model stopped without an answer (`{reason}`)");
        Self::Failed(ModelErrorKind::MalformedReply, message)
    }

    /// A Responses API status, with the reason that an incomplete one gives.
    pub(crate) fn from_status(status: &str, reason: Option<&str>) -> Self {
        match Self::from_reason(reason.unwrap_or(status)) {
            _ if status == "completed" => Self::Finished,
            failure @ Self::Failed(..) => failure,
            _ => Self::gave_up(reason.unwrap_or(status)),
        }
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::Botched(_) | Self::Failed(..))
    }
}
