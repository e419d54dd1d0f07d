//! Which failures a retry takes back, so that their steps run again.
//!
//! A retry takes back every failure that the run had not recovered from. The log does not say how
//! the user's code dealt with a nested run's error. But if that code went on to start another run
//! which made a call, that run may have been a fallback, and running the first as well would do the
//! work twice. Such a failure stays, and replays as it happened.

use std::collections::HashSet;

use super::record::{Layer, Record};
use super::tree::{RunRecords, Tree};
use crate::durable::digest::id_of;
use crate::run::checkpoint::{CallProgress, End, Ending, Forgiven, Savable, Saved};
use crate::run::step::Key;
use crate::run::tools::state::{Event, Restart, next};
use crate::vocabulary::error::Stage;
use crate::vocabulary::tool::CallOutcome;

/// The records that reopen a whole run.
pub(super) fn run(tree: &Tree, scope: &str) -> Vec<Record> {
    reopen(tree, Vec::from_iter(tree.run(scope)), Vec::new()).records
}

/// The scopes of the runs that would go on if the whole run were retried.
pub(super) fn scopes_that_go_on(tree: &Tree) -> HashSet<&str> {
    reopen(tree, Vec::from_iter(tree.run("")), Vec::new()).scopes
}

/// The records that reopen the runs inside one step. `blamed` is the id of the error that the step
/// failed with.
pub(super) fn site(tree: &Tree, scope: &str, key: Key, blamed: Option<&str>) -> Vec<Record> {
    let (open, recovered) = sort_out(tree, scope, key, blamed);
    let mut records = reopen(tree, open, recovered).records;
    records.extend(rejected(tree, scope, key));
    records
}

/// The records that let a dropped run go on. There are none if the code around it went on without
/// it.
pub(super) fn dropped(tree: &Tree, run: &RunRecords) -> Vec<Record> {
    let is_dropped = |(_, end): &(Layer, &End)| matches!(end, End::Dropped);
    let layers = Vec::from_iter(run.ends().filter(is_dropped).map(|(layer, _)| layer));
    let Some((outer, key)) = run.opened.site.as_ref().filter(|_| !layers.is_empty()) else {
        return Vec::new();
    };
    // The run stays dropped if the outer run has succeeded or a later run has had effects, since
    // either may rely on its work being left undone.
    if tree.run(outer).is_some_and(RunRecords::has_succeeded)
        || (tree.runs_at(outer, *key)).any(|other| {
            run.was_followed_by(&[other.opened_at]) && tree.has_effects(&other.opened.scope)
        })
    {
        return Vec::new();
    }
    Vec::from_iter(
        layers
            .into_iter()
            .map(|layer| set(run, layer, Key::End, None)),
    )
}

type Runs<'t> = Vec<&'t RunRecords>;

struct Reopened<'t> {
    records: Vec<Record>,
    scopes: HashSet<&'t str>,
}

fn reopen<'t>(tree: &'t Tree, mut open: Runs<'t>, mut recovered: Runs<'t>) -> Reopened<'t> {
    let (mut records, mut scopes) = (Vec::new(), HashSet::new());
    while let Some(run) = open.pop() {
        for (layer, _) in run.ends().filter(|(_, end)| !matches!(end, End::Succeeded)) {
            records.extend([Key::End, Key::Page].map(|key| set(run, layer, key, None)));
        }
        if run.has_succeeded() {
            continue;
        }
        scopes.insert(&*run.opened.scope);
        if stage_of(run) == Some(Stage::ResponseParseFailed) && run.last_turn() > 0 {
            let key = Key::Repairs(run.last_turn());
            records.push(set(run, None, key, Some(Forgiven.into_saved())));
        }
        for ((layer, key), saved) in &run.steps {
            let saved = reopened(saved).filter(|_| !has_unfinished_handler(tree, run, *key));
            records.extend(saved.map(|saved| set(run, *layer, *key, Some(saved))));
        }
        let is_open = |key: &&Key| run.call(**key).is_none_or(|call| !has_result(call));
        for key in run.sites.keys().filter(is_open) {
            let (to_open, to_keep) = sort_out(tree, &run.opened.scope, *key, error_id(run));
            open.extend(to_open);
            recovered.extend(to_keep);
            if has_code_failed(run, *key) {
                records.extend(rejected(tree, &run.opened.scope, *key));
            }
        }
    }
    records.extend(recovered.into_iter().flat_map(renamed_errors));
    Reopened { records, scopes }
}

/// The records that discard the runs whose answers a failed step may have rejected. If all its runs
/// succeeded, a replay would only give it the same answers. So the runs after the last one with
/// effects start afresh. The earlier ones stay, since those effects may depend on them.
fn rejected(tree: &Tree, scope: &str, key: Key) -> Vec<Record> {
    let runs = Vec::from_iter(tree.runs_at(scope, key).filter(|run| !run.is_discarded));
    if !runs.iter().all(|run| run.has_succeeded()) {
        return Vec::new();
    }
    let scopes = runs.iter().rev().map(|run| run.opened.scope.clone());
    let latest = scopes.take_while(|scope| !tree.has_effects(scope));
    latest.map(Record::Discarded).collect()
}

/// Whether the tool or skill at `key` has itself failed, and was not just stopped.
fn has_code_failed(run: &RunRecords, key: Key) -> bool {
    match key {
        Key::Skill => matches!(
            stage_of(run),
            Some(Stage::SkillFailed | Stage::ResponseParseFailed)
        ),
        _ => run.call(key).is_some_and(|call| call.failure.is_some()),
    }
}

/// The stage at which the agent itself has failed, if it has.
fn stage_of(run: &RunRecords) -> Option<Stage> {
    run.ends().find_map(|end| match end {
        (None, End::Failed(error)) => Some(error.record.stage),
        _ => None,
    })
}

/// Whether a recovery handler of this call has made calls and has not finished. It may have been
/// doing the tool's work another way, so it must finish before the tool runs again.
fn has_unfinished_handler(tree: &Tree, run: &RunRecords, key: Key) -> bool {
    let (Key::Call(turn, place), Some(call)) = (key, run.call(key)) else {
        return false;
    };
    let handlers = Key::Recovery(turn, place, call.attempt);
    call.ending.is_none() && !tree.calls_made_at(&run.opened.scope, handlers).is_empty()
}

/// The records that give new ids to the errors of a run that stays failed. Such an error may end
/// the whole run again, and an outbox would drop its page as a duplicate under the old id.
fn renamed_errors(run: &RunRecords) -> impl Iterator<Item = Record> {
    run.ends().filter_map(|(layer, end)| {
        let End::Failed(mut error) = end.clone() else {
            return None;
        };
        error.record.id = id_of([error.record.id.as_bytes()]);
        Some(set(
            run,
            layer,
            Key::End,
            Some(End::Failed(error).into_saved()),
        ))
    })
}

/// Gives what a failed step has saved once it is reopened, or `None` if a retry leaves it as it is.
fn reopened(saved: &Saved) -> Option<Saved> {
    match saved {
        Saved::Call(call) if !has_result(call) => {
            // Whether the tool may be restarted is for the run to find, as it reaches the call.
            let (state, _) = next(call.state, Event::Retry, Restart::Unsafe);
            let is_changed = state != call.state || call.ending.is_some();
            let call = CallProgress {
                state,
                ending: None,
                forgiven: call.attempt.saturating_sub(1),
                retries: 0,
                // The handlers have already seen this failure, so it is cleared, unless it was a
                // mistake of the model's.
                failure: call.failure.filter(|kind| kind.is_model_mistake()),
                ..(**call).clone()
            };
            is_changed.then(|| call.into_saved())
        }
        // A skill has no recovery handlers, so only a retry lets one that was cut off run again.
        Saved::Skill(skill) => {
            let mut skill = skill.clone();
            skill
                .made
                .as_mut()
                .filter(|made| made.is_unknown())?
                .outcome = CallOutcome::Failed;
            Some(Saved::Skill(skill))
        }
        _ => None,
    }
}

/// Splits the runs inside a step into those to reopen, and those whose failure the step's code has
/// recovered from.
fn sort_out<'t>(
    tree: &'t Tree,
    scope: &str,
    key: Key,
    blamed: Option<&str>,
) -> (Runs<'t>, Runs<'t>) {
    let runs = Vec::from_iter(tree.runs_at(scope, key));
    let starts = |is_wanted: &dyn Fn(&RunRecords) -> bool| {
        Vec::from_iter(
            runs.iter()
                .filter(|run| is_wanted(run))
                .map(|run| run.opened_at),
        )
    };
    let with_effects = starts(&|run| tree.has_effects(&run.opened.scope));
    let failed = starts(&has_failed);
    runs.into_iter().partition(|run| {
        // The code has returned this very error, and none of the later runs failed in its place.
        let is_blamed =
            blamed.is_some() && error_id(run) == blamed && !run.was_followed_by(&failed);
        !has_failed(run) || !run.was_followed_by(&with_effects) || is_blamed
    })
}

pub(super) fn has_result(call: &CallProgress) -> bool {
    matches!(
        call.ending,
        Some(Ending::Result { .. } | Ending::Error { .. })
    )
}

fn has_failed(run: &RunRecords) -> bool {
    run.ends().any(|(_, end)| !matches!(end, End::Succeeded))
}

fn error_id(run: &RunRecords) -> Option<&str> {
    run.ends().find_map(|(_, end)| match end {
        End::Failed(error) => Some(&*error.record.id),
        End::Succeeded | End::Dropped => None,
    })
}

pub(super) fn set(run: &RunRecords, layer: Layer, key: Key, value: Option<Saved>) -> Record {
    Record::Step {
        scope: run.opened.scope.clone(),
        layer,
        key,
        value,
    }
}
