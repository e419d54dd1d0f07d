//! The suite that agent-core's own stores pass.

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod on_temporal {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::server::Queue::new().store().await).await
            }
        )*}
    };
}

#[path = "../../../agent-core/tests/behaviour/durable/suite/mod.rs"]
pub mod suite;

use std::path::Path;

use agent_core::Store;

use crate::server::Queue;
use crate::support::secs;

/// The store that the processes which work in this folder share.
async fn shared_store(folder: &Path) -> Store {
    Queue::of_folder(folder).store().await.lease(secs(3))
}

/// No lock is held across a write.
fn between_writes(_folder: &Path, stop: impl FnOnce()) {
    stop();
}
