//! The HTTP failures that show that a server has done nothing with a request.

use rmcp::model::{ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{StreamableHttpError, StreamableHttpPostResponse};

use super::receipt::Fate;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

/// The protocol asks for a 404 when a session has ended. Servers that follow the examples of its
/// own SDKs answer 400 with one of these.
const NO_SESSION: [&str; 2] = [
    "Bad Request: No valid session ID provided",
    "Bad Request: Server not initialized",
];

pub(super) fn fate_of(response: &Result<StreamableHttpPostResponse, HttpError>) -> Fate {
    match response {
        Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(failed), _))
            if failed.error.code == ErrorCode(-32000)
                && NO_SESSION.contains(&&*failed.error.message) =>
        {
            Fate::SessionGone
        }
        Err(HttpError::SessionExpired) => Fate::SessionGone,
        Err(HttpError::Client(error)) if error.is_connect() => Fate::Refused,
        Err(HttpError::HttpStatus(failure)) if failure.status == 429 => Fate::Refused,
        Err(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => Fate::Refused,
        // rmcp gives these statuses only in its words, which are `HTTP {status}: {body}`.
        Err(HttpError::UnexpectedServerResponse(words)) => match words.get(..8) {
            Some("HTTP 400") if NO_SESSION.iter().any(|said| words.contains(said)) => {
                Fate::SessionGone
            }
            Some("HTTP 401" | "HTTP 403" | "HTTP 404") => Fate::Refused,
            _ => Fate::Sent,
        },
        _ => Fate::Sent,
    }
}
