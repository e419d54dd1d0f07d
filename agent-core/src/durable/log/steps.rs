//! A run's log as the updates that a follower gets. The same entries always give the same updates in
//! the same places, and a commit that was written twice gives nothing more.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::approvals::call_name;
use super::record::{Opened, Record, Scope, read_commit};
use super::tree::{RunRecords, Tree};
use super::v1;
use crate::durable::store::head::Head;
use crate::durable::store::note::{Entry, Note, Notes};
use crate::durable::update::{Source, Update, UpdateKind};
use crate::run::checkpoint::{CallProgress, Ending, Replied, Saved};
use crate::run::step::Key;
use crate::run::tools::without_note_of_change;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::json::{self, stored, without_added_values};
use crate::vocabulary::message::ToolCall;
use crate::vocabulary::text::Name;

/// Where an update stands: the position of its entry, and its place among that entry's updates.
pub(in crate::durable) type StepPlace = (u64, u32);

#[derive(Default)]
pub(in crate::durable) struct Steps {
    runs: HashMap<Scope, Run>,
    sources: HashMap<Name, Source>,
    /// The calls that have no result yet, by the names that approvals have for them.
    calls: HashMap<String, Call>,
    messages: HashSet<u64>,
    /// The commits of version 1 so far, which are held back because they can only be read all
    /// together.
    old: Vec<String>,
    next: StepPlace,
    now: Millis,
    found: Vec<(StepPlace, Update)>,
}

struct Run {
    source: Source,
    /// The run's replies are for the user, and not for the code of a tool.
    is_user_facing: bool,
    turns: HashSet<u32>,
    /// The latest turn whose answer a validator has refused.
    refused_turn: u32,
    /// The reasoning for the reply that comes next in the log.
    reasoning: String,
}

struct Call {
    source: Source,
    asked: ToolCall,
    /// The arguments that the latest update gave. It is `None` until the `Call` update has been
    /// given.
    shown: Option<Value>,
    /// The arguments of the latest attempt, if they are not the model's.
    changed: Option<Arc<Value>>,
}

impl Call {
    /// Gives the arguments as a follower may see them, or `None` if the last update gave the same
    /// ones.
    fn take_new_arguments(&mut self) -> Option<Value> {
        let text = self.asked.arguments();
        let asked = json::parse(text).unwrap_or_else(|_| text.into());
        let arguments = match &self.changed {
            Some(changed) => without_added_values(changed, &asked),
            None => asked,
        };
        let before = self.shown.replace(arguments.clone());
        (before != self.shown).then_some(arguments)
    }
}

impl Steps {
    /// Gives the updates of the log's next entries. Fails if one is damaged.
    pub(in crate::durable) fn read(
        &mut self,
        head: &Head,
        entries: Vec<Entry>,
        has_more: bool,
    ) -> Result<Vec<(StepPlace, Update)>, String> {
        for entry in entries {
            if !entry.is_notes && v1::is_v1_commit(&entry.json) {
                self.next = (entry.position, 0);
                self.old.push(entry.json);
                continue;
            }
            self.read_old(head)?;
            self.next = (entry.position, 0);
            if entry.is_notes {
                let notes: Notes = stored::read(&entry.json)?;
                self.now = notes.at;
                for note in notes.notes {
                    self.note(head, note);
                }
            } else {
                let commit = read_commit(&entry.json)?;
                self.now = commit.at;
                for record in commit.records {
                    self.record(head, record);
                }
            }
        }
        if !has_more {
            self.read_old(head)?;
        }
        Ok(std::mem::take(&mut self.found))
    }

    /// The position of the last entry that has been read.
    pub(in crate::durable) fn position(&self) -> u64 {
        self.next.0
    }

    pub(in crate::durable) fn source(&self, run_id: &str) -> Option<&Source> {
        self.sources.get(run_id)
    }

    fn give(&mut self, source: Source, kind: UpdateKind) {
        self.next.1 += 1;
        self.found
            .push((self.next, Update::new(source, self.now, kind)));
    }

    fn record(&mut self, head: &Head, record: Record) {
        match record {
            Record::Opened(opened) => self.open(head, &opened),
            Record::Step {
                scope,
                key,
                value: Some(value),
                ..
            } => self.step(&scope, key, &value),
            Record::Reasoning { scope, text } => {
                if let Some(run) = self.runs.get_mut(&scope) {
                    run.reasoning = text;
                }
            }
            Record::Message {
                number,
                content: Some(content),
                ..
            } if self.messages.insert(number) => {
                self.give(Source::of(head), UpdateKind::Message { content });
            }
            _ => {}
        }
    }

    fn open(&mut self, head: &Head, opened: &Opened) {
        let site = opened.site.as_ref();
        let outer = site.and_then(|(scope, key)| Some((self.runs.get(scope)?, key)));
        let agent = Some(&opened.identity.agent).filter(|name| !name.is_empty());
        let call = site.and_then(|(scope, key)| self.calls.get(&call_name(scope, *key)));
        let call = call.map(|call| (call.source.run_id.clone(), call.asked.id.clone()));
        let run = Run {
            source: Source {
                agent: agent.unwrap_or(&head.agent).clone(),
                run_id: opened.run_id.clone(),
                parent_run_id: outer.map(|(outer, _)| outer.source.run_id.clone()),
                outer_call: call.or_else(|| outer?.0.source.outer_call.clone()),
            },
            is_user_facing: outer
                .is_none_or(|(outer, key)| outer.is_user_facing && matches!(key, Key::Member(_))),
            turns: HashSet::new(),
            refused_turn: 0,
            reasoning: String::new(),
        };
        let source = run.source.clone();
        self.sources.entry(source.run_id.clone()).or_insert(source);
        self.runs.entry(opened.scope.clone()).or_insert(run);
    }

    fn step(&mut self, scope: &str, key: Key, value: &Saved) {
        match (key, value) {
            (Key::Turn(turn), Saved::Reply(replied)) => self.reply(scope, turn, replied),
            (Key::Call(..), Saved::Call(call)) => self.call(&call_name(scope, key), call),
            (Key::Check(turn), Saved::Checked(checked)) if checked.0.is_some() => {
                if let Some(run) = self
                    .runs
                    .get_mut(scope)
                    .filter(|run| run.refused_turn < turn)
                {
                    run.refused_turn = turn;
                    let source = run.source.clone();
                    self.give(source, UpdateKind::AnswerRefused {});
                }
            }
            _ => {}
        }
    }

    fn reply(&mut self, scope: &str, turn: u32, replied: &Replied) {
        let Some(run) = self.runs.get_mut(scope) else {
            return;
        };
        let reasoning = std::mem::take(&mut run.reasoning);
        if !run.turns.insert(turn) {
            return;
        }
        let (source, is_user_facing) = (run.source.clone(), run.is_user_facing);
        for (place, asked) in replied.message.calls.iter().enumerate() {
            let call = Call {
                source: source.clone(),
                asked: asked.clone(),
                shown: None,
                changed: None,
            };
            (self.calls).insert(call_name(scope, Key::Call(turn, place)), call);
        }
        if is_user_facing {
            let text = Some(replied.message.content.text()).filter(|_| !replied.is_held);
            let kind = UpdateKind::Reply {
                turn,
                text: text.unwrap_or_default().to_owned(),
                reasoning,
                is_answer: replied.message.calls.is_empty() && !replied.message.unfinished,
            };
            self.give(source, kind);
        }
    }

    /// Adds the `Call` update for this call, unless it has had one. Returns the call's run and its
    /// id.
    fn show_call(&mut self, name: &str, progress: Option<&CallProgress>) -> Option<(Source, Name)> {
        let call = self.calls.get_mut(name)?;
        let (source, call_id) = (call.source.clone(), call.asked.id.clone());
        if let Some(progress) = progress {
            call.changed = progress.changed.clone();
        }
        if call.shown.is_none() {
            let kind = UpdateKind::Call {
                call_id: call_id.clone(),
                tool: call.asked.tool.clone(),
                arguments: call.take_new_arguments()?,
            };
            self.give(source.clone(), kind);
        }
        Some((source, call_id))
    }

    /// Adds the updates for a record of a call. A failure that ends the run gives no `CallResult`,
    /// since a retry may still bring a result.
    fn call(&mut self, name: &str, progress: &CallProgress) {
        self.show_call(name, Some(progress));
        let (content, is_error, is_answer) = match &progress.ending {
            Some(Ending::Result {
                content, is_answer, ..
            }) => match progress.changed {
                Some(_) => (without_note_of_change(content), false, *is_answer),
                None => (content.clone(), false, *is_answer),
            },
            Some(Ending::Error { content }) => (content.clone(), true, false),
            Some(Ending::Fatal { .. }) | None => return,
        };
        if let Some(mut call) = self.calls.remove(name) {
            let kind = UpdateKind::CallResult {
                changed_arguments: call.take_new_arguments(),
                call_id: call.asked.id,
                tool: call.asked.tool,
                content,
                is_error,
                is_answer,
            };
            self.give(call.source, kind);
        }
    }

    fn note(&mut self, head: &Head, note: Note) {
        let shown = match &note {
            Note::Asked { call, .. } | Note::Answered { call, .. } => self.show_call(call, None),
            Note::Settled { .. } | Note::Intervened { .. } | Note::Retried(_) => None,
        };
        let (source, call_id) = shown.unwrap_or_else(|| (Source::of(head), Name::default()));
        let kind = match note {
            Note::Asked {
                id,
                call,
                tool,
                reasons,
                may_repeat_effect,
            } => UpdateKind::Approval {
                id,
                call_id,
                tool,
                reasons,
                may_repeat_effect,
                changed_arguments: self.calls.get_mut(&call).and_then(Call::take_new_arguments),
            },
            Note::Answered { id, answer, by, .. } => UpdateKind::Answered {
                id,
                call_id,
                answer,
                by,
            },
            Note::Settled {
                idempotency_key,
                tool,
                settlement,
                by,
            } => UpdateKind::Settled {
                idempotency_key,
                tool,
                settlement,
                by,
            },
            Note::Intervened { action, by } => UpdateKind::Intervened { action, by },
            Note::Retried(error) => UpdateKind::Retried { error },
        };
        self.give(source, kind);
    }

    fn read_old(&mut self, head: &Head) -> Result<(), String> {
        if self.old.is_empty() {
            return Ok(());
        }
        let tree = v1::read(head, &std::mem::take(&mut self.old))?;
        self.now = tree.now;
        if let Some(root) = tree.run("") {
            self.walk(head, &tree, root);
        }
        Ok(())
    }

    /// Adds the updates of a run from a log of version 1. The tree does not keep the order of the
    /// records, so this goes turn by turn.
    fn walk(&mut self, head: &Head, tree: &Tree, run: &RunRecords) {
        let scope = &run.opened.scope;
        self.open(head, &run.opened);
        let steps = run.steps.keys().map(|(_, key)| key);
        let mut keys = Vec::from_iter(steps.chain(run.sites.keys()).copied());
        keys.sort_by_key(|key| match *key {
            Key::Turn(turn) | Key::Call(turn, _) => (turn, *key),
            _ => (0, *key),
        });
        keys.dedup();
        for key in keys {
            self.show_call(&call_name(scope, key), run.call(key));
            for nested in tree.runs_at(scope, key) {
                self.walk(head, tree, nested);
            }
            if let Some(value) = run.get(key) {
                self.step(scope, key, value);
            }
        }
    }
}
