use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::vocabulary::error::{BoxError, Cause};
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::{Name, one_line};
use crate::vocabulary::usage::Usage;

name_table! {
    /// The ways in which a model call fails.
    ModelErrorKind, "a kind of model error" {
        /// The server could not be reached, or the connection broke.
        Transport = "transport",
        /// The server took too long.
        Timeout = "timeout",
        /// The server asked for fewer requests.
        RateLimit = "rate_limit",
        /// The server is overloaded or failed on its side.
        Overloaded = "overloaded",
        /// The account is out of credit or past its spending limit.
        Quota = "quota",
        /// The key is missing, wrong or not allowed to do this.
        Authentication = "authentication",
        /// The server refused the request as it stands.
        BadRequest = "bad_request",
        /// The request does not fit the model's context window.
        ContextOverflow = "context_overflow",
        /// The reply was cut off at the output limit.
        Truncated = "truncated",
        /// The model or a content filter declined to answer.
        Refused = "refused",
        /// The reply could not be read.
        MalformedReply = "malformed_reply",
        /// The model's own code panicked.
        Panicked = "panicked",
    }
}

impl ModelErrorKind {
    fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Transport => "check the base URL and that the server is up",
            Self::Quota => "check the account's billing",
            Self::Authentication => "check the API key",
            Self::ContextOverflow => "shorten the input or use a model with a larger context",
            Self::Truncated => "raise the model's `max_tokens`",
            _ => return None,
        })
    }
}

/// A failed model call, with the status, the request id and the server's words.
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelError(pub(crate) Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    kind: ModelErrorKind,
    pub(crate) message: String,
    status: Option<u16>,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    retryable: bool,
    partial_text: Option<String>,
    source: Option<Cause>,
    pub(crate) usage: Usage,
    /// The fallback models that failed after this one.
    pub(crate) fallbacks: Vec<(Name, ModelError)>,
}

impl ModelError {
    /// An error that is retried if its kind is transport, time-out, rate limit or overloaded.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        use ModelErrorKind::{Overloaded, RateLimit, Timeout, Transport};
        Self(Box::new(Details {
            kind,
            message: message.into(),
            status: None,
            request_id: None,
            retry_after: None,
            retryable: matches!(kind, Transport | Timeout | RateLimit | Overloaded),
            partial_text: None,
            source: None,
            usage: Usage::default(),
            fallbacks: Vec::new(),
        }))
    }

    /// Sets the HTTP status.
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Sets the id under which the provider's support can find the request.
    pub fn with_request_id(mut self, id: impl Into<String>) -> Self {
        self.0.request_id = Some(id.into());
        self
    }

    /// Sets the delay that the server asked for.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Overrides whether the call is worth repeating.
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Keeps the text that arrived before the reply was cut off.
    pub fn with_partial_text(mut self, text: impl Into<String>) -> Self {
        self.0.partial_text = Some(text.into());
        self
    }

    /// Sets the tokens that the failed call cost. They count against the budget.
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.0.usage = usage;
        self
    }

    /// Sets the underlying error.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(Cause::new(source));
        self
    }

    /// How the call failed.
    pub fn kind(&self) -> ModelErrorKind {
        self.0.kind
    }

    /// The server's words, or ours if it had none.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The id under which the provider's support can find the request.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// The delay that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// The text that arrived before the reply was cut off.
    pub fn partial_text(&self) -> Option<&str> {
        self.0.partial_text.as_deref()
    }

    /// The tokens that this call and those to its fallbacks cost.
    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for error in self.all() {
            usage += error.0.usage;
        }
        usage
    }

    /// This error and those of the fallbacks.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.0.fallbacks.iter().map(|(_, error)| error))
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind().as_str().replace('_', " "))?;
        if let Some(status) = self.status() {
            write!(f, " (HTTP {status})")?;
        }
        write!(f, ": {}", one_line(self.message()).trim_end_matches('.'))?;
        if let Some(delay) = self.retry_after() {
            write!(f, "; the server asks for a wait of {delay:?}")?;
        }
        if let Some(advice) = self.kind().advice() {
            write!(f, "; {advice}")?;
        }
        match self.request_id() {
            Some(id) => write!(f, " [request {}]", one_line(id)),
            None => Ok(()),
        }
    }
}

impl Error for ModelError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
