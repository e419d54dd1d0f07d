//! What becomes of stretches when their caller or worker is dropped.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::run::delivery::Drain;

/// Tells stretches to finish their tools and hand their runs back. Each holds a clone.
#[derive(Clone)]
pub(super) struct Shutdown {
    pub(super) token: CancellationToken,
    /// Is filled when the caller or worker is dropped, and then makes `drain` wait until the last
    /// clone is dropped too.
    hold: Arc<OnceLock<Box<dyn Send + Sync>>>,
}

pub(super) struct ShutdownOnDrop<'a> {
    pub(super) shutdown: Shutdown,
    drain: &'a Drain,
}

impl<'a> ShutdownOnDrop<'a> {
    pub(super) fn new(token: CancellationToken, drain: &'a Drain) -> Self {
        let hold = Arc::default();
        Self {
            shutdown: Shutdown { token, hold },
            drain,
        }
    }
}

impl Drop for ShutdownOnDrop<'_> {
    fn drop(&mut self) {
        self.shutdown
            .hold
            .get_or_init(|| Box::new(self.drain.hold()));
        self.shutdown.token.cancel();
    }
}
