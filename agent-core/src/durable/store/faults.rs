//! A handle on a store whose writes fail as a test says, so that a crash can be put at each one.

use std::future::pending;
use std::sync::Arc;

use super::tables::{Backend, Stored, Work};
use super::{Store, StoreErrorKind};
use crate::vocabulary::sync::BoxFuture;

/// What becomes of one write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It is made.
    Made,
    /// It fails.
    Refused,
    /// It is made, and is said to have failed.
    MadeUnknown,
    /// It is never made or answered.
    CrashBefore,
    /// It is made, and never answered.
    CrashAfter,
}

struct Faulty<F>(Arc<dyn Backend>, F);

/// The same store as another process would have it, with `fate` asked before each write.
pub fn with_faults(store: &Store, fate: impl Fn() -> Fate + Send + Sync + 'static) -> Store {
    Store {
        lease: store.lease,
        ..Store::on(Faulty(store.backend.clone(), fate))
    }
}

impl<F: Fn() -> Fate + Send + Sync> Backend for Faulty<F> {
    fn transact(&self, writes: bool, work: Work) -> BoxFuture<'_, Stored<()>> {
        Box::pin(async move {
            let fate = if writes { self.1() } else { Fate::Made };
            if matches!(fate, Fate::Made | Fate::MadeUnknown | Fate::CrashAfter) {
                self.0.transact(writes, work).await?;
            }
            match fate {
                Fate::Made => Ok(()),
                Fate::Refused | Fate::MadeUnknown => {
                    Err(StoreErrorKind::Unavailable.because("the disk is full"))
                }
                Fate::CrashBefore | Fate::CrashAfter => pending().await,
            }
        })
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}
