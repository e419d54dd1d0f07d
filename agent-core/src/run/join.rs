//! Running several jobs at once, so that no failure among them is lost (P8).

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use tokio::task::coop::has_budget_remaining;

use super::abort::Level;
use super::exit::Failure;
use super::state::RunState;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};

pub(crate) type Job<'a> = BoxFuture<'a, Result<(), Failure>>;

/// Runs the jobs, `at_once` at a time. A failure raises `level`, and no more are started. Those
/// that are running finish, and their own failures are suppressed.
///
/// A wake polls only the job that was woken. `FuturesUnordered` would do that too, but it cannot
/// poll in the order of the jobs, nor poll them all when the run is interrupted.
pub(crate) async fn join(
    run: &RunState,
    level: Level,
    at_once: usize,
    jobs: Vec<Job<'_>>,
) -> Result<(), Failure> {
    let woken = Arc::new(Woken::default());
    let with_waker = |(place, job)| (place, (job, woken.waker_of(place)));
    let jobs = Vec::from_iter(jobs.into_iter().enumerate().map(with_waker));
    let mut jobs = jobs.into_iter().peekable();
    let mut running = BTreeMap::from_iter(jobs.by_ref().take(at_once));
    let mut due = BTreeSet::from_iter(running.keys().copied());
    let mut has_started = false;
    poll_fn(|cx| {
        // The first poll never yields early, so that the first jobs all start together.
        let may_yield = std::mem::replace(&mut has_started, true);
        due.extend(woken.take(cx.waker()));
        // An interrupted run is polled only once more, and its nested runs must all see why.
        let is_interrupted = run.meter.is_being_interrupted();
        if is_interrupted {
            due.extend(running.keys());
        }
        loop {
            // A further job starts only when all the woken jobs have been polled, since any of them
            // may have failed.
            if due.is_empty() && running.len() < at_once && !run.abort.is_raised_here(level) {
                due.extend(jobs.peek().map(|(place, _)| *place));
                running.extend(jobs.next());
            }
            let Some(place) = due.pop_first() else {
                break;
            };
            let Some((job, waker)) = running.get_mut(&place) else {
                continue;
            };
            if let Poll::Ready(result) = job.as_mut().poll(&mut Context::from_waker(waker)) {
                running.remove(&place);
                if let Err(failure) = result {
                    run.abort.raise(level);
                    run.delivery.hold_failure(failure);
                }
            }
            // Once the task has used up tokio's cooperative budget, a poll could make no progress,
            // so the task yields.
            if may_yield && !is_interrupted && !due.is_empty() && !has_budget_remaining() {
                cx.waker().wake_by_ref();
                break;
            }
        }
        if running.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
    match run.delivery.take_failure() {
        Some(failure) => Err(failure),
        // A stop may have kept the last jobs from starting.
        None if jobs.peek().is_some() => Ok(run.meter.check()?),
        None => Ok(()),
    }
}

/// The places of the jobs that have been woken, and the waker of the task that polls them.
#[derive(Default)]
struct Woken(Mutex<(Vec<usize>, Option<Waker>)>);

struct JobWaker {
    woken: Arc<Woken>,
    place: usize,
}

impl Woken {
    fn waker_of(self: &Arc<Self>, place: usize) -> Waker {
        let woken = self.clone();
        Arc::new(JobWaker { woken, place }).into()
    }

    fn take(&self, task: &Waker) -> Vec<usize> {
        let mut woken = unpoisoned(self.0.lock());
        woken.1 = Some(task.clone());
        std::mem::take(&mut woken.0)
    }
}

impl Wake for JobWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = unpoisoned(self.woken.0.lock());
        woken.0.push(self.place);
        let task = woken.1.take();
        drop(woken);
        if let Some(task) = task {
            task.wake();
        }
    }
}
