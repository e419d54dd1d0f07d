//! Taking every run of an agent that can go on.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::agent::{Durable, Storable};
use super::driver::GRACE;
use super::outside::{OutsideFailure, Why};
use super::shutdown::{Shutdown, ShutdownOnDrop};
use super::store::backend::{Detail, Found, Stored};
use super::store::{StoreError, StoreErrorKind};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// A skipped run that has not been due for this long has been taken by another worker.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Works on an agent's durable runs: new, answered, expired, cancelled or orphaned. It is made by
/// [`Durable::work`].
#[must_use = "a worker does nothing until you await its `until`"]
pub struct Worker<In, Out> {
    durable: Durable<In, Out>,
    concurrency: usize,
}

/// Why the worker skips a run that is due.
enum Skipped {
    InHand,
    /// The run could not go on, and that has been paged. The worker looks at it again at this time.
    Until(Instant, Paged),
}

/// An obstacle that this worker has paged.
#[derive(Clone)]
struct Paged {
    obstacle: Obstacle,
    /// A key can be given to a new run once its old run is removed. The id is `None` if the run
    /// could not be read.
    run_id: Option<Name>,
}

#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    /// The run does not fit this code, so this worker can only cancel it.
    Mismatch,
    /// `prepare` failed, and may succeed in a later stretch.
    Unprepared,
}

impl<In: Storable, Out: Storable> Worker<In, Out> {
    pub(super) fn new(durable: Durable<In, Out>) -> Self {
        Self {
            durable,
            concurrency: 16,
        }
    }

    /// Sets how many runs the worker works on at once. The default is 16, and 0 counts as 1.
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
        self.work(shutdown, false).await
    }

    /// Works until no run can go on, as for a batch. It waits for the runs that other workers have,
    /// or had when they died. It does not wait for a person, for a `not_before` time, or for a run
    /// that does not fit this code.
    ///
    /// # Errors
    ///
    /// If the store is down for as long as a lease.
    pub async fn until_idle(self) -> Result<(), StoreError> {
        self.durable.store.backend.extras_for("until_idle")?;
        self.work(CancellationToken::new(), true).await
    }

    async fn work(self, shutdown: CancellationToken, ends_idle: bool) -> Result<(), StoreError> {
        self.durable.outboxes.watch();
        let drain = self.durable.agent.config.drain.clone();
        let owner = ShutdownOnDrop::new(shutdown.child_token(), &drain);
        let mut pool = Pool {
            worker: self,
            shutdown: owner.shutdown.clone(),
            running: Detached(JoinSet::new()),
            paging: Detached(JoinSet::new()),
            skipped: HashMap::new(),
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
                    pool.finished(key, stretched);
                }
                Some(_) = pool.paging.0.join_next() => {}
                () = shutdown.cancelled() => {}
                Some((due, changed)) = async { Some(look.as_mut()?.await) } => {
                    look = None;
                    rest = (!pool.take(due)).then_some(changed);
                    if ends_idle && pool.is_idle().await {
                        break;
                    }
                }
            }
        }
        drop(look);
        pool.outage.take_if(|_| shutdown.is_cancelled());
        while let Some(joined) = pool.running.0.join_next().await {
            if let Ok((key, stretched)) = joined {
                pool.finished(key, stretched);
            }
        }
        while pool.paging.0.join_next().await.is_some() {}
        pool.outage.map_or(Ok(()), |outage| Err(outage.error))
    }
}

/// How a stretch ended. It is `Ok(Some(_))` if the run still has an obstacle that has been paged.
type Stretched = Result<Option<Paged>, Box<OutsideFailure>>;

/// A wait that ends when asking the store again may find more due runs.
type Rest = BoxFuture<'static, ()>;

/// A request to the store for due runs. It is not dropped when a stretch finishes, since a store
/// may wait for a run and hand it over only once.
type Look = BoxFuture<'static, (Stored<Vec<Name>>, Rest)>;

/// A `JoinSet` that detaches its tasks when it is dropped. A bare set would abort them, and so cut
/// off the tools of a dropped worker's runs.
struct Detached<T: 'static>(JoinSet<T>);

impl<T> Drop for Detached<T> {
    fn drop(&mut self) {
        self.0.detach_all();
    }
}

struct Pool<In, Out> {
    worker: Worker<In, Out>,
    shutdown: Shutdown,
    running: Detached<(Name, Stretched)>,
    /// The tasks that page about failures outside the loop. They do not count against
    /// `concurrency`, so a slow pager holds up no run.
    paging: Detached<()>,
    skipped: HashMap<Name, Skipped>,
    outage: Option<Outage>,
}

/// An outage of the store, which has been paged.
struct Outage {
    error: StoreError,
    began: Instant,
    last_seen: Instant,
}

impl<In: Storable, Out: Storable> Pool<In, Out> {
    fn free(&self) -> usize {
        self.worker.concurrency.saturating_sub(self.running.0.len())
    }

    fn look(&self, rest: Option<Rest>) -> Look {
        let durable = &self.worker.durable;
        let (store, agent) = (durable.store.clone(), durable.name.clone());
        let limit = self.free().saturating_add(self.skipped.len());
        Box::pin(async move {
            if let Some(rest) = rest {
                rest.await;
            }
            let changed: Rest = Box::pin(store.next_change_anywhere());
            (store.backend.due(agent, limit).await, changed)
        })
    }

    /// Starts a stretch for each due run that is not skipped, as far as there is room. Gives
    /// whether there was any such run.
    fn take(&mut self, due: Stored<Vec<Name>>) -> bool {
        let mut due = match due {
            Ok(due) => due,
            Err(error) => {
                self.page(None, error.into());
                return false;
            }
        };
        let (durable, free) = (&self.worker.durable, self.free());
        // A store that has not failed for two leases is up again, so its next outage is a new page.
        (self.outage).take_if(|outage| outage.last_seen.elapsed() > 2 * durable.store.lease);
        let is_resting = self
            .outage
            .as_ref()
            .is_some_and(|outage| outage.last_seen.elapsed() < durable.store.lease / 15);
        due.retain(|key| match self.skipped.get(key) {
            _ if is_resting => false,
            Some(Skipped::Until(time, _)) => *time <= Instant::now(),
            skipped => skipped.is_none(),
        });
        self.skipped.retain(|_, skipped| match skipped {
            Skipped::InHand => true,
            Skipped::Until(time, _) => time.elapsed() < FORGET_AFTER,
        });
        let takes_any = !due.is_empty();
        for key in due.into_iter().take(free) {
            let paged = match self.skipped.insert(key.clone(), Skipped::InHand) {
                Some(Skipped::Until(_, paged)) => Some(paged),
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

    fn finished(&mut self, key: Name, stretched: Stretched) {
        self.skipped.remove(&key);
        match stretched {
            Ok(None) => self.outage = None,
            Ok(Some(paged)) => self.skip(key, paged),
            Err(failure) => self.page(Some(key), failure),
        }
    }

    /// Whether nothing more can go on, or the store has been down for a lease.
    async fn is_idle(&mut self) -> bool {
        let Durable { store, name, .. } = &self.worker.durable;
        let (Some(extras), true) = (store.backend.extras(), self.running.0.is_empty()) else {
            return false;
        };
        let lease = store.lease;
        match extras.active(name.clone(), self.skipped.len() + 1).await {
            Ok(active) if active.iter().all(|key| self.skipped.contains_key(key)) => {
                self.outage = None;
                return true;
            }
            Ok(_) => {}
            Err(error) => self.page(None, error.into()),
        }
        (self.outage.as_ref()).is_some_and(|outage| outage.last_seen >= outage.began + lease)
    }

    fn skip(&mut self, key: Name, paged: Paged) {
        let until = Instant::now() + self.worker.durable.store.lease;
        self.skipped.insert(key, Skipped::Until(until, paged));
    }

    fn page(&mut self, key: Option<Name>, failure: Box<OutsideFailure>) {
        let paged = |obstacle| Paged {
            obstacle,
            run_id: failure.run_id.clone(),
        };
        match (&failure.why, key.clone()) {
            (Why::Store(error), _) => {
                let (earlier, now) = (self.outage.take(), Instant::now());
                self.outage = Some(Outage {
                    error: error.clone(),
                    began: earlier.as_ref().map_or(now, |earlier| earlier.began),
                    last_seen: now,
                });
                if earlier.is_some() {
                    return;
                }
            }
            (Why::Unprepared(_), Some(key)) => self.skip(key, paged(Obstacle::Unprepared)),
            (_, Some(key)) => self.skip(key, paged(Obstacle::Mismatch)),
            (_, None) => {}
        }
        let (durable, shutdown) = (self.worker.durable.clone(), self.shutdown.clone());
        let paging = async move {
            failure.show(&durable, key.as_deref()).await;
            // A drain waits for this page for as long as the task holds its worker's shutdown.
            drop(shutdown);
        };
        self.paging.0.spawn(paging.with_current_subscriber());
    }
}

/// Works on a run for one stretch. `paged` is the obstacle that this worker last found in the run,
/// which is not paged again.
async fn work_on<In: Storable, Out: Storable>(
    durable: &Durable<In, Out>,
    key: &str,
    shutdown: &Shutdown,
    mut paged: Option<Paged>,
) -> Stretched {
    let run = durable.run_key(key);
    let found = durable.store.backend.head(run, Detail::Outcome).await;
    let is_to_cancel = match &found {
        // Another worker has ended the run since it was due, and it has been removed.
        Err(error) if error.kind() == StoreErrorKind::NotFound => return Ok(None),
        Err(_) => false,
        Ok(Found { head, .. }) => {
            paged.take_if(|it| it.run_id.as_ref().is_some_and(|id| *id != head.run_id));
            head.is_to_cancel
        }
    };
    let is_mismatched = (paged.as_ref()).is_some_and(|it| it.obstacle == Obstacle::Mismatch);
    if is_mismatched && !is_to_cancel {
        return Ok(paged);
    }
    match durable.stretch(&found?.head, shutdown, Some(GRACE)).await {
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
