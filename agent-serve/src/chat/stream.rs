//! Runs as a stream of server-sent events. The client takes a stream that merely closes for a success,
//! so every stream ends with a `finish` or an `error` chunk.

use std::collections::VecDeque;

use agent_core::{CancellationToken, Name, StoreError, StoreErrorKind, Updates};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt, stream};

use super::answering::Answering;
use super::chunk::{Chunk, FinishReason, Metadata};
use super::reply::Reply;

const RESTARTING: &str = "The server is restarting. Connect again for the rest of the reply.";
const UNREADABLE: &str = "The rest of the reply cannot be read.";

/// It reads an update only when the connection has taken the last, so a slow client costs no memory.
pub(super) struct Following {
    /// The replies to some of a chat's messages, oldest first. There is at least one.
    pub(super) replies: VecDeque<Followed>,
    /// The client gets all the replies, and not only the last.
    pub(super) shows_all: bool,
    pub(super) seen: Seen,
    pub(super) answering: Answering,
    pub(super) shutdown: CancellationToken,
}

pub(super) struct Followed {
    /// The id of the assistant's message.
    pub(super) id: String,
    pub(super) updates: Updates,
    pub(super) reply: Reply,
}

/// What a client has of a reply already, when it goes on with that after an approval.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) steps: usize,
    pub(super) answered: Vec<Name>,
}

enum Chunks {
    More(Vec<Chunk>),
    Last(Vec<Chunk>),
}

impl IntoResponse for Following {
    fn into_response(self) -> Response {
        let start = self.start();
        let rest = stream::unfold(Some(self), async |following| {
            let mut following = following?;
            Some(match following.next().await {
                Ok(Chunks::More(chunks)) => (chunks, Some(following)),
                Ok(Chunks::Last(chunks)) => (chunks, None),
                Err(error) => {
                    tracing::error!(%error, "a chat's run cannot be followed");
                    (broken(UNREADABLE), None)
                }
            })
        });
        let events = stream::iter(start)
            .chain(rest.flat_map(stream::iter))
            .map(|chunk| Event::default().json_data(chunk))
            .chain(stream::iter([Ok(Event::default().data("[DONE]"))]));
        // The second header keeps nginx from holding the stream back.
        let headers = [
            ("x-vercel-ai-ui-message-stream", "v1"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Sse::new(events).keep_alive(KeepAlive::default())).into_response()
    }
}

impl Following {
    /// Begins the next message that the client is to get.
    fn start(&self) -> Option<Chunk> {
        let next = if self.shows_all {
            self.replies.front()
        } else {
            self.replies.back()
        };
        let message_metadata = Metadata {
            steps: self.seen.steps,
            ..Metadata::default()
        };
        Some(Chunk::Start {
            message_id: next?.id.clone(),
            message_metadata,
        })
    }

    async fn next(&mut self) -> Result<Chunks, StoreError> {
        let is_last = self.replies.len() == 1;
        let Some(Followed { updates, reply, .. }) = self.replies.front_mut() else {
            return Ok(Chunks::Last(broken(UNREADABLE)));
        };
        let mut next = updates.next().now_or_never();
        // The log has been read to its end, so no later step has answered a question that is open.
        if next.is_none() {
            if !is_last {
                // The client answers only its last message, so this run would hold up the chat for good.
                for question in reply.questions() {
                    self.answering.pass_over(question).await?;
                }
            } else if reply.waits_for_visitor(&self.seen.answered) {
                let finish_reason = FinishReason::ToolCalls;
                return Ok(Chunks::Last(vec![Chunk::Finish { finish_reason }]));
            }
            next = self.shutdown.run_until_cancelled(updates.next()).await;
        }
        let update = match next {
            None => return Ok(Chunks::Last(broken(RESTARTING))),
            Some(None) => return Ok(Chunks::Last(broken(UNREADABLE))),
            // The updates go on once the store is back, and a worker pages for the outage.
            Some(Some(Err(error))) if error.kind() == StoreErrorKind::Unavailable => {
                return Ok(Chunks::More(Vec::new()));
            }
            Some(Some(update)) => update?,
        };
        let is_shown = (is_last || self.shows_all) && reply.steps() >= self.seen.steps;
        let mut chunks = reply.read(&update);
        if reply.has_ended() && is_last {
            return Ok(Chunks::Last(chunks));
        }
        // The client would stop reading at an error. An earlier message's metadata says how it ended.
        chunks.retain(|chunk| {
            is_shown && !matches!(chunk, Chunk::Error { .. } | Chunk::Finish { .. })
        });
        if reply.has_ended() {
            self.replies.pop_front();
            chunks.extend(self.start().filter(|_| self.shows_all));
        }
        Ok(Chunks::More(chunks))
    }
}

fn broken(why: &str) -> Vec<Chunk> {
    let error_text = why.to_owned();
    vec![Chunk::Error { error_text }]
}
