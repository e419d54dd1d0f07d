//! Which trials a drill runs.

use std::collections::BTreeMap;

use super::fault::{Fault, FaultKind, Subject};
use super::recorder::{Noted, Record};
use crate::vocabulary::text::one_line;

pub(super) struct Plan {
    pub(super) chosen: Vec<Fault>,
    pub(super) left_out: Vec<Fault>,
    /// The user has asked for one trial by its name.
    pub(super) is_narrowed: bool,
}

impl Plan {
    /// Every fault that the clean run had a place for, in the order of those places.
    pub(super) fn of(clean: &Record) -> Self {
        let mut chosen = clean.openings.clone();
        // A crash in a hook differs from one at the next write only by the events between them. It
        // tells an effect in the hook from one in an event listener, so it is not tried if no such
        // listener ran.
        if !clean.visits.iter().any(Noted::is_event) {
            chosen.retain(|fault| fault.place.subject != Subject::Hook);
        }
        Self {
            chosen,
            left_out: Vec::new(),
            is_narrowed: false,
        }
    }

    pub(super) fn only(self, name: &str) -> Result<Self, String> {
        let (chosen, left_out): (Vec<_>, Vec<_>) =
            (self.chosen.into_iter()).partition(|fault| fault.name() == name.trim());
        if chosen.is_empty() {
            let names = Vec::from_iter(left_out.iter().map(Fault::name));
            let (name, names) = (one_line(name), one_line(&names.join(", ")));
            return Err(format!("it has no trial named `{name}`, only {names}"));
        }
        Ok(Self {
            chosen,
            left_out,
            is_narrowed: true,
        })
    }

    /// Chooses at most `trials` faults. Each kind of fault at each tool gets an equal share, so
    /// that the one payment among a thousand lookups is still drilled. A share is spread evenly
    /// over the run.
    pub(super) fn at_most(self, trials: usize) -> Self {
        let mut groups = BTreeMap::<(FaultKind, _), Vec<usize>>::new();
        for (index, Fault { kind, place }) in self.chosen.iter().enumerate() {
            let group = groups.entry((*kind, &place.subject)).or_default();
            group.push(index);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        // What a small group leaves of its share goes to the larger ones.
        groups.sort_by_key(Vec::len);
        let (mut is_chosen, mut left) = (vec![false; self.chosen.len()], trials);
        for (done, group) in groups.iter().enumerate() {
            let share = left.div_ceil(groups.len() - done).min(group.len());
            for pick in 0..share {
                is_chosen[group[pick * group.len() / share]] = true;
            }
            left -= share;
        }
        let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
        for (fault, is_chosen) in self.chosen.into_iter().zip(is_chosen) {
            match is_chosen {
                true => chosen.push(fault),
                false => left_out.push(fault),
            }
        }
        Self {
            chosen,
            left_out,
            ..self
        }
    }
}
