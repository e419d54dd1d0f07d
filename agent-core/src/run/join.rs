//! Running several jobs at once, so that no failure among them is lost (P8).

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use super::exit::Failure;
use super::state::RunState;
use super::step::{Effect, Path, Step, StepKind};

/// What the jobs of one `join` know of each other.
#[derive(Default)]
pub(crate) struct Siblings {
    failed: AtomicBool,
}

impl Siblings {
    /// Call only from a job that is going to fail.
    pub(super) fn fail(&self) {
        self.failed.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Gives up a wait that would hold up a sibling's failure. It needs no waker, since `join`
    /// polls all its jobs again when one fails.
    pub(super) fn unless_one_fails<T>(
        &self,
        mut wait: impl Future<Output = T> + Unpin,
    ) -> impl Future<Output = Option<T>> {
        poll_fn(move |cx| match Pin::new(&mut wait).poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if self.has_failed() => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        })
    }
}

/// The failure that will end the run. If the run is interrupted first, it is suppressed.
struct FirstFailure(Option<Failure>);

impl Effect for FirstFailure {
    fn kind(&self) -> StepKind {
        StepKind::Join
    }

    fn end(&mut self, run: &RunState) {
        if let Some(failure) = self.0.take()
            && !failure.is_stop()
        {
            run.delivery.suppress(failure.into_suppressed());
        }
    }
}

/// Runs the jobs, `at_once` at a time. After a failure no more are started, those that are running
/// finish, and their own failures are suppressed.
pub(crate) async fn join<Job: Future<Output = Result<(), Failure>> + Unpin>(
    run: &RunState,
    siblings: &Siblings,
    at_once: usize,
    mut jobs: impl Iterator<Item = Job>,
) -> Result<(), Failure> {
    let mut step = Step::open(run, Path::current_turn(run), FirstFailure(None));
    let first = &mut step.effect.0;
    let mut running: Vec<Job> = jobs.by_ref().take(at_once).collect();
    // Every job is polled on every wake, so that all nested runs see an interruption at once.
    poll_fn(|cx| {
        let mut next = 0;
        loop {
            // One more starts only once all before it have been polled, since any may have failed.
            if next == running.len() && next < at_once && !siblings.has_failed() {
                running.extend(jobs.next());
            }
            let Some(job) = running.get_mut(next) else {
                break;
            };
            let had_failed = siblings.has_failed();
            let Poll::Ready(result) = Pin::new(job).poll(cx) else {
                // A job may say that it fails, and then wait for its hooks.
                let has_just_failed = siblings.has_failed() && !had_failed;
                next = if has_just_failed { 0 } else { next + 1 };
                continue;
            };
            running.remove(next);
            match result {
                Ok(()) => {}
                Err(failure) if first.is_none() => {
                    *first = Some(failure);
                    siblings.fail();
                    run.delivery.expect_failure();
                    next = 0;
                }
                Err(failure) if failure.is_stop() && run.meter.check().is_err() => {}
                Err(failure) => run.delivery.suppress(failure.into_suppressed()),
            }
        }
        if running.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
    first.take().map_or(Ok(()), Err)
}
