//! Errors that stand in for answers that cannot be read. rmcp would skip such an answer, and leave
//! its call waiting.

use rmcp::model::{ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage};
use serde_json::Value;

use super::envelope::Envelope;

/// The answer is not JSON, or is too long.
pub(super) const GARBLED: ErrorCode = ErrorCode(i32::MIN);
/// The answer is JSON, but not what the protocol asks for.
pub(super) const INVALID: ErrorCode = ErrorCode(i32::MIN + 1);

/// False if the error was made here.
pub(super) fn is_from_server(error: &ErrorData) -> bool {
    ![GARBLED, INVALID].contains(&error.code)
}

pub(super) fn stand_in(
    code: ErrorCode,
    why: impl Into<String>,
    id: Option<RequestId>,
) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::new(code, why.into(), None), id)
}

/// The message, or an error in place of a broken answer. `None` if the text is neither.
pub(super) fn read_message(text: &[u8]) -> Option<ServerJsonRpcMessage> {
    if let Ok(message) = serde_json::from_slice(text) {
        return Some(message);
    }
    let envelope = Envelope::of(text);
    if !envelope.is_answer() {
        return None;
    }
    let (code, why) = match serde_json::from_slice::<Value>(text) {
        Err(error) => (GARBLED, format!("its answer is not JSON: {error}")),
        Ok(answer) => match answer.get("error") {
            Some(error) => (INVALID, format!("its answer is a malformed error: {error}")),
            None => (INVALID, "its answer is no JSON-RPC result or error".into()),
        },
    };
    Some(stand_in(code, why, envelope.id()))
}
