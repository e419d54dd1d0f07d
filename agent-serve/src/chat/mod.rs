//! An agent behind a chat window, in the AI SDK's UI message protocol.

mod answering;
mod chunk;
mod history;
mod input;
mod refusal;
mod reply;
mod request;
mod routes;
mod stream;
mod thread;

use std::any::TypeId;
use std::fmt;

use agent_core::{CancellationToken, Durable, Name};
use axum::Router;
use axum::http::request::Parts;
pub use input::ChatInput;
use input::Limits;
use reply::Disclosure;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::login::{IntoLogin, Login};
use crate::visitor::Visitor;

/// **Feature `chat`.** Serves a durable agent to a chat window, such as the AI SDK's `useChat`. Each message is one run.
///
/// It only submits runs and follows them, so any replica can serve any request, and some process must
/// [`work`](Durable::work). The manual's page `docs/chat.md` has the routes and the client's side.
///
/// ```
/// use agent_core::{Store, prelude::*};
/// use agent_serve::{Chat, Visitor};
/// use axum::http::request::Parts;
/// # async fn user_of(_: &axum::http::HeaderMap) -> Option<String> { None }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let desk = agent! { "desk": String -> String; model ScriptedModel::new().say("Hello.") }
///     .durable(&Store::memory(), "desk");
/// let chat = Chat::new(&desk, async |request: Parts| {
///     Some(Visitor::new(user_of(&request.headers).await?))
/// });
/// let app: axum::Router = axum::Router::new().nest("/api/chat", chat.router());
/// tokio::spawn(desk.work().until(CancellationToken::new()));
/// # }
/// ```
#[must_use = "nothing is served until its `router` is mounted"]
pub struct Chat<In, Out> {
    agent: Durable<In, Out>,
    login: Login<Visitor>,
    disclosure: Disclosure,
    limits: Limits,
    shutdown: CancellationToken,
}

impl<In: ChatInput, Out: Serialize + DeserializeOwned + Send + 'static> Chat<In, Out> {
    /// `login` says who has sent a request. It gives an `Option`, in which `None` is a 401, or a
    /// `Result<Option<_>, BoxError>`, whose error is logged and is a 503.
    pub fn new<Fut>(
        agent: &Durable<In, Out>,
        login: impl Fn(Parts) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output: IntoLogin<Visitor>> + Send + 'static,
    {
        Self {
            agent: agent.clone(),
            login: Login::new(login),
            disclosure: Disclosure {
                answers_in_text: TypeId::of::<Out>() == TypeId::of::<String>(),
                ..Disclosure::default()
            },
            limits: Limits::default(),
            shutdown: CancellationToken::new(),
        }
    }

    /// Lets visitors see the arguments, progress and results of these tools. Of any other they see
    /// only its name and state. They never see the words of an error.
    pub fn show(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        (self.disclosure.shown).extend(tools.into_iter().map(Into::into));
        self
    }

    /// Stores the reasoning that the model streams, and lets visitors see it. It may quote the prompt
    /// and any tool's result.
    pub fn show_reasoning(mut self) -> Self {
        self.disclosure.shows_reasoning = true;
        self
    }

    /// Lets a visitor approve or deny the calls of these tools in their own chat, whichever hook has
    /// asked. They then see the call's arguments and the hook's reasons.
    ///
    /// A call that [may repeat an earlier one's effect](agent_core::Approval::may_repeat_effect) always
    /// waits for somebody else.
    pub fn may_approve(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        (self.disclosure.approvable).extend(tools.into_iter().map(Into::into));
        self
    }

    /// The most bytes in a request's body, which are 16 MiB by default.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.limits.body = bytes;
        self
    }

    /// The most bytes of text in one message, which are 64 KiB by default.
    pub fn max_text(mut self, bytes: usize) -> Self {
        self.limits.text = bytes;
        self
    }

    /// The most bytes in one file, which are 5 MiB by default.
    pub fn max_file(mut self, bytes: usize) -> Self {
        self.limits.file = bytes;
        self
    }

    /// How many of a visitor's messages of the last 24 hours may be unanswered at once, in all their
    /// chats. It is 10 by default.
    pub fn max_unanswered(mut self, messages: usize) -> Self {
        self.limits.unanswered = messages;
        self
    }

    /// Ends every open stream with an error once the token is cancelled, so that its client connects
    /// again and a graceful shutdown need not wait for it. The runs go on. A message that is still
    /// arriving, or comes later, gets a 503.
    pub fn until(mut self, shutdown: CancellationToken) -> Self {
        self.shutdown = shutdown;
        self
    }

    /// The routes, to be nested under the client's `api` path.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let routes = routes::Routes {
            threads: thread::Threads::new(self.agent),
            login: self.login,
            disclosure: self.disclosure.into(),
            limits: self.limits,
            shutdown: self.shutdown,
        };
        routes.into_router()
    }
}

impl<In, Out> fmt::Debug for Chat<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("agent", &self.agent)
            .finish_non_exhaustive()
    }
}
