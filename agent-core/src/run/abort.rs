//! Ending the waits that have lost their purpose, because a sibling has failed or the run is
//! stopped.
//!
//! Each run, and each attempt at a tool call, has a node in a tree. A level that is raised at a
//! node holds for all the nodes below it, and wakes their waits on whichever task they are.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::Poll;

use tokio::sync::Notify;

/// How much is given up. Each level includes those before it.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    /// A failure is on its way, so nothing waits for a person or for `on_event` listeners.
    Failing = 1,
    /// No more tool calls start.
    NoCalls,
    /// No more work of any kind starts.
    Stopped,
}

pub(crate) struct Abort {
    outer: Option<Arc<Abort>>,
    level: AtomicU8,
    raised: Notify,
}

impl Abort {
    pub(super) fn under(outer: Option<&Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            outer: outer.cloned(),
            level: AtomicU8::new(0),
            raised: Notify::new(),
        })
    }

    pub(super) fn raise(&self, level: Level) {
        if self.level.fetch_max(level as u8, Ordering::SeqCst) < level as u8 {
            self.raised.notify_waiters();
        }
    }

    fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.outer.as_deref())
    }

    pub(super) fn is_raised_here(&self, level: Level) -> bool {
        self.level.load(Ordering::SeqCst) >= level as u8
    }

    pub(super) fn is_raised_outside(&self, level: Level) -> bool {
        self.outward()
            .skip(1)
            .any(|node| node.is_raised_here(level))
    }

    pub(crate) fn is_raised(&self, level: Level) -> bool {
        self.outward().any(|node| node.is_raised_here(level))
    }

    /// Awaits `wait`, or gives `None` once `level` is raised. `wait` is polled first, so a future
    /// that is ready is never given up.
    pub(super) async fn unless<T>(&self, level: Level, wait: impl Future<Output = T>) -> Option<T> {
        let mut wait = pin!(wait);
        let mut raised = Vec::new();
        poll_fn(|cx| {
            if let Poll::Ready(output) = wait.as_mut().poll(cx) {
                return Poll::Ready(Some(output));
            }
            // The wakers are registered before the level is read, so no raise can fall between.
            while raised.is_empty() || raised.iter_mut().any(|node| is_ready(node, cx)) {
                raised =
                    Vec::from_iter(self.outward().map(|node| Box::pin(node.raised.notified())));
            }
            if self.is_raised(level) {
                Poll::Ready(None)
            } else {
                Poll::Pending
            }
        })
        .await
    }
}

fn is_ready(future: &mut (impl Future + Unpin), cx: &mut std::task::Context<'_>) -> bool {
    pin!(future).poll(cx).is_ready()
}
