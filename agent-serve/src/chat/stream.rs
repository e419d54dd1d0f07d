//! A run as a stream of server-sent events. The client takes a stream that merely closes for a success,
//! so every stream ends with a `finish` or an `error` chunk.

use agent_core::{CancellationToken, Name, StoreErrorKind, Updates};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt, stream};

use super::chunk::{Chunk, FinishReason, Metadata};
use super::reply::Reply;

const RESTARTING: &str = "The server is restarting. Connect again for the rest of the reply.";
const UNREADABLE: &str = "The rest of the reply cannot be read.";

/// It reads an update only when the connection has taken the last, so a slow client costs no memory.
pub(super) struct Following {
    pub(super) updates: Updates,
    pub(super) reply: Reply,
    pub(super) shutdown: CancellationToken,
    pub(super) seen: Seen,
}

/// What a client has of the run already, when it goes on with a message after an approval.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) steps: usize,
    pub(super) answered: Vec<Name>,
}

enum Chunks {
    More(Vec<Chunk>),
    Last(Vec<Chunk>),
}

impl Following {
    pub(super) fn into_response(self, message_id: String) -> Response {
        let message_metadata = Metadata {
            steps: self.seen.steps,
            ..Metadata::default()
        };
        let rest = stream::unfold(Some(self), async |following| {
            let mut following = following?;
            Some(match following.next().await {
                Chunks::More(chunks) => (chunks, Some(following)),
                Chunks::Last(chunks) => (chunks, None),
            })
        });
        let events = stream::iter([Chunk::Start {
            message_id,
            message_metadata,
        }])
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

    async fn next(&mut self) -> Chunks {
        let next = match self.updates.next().now_or_never() {
            Some(next) => next,
            // The log has been read to its end, so no later step has answered the question.
            None if self.reply.waits_for_visitor(&self.seen.answered) => {
                let finish_reason = FinishReason::ToolCalls;
                return Chunks::Last(vec![Chunk::Finish { finish_reason }]);
            }
            None => match self.shutdown.run_until_cancelled(self.updates.next()).await {
                Some(next) => next,
                None => return broken(RESTARTING),
            },
        };
        match next {
            Some(Ok(update)) => {
                let is_seen = self.reply.steps() < self.seen.steps;
                let chunks = self.reply.read(&update);
                match self.reply.has_ended() {
                    true => Chunks::Last(chunks),
                    false if is_seen => Chunks::More(Vec::new()),
                    false => Chunks::More(chunks),
                }
            }
            // The updates go on once the store is back, and a worker pages for the outage.
            Some(Err(error)) if error.kind() == StoreErrorKind::Unavailable => {
                Chunks::More(Vec::new())
            }
            Some(Err(error)) => {
                tracing::error!(%error, "a chat's run cannot be followed");
                broken(UNREADABLE)
            }
            None => broken(UNREADABLE),
        }
    }
}

fn broken(why: &str) -> Chunks {
    let error_text = why.to_owned();
    Chunks::Last(vec![Chunk::Error { error_text }])
}
