//! What this process knows of a run that is being followed. One task reads the store for all the
//! run's followers, so more followers cost no more reads, and a slow one does not hold up the
//! others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::durable::log::{StepPlace, Steps};
use crate::durable::status::RunState;
use crate::durable::store::StoreErrorKind::{Damaged, NotFound, Unavailable};
use crate::durable::store::backend::{RunKey, Seen, Stored, Tail, Tailer};
use crate::durable::store::draft::{Draft, DraftKind};
use crate::durable::store::head::Head;
use crate::durable::store::{POLL, Store, StoreError};
use crate::durable::update::{Source, Update, UpdateKind};
use crate::vocabulary::approval::millis_at;
use crate::vocabulary::json::stored;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// A run as far as it has been read.
#[derive(Default)]
pub(super) struct View {
    pub(super) steps: Vec<(StepPlace, Update)>,
    /// The root run. It is `None` until the whole log has been read once.
    pub(super) root: Option<Source>,
    /// The position of the log's last entry, and how often the run has been claimed.
    pub(super) position: u64,
    pub(super) claims: u64,
    /// The number of the claim under which a worker has the run, if one has.
    pub(super) claim: Option<u64>,
    /// That worker's drafts whose steps are not recorded, oldest first.
    pub(super) drafts: Vec<(Draft, Update)>,
    pub(super) ending: Option<(StepPlace, Update)>,
    /// How many outages there have been, and the error of the current one if the store is still
    /// down.
    pub(super) outage: (u64, Option<StoreError>),
    /// The error that has ended the reading for good.
    pub(super) failure: Option<StoreError>,
}

pub(super) struct Reader {
    tailer: Box<dyn Tailer>,
    steps: Steps,
    seen: Seen,
    run_id: Option<Name>,
}

impl Reader {
    pub(super) fn new(store: &Store, run: RunKey) -> Self {
        Self {
            tailer: store.tailer(run),
            steps: Steps::default(),
            seen: Seen::default(),
            run_id: None,
        }
    }

    /// Reads to the end of the log, and adds what it finds to `new`.
    pub(super) async fn read(&mut self, new: &mut News) -> Stored<()> {
        loop {
            let mut tail = self.tailer.read(self.seen).await?;
            if *self.run_id.get_or_insert_with(|| tail.head.run_id.clone()) != tail.head.run_id {
                return Err(NotFound.because("the run has been removed"));
            }
            let entries = std::mem::take(&mut tail.entries);
            let steps = self.steps.read(&tail.head, entries, tail.has_more);
            new.steps.extend(steps.map_err(|why| Damaged.because(why))?);
            self.seen.position = self.steps.position();
            if !tail.has_more {
                return self.read_rest(tail, new);
            }
        }
    }

    fn read_rest(&mut self, Tail { head, drafts, .. }: Tail, new: &mut News) -> Stored<()> {
        if self.seen.claim != head.claims {
            (self.seen.claim, self.seen.draft) = (head.claims, 0);
        }
        let now = millis_at(SystemTime::now());
        for draft in drafts {
            self.seen.draft = draft.number;
            let source = self.steps.source(&draft.run_id).cloned();
            let kind = match draft.kind.clone() {
                DraftKind::Text(text) => UpdateKind::Text { text },
                DraftKind::Reasoning(text) => UpdateKind::Reasoning { text },
                DraftKind::Reset => UpdateKind::Reset {},
                DraftKind::Progress {
                    call_id,
                    tool,
                    text,
                } => UpdateKind::Progress {
                    call_id,
                    tool,
                    text,
                },
            };
            (new.drafts).extend(source.map(|source| (draft, Update::new(source, now, kind))));
        }
        new.claim = (head.state == RunState::Running).then_some(head.claims);
        (new.position, new.claims) = (self.seen.position, head.claims);
        new.root = Some(Source::of(&head));
        new.ending = ending(&head)?.map(|update| ((self.seen.position, u32::MAX), update));
        Ok(())
    }
}

fn ending(head: &Head) -> Stored<Option<Update>> {
    let kind = match (&head.error, &head.output) {
        (Some(error), _) => UpdateKind::Failed {
            error: Box::new(error.record.clone()),
        },
        (None, Some(output)) => UpdateKind::Done {
            output: stored::read(output).map_err(|why| Damaged.because(why))?,
        },
        (None, None) => return Ok(None),
    };
    Ok(Some(Update::new(Source::of(head), head.since, kind)))
}

/// What has been read and is not in the view yet.
pub(super) type News = View;

impl View {
    fn add(&mut self, new: News) {
        if self.claim != new.claim {
            self.drafts.clear();
        }
        for (_, step) in &new.steps {
            let call = match &step.kind {
                UpdateKind::Reply { .. } => None,
                UpdateKind::CallResult { call_id, .. } => Some(call_id),
                _ => continue,
            };
            (self.drafts).retain(|(draft, _)| !draft.is_of(&step.source.run_id, call));
        }
        for (draft, update) in new.drafts {
            if !matches!(draft.kind, DraftKind::Text(_) | DraftKind::Reasoning(_)) {
                (self.drafts).retain(|(old, _)| !old.is_of(&draft.run_id, draft.call_id()));
            }
            self.drafts.push((draft, update));
        }
        self.steps.extend(new.steps);
        (self.root, self.claim, self.ending) = (new.root, new.claim, new.ending);
        (self.position, self.claims, self.outage.1) = (new.position, new.claims, None);
    }
}

/// The feeds that a new follower can join, each with the number of followers that have joined it.
#[derive(Default)]
pub(in crate::durable) struct Feeds(Mutex<HashMap<RunKey, (Weak<Feed>, u64)>>);

/// The view of one run, with the task that keeps it current. The task is aborted when the last
/// follower drops the feed.
pub(super) struct Feed {
    pub(super) view: watch::Receiver<View>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub(super) fn join(store: &Store, run: &RunKey) -> Arc<Self> {
        let mut feeds = unpoisoned(store.feeds.0.lock());
        let (listed, joined) = feeds.entry(run.clone()).or_default();
        *joined += 1;
        listed.upgrade().unwrap_or_else(|| {
            let (sender, view) = watch::channel(View::default());
            let feed = Arc::new_cyclic(|feed| {
                let listing = Listing {
                    feeds: store.feeds.clone(),
                    run: run.clone(),
                    feed: feed.clone(),
                };
                let filling = fill(Reader::new(store, run.clone()), sender, listing);
                let _task = AbortOnDropHandle::new(tokio::spawn(filling));
                Self { view, _task }
            });
            *listed = Arc::downgrade(&feed);
            feed
        })
    }
}

/// A feed's entry in `Feeds`, which is removed when the feed's task ends.
struct Listing {
    feeds: Arc<Feeds>,
    run: RunKey,
    feed: Weak<Feed>,
}

impl Listing {
    /// Gives how many followers have joined the feed, or `None` if it is no longer listed. With
    /// `closes`, it also removes the feed from the list, so that no more can join.
    fn joined(&self, closes: bool) -> Option<u64> {
        let mut feeds = unpoisoned(self.feeds.0.lock());
        let joined = feeds
            .get(&self.run)
            .filter(|(it, _)| it.ptr_eq(&self.feed))?
            .1;
        if closes {
            feeds.remove(&self.run);
        }
        Some(joined)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.joined(true);
    }
}

async fn fill(mut reader: Reader, view: watch::Sender<View>, listing: Listing) {
    let mut new = News::default();
    loop {
        let joined = listing.joined(false);
        let read = reader.read(&mut new).await;
        let is_outage = read.as_ref().is_err_and(|it| it.kind() == Unavailable);
        let is_last = !is_outage && (read.is_err() || new.ending.is_some());
        // A follower that joined during the read may have just submitted or retried the run, so the
        // run is read again before the feed ends.
        if is_last && listing.joined(true) != joined {
            continue;
        }
        view.send_modify(|view| match read {
            Ok(()) => view.add(std::mem::take(&mut new)),
            Err(error) if is_outage => {
                view.outage = (
                    view.outage.0 + u64::from(view.outage.1.is_none()),
                    Some(error),
                );
            }
            Err(error) => view.failure = Some(error),
        });
        match is_outage {
            _ if is_last => return,
            true => sleep(POLL).await,
            false => reader.tailer.changed().await,
        }
    }
}
