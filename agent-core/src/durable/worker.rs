//! Taking every run of an agent that can go on.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::agent::{Durable, Storable};
use super::leave::{Leave, LeaveOnDrop};
use super::store::StoreError;
use super::store::backend::Stored;
use super::trouble::{Trouble, Why};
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
enum Passed {
    InHand,
    /// It does not fit this code, so only another start can help.
    ForGood,
    /// `prepare` failed, and that has been paged.
    Until(Instant),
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
        let drain = self.durable.agent.config.drain.clone();
        let owner = LeaveOnDrop::new(shutdown.child_token(), &drain);
        let mut shift = Shift {
            worker: self,
            leave: owner.leave.clone(),
            running: Detached(JoinSet::new()),
            passed: HashMap::new(),
            outage: None,
        };
        let (mut look, mut rest): (Option<Look>, Option<Rest>) = (None, None);
        while !shutdown.is_cancelled() {
            if look.is_none() && shift.free() > 0 {
                look = Some(shift.look(rest.take()));
            }
            tokio::select! {
                biased;
                Some(Ok((key, stretched))) = shift.running.0.join_next() => {
                    shift.finished(key, stretched).await;
                }
                () = shutdown.cancelled() => {}
                Some((due, changed)) = async { Some(look.as_mut()?.await) } => {
                    look = None;
                    rest = (!shift.take(due).await).then_some(changed);
                }
            }
        }
        drop(look);
        shift.outage = None;
        while let Some(joined) = shift.running.0.join_next().await {
            if let Ok((key, stretched)) = joined {
                shift.finished(key, stretched).await;
            }
        }
        shift.outage.map_or(Ok(()), |(error, _)| Err(error))
    }
}

type Stretched = Result<bool, Box<Trouble>>;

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

struct Shift<In, Out> {
    worker: Worker<In, Out>,
    leave: Leave,
    running: Detached,
    passed: HashMap<Name, Passed>,
    /// It has been paged. With when the store last failed.
    outage: Option<(StoreError, Instant)>,
}

impl<In: Storable, Out: Storable> Shift<In, Out> {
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
                self.trouble(None, error.into()).await;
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
            Some(Passed::Until(time)) => *time <= Instant::now(),
            passed => passed.is_none(),
        });
        let takes_any = !due.is_empty();
        for key in due.into_iter().take(free) {
            let was_paged = self.passed.insert(key.clone(), Passed::InHand).is_some();
            let (durable, leave) = (durable.clone(), self.leave.clone());
            let stretch = async move {
                let stretched = match durable.store.backend.head(durable.run_key(&key)).await {
                    Ok((head, _)) => durable
                        .stretch(&head, &leave, Some(GRACE))
                        .await
                        .map(|_| true),
                    Err(error) => Err(error.into()),
                };
                let stretched = match stretched {
                    Err(trouble) if was_paged && matches!(trouble.why, Why::Unprepared(_)) => {
                        Ok(false)
                    }
                    stretched => stretched,
                };
                (key, stretched)
            };
            self.running.0.spawn(stretch.with_current_subscriber());
        }
        takes_any
    }

    /// `Ok(false)` is a run whose `prepare` has failed again.
    async fn finished(&mut self, key: Name, stretched: Stretched) {
        self.passed.remove(&key);
        match stretched {
            Ok(true) => self.outage = None,
            Ok(false) => self.rest(key),
            Err(trouble) => self.trouble(Some(key), trouble).await,
        }
    }

    fn rest(&mut self, key: Name) {
        self.passed.insert(
            key,
            Passed::Until(Instant::now() + self.worker.durable.store.lease),
        );
    }

    async fn trouble(&mut self, key: Option<Name>, trouble: Box<Trouble>) {
        match (&trouble.why, key.clone()) {
            (Why::Store(error), _) => {
                if self
                    .outage
                    .replace((error.clone(), Instant::now()))
                    .is_some()
                {
                    return;
                }
            }
            (Why::Unprepared(_), Some(key)) => self.rest(key),
            (_, key) => self.passed.extend(key.map(|key| (key, Passed::ForGood))),
        }
        let durable = &self.worker.durable;
        durable
            .show(key.as_ref().unwrap_or(&durable.name), trouble)
            .await;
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
