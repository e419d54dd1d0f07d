//! Hiding secrets in a server's messages before rmcp gets them, since rmcp logs what it gets.

use rmcp::model::ServerJsonRpcMessage;

use super::unreadable::{INVALID, stand_in};
use crate::integrations::secrets::Secrets;

pub(super) fn scrubbed(
    mut message: ServerJsonRpcMessage,
    secrets: &Secrets,
) -> ServerJsonRpcMessage {
    if let ServerJsonRpcMessage::Error(failed) = &mut message {
        failed.error.message = secrets.scrub(&failed.error.message).into();
    }
    let Some(json) = secrets.scrubbed_json(&message) else {
        return message;
    };
    let id = serde_json::from_value(json["id"].clone()).ok();
    serde_json::from_value(json)
        .unwrap_or_else(|_| stand_in(INVALID, "its message cannot be read without a secret", id))
}
