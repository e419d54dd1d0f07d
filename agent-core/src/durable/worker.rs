//! Taking every run of an agent that can go on.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::agent::{Durable, Storable};
use super::outside::{OutsideFailure, Why};
use super::shutdown::{Shutdown, ShutdownOnDrop};
use super::store::StoreError;
use super::store::backend::Stored;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// How long running tools get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(30);

/// Works on an agent's durable runs: new, answered, expired, cancelled or orphaned. It is made by
/// [`Durable::work`].
#[must_use = "a worker does nothing until you await its `until`"]
pub struct Worker<In, Out> {
    durable: Durable<In, Out>,
    concurrency: usize,
}

/// Why a run is passed over.
#[derive(Clone, Copy)]
enum Passed {
    InHand,
    /// It could not go on, and that has been paged. It is looked at again at this time.
    Until(Instant, Obstacle),
}

#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    /// The run does not fit this code, so this worker can only cancel it.
    Mismatch,
    /// `prepare` failed, which may pass.
    Unprepared,
}

impl<In: Storable, Out: Storable> Worker<In, Out> {
    pub(super) fn new(durable: Durable<In, Out>) -> Self {
        Self {
            durable,
            concurrency: 16,
        }
    }

    /// Runs at once. 16 by default, and at least 1.
    pub fn concurrency(self, runs: usize) -> Self {
        Self {
            concurrency: runs.max(1),
            ..self
        }
    }

    /// Works until `shutdown` fires. It then takes no more, gives running tools 30 s to finish, and
    /// hands its runs back. Failures go to the agent's listeners, and an outage of the store is
    /// paged once.
    ///
    /// # Errors
    ///
    /// If the store fails while the runs are handed back. Others then take them when their leases
    /// end.
    pub async fn until(self, shutdown: CancellationToken) -> Result<(), StoreError> {
        self.durable.outboxes.watch();
        let drain = self.durable.agent.config.drain.clone();
        let owner = ShutdownOnDrop::new(shutdown.child_token(), &drain);
        let mut pool = Pool {
            worker: self,
            shutdown: owner.shutdown.clone(),
            running: Detached(JoinSet::new()),
            passed: HashMap::new(),
            outage: None,
        };
        let (mut look, mut rest): (Option<Look>, Option<Rest>) = (None, None);
        while !shutdown.is_cancelled() {
            if look.is_none() && pool.free() > 0 {
                look = Some(pool.look(rest.take()));
            }
            tokio::select! {
                biased;
                Some(Ok((key, stretched))) = pool.running.0.join_next() => {
                    pool.finished(key, stretched).await;
                }
                () = shutdown.cancelled() => {}
                Some((due, changed)) = async { Some(look.as_mut()?.await) } => {
                    look = None;
                    rest = (!pool.take(due).await).then_some(changed);
                }
            }
        }
        drop(look);
        pool.outage = None;
        while let Some(joined) = pool.running.0.join_next().await {
            if let Ok((key, stretched)) = joined {
                pool.finished(key, stretched).await;
            }
        }
        pool.outage.map_or(Ok(()), |(error, _)| Err(error))
    }
}

/// It is `Ok(Some(_))` if the run still has an obstacle that has been paged.
type Stretched = Result<Option<Obstacle>, Box<OutsideFailure>>;

/// Ends when another look may find more.
type Rest = BoxFuture<'static, ()>;

/// It is kept while stretches finish, since a store may wait for a run and hand it over only once.
type Look = BoxFuture<'static, (Stored<Vec<Name>>, Rest)>;

/// A worker that is dropped lets its runs be handed back, where a bare set would cut their tools
/// off.
struct Detached(JoinSet<(Name, Stretched)>);

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.detach_all();
    }
}

struct Pool<In, Out> {
    worker: Worker<In, Out>,
    shutdown: Shutdown,
    running: Detached,
    passed: HashMap<Name, Passed>,
    /// It has been paged. With when the store last failed.
    outage: Option<(StoreError, Instant)>,
}

impl<In: Storable, Out: Storable> Pool<In, Out> {
    fn free(&self) -> usize {
        self.worker.concurrency.saturating_sub(self.running.0.len())
    }

    fn look(&self, rest: Option<Rest>) -> Look {
        let durable = &self.worker.durable;
        let (store, agent) = (durable.store.clone(), durable.name.clone());
        let limit = self.free().saturating_add(self.passed.len());
        Box::pin(async move {
            if let Some(rest) = rest {
                rest.await;
            }
            let changed: Rest = Box::pin(store.next_change());
            (store.backend.due(agent, limit).await, changed)
        })
    }

    /// Gives whether it took any.
    async fn take(&mut self, due: Stored<Vec<Name>>) -> bool {
        let mut due = match due {
            Ok(due) => due,
            Err(error) => {
                self.page(None, error.into()).await;
                return false;
            }
        };
        let (durable, free) = (&self.worker.durable, self.free());
        let is_resting = self
            .outage
            .as_ref()
            .is_some_and(|(_, at)| at.elapsed() < durable.store.lease / 15);
        due.retain(|key| match self.passed.get(key) {
            _ if is_resting => false,
            Some(Passed::Until(time, _)) => *time <= Instant::now(),
            passed => passed.is_none(),
        });
        let takes_any = !due.is_empty();
        for key in due.into_iter().take(free) {
            let paged = match self.passed.insert(key.clone(), Passed::InHand) {
                Some(Passed::Until(_, obstacle)) => Some(obstacle),
                _ => None,
            };
            let (durable, shutdown) = (durable.clone(), self.shutdown.clone());
            let stretch = async move {
                let stretched = work_on(&durable, &key, &shutdown, paged).await;
                (key, stretched)
            };
            self.running.0.spawn(stretch.with_current_subscriber());
        }
        takes_any
    }

    async fn finished(&mut self, key: Name, stretched: Stretched) {
        self.passed.remove(&key);
        match stretched {
            Ok(None) => self.outage = None,
            Ok(Some(obstacle)) => self.pass_over(key, obstacle),
            Err(failure) => self.page(Some(key), failure).await,
        }
    }

    fn pass_over(&mut self, key: Name, obstacle: Obstacle) {
        let until = Instant::now() + self.worker.durable.store.lease;
        self.passed.insert(key, Passed::Until(until, obstacle));
    }

    async fn page(&mut self, key: Option<Name>, failure: Box<OutsideFailure>) {
        match (&failure.why, key.clone()) {
            (Why::Store(error), _) => {
                if self
                    .outage
                    .replace((error.clone(), Instant::now()))
                    .is_some()
                {
                    return;
                }
            }
            (Why::Unprepared(_), Some(key)) => self.pass_over(key, Obstacle::Unprepared),
            (_, Some(key)) => self.pass_over(key, Obstacle::Mismatch),
            (_, None) => {}
        }
        Box::pin(failure.show(&self.worker.durable, key.as_deref())).await;
    }
}

/// `paged` is what kept the run from going on when this worker last took it.
async fn work_on<In: Storable, Out: Storable>(
    durable: &Durable<In, Out>,
    key: &str,
    shutdown: &Shutdown,
    paged: Option<Obstacle>,
) -> Stretched {
    let head = durable.store.backend.head(durable.run_key(key)).await;
    let is_to_cancel = head.as_ref().is_ok_and(|(head, _)| head.is_to_cancel);
    if paged == Some(Obstacle::Mismatch) && !is_to_cancel {
        return Ok(paged);
    }
    match durable.stretch(&head?.0, shutdown, Some(GRACE)).await {
        Ok(_) => Ok(None),
        Err(failure) if paged.is_some() && matches!(failure.why, Why::Unprepared(_)) => Ok(paged),
        Err(failure) => Err(failure),
    }
}

impl<In, Out> fmt::Debug for Worker<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("durable", &self.durable)
            .field("concurrency", &self.concurrency)
            .finish()
    }
}
