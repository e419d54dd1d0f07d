//! One request and its reply.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::base64_slot::fill_slots;
use super::connection::Connection;
use super::incoming::Incoming;
use super::{Wire, extra_body};
use crate::integrations::http::response::body_start;
use crate::integrations::provider::classify::{
    classify, refuses_call_id, transport_error, with_headers,
};
use crate::integrations::provider::reply::within;
use crate::integrations::provider::request::{Family, Outgoing};
use crate::integrations::provider::schema::InFieldOrder;
use crate::{ModelError, ModelErrorKind, Reply, Request};

pub(crate) async fn complete(wire: &impl Wire, request: Request<'_>) -> Result<Reply, ModelError> {
    let connection = wire
        .settings()
        .connection
        .get_or_init(|| Connection::open(wire));
    let connection = connection.as_ref().map_err(bad_request)?;
    wire.media_rules().check(request.messages())?;
    let mut family = connection.family;
    if connection.is_mistral.load(Ordering::Relaxed) {
        family = Family::Mistral;
    }
    loop {
        let choice = wire.settings().tool_choice.as_ref();
        let outgoing = Outgoing::new(request, &connection.origin, family, choice);
        match exchange(wire, connection, &outgoing).await {
            // A deployment can have any name, so its refusal may be the first sign of Mistral.
            Err(error) if family == Family::Other && refuses_call_id(&error) => {
                connection.is_mistral.store(true, Ordering::Relaxed);
                family = Family::Mistral;
            }
            replied => return replied,
        }
    }
}

async fn exchange(
    wire: &impl Wire,
    connection: &Connection,
    outgoing: &Outgoing<'_>,
) -> Result<Reply, ModelError> {
    let (settings, secrets, request) = (wire.settings(), &connection.secrets, outgoing.request);
    let (mut body, reader) = wire.prepare(outgoing);
    extra_body::apply(&mut body, &settings.extra_body, !request.tools().is_empty());
    let text = serde_json::to_string(&InFieldOrder::new(&body)).map_err(bad_request)?;
    drop(body);
    let bytes = fill_slots(text, request.messages());

    // A whole reply is silent for as long as the model thinks, which `Budget::model_timeout`
    // bounds.
    let expects_stream = wire.streams();
    let patience = if expects_stream {
        settings.idle_timeout
    } else {
        Duration::MAX
    };
    let response = within(patience, connection.post().body(bytes).send()).await?;
    let response =
        response.map_err(|error| transport_error(&error, &connection.server, secrets))?;

    let (status, headers) = (response.status(), response.headers().clone());
    let replied = if status.is_success() {
        let incoming = Incoming::new(response, settings, connection, request);
        let draft = incoming.read(reader, expects_stream).await;
        draft.and_then(|draft| draft.into_reply(outgoing, secrets))
    } else {
        Err(classify(
            status.as_u16(),
            &body_start(response).await,
            secrets,
        ))
    };
    replied.map_err(|error| with_headers(error, status.as_u16(), &headers, secrets))
}

fn bad_request(why: impl ToString) -> ModelError {
    ModelError::new(ModelErrorKind::BadRequest, why.to_string())
}
