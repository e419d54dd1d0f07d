//! From a status and a body to a typed error.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::rate_limit::{delay_in, is_over_the_whole_limit};
use crate::integrations::http::response::{header, retry_after, root_cause};
use crate::integrations::secrets::Secrets;
use crate::vocabulary::json;
use crate::vocabulary::message::media_in;
use crate::vocabulary::text::shortened;
use crate::{Message, ModelError, ModelErrorKind};

const QUOTED_CHARS: usize = 500;
const SEARCHED_CHARS: usize = 64 * 1024;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "exceeds the context window",
    "prompt is too long",
    "exceed context limit",
    "longer than the context length",
    "reduce the length of the messages",
    "input token count",
    "exceeds the available context size",
    "input is too long",
    "maximum prompt length is",
    "greater than the context length",
    "longer than the model's context length",
    "request entity too large",
    "payload too large",
    "payload size exceeds",
    "string_above_max_length",
];

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "spend_limit",
    "spending_limit",
    "billing_hard_limit",
    "billing_error",
    "credit balance",
    "api usage limits",
];

/// Gemini and xAI answer a bad key with a 400.
const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "api key not valid",
    "api key expired",
    "incorrect api key",
    "invalid api key",
];

const NEEDS_RESPONSES: &[&str] = &[
    "function tools with reasoning_effort are not supported",
    "only supported in v1/responses",
];

/// The statuses that errors of these types have, for when one arrives inside a 200.
const STATUS_OF_TYPE: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("overloaded", 529),
    ("authentication", 401),
    ("invalid_api_key", 401),
    ("permission", 403),
    ("not_found", 404),
    ("timeout", 408),
    ("request_too_large", 413),
    ("invalid_request", 400),
    ("server_error", 500),
    ("slow_down", 503),
];

/// A server's words, without secrets and cut short.
pub(crate) fn quote(words: &str, secrets: &Secrets) -> String {
    // Scrubbed before the final cut, which could otherwise leave the start of a key.
    let words = secrets.scrub(&shortened(words.trim(), 4 * QUOTED_CHARS));
    if words.is_empty() {
        "(an empty body)".to_owned()
    } else {
        shortened(&words, QUOTED_CHARS)
    }
}

pub(crate) fn classify(http_status: u16, body: &str, secrets: &Secrets) -> ModelError {
    let json = json::parse(body).unwrap_or_default();
    let root = json.get(0).unwrap_or(&json);
    let places = [
        &root["error"],
        &root["choices"][0]["error"],
        &root["response"]["error"],
    ];
    let error = places
        .into_iter()
        .find(|error| !error.is_null())
        .unwrap_or(root);
    let words = [error, &error["message"], &error["detail"]];
    let words = words.into_iter().find_map(Value::as_str).unwrap_or(body);
    let mut words = shortened(words, SEARCHED_CHARS);
    // OpenRouter's own words are only "Provider returned error".
    if let Some(raw) = error["metadata"]["raw"].as_str() {
        words = format!("{words}: {}", shortened(raw, SEARCHED_CHARS));
    }
    let detail = |field: &str| {
        let mut details = error["details"].as_array().into_iter().flatten();
        details.find_map(|detail| detail[field].as_str())
    };
    let reason = detail("reason").unwrap_or_default();
    let (code, subcode) = (&error["code"], &error["details"]["error_code"]);
    let labels = format!("{code} {subcode} {} {reason}", error["type"]).to_lowercase();

    let told = if http_status >= 300 {
        Some(http_status)
    } else {
        status_in(&error["code"])
    };
    let status = told.unwrap_or_else(|| status_of(&labels, is_final(root, error)));
    let everything = format!("{labels} {}", words.to_lowercase());
    let says = |signs: &[&str]| signs.iter().any(|sign| everything.contains(sign));
    let kind = match status {
        401 | 403 => ModelErrorKind::Authentication,
        400 if says(BAD_KEY) => ModelErrorKind::Authentication,
        402 => ModelErrorKind::Quota,
        // Whether it counts bytes or a minute's tokens, only a smaller request will do.
        413 => ModelErrorKind::ContextOverflow,
        _ if says(QUOTA) => ModelErrorKind::Quota,
        429 if is_over_the_whole_limit(&everything) => ModelErrorKind::ContextOverflow,
        429 => ModelErrorKind::RateLimit,
        _ if says(OVERFLOW) => ModelErrorKind::ContextOverflow,
        // Groq refuses a call that its model wrote badly. Another sample may be fine.
        _ if labels.contains("tool_use_failed") => ModelErrorKind::MalformedReply,
        408 | 504 => ModelErrorKind::Timeout,
        409 | 500.. => ModelErrorKind::Overloaded,
        _ => ModelErrorKind::BadRequest,
    };
    let advice = match status {
        _ if says(NEEDS_RESPONSES) => " (use the Responses API: `OpenAi::new(name).responses()`)",
        300..400 => " (redirects are not followed; use the final URL as the base URL)",
        404 => " (check the model's name and the base URL)",
        _ => "",
    };

    let mut error = ModelError::new(kind, quote(&words, secrets) + advice)
        .with_status(told.unwrap_or(http_status));
    if kind == ModelErrorKind::MalformedReply {
        error = error.with_retryable(true);
    }
    let in_words = || delay_in(&everything).filter(|_| error.is_retryable());
    if let Some(delay) = detail("retryDelay").and_then(seconds).or_else(in_words) {
        error = error.with_retry_after(delay);
    }
    if let Some(id) = root["request_id"].as_str() {
        error = error.with_request_id(quote(id, secrets));
    }
    error
}

fn status_in(code: &Value) -> Option<u16> {
    let code = code.as_u64().or_else(|| code.as_str()?.parse().ok())?;
    u16::try_from(code)
        .ok()
        .filter(|code| (400..600).contains(code))
}

fn status_of(labels: &str, is_final: bool) -> u16 {
    match STATUS_OF_TYPE
        .iter()
        .find(|(label, _)| labels.contains(label))
    {
        Some((_, status)) => *status,
        None if is_final => 400,
        None => 500,
    }
}

/// The Responses API has a code for each failure that passes, so any other is the request's fault.
/// On the other wires, a failure that we do not know is worth a retry.
fn is_final(root: &Value, error: &Value) -> bool {
    let is_responses = root["status"] == "failed"
        || matches!(root["type"].as_str(), Some("response.failed" | "error"));
    is_responses && error["code"].is_string()
}

/// A protobuf duration, such as `34s`.
fn seconds(text: &str) -> Option<Duration> {
    let delay = Duration::try_from_secs_f64(text.strip_suffix('s')?.parse().ok()?).ok();
    delay.filter(|delay| !delay.is_zero())
}

/// Hides what a server has quoted of the signed URLs of a request's media.
pub(crate) fn without_media_urls(mut error: ModelError, messages: &[Message]) -> ModelError {
    let mut signatures = Secrets::default();
    for url in media_in(messages).filter_map(|media| Url::parse(media.as_url()?).ok()) {
        signatures.add_from_url(&url);
    }
    error.0.message = signatures.scrub(error.message());
    error
}

pub(crate) fn transport_error(
    error: &reqwest::Error,
    server: &str,
    secrets: &Secrets,
) -> ModelError {
    let kind = if error.is_timeout() {
        ModelErrorKind::Timeout
    } else {
        ModelErrorKind::Transport
    };
    let what = if error.is_connect() {
        "cannot connect to"
    } else {
        "lost the connection to"
    };
    let cause = secrets.scrub(&root_cause(error));
    ModelError::new(kind, format!("{what} {server}: {cause}"))
}

pub(crate) fn with_headers(
    mut error: ModelError,
    status: u16,
    headers: &HeaderMap,
    secrets: &Secrets,
) -> ModelError {
    if error.status().is_none() {
        error = error.with_status(status);
    }
    if let Some(id) = ["x-request-id", "request-id"]
        .into_iter()
        .find_map(|name| header(headers, name))
    {
        error = error.with_request_id(quote(id, secrets));
    }
    if let Some(delay) = retry_after(headers) {
        error = error.with_retry_after(delay);
    }
    match header(headers, "x-should-retry").and_then(|told| told.parse().ok()) {
        Some(retry) if error.kind() != ModelErrorKind::ContextOverflow => {
            error.with_retryable(retry)
        }
        _ => error,
    }
}
