//! Sending one request.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Response, StatusCode, Url};
use tokio::time::timeout;

use super::action::Message;
use super::denial::Output;
use super::pager_formats::Format;
use crate::integrations::http;
use crate::integrations::http::response::{body_start, retry_after, root_cause};
use crate::integrations::secrets::Secrets;
use crate::paging::{Answer, Retryable, Tried};
use crate::vocabulary::text::shortened;

pub(super) struct HttpAction {
    pub(super) url: Url,
    /// Where the console is served, for a link to it.
    pub(super) console: Option<Url>,
    pub(super) method: Method,
    pub(super) headers: HeaderMap,
    pub(super) format: Format,
    pub(super) is_gate: bool,
    pub(super) secrets: Secrets,
    pub(super) client: OnceLock<Result<Client, String>>,
}

impl HttpAction {
    /// The console's address for an error or an approval of a durable run.
    pub(super) fn link(&self, context: &serde_json::Value) -> Option<String> {
        let (mut link, id) = (
            self.console.clone()?,
            context["key"].as_str().and(context["id"].as_str())?,
        );
        link.path_segments_mut()
            .ok()?
            .pop_if_empty()
            .extend(["find", id]);
        Some(link.into())
    }

    pub(super) async fn send(&self, message: &Message) -> Tried {
        let client = self.client.get_or_init(|| {
            http::client(&self.url, http::CONNECT_TIMEOUT).map_err(|why| why.to_string())
        });
        let client = match client {
            Ok(client) => client,
            Err(why) => return Tried::Failed(format!("no HTTP client: {why}")),
        };
        let request = client
            .request(self.method.clone(), self.url.clone())
            .header("idempotency-key", &*message.key)
            .headers(self.headers.clone())
            .body(message.body.clone());
        let read = async { self.read(message, request.send().await?).await };
        read.await
            .unwrap_or_else(|error| Tried::unreachable(self.secrets.scrub(&root_cause(&error))))
    }

    async fn read(&self, message: &Message, mut response: Response) -> reqwest::Result<Tried> {
        let (status, delay) = (response.status(), retry_after(response.headers()));
        if status.is_success() && self.is_gate {
            let mut output = Output::default();
            while !output.is_too_long
                && let Some(chunk) = response.chunk().await?
            {
                output.push(&chunk);
            }
            return Ok(output.verdict("the receiver", message, |reason| self.secrets.scrub(reason)));
        }
        if status.is_success() {
            // A connection can be used again only once its body has been read.
            let _ = timeout(Duration::from_millis(100), body_start(response)).await;
            return Ok(Tried::Answered(Answer::Yes));
        }

        let reason = shortened(&self.secrets.scrub(body_start(response).await.trim()), 500);
        let how = format!("the receiver answered {status}");
        let is_rate_limit = status == StatusCode::TOO_MANY_REQUESTS;
        Ok(if status == StatusCode::FORBIDDEN {
            Tried::Answered(Answer::No { how, reason })
        } else if is_rate_limit || status == StatusCode::REQUEST_TIMEOUT || status.is_server_error()
        {
            Tried::Retryable(Retryable {
                why: format!("{how}: {reason}"),
                delay,
                is_rate_limit,
            })
        } else {
            Tried::Failed(format!("{how}: {reason}"))
        })
    }
}
