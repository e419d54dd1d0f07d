//! What a sender asks of a store. A page that is in none waits in its own task.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::{Outcome, Page, Sender};
use crate::vocabulary::run_info::Context;
use crate::vocabulary::sync::BoxFuture;

pub(crate) trait Backlog: Send + Sync {
    /// Stores the page, held for a try that is to begin after `wait`. It gives `None` if the page
    /// was stored before.
    fn add<'a>(
        self: Arc<Self>,
        sender: &'a Arc<Sender>,
        page: &'a Page,
        wait: Duration,
    ) -> BoxFuture<'a, Result<Option<Box<dyn Held>>, String>>;
}

/// A stored page that this process may try. If it is dropped unsettled, the page comes due again.
pub(crate) trait Held: Send + Sync {
    /// Keeps other processes off the page for as long as it is polled.
    fn renew(&self) -> BoxFuture<'_, Infallible>;

    /// Stores how the try ended, and lets go of the page.
    fn settle<'a>(&'a self, outcome: &'a Outcome) -> BoxFuture<'a, ()>;

    /// Ends when a drain need no longer wait for the page. An `Err` says why it was given up.
    fn finished(&self) -> BoxFuture<'_, Result<(), String>>;

    fn backlog(&self) -> Arc<dyn Backlog>;
}

/// The value in a durable run's context that leads to its store.
pub(crate) struct RunBacklog(pub(crate) Arc<dyn Backlog>);

impl RunBacklog {
    pub(crate) fn of(context: &Context) -> Option<Arc<dyn Backlog>> {
        context.get::<Self>().map(|backlog| backlog.0.clone())
    }
}
