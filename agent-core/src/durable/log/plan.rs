//! What a retry would do with each call of a failed run, as [`reopen`] and the call's states decide.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::record::Record;
use super::reopen::{self, has_result};
use super::tree::{RunRecords, Tree, latest};
use super::unsettled::{arguments_of, settle};
use crate::durable::store::head::Head;
use crate::durable::store::unsettled::CallRow;
use crate::run::checkpoint::{CallProgress, Saved, SkillProgress};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::CallOutcome;

/// One call in a [`RetryPlan`](crate::RetryPlan).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedCall {
    /// The name of the tool, or of the recorded skill.
    pub tool: Name,
    /// The arguments that the call got or would get. They are `null` if the log does not have them.
    pub arguments: Value,
    /// What a retry would do with it.
    pub on_retry: OnRetry,
}

name_table! {
    /// What a retry does with a call. One that runs passes the gates first.
    OnRetry, "what a retry does with a call" {
        /// It is a recorded skill that was cut off. It runs again, although it may have had its effect.
        MayRepeatEffect = "may_repeat_effect",
        /// It failed, is repeatable or was settled with `repeat`, so it runs again unless a handler says no.
        RunsAgain = "runs_again",
        /// It has not started, and runs for the first time.
        Runs = "runs",
        /// Its outcome is unknown, so it runs again only if it is `#[idempotent]` or a handler says so.
        Unknown = "unknown",
        /// The call does not run again, and keeps its outcome.
        Kept = "kept",
    }
}

/// Fails if the log cannot be read.
pub(in crate::durable) fn planned_calls(
    head: &Head,
    commits: &[String],
    rows: &[CallRow],
) -> Result<Vec<PlannedCall>, String> {
    let mut tree = super::read_tree(head, commits)?;
    let going_on =
        HashSet::<Name>::from_iter(reopen::scopes_that_go_on(&tree).into_iter().map(Name::from));
    let mut afresh = HashSet::new();
    for record in reopen::run(&tree, "") {
        if let Record::Discarded(scope) = record {
            afresh.extend(tree.family(&scope).map(|it| it.opened.scope.clone()));
        }
    }
    for record in settle(&tree, head, rows) {
        tree.apply(record);
    }
    // The plan leaves out a run that a callback, such as a handler or a validator, started and that
    // has no effects. The log cannot tell whether it will start again, and it is harmless if it
    // does.
    let is_incidental = |run: &&RunRecords| {
        let site = run.opened.site.as_ref().map(|(_, key)| key);
        let is_in_call = matches!(
            site,
            None | Some(Key::Call(..) | Key::Member(_) | Key::Skill)
        );
        !is_in_call && !tree.has_effects(&run.opened.scope)
    };
    let incidental = tree
        .family("")
        .filter(is_incidental)
        .flat_map(|run| tree.family(&run.opened.scope));
    let incidental = HashSet::<&Name>::from_iter(incidental.map(|run| &run.opened.scope));
    let runs = tree
        .family("")
        .filter(|run| !incidental.contains(&run.opened.scope));
    let calls = runs.flat_map(|run| {
        let scope = &run.opened.scope;
        let (is_afresh, goes_on) = (afresh.contains(scope), going_on.contains(scope));
        calls_of(&tree, run)
            .into_iter()
            .filter_map(move |mut call| {
                call.on_retry = match call.on_retry {
                    OnRetry::Runs if !goes_on => return None,
                    _ if is_afresh => OnRetry::RunsAgain,
                    _ if !goes_on => OnRetry::Kept,
                    on_retry => on_retry,
                };
                Some(call)
            })
    });
    Ok(calls.collect())
}

/// Gives the run's own calls, with what a retry does with each if it reopens this run.
fn calls_of(tree: &Tree, run: &RunRecords) -> Vec<PlannedCall> {
    let mut calls = Vec::new();
    let mut add = |tool: &Name, arguments, on_retry| {
        calls.push(PlannedCall {
            tool: tool.clone(),
            arguments,
            on_retry,
        });
    };
    for ((_, key), saved) in &run.steps {
        match (key, saved) {
            (Key::Turn(turn), Saved::Reply(replied)) => {
                for (place, asked) in replied.message.calls.iter().enumerate() {
                    let call = run
                        .call(Key::Call(*turn, place))
                        .unwrap_or(&CallProgress::NEW);
                    add(
                        &asked.tool,
                        Arc::unwrap_or_clone(arguments_of(call, Some(asked))),
                        of_call(call),
                    );
                }
            }
            (_, Saved::Skill(skill)) => {
                if let Some(made) = &skill.made {
                    let has_calls_inside = run
                        .sites
                        .get(key)
                        .is_some_and(|it| !latest(it.made.iter()).is_empty());
                    let on_retry = if has_calls_inside {
                        OnRetry::Kept
                    } else {
                        of_skill(skill)
                    };
                    add(&made.name, Value::Null, on_retry);
                }
            }
            _ => {}
        }
    }
    // A plain run inside a tool does not start again once it has made a call.
    let inside = run.sites.values().flat_map(|site| &site.made);
    for made in latest(inside) {
        let on_retry = if made.is_unknown() {
            OnRetry::Unknown
        } else {
            OnRetry::Kept
        };
        let arguments = tree
            .starts
            .latest(&made.key)
            .and_then(|(_, start)| start.arguments.as_deref());
        add(&made.name, arguments.cloned().unwrap_or_default(), on_retry);
    }
    calls
}

fn of_call(call: &CallProgress) -> OnRetry {
    let has_run = call
        .made
        .as_ref()
        .map(|made| made.outcome != CallOutcome::NotRun);
    match call.state {
        _ if has_result(call) || call.finding.is_some() => OnRetry::Kept,
        CallState::Done => OnRetry::Kept,
        CallState::Started | CallState::Restarted | CallState::Unknown if has_run.is_some() => {
            OnRetry::Unknown
        }
        CallState::New | CallState::Asked if !has_run.unwrap_or(call.attempt > 1) => OnRetry::Runs,
        _ => OnRetry::RunsAgain,
    }
}

fn of_skill(skill: &SkillProgress) -> OnRetry {
    match &skill.made {
        _ if skill.output.is_some() => OnRetry::Kept,
        Some(made) if made.is_unknown() => OnRetry::MayRepeatEffect,
        Some(made) if made.outcome == CallOutcome::Succeeded => OnRetry::Kept,
        _ => OnRetry::RunsAgain,
    }
}
