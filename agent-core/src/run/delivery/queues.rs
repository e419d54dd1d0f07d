//! The order in which async `on_event` listeners are called.
//!
//! A call starts when the one before it has finished, whichever listener's that was. If that takes
//! too long it starts anyway, so a hung listener keeps no event from the others. But each listener
//! has a queue of its own, and so takes one event at a time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::{Instant, timeout_at};

use super::LONGEST_DELAY;
use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};

#[derive(Default)]
pub(super) struct Queues(Mutex<State>);

#[derive(Default)]
struct State {
    /// The queued calls of each listener. A listener has an entry only while it has a worker.
    waiting: BTreeMap<Id, VecDeque<BoxFuture<'static, ()>>>,
    /// This channel closes when the call that was queued last has finished.
    latest: Option<oneshot::Receiver<()>>,
}

impl Queues {
    /// Queues a call. Gives a worker for the caller to start, if the listener's queue has none.
    pub(super) fn push(
        self: &Arc<Self>,
        listener: Id,
        call: impl Future<Output = ()> + Send + 'static,
    ) -> Option<Worker> {
        let deadline = Instant::now() + LONGEST_DELAY;
        let (finished, latest) = oneshot::channel();
        let mut state = unpoisoned(self.0.lock());
        let previous = state.latest.replace(latest);
        let has_worker = state.waiting.contains_key(&listener);
        let queue = state.waiting.entry(listener).or_default();
        queue.push_back(Box::pin(async move {
            if let Some(mut previous) = previous
                && previous.try_recv() == Err(TryRecvError::Empty)
            {
                let _ = timeout_at(deadline, previous).await;
            }
            call.await;
            drop(finished);
        }));
        if has_worker {
            return None;
        }
        Some(Worker {
            queues: self.clone(),
            listener: Some(listener),
        })
    }
}

/// Makes one listener's calls, until its queue is empty.
pub(super) struct Worker {
    queues: Arc<Queues>,
    /// The listener that this worker serves, or `None` once its queue has been removed.
    listener: Option<Id>,
}

impl Worker {
    pub(super) async fn run(mut self) {
        while let Some(call) = self.next_call() {
            call.await;
        }
    }

    fn next_call(&mut self) -> Option<BoxFuture<'static, ()>> {
        let mut state = unpoisoned(self.queues.0.lock());
        let call = state.waiting.get_mut(&self.listener?)?.pop_front();
        if call.is_none() {
            state.waiting.remove(&self.listener.take()?);
        }
        call
    }
}

impl Drop for Worker {
    /// A worker is dropped early only when the runtime shuts down. The queued calls hold the run,
    /// which holds the queue, so they are dropped here to break that cycle.
    fn drop(&mut self) {
        if let Some(listener) = self.listener {
            let calls = unpoisoned(self.queues.0.lock()).waiting.remove(&listener);
            drop(calls);
        }
    }
}
