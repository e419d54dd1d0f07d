//! One call and its reply, which takes several requests if the server pauses it.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::base64_slot::fill_slots;
use super::connection::Connection;
use super::incoming::Incoming;
use super::{Reader, Wire, extra_body};
use crate::integrations::http::response::body_start;
use crate::integrations::provider::classify::{
    classify, transport_error, with_headers, without_media_urls,
};
use crate::integrations::provider::reply::{charged_if_dropped, within};
use crate::integrations::provider::request::{Family, Outgoing};
use crate::integrations::provider::schema::InFieldOrder;
use crate::integrations::secrets::Secrets;
use crate::{ModelError, ModelErrorKind, Reply, Request};

/// The requests that one reply may take. Gemini fills its whole context in half as many.
const MAX_REQUESTS: u32 = 64;

pub(crate) async fn complete(wire: &impl Wire, request: Request<'_>) -> Result<Reply, ModelError> {
    let connection = wire
        .settings()
        .connection
        .get_or_init(|| Connection::open(wire));
    let connection = connection.as_ref().map_err(bad_request)?;
    wire.media_rules().check(request.messages())?;
    loop {
        let family = *connection
            .revealed_family
            .get()
            .unwrap_or(&connection.family);
        let choice = wire.settings().tool_choice.as_ref();
        let outgoing = Outgoing::new(request, &connection.origin, family, choice);
        let error = match exchange(wire, connection, &outgoing).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        match Family::revealed_by(&error).filter(|_| family == Family::Other) {
            Some(revealed) => _ = connection.revealed_family.set(revealed),
            None => return Err(without_media_urls(error, request.messages())),
        }
    }
}

async fn exchange(
    wire: &impl Wire,
    connection: &Connection,
    outgoing: &Outgoing<'_>,
) -> Result<Reply, ModelError> {
    let (secrets, request) = (&connection.secrets, outgoing.request);
    let (mut body, mut reader) = wire.prepare(outgoing);
    let (mut requests, mut received) = (1, 0);
    loop {
        let sending = send(wire, connection, request, body, &mut reader, &mut received);
        let sent = charged_if_dropped(request, sending).await;
        let head = match sent {
            Ok(head) => head,
            Err(Failed::Unread(error)) if requests == 1 => return Err(error),
            Err(Failed::Unread(error) | Failed::Reading(error)) => {
                return Err(reader.draft().kept_in(error, request, secrets));
            }
        };
        let Some((field, token)) = reader.resume().filter(|_| requests < MAX_REQUESTS) else {
            let replied = reader.finish().into_reply(outgoing, secrets);
            return replied.map_err(|error| head.added_to(error, secrets));
        };
        reader.draft().end_request(request);
        if let Err(error) = request.host.check_budgets() {
            return Err(reader.draft().kept_in(error, request, secrets));
        }
        body = wire.prepare(outgoing).0;
        body[field] = token;
        requests += 1;
    }
}

/// A response's status and headers.
struct Head(StatusCode, HeaderMap);

impl Head {
    fn added_to(&self, error: ModelError, secrets: &Secrets) -> ModelError {
        with_headers(error, self.0.as_u16(), &self.1, secrets)
    }
}

enum Failed {
    /// The request failed before any reply began.
    Unread(ModelError),
    Reading(ModelError),
}

/// Sends one request, and gives its reply to `reader`.
async fn send(
    wire: &impl Wire,
    connection: &Connection,
    request: Request<'_>,
    body: Value,
    reader: &mut impl Reader,
    received: &mut usize,
) -> Result<Head, Failed> {
    let secrets = &connection.secrets;
    let response = post(wire, connection, request, body).await;
    let response = response.map_err(Failed::Unread)?;
    let head = Head(response.status(), response.headers().clone());
    if !head.0.is_success() {
        let error = classify(head.0.as_u16(), &body_start(response).await, secrets);
        return Err(Failed::Unread(head.added_to(error, secrets)));
    }
    let incoming = Incoming::new(response, received, wire.settings(), connection, request);
    match incoming.read(reader, wire.streams()).await {
        Ok(()) => Ok(head),
        Err(error) => Err(Failed::Reading(head.added_to(error, secrets))),
    }
}

async fn post(
    wire: &impl Wire,
    connection: &Connection,
    request: Request<'_>,
    mut body: Value,
) -> Result<Response, ModelError> {
    let settings = wire.settings();
    extra_body::apply(&mut body, &settings.extra_body, !request.tools().is_empty());
    let text = serde_json::to_string(&InFieldOrder::new(&body)).map_err(bad_request)?;
    drop(body);
    let bytes = fill_slots(text, request.messages());

    // A whole reply is silent for as long as the model thinks, which `Budget::model_timeout`
    // bounds.
    let patience = if wire.streams() {
        settings.idle_timeout
    } else {
        Duration::MAX
    };
    let response = within(patience, connection.post().body(bytes).send()).await?;
    response.map_err(|error| transport_error(&error, &connection.server, &connection.secrets))
}

fn bad_request(why: impl ToString) -> ModelError {
    ModelError::new(ModelErrorKind::BadRequest, why.to_string())
}
