//! The body of a reply, whole or streamed.

use std::num::NonZeroUsize;

use reqwest::Response;
use sse_core::{SseDecoder, SseEvent};

use super::Reader;
use super::connection::Connection;
use super::settings::Settings;
use crate::integrations::http::response::header;
use crate::integrations::provider::classify::transport_error;
use crate::integrations::provider::reply::{Draft, Unreadable, cut_stream, is_error, within};
use crate::{ModelError, ModelErrorKind, Request};

const SSE_FIELDS: [&[u8]; 5] = [b"data:", b":", b"event:", b"id:", b"retry:"];

pub(super) struct Incoming<'a> {
    response: Response,
    /// The bytes of this body, and of any that gave the start of the same reply.
    received: &'a mut usize,
    settings: &'a Settings,
    connection: &'a Connection,
    request: Request<'a>,
    /// The lines of a stream that are not SSE. Gemini sends its errors so.
    bare: Vec<u8>,
    had_events: bool,
}

/// SSE allows either or both. The decoder knows an LF after a CR for the same ending.
fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

impl<'a> Incoming<'a> {
    pub(super) fn new(
        response: Response,
        received: &'a mut usize,
        settings: &'a Settings,
        connection: &'a Connection,
        request: Request<'a>,
    ) -> Self {
        Self {
            response,
            received,
            settings,
            connection,
            request,
            bare: Vec::new(),
            had_events: false,
        }
    }

    pub(super) async fn read(
        mut self,
        reader: &mut impl Reader,
        expects_stream: bool,
    ) -> Result<(), ModelError> {
        let limit = self.settings.max_reply_bytes as u64;
        if self
            .response
            .content_length()
            .is_some_and(|length| length > limit)
        {
            return Err(self.too_large());
        }
        // Some servers answer whole when asked for a stream, and some the other way round.
        let content_type = header(self.response.headers(), "content-type").unwrap_or_default();
        let is_whole = content_type.contains("json") || content_type.contains("html");
        if content_type.contains("event-stream") || (expects_stream && !is_whole) {
            self.read_stream(reader).await
        } else {
            self.read_whole(reader).await
        }
    }

    async fn read_whole(&mut self, reader: &mut impl Reader) -> Result<(), ModelError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(chunk.as_ref());
        }
        self.parse_whole(&String::from_utf8_lossy(&body), reader)
            .await
    }

    async fn parse_whole(&self, body: &str, reader: &mut impl Reader) -> Result<(), ModelError> {
        let known = reader.draft().text.len();
        reader
            .whole(body)
            .map_err(|why| self.unreadable(why, body))?;
        self.show(reader.draft(), known).await;
        Ok(())
    }

    async fn read_stream(&mut self, reader: &mut impl Reader) -> Result<(), ModelError> {
        let (mut decoder, mut line) = (SseDecoder::with_limit(NonZeroUsize::MAX), Vec::new());
        loop {
            let chunk = match self.chunk().await {
                // Only the usage can follow the finish reason, so the reply is whole without it.
                Err(error) if error.is_retryable() && reader.draft().stop.is_some() => None,
                chunk => chunk?,
            };
            // The last event may lack its blank line.
            let bytes = chunk.as_ref().map_or(&b"\n\n"[..], AsRef::as_ref);
            for piece in bytes.split_inclusive(ends_line) {
                line.extend_from_slice(piece);
                if piece.last().is_some_and(ends_line) {
                    let known = reader.draft().text.len();
                    let spoke = match self.read_line(&mut decoder, &line, reader) {
                        // A fragment at the very end is a cut, which `end_stream` judges.
                        Err(error)
                            if chunk.is_none()
                                && error.kind() == ModelErrorKind::MalformedReply =>
                        {
                            true
                        }
                        read => read?,
                    };
                    line.clear();
                    if spoke {
                        self.had_events = true;
                        self.show(reader.draft(), known).await;
                    }
                }
                if reader.draft().closed {
                    return Ok(());
                }
            }
            if chunk.is_none() {
                return self.end_stream(reader).await;
            }
        }
    }

    /// Judges a stream that has ended without its closing event.
    async fn end_stream(&self, reader: &mut impl Reader) -> Result<(), ModelError> {
        let bare = String::from_utf8_lossy(&self.bare);
        if is_error(&bare) {
            Err(self.unreadable(Unreadable::Error, &bare))
        } else if reader.draft().stop.is_some() {
            Ok(())
        } else if !self.had_events && bare.trim_end().ends_with('}') {
            self.parse_whole(&bare, reader).await
        } else {
            Err(cut_stream())
        }
    }

    /// Returns whether the line ended a part of the reply, and not a ping or a comment.
    fn read_line(
        &mut self,
        decoder: &mut SseDecoder,
        mut line: &[u8],
        reader: &mut impl Reader,
    ) -> Result<bool, ModelError> {
        // Older llama.cpp tells of a failure in a field that SSE does not have, and then sends
        // `[DONE]`.
        if let Some(error) = line.strip_prefix(b"error:") {
            return Err(self.unreadable(Unreadable::Error, &String::from_utf8_lossy(error)));
        }
        if !SSE_FIELDS.iter().any(|field| line.starts_with(field)) {
            self.bare.extend_from_slice(line.trim_ascii());
        }
        let mut spoke = false;
        while let Some(event) = decoder.next(&mut line) {
            let SseEvent::Message(event) = event.map_err(|_| self.too_large())? else {
                continue;
            };
            let data = event.data.trim();
            let read = match &*event.event {
                "error" => Err(Unreadable::Error),
                name if name == "ping" || data.is_empty() || data.starts_with(':') => continue,
                _ => reader.event(data),
            };
            read.map_err(|why| self.unreadable(why, data))?;
            spoke = true;
        }
        Ok(spoke)
    }

    /// Shows the new reasoning, and the text past `known`. A stream that the user did not ask for
    /// gives only signs of life.
    async fn show(&self, draft: &mut Draft, known: usize) {
        let reasoning = std::mem::take(&mut draft.reasoning);
        draft.reasoning_bytes += reasoning.len();
        if !self.settings.streaming {
            return self.request.stream_text("").await;
        }
        if !reasoning.is_empty() {
            self.request.stream_reasoning(&reasoning).await;
        }
        self.request
            .stream_text(draft.text.get(known..).unwrap_or_default())
            .await;
    }

    async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, ModelError> {
        let Connection {
            server, secrets, ..
        } = self.connection;
        let chunk = within(self.settings.idle_timeout, self.response.chunk()).await?;
        let chunk = chunk.map_err(|error| transport_error(&error, server, secrets))?;
        *self.received += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if *self.received > self.settings.max_reply_bytes {
            return Err(self.too_large());
        }
        Ok(chunk)
    }

    fn too_large(&self) -> ModelError {
        let limit = self.settings.max_reply_bytes;
        let message = format!("the reply is larger than `max_reply_bytes` ({limit})");
        ModelError::new(ModelErrorKind::MalformedReply, message)
    }

    fn unreadable(&self, why: Unreadable, text: &str) -> ModelError {
        why.into_error(text, &self.connection.secrets)
    }
}
