//! What an extension sends.

use std::time::Duration;

use serde::de::Error;
use serde_json::Value;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::calls::CallError;
use super::connection::Connection;
use super::services::Services;
use crate::integrations::extension::wire::frame::{Frame, RpcError};
use crate::integrations::extension::wire::lines::Frames;
use crate::integrations::extension::wire::methods::{Level, Log, Registrations, ToolUpdate};
use crate::integrations::extension::wire::{self, excerpt};

/// A stray `print` is forgiven, but this many in a row are a program that has stopped speaking the
/// protocol.
const MAX_GARBAGE_LINES: u32 = 1000;
/// How long a process that is not being read, for want of room for replies, has to read them.
const TIME_TO_READ_REPLIES: Duration = Duration::from_secs(5);

/// Reads until the extension can no longer be understood, and says why.
pub(super) async fn read(
    output: ChildStdout,
    connection: &Connection,
    services: &Services,
    program: &str,
) -> String {
    let (mut frames, mut garbage) = (Frames::new(output), 0);
    let scrub = |words: &str| services.secrets.scrub(words);
    loop {
        if !connection.has_room_for_replies()
            && timeout(TIME_TO_READ_REPLIES, connection.room_for_replies())
                .await
                .is_err()
        {
            return "it sends requests and does not read the answers".to_owned();
        }
        let frame = match frames.next().await {
            Ok(Some((frame, _))) => frame,
            Ok(None) => return "it exited or closed its output".to_owned(),
            Err(error) => return error.to_string(),
        };
        garbage = if matches!(frame, Frame::Garbage(_)) {
            garbage + 1
        } else {
            0
        };
        match frame {
            Frame::Request { id, method, params } => {
                connection.reply(&id, services.answer(connection, &method, params));
            }
            Frame::Notification { method, params } => {
                if let Err(why) = notified(connection, services, program, &method, params) {
                    tracing::warn!(
                        program,
                        method,
                        why = excerpt(&scrub(&why.to_string())),
                        "a notification is refused"
                    );
                }
            }
            Frame::Response {
                id: Some(id),
                result,
            } => {
                if let Ok(answer) = &result {
                    services.learn_name(answer);
                }
                let refused = |RpcError { code, message }| {
                    let message = scrub(&message);
                    CallError::Refused(RpcError { code, message })
                };
                connection.answered(&id, result.map_err(refused));
            }
            Frame::Response { id: None, result } => {
                tracing::warn!(
                    program,
                    error = result.err().map(|error| scrub(&error.to_string())),
                    "it could not read a line"
                );
            }
            Frame::Invalid {
                id,
                has_method: true,
            } => connection.reply(&id, Err(RpcError::invalid_request())),
            Frame::Invalid {
                id,
                has_method: false,
            } => {
                connection.answered(
                    &id,
                    Err(CallError::BadAnswer(
                        "not a JSON-RPC 2.0 response".to_owned(),
                    )),
                );
            }
            Frame::TooLarge {
                id,
                has_method: true,
                why,
            } => {
                connection.reply(&id, Err(RpcError::new(RpcError::INVALID_REQUEST, why)));
            }
            Frame::TooLarge {
                id,
                has_method: false,
                why,
            } => {
                connection.answered(&id, Err(CallError::AnswerTooLarge(why)));
            }
            Frame::Garbage(_) if garbage >= MAX_GARBAGE_LINES => {
                return "it prints garbage".to_owned();
            }
            Frame::Garbage(line) => {
                let line = scrub(&line);
                tracing::warn!(program, line, "a line that is not JSON-RPC is skipped")
            }
        }
    }
}

fn notified(
    connection: &Connection,
    services: &Services,
    program: &str,
    method: &str,
    params: Value,
) -> serde_json::Result<()> {
    let scrub = |words: &str| services.secrets.scrub(words);
    match method {
        "bus/publish" => services.publish(connection, wire::read(params)?),
        "log" => {
            let Log {
                level,
                message: text,
                fields,
            } = wire::read(params)?;
            let text = scrub(&text);
            let fields = fields.map(|fields| scrub(&Value::from(fields).to_string()));
            match level {
                Level::Trace => tracing::trace!(program, text, fields, "log"),
                Level::Debug => tracing::debug!(program, text, fields, "log"),
                Level::Info => tracing::info!(program, text, fields, "log"),
                Level::Warn => tracing::warn!(program, text, fields, "log"),
                Level::Error => tracing::error!(program, text, fields, "log"),
            }
        }
        "tool/update" => {
            let ToolUpdate {
                call_id,
                message: text,
                progress,
            } = wire::read(params)?;
            if progress.is_some_and(|progress| !(0.0..=1.0).contains(&progress)) {
                return Err(Error::custom("`progress` is not between 0 and 1"));
            }
            let text = text.as_deref().map(scrub);
            tracing::info!(program, call_id, text, progress, "a tool's progress");
            let percent = progress.map(|part| format!("{:.0}%", part * 100.0));
            connection.report_progress(&call_id, text.or(percent).unwrap_or_default());
        }
        "registry/update" => {
            let Registrations {
                tools,
                subscriptions,
                ..
            } = wire::read(params)?;
            connection.subscribe(&subscriptions);
            if !tools.is_empty() {
                tracing::warn!(
                    program,
                    "tools registered after the handshake are left out: an agent's are frozen"
                );
            }
        }
        // `$/cancel` is among these, since every request has been answered by the time the next
        // line is read.
        _ => {}
    }
    Ok(())
}
