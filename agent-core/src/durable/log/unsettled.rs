//! The calls that a run leaves unknown, and what becomes of them once a person has settled them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::record::Record;
use super::reopen::{self, has_result, set};
use super::tree::{RunRecords, Tree};
use super::{Log, State};
use crate::durable::store::head::Head;
use crate::durable::store::unsettled::{CallRow, Found, Standing, UnsettledCall};
use crate::run::checkpoint::{CallProgress, Finding, Savable};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::run::tools::state::{Event, Restart, next};
use crate::vocabulary::content::Content;
use crate::vocabulary::json;
use crate::vocabulary::message::ToolCall;
use crate::vocabulary::text::shortened;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall};

/// How many characters of a call's arguments a notice quotes, to remind the model of the call.
const REMINDER: usize = 200;

/// One step that stands for a call. There are several if the model has asked for the call again.
type Step<'t> = (&'t RunRecords, Key, &'t CallProgress);

fn steps_by_call(tree: &Tree) -> HashMap<&CallKey, Vec<Step<'_>>> {
    let mut steps = HashMap::<_, Vec<_>>::new();
    for run in tree.family("") {
        for (_, key) in run.steps.keys() {
            if let Some(
                call @ CallProgress {
                    made: Some(made), ..
                },
            ) = run.call(*key)
            {
                steps.entry(&made.key).or_default().push((run, *key, call));
            }
        }
    }
    steps
}

/// Gives the arguments that the tool got in its latest attempt.
pub(super) fn arguments_of(call: &CallProgress, asked: Option<&ToolCall>) -> Arc<Value> {
    let asked = || Some(Arc::new(json::parse(asked?.arguments()).ok()?));
    call.changed.clone().or_else(asked).unwrap_or_default()
}

/// Gives the call's progress with the arguments that its body last started with, or `None` if
/// another step made that start.
fn as_started(tree: &Tree, key: Key, call: &CallProgress) -> Option<CallProgress> {
    let (_, start) = tree.starts.latest(&call.made.as_ref()?.key)?;
    (start.step == Some(key)).then(|| CallProgress {
        changed: start.arguments.clone(),
        ..call.clone()
    })
}

pub(super) fn left_in(tree: &Tree, head: &Head) -> Vec<UnsettledCall> {
    let mut unknown = tree.calls_made("");
    unknown.retain(|made| made.as_unknown().is_some());
    if unknown.is_empty() {
        return Vec::new();
    }
    let (steps, going_on) = (steps_by_call(tree), reopen::scopes_that_go_on(tree));
    let standing = |(run, key, call): &Step<'_>| match run.sites.get(key) {
        _ if has_result(call) || !going_on.contains(&*run.opened.scope) => Standing::Passed,
        Some(site) if !site.made.is_empty() => Standing::Barred,
        _ => Standing::Open,
    };
    let describe = |made: MadeCall| {
        let steps = steps.get(&made.key).map_or(&[][..], Vec::as_slice);
        let first = steps
            .first()
            .map(|(run, key, call)| (run, run.asked(*key), call));
        let started = steps.iter().find_map(|(run, key, call)| {
            Some(arguments_of(
                &as_started(tree, *key, call)?,
                run.asked(*key),
            ))
        });
        let arguments = started.or_else(|| first.map(|(_, asked, call)| arguments_of(call, asked)));
        let latest = tree.starts.latest(&made.key);
        let arguments = arguments.or_else(|| latest?.1.arguments.clone());
        let own = first.and_then(|(run, asked, _)| asked.filter(|_| run.opened.scope.is_empty()));
        let standing = steps.iter().map(standing).max().unwrap_or(Standing::Passed);
        let (attempt, began_at) = latest.map_or((1, head.since), |(count, it)| (*count, it.at));
        UnsettledCall {
            agent: head.agent.clone(),
            key: head.key.clone(),
            labels: head.labels.clone(),
            tool: made.name,
            arguments: arguments.unwrap_or_default(),
            idempotency_key: made.key.to_string(),
            attempt,
            began_at,
            standing,
            reminder: own.map(|asked| shortened(asked.arguments(), REMINDER)),
        }
    };
    unknown.into_iter().map(describe).collect()
}

/// The records that bring people's settlements into a run whose failures have just been reopened.
pub(super) fn settle(tree: &Tree, head: &Head, rows: &[CallRow]) -> Vec<Record> {
    // A settlement from before an earlier retry was for an earlier attempt.
    let is_new = |row: &&CallRow| row.call.key == head.key && row.retries >= tree.retries;
    let settled = rows.iter().filter(is_new);
    let settled = settled.filter_map(|row| Some((&*row.call.idempotency_key, row.found()?)));
    let settled: HashMap<_, _> = settled.collect();
    let mut records = Vec::new();
    let found_of = |made: &MadeCall| {
        let found = *settled.get(&*made.key.to_string())?;
        let outcome = match found {
            Found::Done(_) => CallOutcome::Succeeded,
            Found::NotDone(_) | Found::Repeat => CallOutcome::Failed,
        };
        let settled = MadeCall {
            outcome,
            ..made.clone()
        };
        made.is_unknown().then_some((found, settled))
    };
    for run in tree.family("") {
        for (_, key) in run.steps.keys() {
            if let Some(call) = run.call(*key)
                && let Some((found, made)) = call.made.as_ref().and_then(found_of)
            {
                let call = as_started(tree, *key, call).unwrap_or_else(|| call.clone());
                let call = with_finding(call, found, made);
                records.push(set(run, None, *key, Some(call.into_saved())));
            }
        }
        for (site, inside) in &run.sites {
            let settled = inside.made.iter().filter_map(found_of);
            records.extend(settled.map(|(_, call)| Record::Made {
                scope: run.opened.scope.clone(),
                site: *site,
                call,
                arguments: None,
            }));
        }
    }
    records
}

fn with_finding(mut call: CallProgress, found: &Found, made: MadeCall) -> CallProgress {
    call.made = Some(made);
    // The finding is kept even if the call's failure stays for now, since a later retry may reopen
    // the call and must then use the finding as its result.
    if !has_result(&call) || matches!(found, Found::Done(_)) {
        call.finding = match found {
            Found::Done(result) => Some(Finding::Done(result.clone())),
            Found::NotDone(reason) => Some(Finding::NotDone(reason.clone())),
            Found::Repeat => None,
        };
    }
    match (found, &call.ending) {
        (Found::Done(_) | Found::NotDone(_), None) => {}
        (Found::Repeat, None) => {
            (call.state, _) = next(CallState::Unknown, Event::Repeat, Restart::Unsafe);
            (call.forgiven, call.failure) = (call.attempt, None);
            call.attempt = call.attempt.saturating_add(1);
        }
        // The model was told that the call had failed. If it asks again, it gets the finding.
        (Found::Done(_), Some(_)) => {}
        (Found::NotDone(_) | Found::Repeat, Some(_)) => call.state = CallState::Failed,
    }
    call
}

impl Log {
    pub(in crate::durable) fn unsettled(&self) -> Vec<UnsettledCall> {
        left_in(&self.state().tree, &self.head)
    }
}

impl State {
    /// Gives a reason to ask a person for each earlier call of this tool that a new call might
    /// repeat. That is every unsettled call. A call that had its effect also counts until the model
    /// has been told, since a reply from before then may ask for it again.
    pub(super) fn doubts_about(&self, tool: &str) -> Vec<String> {
        let is_in_doubt = |row: &&CallRow| match row.found() {
            _ if row.call.tool != tool => false,
            None => true,
            Some(Found::Done(_)) => {
                self.last_turn() > 0 && !self.tree.has_told(&row.call.idempotency_key)
            }
            Some(Found::NotDone(_) | Found::Repeat) => false,
        };
        let reason = |row: &CallRow| {
            format!(
                "an earlier call of `{tool}` may have had its effect (idempotency key {})",
                row.call.idempotency_key
            )
        };
        Vec::from_iter(self.earlier_calls.iter().filter(is_in_doubt).map(reason))
    }

    /// The records that tell the model of the settled calls in `earlier_calls`, once for each call.
    pub(super) fn new_notices(&self, turn: u32, is_hooked: &dyn Fn(&str) -> bool) -> Vec<Record> {
        let notice = |row: &CallRow| {
            let call = &row.call;
            let outcome = match (row.found()?, is_hooked(&call.tool)) {
                _ if self.tree.has_told(&call.idempotency_key) => return None,
                (Found::Done(result), false) => format!("had its effect. Its result: {result}"),
                (Found::Done(_), true) => "had its effect.".to_owned(),
                (Found::NotDone(reason), false) => format!("had no effect: {reason}"),
                (Found::NotDone(_) | Found::Repeat, _) => "had no effect.".to_owned(),
            };
            let with = (call.reminder.as_ref()).map_or(String::new(), |it| format!(" with {it}"));
            let content = Content::from(format!(
                "A person has looked into the earlier call of `{}`{with}, whose outcome was \
                 unknown. It {outcome}",
                call.tool
            ));
            Some(Record::Told {
                idempotency_key: call.idempotency_key.clone(),
                turn,
                content,
            })
        };
        self.earlier_calls.iter().filter_map(notice).collect()
    }

    /// Applies the settlements among `calls`. Unsettled rows are ignored, so that news which
    /// arrives out of order cannot undo a settlement.
    pub(super) fn take_settlements(&mut self, calls: Vec<CallRow>) {
        for new in calls.into_iter().filter(|call| call.settled.is_some()) {
            let is_same = |old: &&mut CallRow| old.call.idempotency_key == new.call.idempotency_key;
            if let Some(old) = self.earlier_calls.iter_mut().find(is_same) {
                *old = new;
            }
        }
    }
}
