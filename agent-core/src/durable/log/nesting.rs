//! Finding the records of a run that starts inside a step, or making it new ones.
//!
//! A member, and an agent as a tool, is found by its place. A run that the user's code starts is
//! found by its agent and its input or key, since that code may start its runs in any order.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::activity::Phase;
use super::branch::{Branch, RunPlace, Visit};
use super::record::{self, Identity, Record, Scope, id_of};
use super::tree::Tree;
use super::witness::Witness;
use super::{Log, State, reopen, v1};
use crate::run::checkpoint::{Checkpoint, Nesting, NewRun, Opened};
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::step::Key;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::{Name, quoted_list, shortened};

/// An input with more fields than this is a map of data, and its keys are not kept.
const MAX_FIELDS: usize = 32;

/// The runs of one step, during one attempt at it.
#[derive(Default)]
pub(super) struct Site {
    /// The recorded runs that have not been started again, by their labels.
    unread: HashMap<Name, VecDeque<Scope>>,
    /// How many runs there are of each label.
    counts: HashMap<Name, usize>,
    /// The latest run that had no records, of each agent.
    new: HashMap<Name, Identity>,
}

impl Site {
    pub(super) fn read(tree: &Tree, scope: &str, key: Key, nesting: Nesting) -> Self {
        let mut site = Self::default();
        for run in tree.runs_at(scope, key) {
            let (label, scope) = (&run.opened.identity.label, &run.opened.scope);
            *site.counts.entry(label.clone()).or_default() += 1;
            if nesting == Nesting::ByPlace {
                site.unread.clear();
            }
            // A callback is meant to look afresh, unless that would repeat a call.
            if nesting != Nesting::Callback || tree.has_effects(scope) {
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
struct Starting<'a> {
    new: &'a NewRun<'a>,
    input: Option<Comparable>,
    identity: Identity,
}

impl Log {
    /// The checkpoint at which the root is opened.
    pub(in crate::durable) fn root(self: &Arc<Self>) -> Arc<dyn Checkpoint> {
        Arc::new(Branch {
            log: self.clone(),
            node: self.state().activity.add(None, Phase::Replaying),
            run: RunPlace {
                scope: Scope::default(),
                layer: None,
                is_outermost: true,
                visit: 0,
                can_wait: true,
                holds_replay: true,
            },
            site: None,
        })
    }
}

impl Branch {
    pub(super) fn open_nested(&self, new: &NewRun<'_>) -> (Arc<dyn Checkpoint>, Option<Opened>) {
        let mut run = self.run.clone();
        let is_resumed = match (&self.site, run.layer) {
            (Some((key, Nesting::Once, _)), _) => return (Witness::at(self, *key), None),
            (Some(_), Some(_)) => {
                run.is_outermost = false;
                self.log
                    .state()
                    .tree
                    .run(&run.scope)
                    .is_some_and(|it| !it.steps.is_empty())
            }
            (Some((key, nesting, site)), None) => {
                // Reading the input runs the user's code, so no lock may be held.
                let input = (new.input)();
                let identity = identity_of(new, input.as_ref());
                let starting = Starting {
                    new,
                    input,
                    identity,
                };
                self.open_at(&mut run, (*key, *nesting, site), &starting)
            }
            (None, _) => {
                let opened = record::Opened {
                    scope: Scope::default(),
                    run_id: self.log.head.run_id.clone(),
                    site: None,
                    is_pipeline: Some(is_pipeline(new.agent)),
                    identity: Identity::default(),
                };
                self.visit_anew(&mut self.log.state(), &mut run, opened, new.agent)
            }
        };
        let around = self.run.layer.map_or(0, |layer| layer + 1);
        run.layer = (new.agent.kind == AgentKind::Wrapper).then_some(around);

        let mut state = self.log.state();
        let own_id = state
            .tree
            .run(&run.scope)
            .map(|it| it.opened.run_id.clone());
        let run_id = match (run.layer, own_id) {
            (None, Some(run_id)) => run_id,
            _ => {
                let wrapper = format!("{}around:{around}/", run.scope);
                id_of([self.log.head.run_id.as_bytes(), wrapper.as_bytes()])
            }
        };
        let opened = Opened {
            run_id,
            stretch: self.log.head.claims,
            is_resumed,
        };
        let branch = Self {
            log: self.log.clone(),
            node: state.activity.add(Some(self.node), run.first_phase()),
            run,
            site: None,
        };
        (Arc::new(branch), Some(opened))
    }

    /// Moves `run` to the scope of the run that starts. Gives whether that has records.
    fn open_at(
        &self,
        run: &mut RunPlace,
        (key, nesting, site): (Key, Nesting, &Mutex<Site>),
        starting: &Starting<'_>,
    ) -> bool {
        let (state, site) = (&mut *self.log.state(), &mut *unpoisoned(site.lock()));
        let outer = state.tree.run(&run.scope);
        // The runs of the user's code go ahead, since that code may wait for anything.
        run.holds_replay &=
            nesting == Nesting::ByPlace || outer.is_some_and(|outer| outer.has_succeeded());
        run.can_wait &= nesting != Nesting::Callback;
        run.is_outermost = false;
        let found = match nesting {
            Nesting::ByPlace => find_by_place(&state.tree, site, key, starting),
            _ => find_by_input(&state.tree, site, nesting, starting),
        };
        let found = found.map_err(|why| self.log.mismatch(state, why));
        let (Ok(found), Some(_)) = (found, self.visit(state)) else {
            // No visit has this number, so the run is suspended from its start.
            run.visit = 0;
            return false;
        };
        let identity = starting.identity.clone();
        let earlier = found.and_then(|scope| state.tree.run(&scope));
        let (scope, run_id) = match earlier {
            Some(earlier) => (earlier.opened.scope.clone(), earlier.opened.run_id.clone()),
            None => {
                let count = site.counts.entry(identity.label.clone()).or_default();
                let place = format!("{}{key:?}/{}.{count}", run.scope, identity.label);
                *count += 1;
                site.new.insert(identity.agent.clone(), identity.clone());
                let run_id = id_of([self.log.head.run_id.as_bytes(), place.as_bytes()]);
                (format!("{run_id}/").into(), run_id)
            }
        };
        let opened = record::Opened {
            scope,
            run_id,
            site: Some((run.scope.clone(), key)),
            is_pipeline: Some(is_pipeline(starting.new.agent)),
            identity,
        };
        self.visit_anew(state, run, opened, starting.new.agent)
    }

    /// Makes `run` the one that goes through these records. Gives whether there are any.
    fn visit_anew(
        &self,
        state: &mut State,
        run: &mut RunPlace,
        opened: record::Opened,
        agent: &AgentConfig,
    ) -> bool {
        let last = state.visits.get(&opened.scope).map_or(0, |it| it.number);
        (run.scope, run.visit) = (opened.scope.clone(), last + 1);
        state
            .visits
            .insert(run.scope.clone(), Visit::numbered(run.visit));
        let Some(earlier) = state.tree.run(&opened.scope) else {
            self.log.add(state, Record::Opened(Box::new(opened)));
            return false;
        };
        let was_pipeline = earlier.opened.is_pipeline;
        if was_pipeline.is_some() && was_pipeline != opened.is_pipeline {
            let why = format!("`{}` is not composed as it was", agent.name);
            self.log.mismatch(state, why);
            return true;
        }
        let mut records = reopen::dropped(&state.tree, earlier);
        if earlier.opened.identity.is_v1 {
            records.push(Record::Opened(Box::new(opened)));
        }
        for record in records {
            self.log.add(state, record);
        }
        true
    }
}

/// Fails if the run in this place is another.
fn find_by_place(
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

/// Fails if the run cannot be told from another.
fn find_by_input(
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

fn identity_of(new: &NewRun<'_>, input: Option<&Comparable>) -> Identity {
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
    let key = new.key.map(|key| Name::from(format!("key {key}")));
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

fn is_pipeline(agent: &AgentConfig) -> bool {
    agent.innermost().kind == AgentKind::Pipeline
}
