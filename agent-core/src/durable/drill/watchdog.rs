//! Limits in real time, which hold whatever a clock or the user's code does.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::io;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// Runs `work` on a new thread, and gives `None` if it outlasts the limit. The thread is then left
/// running, since nothing can end it.
pub(super) fn on_own_thread<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Option<T>> {
    let (at_work, ended) = mpsc::channel::<Infallible>();
    let thread = thread::Builder::new().name("drill".into()).spawn(move || {
        let _at_work = at_work;
        work()
    })?;
    if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
        return Ok(None);
    }
    Ok(Some(
        thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
    ))
}

/// Gives `None` if `work` outlasts the limit. The timer is a thread, since the caller's clock may
/// be paused, and it starts only if `work` has to wait.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expired = CancellationToken::new();
    let timer = async {
        let ((_at_work, ended), expired) = (mpsc::channel::<Infallible>(), expired.clone());
        thread::spawn(move || {
            let _ = ended.recv_timeout(limit);
            expired.cancel();
        });
        pending::<Infallible>().await
    };
    let (mut work, mut timer) = (pin!(work), pin!(timer));
    let timed = poll_fn(|cx| {
        let polled = work.as_mut().poll(cx);
        if polled.is_pending() {
            let _ = timer.as_mut().poll(cx);
        }
        polled
    });
    expired.run_until_cancelled(timed).await
}
