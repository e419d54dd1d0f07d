//! From genai's errors to our kinds.

use genai::{Error, webc};

use super::Destination;
use crate::integrations::provider::classify::{classify, quote, transport_error, with_headers};
use crate::integrations::provider::reply::Unreadable;
use crate::integrations::secrets::Secrets;
use crate::{ModelError, ModelErrorKind};

/// genai's error is never kept as the source, since it prints URLs, headers and whole requests.
pub(super) fn translate(error: &Error, to: &Destination) -> ModelError {
    let secrets = &to.secrets;
    let refused = |status: u16, body: &str, headers| {
        with_headers(classify(status, body, secrets), status, headers, secrets)
    };
    let malformed =
        |why: &str, body: &str| Unreadable::Malformed(why.to_owned()).into_error(body, secrets);
    match error {
        Error::HttpError {
            status,
            body,
            headers,
            ..
        } => refused(status.as_u16(), body, headers),
        Error::WebModelCall { webc_error, .. } | Error::WebAdapterCall { webc_error, .. } => {
            match webc_error {
                webc::Error::ResponseFailedStatus {
                    status,
                    body,
                    headers,
                } => refused(status.as_u16(), body, headers),
                webc::Error::Reqwest(error) if !error.is_builder() => {
                    transport_error(error, &to.server, secrets)
                }
                webc::Error::ResponseFailedNotJson { body, .. }
                | webc::Error::ResponseFailedInvalidJson { body, .. } => {
                    malformed("it is not JSON", body)
                }
                _ => before_sending(error, secrets),
            }
        }
        // A stream hides the status inside this.
        Error::WebStream { error, cause, .. } => {
            if let Some(inner) = error.downcast_ref::<Error>() {
                translate(inner, to)
            } else if let Some(inner) = error.downcast_ref::<reqwest::Error>() {
                transport_error(inner, &to.server, secrets)
            } else {
                ModelError::new(ModelErrorKind::Transport, quote(cause, secrets))
            }
        }
        Error::ChatResponse { body, .. } => classify(200, &body.to_string(), secrets),
        // Most often these are arguments that the model wrote badly, and another sample may be
        // fine.
        Error::ChatResponseGeneration { cause, .. } => botched(cause, secrets),
        Error::StreamParse { serde_error, .. } | Error::SerdeJson(serde_error) => {
            botched(&serde_error.to_string(), secrets)
        }
        Error::NoChatResponse { .. }
        | Error::InvalidJsonResponseElement { .. }
        | Error::JsonValueExt(_) => botched(&error.to_string(), secrets),
        _ => before_sending(error, secrets),
    }
}

fn botched(why: &str, secrets: &Secrets) -> ModelError {
    let message = format!("genai could not read the reply: {}", quote(why, secrets));
    ModelError::new(ModelErrorKind::MalformedReply, message).with_retryable(true)
}

pub(super) fn before_sending(error: &Error, secrets: &Secrets) -> ModelError {
    let kind = match error {
        Error::RequiresApiKey { .. }
        | Error::NoAuthResolver { .. }
        | Error::NoAuthData { .. }
        | Error::Resolver { .. } => ModelErrorKind::Authentication,
        _ => ModelErrorKind::BadRequest,
    };
    ModelError::new(kind, quote(&error.to_string(), secrets))
}
