//! The log of a durable run, while one worker is at it.
//!
//! To resume is to run the loop again: a step that finds its record takes its outcome from there,
//! and any other adds one. The log knows no store. Whoever drives the run takes what was added,
//! commits it, and says so.

mod activity;
mod record;
mod scope;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

pub(crate) use activity::Activity;
pub(crate) use record::{Compacted, Record, Replied, Tally};
pub(crate) use scope::{OpenTurn, Scope, Site, digest};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::vocabulary::approval::Approval;
use crate::vocabulary::content::Content;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// The run as the store has it, when a worker takes it.
pub(crate) struct Stored {
    pub(crate) agent: Name,
    pub(crate) key: Name,
    pub(crate) run_id: Name,
    /// Begins the ids of its approvals.
    pub(crate) address: String,
    /// Counts the stretches, from 1.
    pub(crate) stretch: u64,
    pub(crate) retries: u32,
    pub(crate) tally: Tally,
    pub(crate) records: HashMap<String, Record>,
}

pub(crate) struct Log {
    pub(crate) stored: Stored,
    pub(crate) root: Arc<Activity>,
    /// The run's own token.
    pub(crate) cancelled: CancellationToken,
    /// Tells the driver to look at the state.
    pub(crate) changed: Notify,
    state: Mutex<State>,
    /// How many of the records that were added are on disk.
    committed: watch::Sender<u64>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) unwritten: Unwritten,
    added: u64,
    /// Up to here they must be written before anything more begins. The rest may wait for company.
    pub(crate) urgent: u64,
    /// All of the run's, in the order asked.
    pub(crate) approvals: Vec<Approval>,
    /// How many the store knows of.
    pub(crate) approvals_written: usize,
    /// What was sent to the inbox and has not been read, by its number.
    pub(crate) letters: BTreeMap<u64, Content>,
    /// The inbox was found empty after an answer, so a later message must be answered too.
    pub(crate) ended_on_answer: bool,
    /// The run is cancelled as soon as it has replayed what it can.
    pub(crate) is_to_cancel: bool,
    /// The run is being handed back, and begins nothing more.
    pub(crate) is_leaving: bool,
    /// The driver is dropping the run, which can go on later.
    pub(crate) is_suspended: bool,
    /// What the root had spent when it ended.
    last_tally: Option<Tally>,
    /// Why the records do not fit the code.
    pub(crate) misfit: Option<String>,
    /// The nested runs that were recorded at each site, and have not been started again.
    unvisited: HashMap<String, HashSet<String>>,
    scopes: Vec<Weak<Scope>>,
}

#[derive(Clone, Default)]
pub(crate) struct Unwritten {
    pub(crate) records: Vec<(String, Record)>,
    /// One of them is of a step that no earlier worker reached.
    pub(crate) is_progress: bool,
    /// The letters that were read, by number, and whether a hook blocked each.
    pub(crate) letters: Vec<(u64, bool)>,
    /// The run's history is final.
    pub(crate) has_failed: bool,
}

impl Log {
    pub(crate) fn new(stored: Stored, approvals: Vec<Approval>) -> Self {
        let mut unvisited: HashMap<String, HashSet<String>> = HashMap::new();
        for (path, record) in &stored.records {
            if let (Record::Opened { .. }, Some((site, run))) = (record, scope::split_nested(path))
            {
                unvisited
                    .entry(site.to_owned())
                    .or_default()
                    .insert(run.to_owned());
            }
        }
        Self {
            stored,
            root: Arc::default(),
            cancelled: CancellationToken::new(),
            changed: Notify::new(),
            state: Mutex::new(State {
                approvals_written: approvals.len(),
                approvals,
                unvisited,
                ..State::default()
            }),
            committed: watch::Sender::new(0),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }

    fn add(&self, path: String, record: Record, is_urgent: bool) {
        let mut state = self.state();
        // Another attempt at a call that kills its worker is still the same step (P15).
        let only_begins = matches!(record, Record::Started(_) | Record::Again(_));
        state.unwritten.is_progress |=
            is_urgent && !only_begins && !self.stored.records.contains_key(&path);
        state.unwritten.records.push((path, record));
        state.added += 1;
        if is_urgent {
            state.urgent = state.added;
            self.changed.notify_one();
        }
    }

    /// Waits until what was added is on disk. If it never is, the driver drops the run.
    pub(crate) async fn flush(&self) {
        let urgent = self.state().urgent;
        let _ = self
            .committed
            .subscribe()
            .wait_for(|committed| *committed >= urgent)
            .await;
    }

    pub(crate) fn has_urgent(&self) -> bool {
        let state = self.state();
        state.urgent > *self.committed.borrow() && state.misfit.is_none()
    }

    /// What is yet to be written, with what each live run has spent, and the mark for `confirm`. It
    /// stays here until then, so a commit that is given up loses nothing.
    pub(crate) fn unwritten(&self) -> (Unwritten, Option<Tally>, u64) {
        let mut state = self.state();
        state.scopes.retain(|scope| scope.strong_count() > 0);
        let (mut unwritten, mark, scopes) =
            (state.unwritten.clone(), state.added, state.scopes.clone());
        let mut of_root = state.last_tally;
        drop(state);
        for scope in scopes.iter().filter_map(Weak::upgrade) {
            match scope.is_root() {
                true => of_root = Some(scope.tally()),
                false => unwritten.records.extend(scope.changed_tally()),
            }
        }
        (unwritten, of_root, mark)
    }

    pub(crate) fn confirm(&self, written: &Unwritten, mark: u64) {
        let mut state = self.state();
        let count = mark - self.committed.send_replace(mark);
        let unwritten = &mut state.unwritten;
        unwritten.records.drain(..count as usize);
        unwritten.letters.drain(..written.letters.len());
        unwritten.is_progress &= !unwritten.records.is_empty();
        unwritten.has_failed &= !written.has_failed;
    }

    /// Before anything new begins. It never returns if the run is to leave memory.
    pub(crate) async fn go_on(&self) {
        let must_stay = {
            let state = self.state();
            if state.is_to_cancel {
                self.cancelled.cancel();
            }
            state.misfit.is_some() || (state.is_leaving && !state.is_to_cancel)
        };
        if must_stay {
            self.changed.notify_one();
            pending().await
        }
    }

    /// The records do not fit the code. The driver drops the run, and leaves it as it was.
    pub(crate) async fn misfit<T>(&self, why: String) -> T {
        self.state().misfit.get_or_insert(why);
        self.changed.notify_one();
        pending().await
    }

    /// Waits for ever. The driver takes the run out of memory once nothing else in it can go on.
    pub(crate) async fn wait_for_person(&self, activity: &Activity, approval: Name) {
        struct Waiting<'a>(&'a Activity);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.set_awaited(None);
            }
        }
        activity.set_awaited(Some(approval));
        let _waiting = Waiting(activity);
        self.changed.notify_one();
        pending().await
    }
}
