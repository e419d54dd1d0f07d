//! One run's part of a log. A nested run has a part of its own, under the step that started it.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::{Activity, Log, Record, Tally};
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::meter::Meter;
use crate::vocabulary::approval::millis;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

const OPENED: &str = "opened";

/// FNV-1a. Paths and ids are made of it, so it must never change.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let bytes = parts
        .into_iter()
        .flat_map(|part| part.iter().chain(&[0xff]));
    bytes.fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, |hash, byte| {
        (hash ^ u128::from(*byte)).wrapping_mul(0x0100_0000_0000_0000_0000_013b)
    })
}

fn short(digest: u128) -> String {
    format!("{:022x}", (digest ^ (digest >> 64)) & ((1 << 88) - 1))
}

/// The site and the run, from the path of a nested run's `Opened`.
pub(super) fn split_nested(path: &str) -> Option<(&str, &str)> {
    path.strip_suffix(OPENED)?
        .strip_suffix('/')?
        .rsplit_once("/run:")
}

/// A step in which durable runs may start.
pub(crate) struct Site {
    log: Arc<Log>,
    activity: Arc<Activity>,
    place: Place,
}

enum Place {
    /// The root, or inside so many `within` or `named`. Those add nothing to the path of the agent
    /// inside, so that a deploy may add one.
    Taken { prefix: String, wrappers: usize },
    /// With how many runs of each agent and input have started here.
    Step {
        path: String,
        counts: Mutex<HashMap<u128, u32>>,
    },
}

impl Site {
    pub(crate) fn root(log: &Arc<Log>) -> Self {
        Self {
            log: log.clone(),
            activity: log.root.clone(),
            place: Place::Taken {
                prefix: String::new(),
                wrappers: 0,
            },
        }
    }

    /// The place of a run that starts here. It does not depend on the order of unequal runs.
    pub(crate) fn place_for(&self, agent: &AgentConfig, input: Option<u128>) -> Placed {
        let (prefix, wrappers, site) = match &self.place {
            Place::Taken { prefix, wrappers } => (prefix.clone(), *wrappers, None),
            Place::Step { path, counts } => {
                let kind = digest([agent.name.as_bytes(), &input.unwrap_or(0).to_le_bytes()]);
                let count = *unpoisoned(counts.lock())
                    .entry(kind)
                    .and_modify(|count| *count += 1)
                    .or_insert(0);
                let run = format!("{}.{count}", short(kind));
                let mut state = self.log.state();
                let is_known = state
                    .unvisited
                    .get_mut(path)
                    .is_some_and(|runs| runs.remove(&run));
                (
                    format!("{path}/run:{run}/"),
                    0,
                    (!is_known).then(|| path.clone()),
                )
            }
        };
        let own = match agent.kind {
            AgentKind::Wrapper => format!("{prefix}around:{wrappers}/"),
            _ => prefix.clone(),
        };
        Placed {
            log: self.log.clone(),
            activity: self.activity.begin_inner(),
            prefix,
            own,
            wrappers,
            new_at: site,
        }
    }

    /// Once the step's code has succeeded, it must have started all the runs that it did before.
    pub(crate) async fn check_all_visited(&self) {
        if let Place::Step { path, .. } = &self.place {
            check_visited(&self.log, path).await;
        }
    }
}

async fn check_visited(log: &Log, site: &str) {
    let has_unvisited = || {
        log.state()
            .unvisited
            .get(site)
            .is_some_and(|runs| !runs.is_empty())
    };
    if has_unvisited() {
        // Runs that are started together do not all begin in one poll.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    if has_unvisited() {
        log.misfit(format!(
            "other agents, or other inputs, start at `{site}` than were recorded"
        ))
        .await
    }
}

/// A scope that has no meter yet.
pub(crate) struct Placed {
    log: Arc<Log>,
    activity: Arc<Activity>,
    prefix: String,
    /// Where its own records go, which for a wrapper is beside those of the agent inside.
    own: String,
    wrappers: usize,
    /// Its site, if no earlier worker started it.
    new_at: Option<String>,
}

impl Placed {
    fn is_root(&self) -> bool {
        self.prefix.is_empty() && self.wrappers == 0
    }

    pub(crate) fn run_id(&self) -> Name {
        let root = &self.log.stored.run_id;
        if self.own.is_empty() {
            return root.clone();
        }
        short(digest([root.as_bytes(), self.own.as_bytes()])).into()
    }

    pub(crate) fn spent_before(&self) -> Tally {
        match self.log.stored.records.get(&format!("{}spent", self.own)) {
            _ if self.is_root() => self.log.stored.tally,
            Some(Record::Spent(tally)) => *tally,
            _ => Tally::default(),
        }
    }

    pub(crate) fn with_meter(self, meter: Arc<Meter>) -> Arc<Scope> {
        let before = self.spent_before();
        let scope = Arc::new(Scope {
            log: self.log.clone(),
            activity: self.activity.clone(),
            placed: self,
            meter,
            started: Instant::now(),
            millis_before: before.millis,
            tally_taken: Mutex::new(before),
            has_open_turn: AtomicBool::new(false),
        });
        scope.log.state().scopes.push(Arc::downgrade(&scope));
        scope
    }
}

pub(crate) struct Scope {
    pub(crate) log: Arc<Log>,
    pub(crate) activity: Arc<Activity>,
    placed: Placed,
    meter: Arc<Meter>,
    started: Instant,
    millis_before: u64,
    tally_taken: Mutex<Tally>,
    has_open_turn: AtomicBool,
}

impl Scope {
    pub(crate) fn is_root(&self) -> bool {
        self.placed.is_root()
    }

    /// The root, or what it wraps.
    pub(crate) fn is_outermost(&self) -> bool {
        self.placed.prefix.is_empty()
    }

    /// Whether this is the agent that the durable run's inbox is for.
    pub(crate) fn has_inbox(&self) -> bool {
        self.placed.own.is_empty()
    }

    pub(crate) fn path(&self, step: impl Display) -> String {
        format!("{}{step}", self.placed.own)
    }

    /// What an earlier worker recorded.
    pub(crate) fn get(&self, step: impl Display) -> Option<&Record> {
        self.log.stored.records.get(&self.path(step))
    }

    pub(crate) fn add(&self, step: impl Display, record: Record) {
        self.log.add(self.path(step), record, true);
    }

    /// That the listeners of this step have finished. It rides on the next commit.
    pub(crate) fn add_told(&self, step: impl Display) {
        self.log
            .add(self.path(format_args!("{step}/told")), Record::Told, false);
    }

    pub(crate) fn was_told(&self, step: impl Display) -> bool {
        self.get(format_args!("{step}/told")).is_some()
    }

    pub(crate) fn retries(&self) -> u32 {
        self.log.stored.retries
    }

    pub(crate) fn is_resumed(&self) -> bool {
        self.log
            .stored
            .records
            .contains_key(&format!("{}{OPENED}", self.placed.prefix))
    }

    /// Holds the run to what was recorded in its place.
    pub(crate) async fn open(&self, agent: &AgentConfig) {
        if let Some(site) = &self.placed.new_at {
            check_visited(&self.log, site).await;
        }
        let is_pipeline = agent.kind == AgentKind::Pipeline;
        match self.get(OPENED) {
            _ if agent.kind == AgentKind::Wrapper => {}
            Some(Record::Opened { is_pipeline: was }) if *was == is_pipeline => {}
            Some(_) => {
                self.log
                    .misfit(format!("`{}` is not composed as it was", agent.name))
                    .await
            }
            None => self
                .log
                .add(self.path(OPENED), Record::Opened { is_pipeline }, false),
        }
    }

    /// For the runs that this step's code starts, as part of `activity`.
    pub(crate) fn site(&self, step: impl Display, activity: &Arc<Activity>) -> Arc<Site> {
        let Placed {
            prefix,
            own,
            wrappers,
            ..
        } = &self.placed;
        let place = match prefix == own {
            true => Place::Step {
                path: self.path(step),
                counts: Mutex::default(),
            },
            false => Place::Taken {
                prefix: prefix.clone(),
                wrappers: wrappers + 1,
            },
        };
        Arc::new(Site {
            log: self.log.clone(),
            activity: activity.clone(),
            place,
        })
    }

    /// A turn with no reply is taken again after a crash, so it must not be stored as spent.
    pub(crate) fn open_turn(&self) -> OpenTurn<'_> {
        self.has_open_turn.store(true, Ordering::Relaxed);
        for activity in self.activity.outward() {
            activity.open_turns.fetch_add(1, Ordering::Relaxed);
        }
        OpenTurn(self)
    }

    pub(crate) fn tally(&self) -> Tally {
        let mut tally = self.meter.tally();
        tally.turns = tally
            .turns
            .saturating_sub(self.activity.open_turns.load(Ordering::Relaxed));
        tally.own_turns = tally
            .own_turns
            .saturating_sub(self.has_open_turn.load(Ordering::Relaxed).into());
        tally.millis = self
            .millis_before
            .saturating_add(millis(self.started.elapsed()));
        tally
    }

    pub(super) fn changed_tally(&self) -> Option<(String, Record)> {
        let tally = self.tally();
        let taken = std::mem::replace(&mut *unpoisoned(self.tally_taken.lock()), tally);
        (tally != taken).then(|| (self.path("spent"), Record::Spent(tally)))
    }

    /// As the run ends, after which the log cannot ask it.
    pub(crate) fn keep_tally(&self) {
        let tally = self.tally();
        if self.is_root() {
            self.log.state().last_tally = Some(tally);
        } else {
            self.log
                .add(self.path("spent"), Record::Spent(tally), false);
        }
    }
}

pub(crate) struct OpenTurn<'a>(&'a Scope);

impl Drop for OpenTurn<'_> {
    fn drop(&mut self) {
        // A run that is handed back takes the turn again too.
        if self.0.log.state().is_suspended {
            return;
        }
        self.0.has_open_turn.store(false, Ordering::Relaxed);
        for activity in self.0.activity.outward() {
            activity.open_turns.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
