//! Matching a nested run that starts to one of the runs that its step has recorded.
//!
//! A member, and an agent as a tool, is found by its place. A run that the user's code starts is
//! found by its agent and its input or key, since that code may start its runs in any order.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::record::{Identity, Scope};
use super::tree::Tree;
use super::v1;
use crate::durable::digest::id_of;
use crate::run::checkpoint::{Nesting, NewRun};
use crate::run::step::Key;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::text::{Name, quoted_list, shortened};
use crate::vocabulary::tool::MadeCall;

/// An input with more fields than this is a map of data, and its keys are not kept.
const MAX_FIELDS: usize = 32;

/// The runs of one step, during one attempt at it.
#[derive(Default)]
pub(super) struct Site {
    /// The recorded runs that have not been started again, by their labels.
    unread: HashMap<Name, VecDeque<Scope>>,
    /// How many runs there are of each label.
    counts: HashMap<Name, usize>,
    /// The latest run of each label that has been started in this attempt.
    pub(super) started: HashMap<Name, Scope>,
    /// The agents of the recorded runs.
    agents: HashSet<Name>,
    /// For each agent, the latest run that had no records. A mismatch uses it to say how the input
    /// differs.
    new: HashMap<Name, Identity>,
}

impl Site {
    pub(super) fn read(tree: &Tree, scope: &str, key: Key, nesting: Nesting) -> Self {
        let mut site = Self::default();
        for run in tree.runs_at(scope, key) {
            let (label, scope) = (&run.opened.identity.label, &run.opened.scope);
            *site.counts.entry(label.clone()).or_default() += 1;
            site.agents.insert(run.opened.identity.agent.clone());
            if nesting == Nesting::ByPlace {
                site.unread.clear();
            }
            // A callback is meant to look afresh, unless that would repeat a call.
            if !run.is_discarded && (nesting != Nesting::Callback || tree.has_effects(scope)) {
                let of_label = site.unread.entry(label.clone()).or_default();
                of_label.push_back(scope.clone());
            }
        }
        site
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Names a run that had effects, and that the step's code has not started again.
    pub(super) fn unread(&self, tree: &Tree) -> Option<String> {
        let scopes = self.unread.values().flatten();
        let scope = scopes
            .filter(|scope| tree.has_effects(scope))
            .min_by_key(|it| &***it)?;
        let old = &tree.run(scope)?.opened.identity;
        Some(match self.new.get(&old.agent) {
            Some(new) => other_input(old, new),
            None if old.is_v1 => "a tool or skill no longer starts a run that it did".to_owned(),
            None => format!("a tool or skill no longer starts a run of `{}`", old.agent),
        })
    }

    /// Counts a run that has no records, and gives how many runs had its label before it.
    pub(super) fn count_new(&mut self, identity: &Identity) -> usize {
        self.new.insert(identity.agent.clone(), identity.clone());
        let count = self.counts.entry(identity.label.clone()).or_default();
        std::mem::replace(count, *count + 1)
    }

    fn take(&mut self, label: &Name) -> Option<Scope> {
        let scopes = self.unread.get_mut(label)?;
        let scope = scopes.pop_front();
        if scopes.is_empty() {
            self.unread.remove(label);
        }
        scope
    }
}

/// A run that is starting.
pub(super) struct Starting<'a> {
    pub(super) new: &'a NewRun<'a>,
    pub(super) input: Option<Comparable>,
    pub(super) identity: Identity,
}

/// Gives the scope of the run that is recorded at this step, if any. Fails if that run had another
/// agent or another input.
pub(super) fn find_by_place(
    tree: &Tree,
    site: &mut Site,
    key: Key,
    Starting {
        new,
        input,
        identity,
    }: &Starting<'_>,
) -> Result<Option<Scope>, String> {
    let scope = site.unread.drain().flat_map(|(_, scopes)| scopes).next();
    let Some(run) = scope.and_then(|scope| tree.run(&scope)) else {
        return Ok(None);
    };
    let (old, name) = (&run.opened.identity, &new.agent.name);
    let why = if old.is_v1 {
        let is_unordered = input.as_ref().is_some_and(|input| input.is_unordered);
        let fits = is_unordered || v1::labels(name, input.as_ref()).contains(&old.label);
        (!fits).then(|| format!("`{name}` is in the place of another agent, or has another input"))
    } else if old.agent != *name {
        Some(format!("`{name}` is in the place of `{}`", old.agent))
    } else {
        let differs =
            old.input.is_some() && identity.input.is_some() && old.input != identity.input;
        differs.then(|| other_input(old, identity))
    };
    match why {
        None => Ok(Some(run.opened.scope.clone())),
        // A handler or a gate has given the tool other arguments, and nothing would be done twice.
        Some(_)
            if matches!(key, Key::Call(..)) && tree.calls_made(&run.opened.scope).is_empty() =>
        {
            Ok(None)
        }
        Some(why) => Err(why),
    }
}

/// Gives the scope of the recorded run with the same agent and the same input or key, if any. Fails
/// if the starting run could be mixed up with another.
pub(super) fn find_by_input(
    tree: &Tree,
    site: &mut Site,
    nesting: Nesting,
    Starting {
        new,
        input,
        identity,
    }: &Starting<'_>,
) -> Result<Option<Scope>, String> {
    let name = &new.agent.name;
    if nesting == Nesting::ByInput && differs_only_by_context(tree, site, new, identity) {
        return Err(format!(
            "a tool or skill starts several runs of `{name}` that differ only by their context, so \
             they could be mixed up; give each a key, as in `agent.run(input).key(id)`"
        ));
    }
    let labels = [identity.label.clone()].into_iter();
    let mut labels = labels.chain(v1::labels(name, input.as_ref()));
    if let Some(scope) = labels.find_map(|label| site.take(&label)) {
        return Ok(Some(scope));
    }
    let nameless = label_of(name, None);
    let is_second = identity.label == nameless && site.counts.contains_key(&nameless);
    if nesting == Nesting::ByInput && (is_second || site.unread.contains_key(&nameless)) {
        return Err(format!(
            "a tool or skill starts several runs of `{name}`, whose input the library cannot \
             read, so they could be mixed up; give each a key, as in `agent.run(input).key(id)`"
        ));
    }
    if let Some(twin) = unread_twin(tree, site, new, identity) {
        return Err(format!(
            "a new run of `{name}` could repeat the calls of a run of `{twin}` that had the same \
             input or key; keep an agent's name and keys while its runs are unfinished, and give \
             runs that are not the same different keys"
        ));
    }
    let is_v1 = |scope: &Scope| tree.run(scope).is_some_and(|run| run.opened.identity.is_v1);
    if input.as_ref().is_some_and(|input| input.is_unordered)
        && site.unread.values().flatten().any(is_v1)
    {
        return Err(format!(
            "an earlier release knew the runs of `{name}` by the order of a map or set in their \
             input, which has changed"
        ));
    }
    Ok(None)
}

/// Whether only its context tells the new run from an earlier one of this attempt. An earlier run
/// that has made no call and can make none does not count, since mixing the two up repeats nothing.
fn differs_only_by_context(tree: &Tree, site: &Site, new: &NewRun<'_>, own: &Identity) -> bool {
    let has_tools = new.agent.tool_names().is_none_or(|tools| !tools.is_empty());
    let may_act = |scope: &Scope| {
        let is_open = tree
            .run(scope)
            .is_some_and(|run| run.ends().next().is_none());
        (is_open && has_tools) || tree.has_effects(scope)
    };
    new.has_own_context && new.key.is_none() && site.started.get(&own.label).is_some_and(may_act)
}

/// Names the agent of an unread run that this one seems to be, under a new name or with a new key.
fn unread_twin(tree: &Tree, site: &Site, new: &NewRun<'_>, own: &Identity) -> Option<Name> {
    let tools = new.agent.tool_names().filter(|tools| !tools.is_empty());
    let could_repeat = |scope: &Scope| {
        let calls = tree.calls_made(scope);
        let is_own = |call: &MadeCall| tools.as_ref().is_none_or(|all| all.contains(&call.name));
        calls.iter().any(is_own)
    };
    let known_by = [own.input.clone(), new.key.map(key_text)];
    let is_twin = |agent: &&Name| {
        let labels = known_by
            .iter()
            .flatten()
            .map(|it| label_of(agent, Some(it)));
        let mut unread = labels.filter_map(|label| site.unread.get(&label)).flatten();
        unread.any(could_repeat)
    };
    let agents = site.has_unread().then_some(&site.agents)?;
    agents
        .iter()
        .filter(is_twin)
        .min_by_key(|it| &***it)
        .cloned()
}

fn key_text(key: &Name) -> Name {
    format!("key {key}").into()
}

pub(super) fn identity_of(new: &NewRun<'_>, input: Option<&Comparable>) -> Identity {
    let json = input.map(|input| {
        let mut json = input.json.clone();
        json.sort_all_objects();
        json
    });
    let digest = |json: &Value| id_of([json.to_string().as_bytes()]);
    let fields = json.as_ref().and_then(Value::as_object);
    let fields = fields.into_iter().filter(|all| all.len() <= MAX_FIELDS);
    let fields = fields
        .flatten()
        .map(|(name, json)| (shortened(name, 64), digest(json)));
    let (fields, input) = (BTreeMap::from_iter(fields), json.as_ref().map(digest));
    let key = new.key.map(key_text);
    Identity {
        agent: new.agent.name.clone(),
        label: label_of(&new.agent.name, key.as_deref().or(input.as_deref())),
        input,
        fields,
        is_v1: false,
    }
}

fn label_of(agent: &str, known_by: Option<&str>) -> Name {
    id_of([agent.as_bytes(), known_by.unwrap_or_default().as_bytes()])
}

fn other_input(old: &Identity, new: &Identity) -> String {
    let added = new
        .fields
        .keys()
        .filter(|name| !old.fields.contains_key(*name));
    let names = old.fields.keys().chain(added);
    let changed = names.filter(|name| old.fields.get(*name) != new.fields.get(*name));
    let changed = quoted_list(changed.map(String::as_str));
    match changed.is_empty() {
        true => format!("`{}` gets another input than it did", new.agent),
        false => format!(
            "`{}` gets another input than it did, in {changed}",
            new.agent
        ),
    }
}
