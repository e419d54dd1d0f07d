//! The work of a run grows in proportion to its size.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::Limiter;
use agent_core::prelude::*;

use crate::support::*;

/// Answers after so many seconds, and counts how often its calls are polled.
struct Polled(u64, Arc<AtomicUsize>);

impl Model for Polled {
    async fn complete(&self, _: Request<'_>) -> Result<Reply, ModelError> {
        let mut latency = pin!(sleep(self.0));
        poll_fn(|cx| {
            self.1.fetch_add(1, Ordering::Relaxed);
            latency.as_mut().poll(cx)
        })
        .await;
        Ok(Reply::text("done"))
    }
}

/// A wait at a limiter cannot be watched from outside. So every other member waits in a slow model,
/// which is polled as often as a member in the queue would be.
async fn polls_of_a_fan_out(members: usize) -> usize {
    let (polls, limiter) = (Arc::new(AtomicUsize::new(0)), Limiter::new().concurrent(1));
    let queued: Chat = agent! { model Polled(1, polls.clone()).limited(&limiter) };
    let slow: Chat = agent! { model Polled(500, polls.clone()) };
    let all: Vec<_> = [queued, slow].into_iter().cycle().take(members).collect();
    assert_eq!(fan_out(all).run("go").await.unwrap().len(), members);
    polls.load(Ordering::Relaxed)
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_behind_a_limiter_is_polled_in_proportion_to_its_members() {
    let (few, many) = (polls_of_a_fan_out(40).await, polls_of_a_fan_out(400).await);
    assert!(
        many <= 20 * few,
        "{few} polls for 40 members, and {many} for 400"
    );
}
