//! Reading a log of format version 1. Nothing else in the crate knows that format.
//!
//! Each of its commits is a list of paths and records. A path such as
//! `member:0/run:<label>.0/turn:1/call:0` begins with the steps and runs that its run is nested
//! in. That beginning becomes the run's scope, so its ids and idempotency keys stay the same.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::record::{Identity, Layer, Opened, Record, Scope};
use super::reopen;
use super::tree::Tree;
use crate::durable::digest::{digest, id_of};
use crate::durable::store::head::Head;
use crate::run::checkpoint::{
    CallProgress, Checked, End, Ending, Heard, Patched, Replied, Route, Savable, Saved,
    SkillProgress, Tally,
};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{Stage, StoredError};
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall, ToolFailureKind};

/// A record of version 1. Each `retries` field is how often the run had been retried by then.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Old {
    Opened {
        is_pipeline: bool,
    },
    Spent(Tally),
    Input(Option<Content>),
    Route(Name),
    Letter {
        turn: u32,
        content: Option<Content>,
    },
    Reply(Box<Replied>),
    Asked,
    Started(Option<Arc<Value>>),
    Again(Option<Arc<Value>>),
    GaveUp {
        retries: u32,
        kind: ToolFailureKind,
        text: Content,
        message: String,
    },
    Reopened,
    Result(Content),
    ErrorResult(Content),
    Untold(Content),
    Told,
    Answer(Option<Content>),
    Checked(Option<String>),
    SkillStarted {
        retries: u32,
    },
    SkillOutput(String),
    Succeeded,
    Failed {
        retries: u32,
        error: Box<StoredError>,
    },
}

pub(super) fn is_v1_commit(commit: &str) -> bool {
    commit.starts_with('[')
}

/// The labels that a nested run may have had in version 1. There is one with the input and one
/// without, since only some kinds of agent included it.
pub(super) fn labels(agent: &str, input: Option<&Comparable>) -> Vec<Name> {
    let of_input = input.map(|Comparable { content, .. }| {
        let media = content.media().iter();
        let media = media.filter_map(|media| media.bytes().or(media.as_url().map(str::as_bytes)));
        digest([content.text().as_bytes()].into_iter().chain(media))
    });
    let label = |input: u128| id_of([agent.as_bytes(), &input.to_le_bytes()]);
    of_input.into_iter().chain([0]).map(label).collect()
}

pub(super) fn read(head: &Head, commits: &[String]) -> Result<Tree, String> {
    let mut records = Vec::new();
    for commit in commits {
        let commit = stored::read::<Vec<(String, Old)>>(commit);
        records.extend(commit.map_err(|why| format!("a record is damaged: {why}"))?);
    }
    let mut reader = Reader {
        head,
        tree: Tree::default(),
        attempts: HashMap::new(),
    };
    // Version 1 stored no times, so its records get the time of the head's latest change of state.
    reader.tree.now = head.since;
    for hop in records.iter().flat_map(|(path, _)| Path::of(path).hops) {
        let latest = reader
            .attempts
            .entry((hop.outer.into(), hop.key))
            .or_default();
        *latest = hop.attempt.max(*latest);
    }
    for (path, record) in records {
        reader.add(&Path::of(&path), record);
    }
    Ok(reader.finish())
}

struct Path<'a> {
    hops: Vec<Hop<'a>>,
    scope: &'a str,
    layer: Layer,
    step: &'a str,
}

/// The part of a path that leads from a run to one that is nested in it.
struct Hop<'a> {
    outer: &'a str,
    key: Key,
    attempt: u32,
    scope: &'a str,
    label: &'a str,
}

impl<'a> Path<'a> {
    fn of(whole: &'a str) -> Self {
        let (mut hops, mut scope, mut step) = (Vec::<Hop>::new(), "", whole);
        while let Some((site, rest)) = step.split_once("/run:")
            && let Some((run, rest)) = rest.split_once('/')
            && let Some((key, attempt)) = key_of(site)
        {
            let (outer, label) = (scope, run.split('.').next().unwrap_or_default());
            (scope, step) = (&whole[..whole.len() - rest.len()], rest);
            hops.push(Hop {
                outer,
                key,
                attempt,
                scope,
                label,
            });
        }
        let around = step
            .strip_prefix("around:")
            .and_then(|it| it.split_once('/'));
        Self {
            hops,
            scope,
            layer: around.and_then(|(layer, _)| layer.parse().ok()),
            step: around.map_or(step, |(_, step)| step),
        }
    }
}

/// The step that a path begins with, and its attempt.
fn key_of(step: &str) -> Option<(Key, u32)> {
    let number = |name: &str| {
        let mut parts = step.split('/');
        parts.find_map(|part| part.strip_prefix(name)?.parse::<u32>().ok())
    };
    let key = match (number("turn:"), number("call:"), number("member:")) {
        _ if step == "skill" => Key::Skill,
        (Some(turn), Some(call), _) => Key::Call(turn, call as usize),
        (Some(turn), None, _) => Key::Turn(turn),
        (None, _, member) => Key::Member(member? as usize),
    };
    Some((key, number("attempt:").unwrap_or(1)))
}

struct Reader<'a> {
    head: &'a Head,
    tree: Tree,
    /// For each step, the latest attempt that has nested runs. In version 1 each attempt had runs
    /// of its own, and only those of this attempt are read.
    attempts: HashMap<(Scope, Key), u32>,
}

impl Reader<'_> {
    fn add(&mut self, path: &Path<'_>, record: Old) {
        let is_latest = |hop: &Hop| self.attempts[&(hop.outer.into(), hop.key)] == hop.attempt;
        if !path.hops.iter().all(is_latest) {
            return;
        }
        self.open(path, &record);
        let key = key_of(path.step).map(|(key, _)| key);
        let (key, value) = match (record, key) {
            (Old::Spent(tally), _) => (Key::Spent, tally.into_saved()),
            (Old::Input(changed), _) => (Key::Input, Patched(changed).into_saved()),
            (Old::Route(skill), _) => {
                let turn = self.remove_routers_reply(path);
                (Key::Route, Route { skill, turn }.into_saved())
            }
            (Old::Reply(replied), Some(key)) => (key, Saved::Reply(replied)),
            (Old::Answer(changed), Some(Key::Turn(turn))) => {
                (Key::Answer(turn), Patched(changed).into_saved())
            }
            (Old::Checked(refusal), Some(Key::Turn(turn))) => {
                (Key::Check(turn), Checked(refusal).into_saved())
            }
            (Old::Told, Some(Key::Call(turn, place))) => {
                (Key::Listeners(turn, place), Heard.into_saved())
            }
            (Old::Told, _) if path.step.starts_with("end:") => (Key::Page, Heard.into_saved()),
            (Old::Told, _) => {
                let id = path.step.trim_end_matches("/told");
                return self.tree.apply(Record::Announced(id.into()));
            }
            (Old::Letter { turn, content }, _) => {
                let number = path.step.trim_start_matches("letter:").parse().unwrap_or(0);
                return self.tree.apply(Record::Message {
                    number,
                    turn,
                    content,
                });
            }
            (Old::SkillStarted { retries }, _) => {
                self.tree.retries = self.tree.retries.max(retries);
                (Key::Skill, self.skill(path, None))
            }
            (Old::SkillOutput(json), _) => (Key::Skill, self.skill(path, Some(json))),
            (Old::Succeeded, _) => (Key::End, End::Succeeded.into_saved()),
            (Old::Failed { retries, error }, _) if path.step.starts_with("gave_up:") => {
                return self.tree.apply(Record::GivenUp { retries, error });
            }
            (Old::Failed { retries, error }, _) => {
                self.tree.retries = self.tree.retries.max(retries);
                if error.record.stage == Stage::SkillRoutingFailed {
                    self.remove_routers_reply(path);
                }
                self.set(path.scope, path.layer, Key::Page, None);
                (Key::End, End::Failed(error).into_saved())
            }
            (record, Some(key @ Key::Call(..))) => (key, self.call(path, key, record).into_saved()),
            _ => return,
        };
        self.set(path.scope, path.layer, key, Some(value));
    }

    fn set(&mut self, scope: &str, layer: Layer, key: Key, value: Option<Saved>) {
        let scope = scope.into();
        self.tree.apply(Record::Step {
            scope,
            layer,
            key,
            value,
        });
    }

    fn run_id(&self, scope: &str) -> Name {
        match scope {
            "" => self.head.run_id.clone(),
            _ => id_of([self.head.run_id.as_bytes(), scope.as_bytes()]),
        }
    }

    /// Opens the runs on the path. A run that has new steps after its failure was retried, so that
    /// failure is removed.
    fn open(&mut self, path: &Path<'_>, record: &Old) {
        let hops = [None].into_iter().chain(path.hops.iter().map(Some));
        for hop in hops {
            let scope = hop.map_or("", |hop| hop.scope);
            let is_pipeline = match record {
                Old::Opened { is_pipeline } if scope == path.scope => Some(*is_pipeline),
                _ => None,
            };
            if self.tree.run(scope).is_none() || is_pipeline.is_some() {
                self.tree.apply(Record::Opened(Box::new(Opened {
                    scope: scope.into(),
                    run_id: self.run_id(scope),
                    site: hop.map(|hop| (hop.outer.into(), hop.key)),
                    is_pipeline,
                    identity: Identity {
                        label: hop.map_or("", |hop| hop.label).into(),
                        is_v1: hop.is_some(),
                        ..Identity::default()
                    },
                })));
            }
            let is_end = matches!(record, Old::Failed { .. } | Old::Succeeded);
            if !is_end && !matches!(record, Old::Told | Old::Spent(_)) {
                self.remove_failures(scope);
            }
        }
    }

    fn remove_failures(&mut self, scope: &str) {
        let ends = self.tree.run(scope).into_iter().flat_map(|run| run.ends());
        let failed = ends.filter(|(_, end)| matches!(end, End::Failed(_)));
        for layer in Vec::from_iter(failed.map(|(layer, _)| layer)) {
            self.set(scope, layer, Key::End, None);
            self.set(scope, layer, Key::Page, None);
        }
    }

    /// Removes the router's reply, which is the reply that comes before the route, and gives its
    /// turn.
    fn remove_routers_reply(&mut self, path: &Path<'_>) -> Option<u32> {
        let turn = self.tree.run(path.scope)?.last_turn();
        self.set(path.scope, None, Key::Turn(turn), None);
        (turn > 0).then_some(turn)
    }

    fn made(&self, path: &Path<'_>, name: Name, call_id: Name, outcome: CallOutcome) -> MadeCall {
        let run_id = self.run_id(path.scope);
        let key = CallKey { run_id, call_id };
        MadeCall { name, key, outcome }
    }

    fn skill(&self, path: &Path<'_>, output: Option<String>) -> Saved {
        let outcome = output
            .as_ref()
            .map_or(CallOutcome::Unknown, |_| CallOutcome::Succeeded);
        let made = Some(self.made(path, "skill".into(), Name::default(), outcome));
        SkillProgress { made, output }.into_saved()
    }

    /// Gives the call's progress after this record.
    fn call(&mut self, path: &Path<'_>, key: Key, record: Old) -> CallProgress {
        let run = self.tree.run(path.scope);
        let mut call = run
            .and_then(|run| run.call(key))
            .cloned()
            .unwrap_or(CallProgress::NEW);
        let attempt = key_of(path.step).map_or(1, |(_, attempt)| attempt);
        let result = |content, has_listeners| {
            Some(Ending::Result {
                is_answer: false,
                content,
                has_listeners,
            })
        };
        let outcome;
        (call.state, call.ending, outcome) = match record {
            Old::Started(changed) => {
                (call.attempt, call.changed, call.failure) = (attempt, changed, None);
                call.made = self.started(path, key);
                (CallState::Started, None, CallOutcome::Unknown)
            }
            Old::Again(repaired) => {
                call.attempt = attempt.saturating_add(1);
                call.retries += u32::from(repaired.is_none());
                call.repaired = repaired.or(call.repaired);
                (CallState::New, None, CallOutcome::Failed)
            }
            Old::GaveUp {
                retries,
                kind,
                text,
                message,
            } => {
                self.tree.retries = self.tree.retries.max(retries);
                (call.attempt, call.failure) = (attempt, Some(kind));
                let ending = Some(Ending::Fatal {
                    content: text,
                    message,
                });
                match kind.is_cut_off() {
                    true => (CallState::Unknown, ending, CallOutcome::Unknown),
                    false => (CallState::Failed, ending, CallOutcome::Failed),
                }
            }
            Old::Result(content) => (
                CallState::Done,
                result(content, false),
                CallOutcome::Succeeded,
            ),
            Old::Untold(content) => (
                CallState::Done,
                result(content, true),
                CallOutcome::Succeeded,
            ),
            Old::ErrorResult(content) => (
                CallState::Done,
                Some(Ending::Error { content }),
                CallOutcome::Failed,
            ),
            Old::Reopened => (CallState::New, None, CallOutcome::Failed),
            _ => return call,
        };
        if let Some(made) = &mut call.made {
            made.outcome = outcome;
        }
        call
    }

    /// Gives the `MadeCall` for a call that starts, unless its tool was repeatable. Version 1 did
    /// not store that, so a tool counts as repeatable only if it has nested runs.
    fn started(&self, path: &Path<'_>, key: Key) -> Option<MadeCall> {
        let call = self.tree.run(path.scope)?.asked(key)?;
        let has_runs = self.attempts.contains_key(&(path.scope.into(), key));
        (!has_runs).then(|| {
            self.made(
                path,
                call.tool.clone(),
                call.id.clone(),
                CallOutcome::Unknown,
            )
        })
    }

    fn finish(mut self) -> Tree {
        // A handler has retried these calls, and the new attempt had not started its runs yet.
        for ((scope, key), attempt) in std::mem::take(&mut self.attempts) {
            let call = self.tree.run(&scope).and_then(|run| run.call(key));
            if call.is_some_and(|call| call.attempt > attempt) {
                for record in reopen::site(&self.tree, &scope, key, None) {
                    self.tree.apply(record);
                }
            }
        }
        // In version 1, only the head recorded which calls a person had been asked about.
        for approval in &self.head.approvals {
            let path = Path::of(&approval.call);
            let (Some(run), Some((key, _))) = (self.tree.run(path.scope), key_of(path.step)) else {
                continue;
            };
            let mut call = run.call(key).cloned().unwrap_or(CallProgress::NEW);
            if call.state == CallState::New {
                call.state = CallState::Asked;
                self.set(path.scope, None, key, Some(call.into_saved()));
            }
        }
        self.tree
    }
}
