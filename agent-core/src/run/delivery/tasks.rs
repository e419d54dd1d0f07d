//! Calls of listeners that go on whatever becomes of the run (P5).

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker, ready};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::Delivery;
use super::drain::Generation;
use super::stream::OpenStream;
use crate::run::spans::Trace;
use crate::vocabulary::event::{Event, EventKind};
use crate::vocabulary::sync::unpoisoned;

pub(super) struct Tasks {
    /// The runtime is noted when the run starts, since a run may be dropped on a thread outside it.
    runtime: Option<Handle>,
    trace: Trace,

    pub(super) generation: OnceLock<Arc<Generation>>,
    /// The tasks that the run has not waited for yet, and must wait for before it returns.
    unfinished: OnceLock<Mutex<Vec<Task>>>,
}

impl Tasks {
    pub(super) fn new(trace: Trace) -> Self {
        Self {
            runtime: Handle::try_current().ok(),
            trace,

            generation: OnceLock::new(),
            unfinished: OnceLock::new(),
        }
    }
}

/// A tracker whose `wait` ends whenever it is empty. It still takes new tokens.
pub(super) fn closed_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

/// A guard for listeners at work. While it lives, the streams of the run and of the outer runs stay
/// open, and `drain` waits on the run's agent and on the agents of its callers.
pub(super) struct InFlight {
    _streams: Vec<Arc<OpenStream>>,
    _own: (Arc<Generation>, TaskTrackerToken),
    _callers: Vec<(Arc<Generation>, TaskTrackerToken)>,
}

/// What a listener is called for. A drain also waits for `Ending` calls that start after it has
/// begun. It does not wait for later `Progress` calls, since a live run may always have one.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Progress,
    Ending,
}

impl Phase {
    pub(super) fn of(event: &Event) -> Self {
        match event.kind() {
            EventKind::Error | EventKind::AgentEnd | EventKind::ListenerFailed => Self::Ending,
            _ => Self::Progress,
        }
    }
}

/// Listeners at work. Awaiting it waits for them, and dropping it leaves them to finish.
#[must_use]
pub(crate) struct Task(Option<JoinHandle<()>>);

impl Task {
    pub(super) const FINISHED: Self = Self(None);

    pub(crate) fn is_finished(&self) -> bool {
        self.0.is_none()
    }

    pub(super) async fn wait_until(&mut self, deadline: Instant) {
        if !self.is_finished() {
            let _ = timeout_at(deadline, self).await;
        }
    }
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(task) = &mut self.0 {
            // Listeners' panics are caught, so this fails only when the runtime shuts down.
            let _ = ready!(Pin::new(task).poll(cx));
            self.0 = None;
        }
        Poll::Ready(())
    }
}

impl Delivery {
    pub(super) fn generation(&self) -> &Arc<Generation> {
        self.tasks
            .generation
            .get_or_init(|| self.lineage.agent().drain.generation())
    }

    pub(super) fn in_flight(&self, phase: Phase) -> InFlight {
        let token = |run: &Self| {
            let generation = match phase {
                Phase::Progress if run.generation().is_retired() => {
                    run.lineage.agent().drain.generation()
                }
                Phase::Progress | Phase::Ending => run.generation().clone(),
            };
            let token = generation.listeners.token();
            (generation, token)
        };
        InFlight {
            _streams: self.outward().filter_map(|run| run.stream.hold()).collect(),
            _own: token(self),
            _callers: self.with_callers().skip(1).map(token).collect(),
        }
    }

    /// Makes `calls` count as in flight from now on, and puts them in the run's span.
    pub(super) fn track<F: Future<Output = ()>>(
        &self,
        phase: Phase,
        calls: F,
    ) -> impl Future<Output = ()> + use<F> {
        let in_flight = self.in_flight(phase);
        let calls = calls.instrument(self.tasks.trace.span());
        async move {
            calls.await;
            drop(in_flight);
        }
    }

    /// Runs `calls` here until they have to wait, and from then on in a spawned task. So listeners
    /// start in order on any runtime, and those that never wait cost no task.
    pub(super) fn start(&self, calls: impl Future<Output = ()> + Send + 'static) -> Task {
        let mut calls = Box::pin(calls);
        let current = Handle::try_current().ok();
        // On a thread outside the run's runtime, a listener would find no timers or sockets.
        if current.is_some() || self.tasks.runtime.is_none() {
            let mut cx = Context::from_waker(Waker::noop());
            if calls.as_mut().poll(&mut cx).is_ready() {
                return Task::FINISHED;
            }
        }
        let Some(runtime) = current.as_ref().or(self.tasks.runtime.as_ref()) else {
            let agent = &*self.lineage.ids().agent;
            tracing::warn!(agent, "listeners were cut off: there is no tokio runtime");
            return Task::FINISHED;
        };
        Task(Some(runtime.spawn(calls.with_current_subscriber())))
    }

    /// Puts off the wait for `task` until the run is about to return.
    pub(crate) fn wait_at_exit(&self, task: Task) {
        if !task.is_finished() {
            let unfinished = self.tasks.unfinished.get_or_init(Mutex::default);
            unpoisoned(unfinished.lock()).push(task);
        }
    }

    /// Waits for the tasks that `wait_at_exit` has put off. A task that is still running at
    /// `hand_over_at` is left for the outer run to wait for.
    pub(crate) async fn finish_tasks(&self, hand_over_at: Option<Instant>) {
        let Some(unfinished) = self.tasks.unfinished.get() else {
            return;
        };
        let tasks = std::mem::take(&mut *unpoisoned(unfinished.lock()));
        for mut task in tasks {
            if let (Some(deadline), Some(outer)) = (hand_over_at, self.outer()) {
                task.wait_until(deadline).await;
                outer.wait_at_exit(task);
            } else {
                task.await;
            }
        }
    }
}
