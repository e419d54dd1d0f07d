//! An outbox that the user names, for the errors of any agent.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::actions::Action;
use super::{Outbox, Owner};
use crate::durable::store::Store;
use crate::paging::{self, Answer, Backlog, Groups, Identity, Queue, Receiver, Sender, Tried};
use crate::slots::listeners::Listeners;
use crate::vocabulary::error::{BoxError, ErrorRecord, Fault, StoredError};
use crate::vocabulary::event::EventKind;
use crate::vocabulary::panics::catch;
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

const TRY_TIMEOUT: Duration = Duration::from_secs(30);

/// An error on its way out of an [outbox](Store::outbox). It serializes as the error does.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Page(StoredError);

impl Page {
    /// The error's id. A page may be sent twice across a crash, so let the receiver group by it.
    pub fn id(&self) -> &str {
        &self.0.record.id
    }

    /// The name of the agent whose run failed.
    pub fn agent(&self) -> &str {
        &self.0.run.ids.agent
    }

    /// The key of the durable run that the error arose in, or `None` if the run was not durable.
    pub fn key(&self) -> Option<&str> {
        self.0.record.key.as_deref()
    }

    /// The value of that run's label of this name.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.0.record.labels.get(name).map(|value| &**value)
    }

    /// The error, with its stage, message and causes.
    pub fn error(&self) -> &ErrorRecord {
        &self.0.record
    }
}

/// What an outbox's closure returns.
#[diagnostic::on_unimplemented(
    message = "an outbox's closure must be async, but this one returns `{Self}`",
    label = "expected a future of `Result<(), BoxError>`",
    note = "write `|page| async move {{ …; Ok(()) }}`"
)]
pub trait Delivery: Future<Output = Result<(), BoxError>> + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<F: Future<Output = Result<(), BoxError>> + Send + 'static> Delivery for F {}

impl Store {
    /// An `on_error` listener for any agent, durable or not. Each error is stored, and then given
    /// to `send` until that returns `Ok`, for up to a day. Each try gets 30 s.
    ///
    /// While the listener lives, it also sends what other processes left in the outbox of this
    /// name. Make it inside a tokio runtime, or that starts only with its own first page.
    pub fn outbox<Fut: Delivery>(
        &self,
        name: impl Into<Name>,
        send: impl Fn(Page) -> Fut + Send + Sync + 'static,
    ) -> Listeners {
        let name = name.into();
        let sender = Arc::new(Sender {
            label: format!("outbox `{name}`"),
            identity: Identity::default(),
            event: Some(EventKind::Error),
            receiver: Arc::new(Closure(Box::new(move |page| Box::pin(send(page))))),
            first_tries: RetryPolicy::none(),
            timeout: TRY_TIMEOUT,
            retry_for: None,
            queue: Queue::new(usize::MAX, 0),
            groups: Groups::new(None),
        });
        let backlog = self.backlog(name, sender.clone());
        sender.on_error(Some(backlog)).into()
    }

    /// The outbox of this name, whose pages all go to `sender` for as long as it lives.
    pub(crate) fn backlog(&self, name: Name, sender: Arc<Sender>) -> Arc<dyn Backlog> {
        let action = Action {
            address: name.clone(),
            sender,
            is_shared: true,
        };
        let outbox = Outbox::new(self, name, Owner::User, move || vec![action.clone()]);
        if let Ok(runtime) = Handle::try_current() {
            outbox.watch(&runtime);
        }
        outbox
    }
}

type SendPage = dyn Fn(Page) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

struct Closure(Box<SendPage>);

impl Closure {
    async fn call(&self, page: &paging::Page) -> Result<(), Fault> {
        let error = StoredError::deserialize(&page.content).map_err(Fault::error)?;
        let mut sending = catch(|| (self.0)(Page(error)))?;
        let guarded = poll_fn(|cx| catch(|| sending.as_mut().poll(cx).map_err(Fault::error))?);
        timeout(TRY_TIMEOUT, guarded)
            .await
            .unwrap_or(Err(Fault::Timeout(TRY_TIMEOUT)))
    }
}

impl Receiver for Closure {
    fn try_once<'a>(&'a self, page: &'a paging::Page, _: Duration) -> BoxFuture<'a, Tried> {
        Box::pin(async {
            match self.call(page).await {
                Ok(()) => Tried::Answered(Answer::Yes),
                Err(fault) => Tried::unreachable(format!("a try {fault}")),
            }
        })
    }
}
