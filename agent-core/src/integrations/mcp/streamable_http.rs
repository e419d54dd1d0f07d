//! A server that is reached over streamable HTTP.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{StatusCode, Url};
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};

use super::MAX_MESSAGE_BYTES;
use super::in_flight::number_of;
use super::receipt::Receipt;
use super::refusal::{HttpError, fate_of};
use super::unreadable::{INVALID, read_message, stand_in};
use crate::BoxError;
use crate::integrations::http::{self, response::root_cause};
use crate::integrations::secrets::Secrets;

const MAX_REDIRECTS: usize = 5;
/// With rmcp's 16, a few slow calls would hold up every other.
const MAX_OPEN_REQUESTS: usize = 256;

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;

pub(super) struct Endpoint {
    client: reqwest::Client,
    config: StreamableHttpClientTransportConfig,
}

impl Endpoint {
    pub(super) fn new(url: &Url, headers: Headers) -> Result<Self, BoxError> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers)
            .max_concurrent_requests(MAX_OPEN_REQUESTS)
            // rmcp's own recovery would cut off the calls that the old session is still answering.
            .reinit_on_expired_session(false);
        // By default a broken stream is resumed for ever, so a call to a dead server would hang.
        let mut resumption = ExponentialBackoff::default();
        (resumption.max_times, resumption.base_duration) = (Some(3), Duration::from_millis(250));
        config.retry_config = Arc::new(resumption);
        let client = http::client_builder(url, http::CONNECT_TIMEOUT)?
            .redirect(Policy::custom(within_origin))
            .referer(false)
            .build()?;
        Ok(Self { client, config })
    }

    pub(super) fn transport(&self, secrets: Arc<Secrets>) -> StreamableHttpClientTransport<Client> {
        let client = Client {
            http: self.client.clone(),
            secrets,
            has_common_stream: Arc::default(),
        };
        StreamableHttpClientTransport::with_client(client, self.config.clone())
    }
}

fn within_origin(redirect: Attempt<'_>) -> Action {
    let status = redirect.status();
    let origin = redirect.previous().first().map(Url::origin);
    if ![
        StatusCode::TEMPORARY_REDIRECT,
        StatusCode::PERMANENT_REDIRECT,
    ]
    .contains(&status)
    {
        redirect.error(format!("HTTP {status}: only 307 and 308 are followed"))
    } else if origin != Some(redirect.url().origin()) {
        redirect.error(format!("HTTP {status} to another origin is not followed"))
    } else if redirect.previous().len() > MAX_REDIRECTS {
        redirect.error("too many redirects")
    } else {
        redirect.follow()
    }
}

/// Holds the server to answering each request in the response to it, whatever id it gives there.
#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    secrets: Arc<Secrets>,
    /// The server has a stream of its own, where some put their answers.
    has_common_stream: Arc<AtomicBool>,
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        use StreamableHttpPostResponse::{Accepted, Json, Sse};

        let request = match &message {
            ClientJsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let receipt = Receipt::of(&message);
        if !receipt.begin_sending() {
            return Err(HttpError::TransportChannelClosed);
        }
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_sse_event_size = MAX_MESSAGE_BYTES;
        limits.max_json_response_size = MAX_MESSAGE_BYTES;
        let posted = self
            .http
            .post_message_with_response_limits(uri, message, session, token, headers, limits);
        let response = posted.await;
        receipt.set(fate_of(&response));
        let response = response.map_err(|error| self.reworded(error));
        let Some(id) = request else {
            // Nothing waits for this, so what the server says of it must fail no call.
            return response.map(|_| Accepted);
        };
        Ok(match response {
            Ok(Json(message, session)) => Json(as_answer_to(id, message), session),
            Ok(Sse(events, session)) => Sse(with_stand_ins(events, Some(id)), session),
            Ok(Accepted) if !self.has_common_stream.load(Ordering::Relaxed) => {
                Json(stand_in(INVALID, "its answer is empty", Some(id)), None)
            }
            other => other?,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let is_common = last_event.is_none();
        // An answer may come there as soon as the server has this request.
        self.has_common_stream
            .fetch_or(is_common, Ordering::Relaxed);
        let opened = self.http.get_stream_with_max_sse_event_size(
            uri,
            session,
            last_event,
            token,
            headers,
            MAX_MESSAGE_BYTES,
        );
        let opened = opened.await.map_err(|error| self.reworded(error));
        if is_common && opened.is_err() {
            self.has_common_stream.store(false, Ordering::Relaxed);
        }
        Ok(with_stand_ins(opened?, None))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        match self.http.delete_session(uri, session, token, headers).await {
            // The session has ended already.
            Err(HttpError::Client(error))
                if matches!(
                    error.status(),
                    Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
                ) =>
            {
                Ok(())
            }
            deleted => deleted.map_err(|error| self.reworded(error)),
        }
    }
}

impl Client {
    /// rmcp logs the errors that it is given, so they must hold no secret. It would also pass on a
    /// session that expires during a call as the server's own answer to that call.
    fn reworded(&self, error: HttpError) -> HttpError {
        let words = match error {
            HttpError::ServerDoesNotSupportSse | HttpError::HttpStatus(_) => return error,
            // reqwest's own words name the URL, and not what went wrong.
            HttpError::Client(error) => match error.status() {
                Some(status) => format!("HTTP {status}"),
                None => root_cause(&error),
            },
            other => other.to_string(),
        };
        io::Error::other(self.secrets.scrub(&words)).into()
    }
}

fn as_answer_to(id: RequestId, message: ServerJsonRpcMessage) -> ServerJsonRpcMessage {
    match message {
        ServerJsonRpcMessage::Error(failed) => ServerJsonRpcMessage::error(failed.error, Some(id)),
        ServerJsonRpcMessage::Response(ref answer) if number_of(&answer.id) == number_of(&id) => {
            message
        }
        _ => stand_in(INVALID, "its answer is not for this request", Some(id)),
    }
}

/// Puts an error in the place of each broken answer. `request` is the one that the stream answers.
fn with_stand_ins(events: BoxedSseResponse, request: Option<RequestId>) -> BoxedSseResponse {
    let events = events.map_ok(move |mut event| {
        let message = event
            .data
            .as_ref()
            .map(|data| read_message(data.as_bytes()));
        let answer = match (message.flatten(), &request) {
            (Some(ServerJsonRpcMessage::Response(answer)), Some(id))
                if number_of(&answer.id) != number_of(id) =>
            {
                as_answer_to(id.clone(), ServerJsonRpcMessage::Response(answer))
            }
            (Some(error @ ServerJsonRpcMessage::Error(_)), Some(id)) => {
                as_answer_to(id.clone(), error)
            }
            (Some(error @ ServerJsonRpcMessage::Error(_)), None) => error,
            _ => return event,
        };
        event.data = serde_json::to_string(&answer).ok();
        event
    });
    events.boxed()
}
