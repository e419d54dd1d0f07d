//! What the records add up to: the runs, each with its steps and the runs nested in those.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::record::{Layer, Opened, Record, Scope};
use super::starts::{Start, Starts};
use crate::run::checkpoint::{CallProgress, End, Ending, Progress, Saved};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::message::{Message, ToolCall};
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallOutcome, MadeCall};

#[derive(Default)]
pub(super) struct Tree {
    runs: HashMap<Scope, RunRecords>,
    pub(super) history: Option<Arc<Vec<Message>>>,
    /// The inbox messages that the run has taken, by number. Each has its turn, and its content
    /// unless a hook blocked it.
    pub(super) messages: BTreeMap<u64, (u32, Option<Content>)>,
    pub(super) announced: HashSet<Name>,
    pub(super) retries: u32,
    pub(super) given_up: Option<(u32, StoredError)>,
    /// The notices of settled calls, each with its turn and the call's idempotency key.
    pub(super) told: Vec<(u32, String, Content)>,
    pub(super) starts: Starts,
    /// The time of the records that are being applied.
    pub(super) now: Millis,
    /// Counts the records, which gives their order.
    applied: u64,
}

pub(super) struct RunRecords {
    pub(super) opened: Opened,
    /// The places in the log of the run's start and of its latest end.
    pub(super) opened_at: u64,
    ended_at: u64,
    /// The parts of the log from each earlier end of the run until it was reopened.
    was_ended: Vec<Range<u64>>,
    pub(super) is_discarded: bool,
    pub(super) steps: BTreeMap<(Layer, Key), Saved>,
    pub(super) sites: BTreeMap<Key, Site>,
}

/// What was started inside one step.
#[derive(Default)]
pub(super) struct Site {
    pub(super) runs: Vec<Scope>,
    /// The calls of plain runs.
    pub(super) made: Vec<MadeCall>,
}

impl Tree {
    /// Adds a record to the tree. A record of a run that was never opened is skipped, so each run
    /// comes after the one that it is nested in, and a damaged log cannot make a cycle of runs.
    pub(super) fn apply(&mut self, record: Record) {
        self.applied += 1;
        match record {
            Record::Opened(opened) => self.open(*opened),
            Record::History(messages) => self.history = Some(messages),
            Record::Step {
                scope,
                layer,
                key,
                value,
            } => {
                let Some(run) = self.runs.get_mut(&scope) else {
                    return;
                };
                if key == Key::End && !run.steps.contains_key(&(layer, key)) {
                    run.ended_at = self.applied;
                } else if key == Key::End && value.is_none() {
                    run.was_ended.push(run.ended_at..self.applied);
                }
                if let Some(Saved::Call(call)) = &value
                    && let Some(made) = &call.made
                {
                    let starts = matches!(call.state, CallState::Started | CallState::Restarted);
                    let start = starts.then(|| Start {
                        at: self.now,
                        step: Some(key),
                        arguments: call.changed.clone(),
                    });
                    self.starts.note(&made.key, start);
                }
                match value {
                    Some(value) => run.steps.insert((layer, key), value),
                    None => run.steps.remove(&(layer, key)),
                };
            }
            Record::Told {
                idempotency_key,
                turn,
                content,
            } if !self.has_told(&idempotency_key) => {
                self.told.push((turn, idempotency_key, content));
            }
            Record::Told { .. } | Record::Reasoning { .. } => {}
            Record::Made {
                scope,
                site,
                call,
                arguments,
            } => {
                let start = arguments.is_some().then_some(Start {
                    at: self.now,
                    step: None,
                    arguments,
                });
                self.starts.note(&call.key, start);
                if let Some(run) = self.runs.get_mut(&scope) {
                    run.sites.entry(site).or_default().made.push(call);
                }
            }
            Record::NotStarted { call, latest } => self.starts.restore(&call, latest),
            Record::Message {
                number,
                turn,
                content,
            } => drop(self.messages.insert(number, (turn, content))),
            Record::Discarded(scope) => {
                if let Some(run) = self.runs.get_mut(&scope) {
                    run.is_discarded = true;
                }
            }
            Record::Announced(id) => drop(self.announced.insert(id)),
            Record::Retried(retries) => self.retries = retries,
            Record::GivenUp { retries, error } => self.given_up = Some((retries, *error)),
        }
    }

    fn open(&mut self, opened: Opened) {
        if let Some(known) = self.runs.get_mut(&opened.scope) {
            known.opened = opened;
            return;
        }
        if let Some((outer, key)) = &opened.site {
            let Some(outer) = self.runs.get_mut(outer) else {
                return;
            };
            let site = outer.sites.entry(*key).or_default();
            site.runs.push(opened.scope.clone());
        }
        let run = RunRecords {
            opened,
            opened_at: self.applied,
            ended_at: 0,
            was_ended: Vec::new(),
            is_discarded: false,
            steps: BTreeMap::new(),
            sites: BTreeMap::new(),
        };
        self.runs.insert(run.opened.scope.clone(), run);
    }

    pub(super) fn has_told(&self, idempotency_key: &str) -> bool {
        self.told.iter().any(|(_, key, _)| key == idempotency_key)
    }

    pub(super) fn run(&self, scope: &str) -> Option<&RunRecords> {
        self.runs.get(scope)
    }

    pub(super) fn site(&self, scope: &str, key: Key) -> Option<&Site> {
        self.run(scope)?.sites.get(&key)
    }

    pub(super) fn runs_at(&self, scope: &str, key: Key) -> impl Iterator<Item = &RunRecords> {
        let scopes = self
            .site(scope, key)
            .into_iter()
            .flat_map(|site| &site.runs);
        scopes.filter_map(|scope| self.run(scope))
    }

    /// This run and all that are nested in it.
    pub(super) fn family(&self, scope: &str) -> impl Iterator<Item = &RunRecords> {
        let mut open = Vec::from_iter(self.run(scope));
        std::iter::from_fn(move || {
            let run = open.pop()?;
            let nested = run.sites.values().flat_map(|site| &site.runs).rev();
            open.extend(nested.filter_map(|scope| self.run(scope)));
            Some(run)
        })
    }

    /// The calls of this run and of those nested in it.
    pub(super) fn calls_made(&self, scope: &str) -> Vec<MadeCall> {
        latest(self.family(scope).flat_map(RunRecords::own_calls))
    }

    pub(super) fn calls_made_at(&self, scope: &str, key: Key) -> Vec<MadeCall> {
        let Some(site) = self.site(scope, key) else {
            return Vec::new();
        };
        let runs = site.runs.iter().flat_map(|scope| self.family(scope));
        latest(runs.flat_map(RunRecords::own_calls).chain(&site.made))
    }

    /// Whether this run, or one nested in it, has made a call or has asked a person about one.
    pub(super) fn has_effects(&self, scope: &str) -> bool {
        let is_asked =
            |saved: &Saved| matches!(saved, Saved::Call(call) if call.state == CallState::Asked);
        !self.calls_made(scope).is_empty()
            || self
                .family(scope)
                .any(|run| run.steps.values().any(is_asked))
    }
}

/// Gives each call once, with its latest outcome, and leaves out the calls whose bodies did not
/// run.
pub(super) fn latest<'a>(calls: impl Iterator<Item = &'a MadeCall>) -> Vec<MadeCall> {
    let (mut latest, mut places) = (Vec::<MadeCall>::new(), HashMap::new());
    for call in calls {
        let place = *places.entry(&call.key).or_insert(latest.len());
        match latest.get_mut(place) {
            Some(earlier) => earlier.outcome = call.outcome,
            None => latest.push(call.clone()),
        }
    }
    latest.retain(|call| call.outcome != CallOutcome::NotRun);
    latest
}

impl RunRecords {
    pub(super) fn get(&self, key: Key) -> Option<&Saved> {
        self.steps.get(&(None, key))
    }

    pub(super) fn call(&self, key: Key) -> Option<&CallProgress> {
        match self.get(key)? {
            Saved::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The call at this step, as the model made it.
    pub(super) fn asked(&self, key: Key) -> Option<&ToolCall> {
        let Key::Call(turn, place) = key else {
            return None;
        };
        match self.get(Key::Turn(turn))? {
            Saved::Reply(replied) => replied.message.calls.get(place),
            _ => None,
        }
    }

    /// The latest turn that has a reply, or 0.
    pub(super) fn last_turn(&self) -> u32 {
        let turns = (None, Key::Turn(0))..=(None, Key::Turn(u32::MAX));
        match self.steps.range(turns).next_back() {
            Some(((_, Key::Turn(turn)), _)) => *turn,
            _ => 0,
        }
    }

    pub(super) fn progress_of_turn(&self, turn: u32) -> Progress {
        let Some(Saved::Reply(replied)) = self.get(Key::Turn(turn)) else {
            return Progress::New;
        };
        let is_finished = |place| match self.call(Key::Call(turn, place))?.ending.as_ref()? {
            Ending::Result { has_listeners, .. } => {
                Some(!has_listeners || self.get(Key::Listeners(turn, place)).is_some())
            }
            Ending::Error { .. } => Some(true),
            Ending::Fatal { .. } => None,
        };
        match (0..replied.message.calls.len()).all(|place| is_finished(place) == Some(true)) {
            true => Progress::Finished,
            false => Progress::Begun,
        }
    }

    /// How the agent and each wrapper around it ended.
    pub(super) fn ends(&self) -> impl Iterator<Item = (Layer, &End)> {
        self.steps
            .iter()
            .filter_map(|((layer, _), saved)| match saved {
                Saved::End(end) => Some((*layer, &**end)),
                _ => None,
            })
    }

    /// Whether one of the runs that were opened at these places, which are in order, was opened after
    /// this run had ended. An earlier end counts too, since a run that followed a failure then is
    /// not opened anew when it follows the next one.
    pub(super) fn was_followed_by(&self, opened_at: &[u64]) -> bool {
        let latest = self.ended_at..u64::MAX;
        self.was_ended.iter().chain([&latest]).any(|ended| {
            let next = opened_at.partition_point(|place| *place < ended.start);
            opened_at.get(next).is_some_and(|it| ended.contains(it))
        })
    }

    pub(super) fn has_succeeded(&self) -> bool {
        matches!(self.get(Key::End), Some(Saved::End(end)) if matches!(**end, End::Succeeded))
    }

    fn own_calls(&self) -> impl Iterator<Item = &MadeCall> {
        let of_steps = self.steps.values().filter_map(|saved| match saved {
            Saved::Call(call) => call.made.as_ref(),
            Saved::Skill(skill) => skill.made.as_ref(),
            _ => None,
        });
        of_steps.chain(self.sites.values().flat_map(|site| &site.made))
    }
}
