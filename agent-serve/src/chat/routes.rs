//! The four routes of a chat.

use std::collections::HashMap;
use std::sync::Arc;

use agent_core::{BoxError, CancellationToken, Filter, Name};
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::history::Message;
use super::input::{ChatInput, Limits, Sent};
use super::refusal::Refusal;
use super::reply::{Answerer, Disclosure, Reply};
use super::request::{Answer, Intent, Post, check_id, read_body, require_json};
use super::stream::{Followed, Following, Seen};
use super::thread::{Thread, Threads};
use crate::login::Login;
use crate::visitor::Visitor;

/// An assistant's message has the id of the user's, with this before it.
const REPLY_PREFIX: &str = "reply-";

pub(super) struct Routes<In, Out> {
    pub(super) threads: Threads<In, Out>,
    pub(super) login: Login<Visitor>,
    pub(super) disclosure: Arc<Disclosure>,
    pub(super) limits: Limits,
    pub(super) shutdown: CancellationToken,
}

type Handled = Result<Response, Refusal>;

impl<In: ChatInput, Out: Serialize + DeserializeOwned + Send + 'static> Routes<In, Out> {
    pub(super) fn into_router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        Router::new()
            .route("/", post(Self::post))
            .route("/{chat_id}/stream", get(Self::resume))
            .route("/{chat_id}/messages", get(Self::messages))
            .route("/{chat_id}/stop", post(Self::stop))
            .with_state(Arc::new(self))
    }

    async fn post(State(routes): State<Arc<Self>>, request: Parts, body: Body) -> Handled {
        let visitor = routes.visitor(&request).await?;
        require_json(&request.headers)?;
        let reading = read_body(body, routes.limits.body);
        let body = routes.shutdown.run_until_cancelled(reading).await;
        let post = Post::parse(&body.ok_or_else(Refusal::unavailable)??)?;
        let (thread, message) = (
            routes.threads.open(&visitor, &post.chat_id),
            &*post.message_id,
        );
        match post.intent {
            Intent::Send(sent) => routes.send(&thread, message, sent).await?,
            Intent::Regenerate(sent) => match thread.status(message).await? {
                Some(status) => {
                    thread
                        .retry(message, &status, routes.limits.unanswered)
                        .await?
                }
                // A client's button for trying again regenerates, also if its first POST was lost.
                None => routes.send(&thread, message, sent).await?,
            },
            Intent::Answer { answers, steps } => {
                let message = message.strip_prefix(REPLY_PREFIX).unwrap_or_default();
                check_id(message, "message")?;
                let seen = routes.answer(&thread, message, &answers, steps).await?;
                return Ok(Following {
                    seen,
                    ..routes.follow(&thread, &[message.to_owned()])
                }
                .into_response());
            }
        }
        let mut messages = thread.open_messages().await?;
        messages.truncate(messages.iter().position(|it| it == message).unwrap_or(0));
        messages.push(message.to_owned());
        Ok(routes.follow(&thread, &messages).into_response())
    }

    async fn send(
        &self,
        thread: &Thread<'_, In, Out>,
        message: &str,
        sent: Sent,
    ) -> Result<(), Refusal> {
        let (input, mut submission) = (sent.into_input(&self.limits)?, thread.submission());
        if self.disclosure.shows_reasoning {
            submission = submission.keep_reasoning();
        }
        thread
            .send(message, input, submission, self.limits.unanswered)
            .await
    }

    /// Gives all the answers or none. The client also sends back those that have been given before.
    async fn answer(
        &self,
        thread: &Thread<'_, In, Out>,
        message: &str,
        answers: &[Answer],
        steps: usize,
    ) -> Result<Seen, Refusal> {
        let mut reply = self.reply();
        for update in thread.steps(message).await? {
            reply.read(&update);
        }
        let mut open = HashMap::<&Name, &Answer>::new();
        for answer in answers {
            match reply.answerer_of(&answer.id) {
                Some(Answerer::Nobody) => {}
                Some(Answerer::Visitor) if open.insert(&answer.id, answer).is_none() => {}
                Some(Answerer::Visitor) => {
                    return Err(Refusal::invalid("An approval is answered twice."));
                }
                Some(Answerer::Staff) | None => {
                    return Err(Refusal::new(
                        StatusCode::FORBIDDEN,
                        "That approval is not yours to answer.",
                    ));
                }
            }
        }
        for answer in open.values() {
            thread.answering().give(answer).await?;
        }
        let answered = open.into_keys().cloned().collect();
        Ok(Seen {
            steps: steps.min(reply.steps()),
            answered,
        })
    }

    /// A run that has ended is sent too. Its client may have been cut off before the end, and would take
    /// a 204 to mean that the half which it has is the whole reply.
    async fn resume(
        State(routes): State<Arc<Self>>,
        Path(ChatPath { chat_id }): Path<ChatPath>,
        request: Parts,
    ) -> Handled {
        let visitor = routes.visitor(&request).await?;
        let thread = routes.threads.open(&visitor, &chat_id);
        let mut messages = thread.open_messages().await?;
        if messages.is_empty() {
            messages = thread.messages(Filter::new().limit(1)).await?;
        }
        Ok(match messages.is_empty() {
            true => (
                StatusCode::NO_CONTENT,
                [(header::CACHE_CONTROL, "no-store")],
            )
                .into_response(),
            false => Following {
                shows_all: true,
                ..routes.follow(&thread, &messages)
            }
            .into_response(),
        })
    }

    /// The list is written a run at a time, since its files may be large. If the store fails meanwhile,
    /// the response breaks off and is no JSON.
    async fn messages(
        State(routes): State<Arc<Self>>,
        Path(ChatPath { chat_id }): Path<ChatPath>,
        request: Parts,
    ) -> Handled {
        let visitor = routes.visitor(&request).await?;
        let all = Filter::new().limit(usize::MAX);
        let ids = routes
            .threads
            .open(&visitor, &chat_id)
            .messages(all)
            .await?;
        let exchanges = stream::iter(ids).then(move |id| {
            let (routes, visitor, chat_id) = (routes.clone(), visitor.clone(), chat_id.clone());
            async move {
                routes
                    .exchange(&routes.threads.open(&visitor, &chat_id), id)
                    .await
            }
        });
        let items = exchanges
            .inspect_err(|error| tracing::error!(%error, "a chat's messages cannot be read"))
            .map_ok(|messages| stream::iter(messages).map(Ok::<_, BoxError>))
            .try_flatten()
            .enumerate()
            .map(|(place, message)| {
                let comma = if place == 0 { "" } else { "," };
                Ok::<_, BoxError>(format!("{comma}{}", serde_json::to_string(&message?)?))
            });
        let bracket = |text: &str| stream::iter([Ok(text.to_owned())]);
        let body = Body::from_stream(bracket("[").chain(items).chain(bracket("]")));
        let headers = [
            (header::CONTENT_TYPE, "application/json"),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        Ok((headers, body).into_response())
    }

    /// The user's message with this id, and the reply as far as it has come.
    async fn exchange(
        &self,
        thread: &Thread<'_, In, Out>,
        id: String,
    ) -> Result<Vec<Message>, BoxError> {
        let Some((content, steps)) = thread.exchange(&id).await? else {
            return Ok(Vec::new());
        };
        let mut reply = self.reply();
        let chunks = steps.iter().flat_map(|update| reply.read(update));
        let reply = Message::assistant(format!("{REPLY_PREFIX}{id}"), chunks);
        Ok(vec![Message::user(id, &content), reply])
    }

    async fn stop(
        State(routes): State<Arc<Self>>,
        Path(ChatPath { chat_id }): Path<ChatPath>,
        request: Parts,
    ) -> Handled {
        let visitor = routes.visitor(&request).await?;
        require_json(&request.headers)?;
        routes.threads.open(&visitor, &chat_id).stop().await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    async fn visitor(&self, request: &Parts) -> Result<Visitor, Refusal> {
        Ok(self.login.check(request, Visitor::id).await?)
    }

    fn reply(&self) -> Reply {
        Reply::new(self.disclosure.clone())
    }

    fn follow(&self, thread: &Thread<'_, In, Out>, messages: &[String]) -> Following {
        let follow = |message: &String| Followed {
            id: format!("{REPLY_PREFIX}{message}"),
            updates: thread.follow(message),
            reply: self.reply(),
        };
        Following {
            replies: messages.iter().map(follow).collect(),
            shows_all: false,
            seen: Seen::default(),
            answering: thread.answering(),
            shutdown: self.shutdown.clone(),
        }
    }
}

/// The parameter is found by its name, since the user's own path may have others.
#[derive(serde::Deserialize)]
struct ChatPath {
    chat_id: String,
}
