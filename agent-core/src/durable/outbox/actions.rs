//! The actions that a durable agent's pages can go to, and the address that finds each again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::paging::Sender;
use crate::run::config::AgentConfig;
use crate::slots::registry::Slots;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// The prefix of the address of an action that is known only from a run that used it.
const MET: &str = "a run's action, ";

pub(super) fn address_of_met(sender: &Sender) -> Name {
    format!("{MET}{}", sender.identity.origin).into()
}

/// Whether the action may be missing only because no run in this process has used it yet.
pub(super) fn may_be_met_later(address: &str) -> bool {
    address.starts_with(MET)
}

#[derive(Clone)]
pub(super) struct Action {
    pub(super) address: Name,
    pub(super) sender: Arc<Sender>,
    /// The action serves all of the agent's runs, so it may be given the pages of an action that is
    /// missing.
    pub(super) is_shared: bool,
}

pub(super) struct Actions {
    /// The durable agent, and the agents that it is known to run.
    pub(super) agents: Vec<(Name, Arc<Slots>)>,
    /// The senders that are known only from runs that used them, by address. `prepare` attached
    /// them, or they are on an agent that the user's code runs. They may differ from tenant to
    /// tenant.
    met: Mutex<BTreeMap<Name, Arc<Sender>>>,
}

impl Actions {
    pub(super) fn of(agent: &AgentConfig) -> Self {
        let agents = agent.with_inner().filter_map(|agent| {
            let slots = agent.slots.upgrade()?.downcast().ok()?;
            Some((agent.name, slots))
        });
        Self {
            agents: agents.collect(),
            met: Mutex::default(),
        }
    }

    /// Remembers a sender that a run uses, unless it is attached to one of the agents.
    pub(super) fn meet(&self, sender: &Arc<Sender>) {
        let attached = self.attached();
        if !attached.iter().any(|(_, it)| Arc::ptr_eq(it, sender)) {
            unpoisoned(self.met.lock()).insert(address_of_met(sender), sender.clone());
        }
    }

    fn attached(&self) -> Vec<(&Name, Arc<Sender>)> {
        let mut attached: Vec<(_, Arc<Sender>)> = Vec::new();
        for (agent, slots) in &self.agents {
            let senders = slots.senders().into_iter();
            for sender in senders.filter_map(|sender| sender.downcast().ok()) {
                if !attached.iter().any(|(_, it)| Arc::ptr_eq(it, &sender)) {
                    attached.push((agent, sender));
                }
            }
        }
        attached
    }

    /// Gives the actions that now take the pages of `event`. An action's address is its name, or
    /// else its agent and kind. Actions that would share an address get a suffix such as "1 of 2".
    /// Adding one then changes all their addresses, so none mistakes another's stored pages for its
    /// own.
    pub(super) fn present(&self, event: EventKind) -> Vec<Action> {
        let mut attached = self.attached();
        attached.retain(|(_, sender)| sender.event == Some(event));
        let name_of = |(agent, sender): &(&Name, Arc<Sender>)| match &sender.identity.name {
            Some(name) => name.clone(),
            None => format!("{agent}'s {} action", sender.identity.kind).into(),
        };
        let names = Vec::from_iter(attached.iter().map(name_of));
        let mut actions = Vec::new();
        for (place, (name, (_, sender))) in names.iter().zip(attached).enumerate() {
            let count = |names: &[Name]| names.iter().filter(|it| *it == name).count();
            actions.push(Action {
                address: match count(&names) {
                    1 => name.clone(),
                    all => format!("{name} {} of {all}", count(&names[..=place])).into(),
                },
                sender,
                is_shared: true,
            });
        }
        let met = unpoisoned(self.met.lock());
        let met = met.iter().filter(|(_, sender)| sender.event == Some(event));
        actions.extend(met.map(|(address, sender)| Action {
            address: address.clone(),
            sender: sender.clone(),
            is_shared: false,
        }));
        actions
    }
}
