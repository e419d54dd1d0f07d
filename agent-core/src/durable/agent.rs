//! An agent whose runs are kept in a store.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::follow::Updates;
use super::operator::Erasure;
use super::outbox::Outboxes;
use super::outside::{OutsideFailure, Why};
use super::setup::{IntoSetup, Setup};
use super::shutdown::ShutdownOnDrop;
use super::status::{RunState, Status};
use super::store::backend::{Detail, Erased, Found, RunKey};
use super::store::head::Head;
use super::store::history::HistoryPart;
use super::store::request::Change;
use super::store::{Store, StoreError, StoreErrorKind};
use super::stretch::isolation::Seat;
use super::submission::Submission;
use super::worker::Worker;
use crate::agent::Agent;
use crate::run::config::AgentKind;
use crate::run::current_run;
use crate::vocabulary::approval::{Approval, system_time};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{AgentError, BoxError};
use crate::vocabulary::json::stored;
use crate::vocabulary::message::Message;
use crate::vocabulary::panics::catch;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// A type that a store can keep.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a store",
    label = "a durable agent's input and output must be `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to your type; \
            for text, use `String`"
)]
pub trait Storable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Storable for T {}

/// How far a durable run has come.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<Out> {
    /// It has ended with this answer.
    Done(Out),
    /// It can go on only when one of these is answered. There is at least one.
    Waiting(Vec<Approval>),
    /// An earlier run of its session waits for a person.
    Queued,
    /// It was submitted not to start before this time.
    Scheduled(SystemTime),
}

type Prepare<In> = dyn Fn(Setup, In) -> BoxFuture<'static, Result<Setup, BoxError>> + Send + Sync;
type SessionOf<In> = dyn Fn(&In) -> Name + Send + Sync;

/// An agent whose runs outlive their process, made by [`Agent::durable`]. Each run has a key of
/// your choice. It is cheap to clone.
///
/// ```
/// use agent_core::{Progress, Store, prelude::*};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let store = Store::memory();
/// let desk = agent! {
///     "desk": String -> String;
///     model ScriptedModel::new().call("refund", json!({})).say("Refunded.").by_turn();
///     /// Pay money back.
///     tool refund() {}
///     hook tool_call(refund) |_| Decision::ask("refunds need a person");
/// }
/// .durable(&store, "desk");
///
/// if let Progress::Waiting(approvals) = desk.run("ticket-88", "It broke.".into()).await? {
///     store.approve(approvals[0].id(), "ada").await?;
/// }
/// assert!(matches!(desk.resume("ticket-88").await?, Progress::Done(_)));
/// # Ok(()) }
/// ```
pub struct Durable<In, Out> {
    pub(super) agent: Agent<In, Out>,
    pub(super) store: Store,
    pub(super) name: Name,
    pub(super) prepare: Option<Arc<Prepare<In>>>,
    session_of: Option<Arc<SessionOf<In>>>,
    pub(super) outboxes: Arc<Outboxes>,
}

impl<In, Out> Agent<In, Out> {
    /// **Feature `durable`.** This agent, with its runs kept in `store`. Keys belong to `name`,
    /// which must stay the same across deploys. The agent's slots stay open.
    pub fn durable(&self, store: &Store, name: impl Into<Name>) -> Durable<In, Out>
    where
        In: Storable,
        Out: Storable,
    {
        let name = name.into();
        Durable {
            agent: self.clone(),
            store: store.clone(),
            outboxes: Outboxes::new(store, name.clone(), &self.config),
            name,
            prepare: None,
            session_of: None,
        }
    }
}

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// Gives a run its context, listeners and budget, each time that a worker takes it. If this
    /// fails, that is `resume_failed`, and the run stays as it was.
    #[must_use]
    pub fn prepare<R: IntoSetup>(
        self,
        prepare: impl Fn(Setup, &In) -> R + Send + Sync + 'static,
    ) -> Self {
        self.prepare_async(move |setup, input| {
            std::future::ready(prepare(setup, &input).into_setup())
        })
    }

    /// [`prepare`](Self::prepare) for an async closure, which gets a copy of the input and 60 s.
    #[must_use]
    pub fn prepare_async<Fut>(
        mut self,
        prepare: impl Fn(Setup, In) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Setup, BoxError>> + Send + 'static,
    {
        self.prepare = Some(Arc::new(move |setup, input| {
            Box::pin(prepare(setup, input))
        }));
        self
    }

    /// Takes each run's [session](Submission::session) from its input, unless its submission names
    /// one. A run with no session has its key as its session id.
    #[must_use]
    pub fn session_of<Id: Into<Name>>(
        mut self,
        id: impl Fn(&In) -> Id + Send + Sync + 'static,
    ) -> Self {
        self.session_of = Some(Arc::new(move |input| id(input).into()));
        self
    }

    /// The session that [`session_of`](Self::session_of) takes from this input, if that is set.
    pub fn session_for(&self, input: &In) -> Option<Name> {
        self.session_of.as_ref().map(|id| id(input))
    }

    /// The agent itself, to attach listeners to and to drain.
    pub fn agent(&self) -> &Agent<In, Out> {
        &self.agent
    }

    /// The store that has its runs.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The name that its keys belong to.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Calls [`submit`](Self::submit) and then [`resume`](Self::resume), so it is safe to call
    /// again. For a run with a [`Submission`], call [`submit_with`](Self::submit_with) and then `resume`.
    pub async fn run(
        &self,
        key: impl fmt::Display,
        input: In,
    ) -> Result<Progress<Out>, AgentError> {
        let key = &key.to_string();
        self.refuse_in_sandbox().await?;
        self.refuse_under_gate(key).await?;
        match self.submit(key, input).await {
            Ok(()) => self.resume(key).await,
            Err(error) => Err(self.show(key, error.into()).await),
        }
    }

    /// Stores a new run, for any worker to take. The key is the text that `key` prints, so a ticket's
    /// number or a UUID will do.
    ///
    /// # Errors
    ///
    /// The same key with the same input again is no error. With another input it is a
    /// [`Conflict`](StoreErrorKind::Conflict).
    pub async fn submit(&self, key: impl fmt::Display, input: In) -> Result<(), StoreError> {
        self.submit_with(key, input, Submission::new()).await
    }

    /// [`submit`](Self::submit), with a session, labels or a time to start.
    ///
    /// # Errors
    ///
    /// The same key with another input, another session or other labels is a
    /// [`Conflict`](StoreErrorKind::Conflict).
    pub async fn submit_with(
        &self,
        key: impl fmt::Display,
        input: In,
        submission: Submission,
    ) -> Result<(), StoreError> {
        let key = &key.to_string();
        let (head, json) = self.new_run(key, input, submission)?;
        Seat::give_up_current();
        let submitting = self.store.backend.submit(head, json);
        self.store.announced(submitting).await
    }

    /// Gives the run's head and the JSON of its input.
    pub(super) fn new_run(
        &self,
        key: &str,
        input: In,
        submission: Submission,
    ) -> Result<(Head, String), StoreError> {
        self.check_sandbox()?;
        let unusable = |why| {
            StoreErrorKind::Invalid.because(format_args!("the input cannot be stored: {why}"))
        };
        let head = submission.into_head(self.run_key(key), || {
            let id = self.session_of.as_ref().map(|id| catch(|| id(&input)));
            id.transpose()
                .map_err(|fault| unusable(format!("`session_of` {fault}")))
        })?;
        Ok((head, stored::write(&input).map_err(unusable)?))
    }

    /// Works on the run until it ends or has to wait for a person. While another worker has it,
    /// this waits, and takes over if that one dies.
    ///
    /// For a run that has ended it gives the stored answer or error, and calls no listener. If it
    /// is dropped, tools that have started finish and are recorded, and the run is handed back.
    /// [`Agent::drain`] waits for that.
    ///
    /// # Errors
    ///
    /// This is refused inside a tool or skill of an agent that has a `tool_call` hook, since that
    /// hook could not reach this run. It is also refused in a [`Sandbox`](crate::Sandbox) that does
    /// not allow this agent by its name.
    pub async fn resume(&self, key: impl fmt::Display) -> Result<Progress<Out>, AgentError> {
        let key = &key.to_string();
        self.refuse_in_sandbox().await?;
        self.refuse_under_gate(key).await?;
        self.outboxes.watch();
        loop {
            let changed = self.store.next_change();
            let Found {
                head, mut is_due, ..
            } = self.find(key).await?;
            let mut first = head.clone();
            if let (RunState::Queued, Some(earlier)) = (head.state, &head.behind) {
                let earlier = self.find(earlier).await?;
                (first, is_due) = (earlier.head, earlier.is_due);
            }
            match first.state {
                _ if head.has_ended() => return self.stored_result(head).await.map(Progress::Done),
                _ if is_due => {
                    let is_own = first.key == key.as_str();
                    match self.work_on(first).await? {
                        Some(result) if is_own => return result.map(Progress::Done),
                        _ => {}
                    }
                }
                RunState::Waiting if head.state == RunState::Queued => return Ok(Progress::Queued),
                RunState::Waiting => {
                    return Ok(Progress::Waiting(head.open_approvals().cloned().collect()));
                }
                RunState::Scheduled => {
                    let time = system_time(head.not_before.unwrap_or_default());
                    return Ok(Progress::Scheduled(time));
                }
                _ => changed.await,
            }
        }
    }

    /// Fails if the calling code is inside a run that has a `tool_call` hook. Any worker may take a
    /// durable run, and the outer run's hooks would not reach it there (P7).
    async fn refuse_under_gate(&self, key: &str) -> Result<(), AgentError> {
        let Some((outer, true)) = current_run() else {
            return Ok(());
        };
        let why = Why::mismatch(format!(
            "it is started inside `{}`, whose `tool_call` hooks cannot reach a durable run; run \
             the agent itself there, or `submit` a run that stands alone",
            outer.ids.agent
        ));
        Err(self.show(key, why.into()).await)
    }

    /// Works on the run for one stretch, and gives its result if it ended in that stretch.
    async fn work_on(&self, head: Head) -> Result<Option<Result<Out, AgentError>>, AgentError> {
        let owner = ShutdownOnDrop::new(CancellationToken::new(), &self.agent.config.drain);
        let (durable, shutdown, key) = (self.clone(), owner.shutdown.clone(), head.key.clone());
        let stretch = async move {
            match durable.stretch(&head, &shutdown, None).await {
                Ok(ended) => Ok(ended),
                Err(failure) => Err(durable.show(&head.key, failure).await),
            }
        };
        match tokio::spawn(stretch.in_current_span().with_current_subscriber()).await {
            Ok(stretched) => stretched,
            Err(lost) => Err(self.show(&key, Why::mismatch(lost).into()).await),
        }
    }

    /// Waits for the run to end, through approvals too. It does no work, so some worker must.
    pub async fn result(&self, key: impl fmt::Display) -> Result<Out, AgentError> {
        let key = &key.to_string();
        loop {
            let changed = self.store.next_change();
            let Found { head, stamp, .. } = self.find(key).await?;
            if head.has_ended() {
                return self.stored_result(head).await;
            }
            if let Some(stamp) = stamp {
                self.store.change_since(stamp).await;
            } else {
                self.store.backend.while_open(head.run()).await;
                changed.await;
            }
        }
    }

    /// The run's steps and streamed text as they happen, whichever process works on it.
    ///
    /// ```
    /// # use agent_core::{Store, UpdateKind, prelude::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let desk = agent! { "desk": String -> String; model ScriptedModel::new().say("Hello.") }
    /// #     .durable(&Store::memory(), "desk");
    /// desk.submit("m-17", "Hi!".to_owned()).await?;
    /// tokio::spawn(desk.work().until_idle());
    ///
    /// let mut updates = desk.follow("m-17");
    /// while let Some(update) = updates.next().await {
    ///     if let UpdateKind::Reply { text, .. } = update?.kind() {
    ///         assert_eq!(text, "Hello.");
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn follow(&self, key: impl fmt::Display) -> Updates {
        let key = &key.to_string();
        Seat::give_up_current();
        Updates::new(&self.store, self.run_key(key))
    }

    /// The messages of a session, as its ended runs have left them and as the model will next get
    /// them. A session that has no run has none.
    pub async fn history(&self, session: impl fmt::Display) -> Result<Vec<Message>, StoreError> {
        let session = session.to_string();
        let extras = self.store.backend.extras_for("history")?;
        let parts = extras.history(self.name.clone(), session.into()).await?;
        let history = HistoryPart::join(&parts).map_err(|why| {
            StoreErrorKind::Damaged.because(format_args!("the session is damaged: {why}"))
        })?;
        Ok(Arc::unwrap_or_clone(history.messages))
    }

    /// Removes a session's history, its runs and their pages. Their keys can then run again. It gives 0
    /// for a session that does not exist.
    pub fn erase_session(&self, session: impl fmt::Display) -> Erasure<'_> {
        let (agent, id) = (self.name.clone(), session.to_string().into());
        Erasure::of(&self.store, Erased::Session { agent, id })
    }

    /// Where the run stands now.
    pub async fn status(&self, key: impl fmt::Display) -> Result<Status, StoreError> {
        let key = &key.to_string();
        self.store.status(&self.name, key).await
    }

    /// Stores a message that joins the run's history before its next request, as
    /// [`Inbox::send`](crate::Inbox::send) does. [`Status::unread`] lists the messages that have
    /// not joined it.
    ///
    /// # Errors
    ///
    /// If the run has ended, or the agent is made of several.
    pub async fn send(
        &self,
        key: impl fmt::Display,
        content: impl Into<Content>,
    ) -> Result<(), StoreError> {
        let key = &key.to_string();
        self.check_sandbox()?;
        if self.agent.config.innermost().kind == AgentKind::Pipeline {
            return Err(
                StoreErrorKind::Conflict.because("an agent that is made of several has no inbox")
            );
        }
        let change = Change::Send(content.into());
        self.store.change(self.run_key(key), change).await
    }

    /// Has a worker end the run with the error `cancelled`, which the agent's listeners are shown.
    /// Tools that have started get 30 s to finish and be recorded.
    pub async fn cancel(&self, key: impl fmt::Display) -> Result<(), StoreError> {
        let key = &key.to_string();
        self.check_sandbox()?;
        self.store.change(self.run_key(key), Change::Cancel).await
    }

    /// Reopens a failed run at every failure that it had not recovered from. The step that failed has its
    /// repairs and attempts anew, and what the run has spent stays spent. A call whose outcome is
    /// unknown does not run again by itself: [`settle`](Store::settle) it, or it goes to the
    /// `on_tool_error` handlers as [`Interrupted`](crate::ToolFailureKind::Interrupted).
    ///
    /// # Errors
    ///
    /// If the run has not failed, or a later run of its session has begun.
    pub async fn retry(&self, key: impl fmt::Display) -> Result<(), StoreError> {
        let key = &key.to_string();
        self.check_sandbox()?;
        self.store.retry(self.run_key(key)).await
    }

    /// A worker that takes every run of this agent that can go on.
    pub fn work(&self) -> Worker<In, Out> {
        Worker::new(self.clone())
    }

    pub(super) fn run_key(&self, key: &str) -> RunKey {
        RunKey::new(&self.name, key)
    }

    async fn find(&self, key: &str) -> Result<Found, AgentError> {
        Seat::give_up_current();
        match self
            .store
            .backend
            .head(self.run_key(key), Detail::Outcome)
            .await
        {
            Ok(found) => Ok(found),
            Err(error) => Err(self.show(key, error.into()).await),
        }
    }

    async fn stored_result(&self, head: Head) -> Result<Out, AgentError> {
        if let Some(error) = head.error {
            return Err(error.into_error());
        }
        let why = match stored::read(head.output.as_deref().unwrap_or_default()) {
            Ok(output) => return Ok(output),
            Err(why) => Why::mismatch(format!("its stored answer does not parse: {why}")),
        };
        let failure = OutsideFailure::of_run(&head, why, None);
        Err(self.show(&head.key, failure).await)
    }

    pub(super) async fn show(&self, key: &str, failure: Box<OutsideFailure>) -> AgentError {
        Box::pin(failure.show(self, Some(key))).await
    }
}

impl<In, Out> Clone for Durable<In, Out> {
    fn clone(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            store: self.store.clone(),
            name: self.name.clone(),
            prepare: self.prepare.clone(),
            session_of: self.session_of.clone(),
            outboxes: self.outboxes.clone(),
        }
    }
}

impl<In, Out> fmt::Debug for Durable<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable")
            .field("name", &self.name)
            .field("store", &self.store)
            .finish_non_exhaustive()
    }
}
