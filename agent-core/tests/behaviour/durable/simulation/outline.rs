//! A scenario as an indented outline, for the report of a failing seed.

use std::fmt::{self, Formatter};

use super::scenario::{Action, Batch, Node, Scenario};

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            jobs,
            faults,
            reshape,
            tokens,
            seconds,
            ..
        } = self;
        writeln!(
            f,
            "  jobs {jobs:?}, faults at writes {faults:?}, reshaping deploy {reshape:?}"
        )?;
        writeln!(f, "  budget of {tokens:?} tokens and {seconds:?} seconds")?;
        self.outline_node(f, &self.root, "  ")
    }
}

impl Scenario {
    fn outline_node(&self, f: &mut Formatter<'_>, node: &Node, indent: &str) -> fmt::Result {
        let deeper = format!("{indent}  ");
        let (name, members) = match node {
            Node::Then(pair) => ("then", &pair[..]),
            Node::FanOut(pair) => ("fan_out", &pair[..]),
            Node::Fallback(pair) => ("skill with a fallback", &pair[..]),
            Node::Within(inner) => ("within", std::slice::from_ref(&**inner)),
            Node::Branch(inner) => ("branch", std::slice::from_ref(&**inner)),
            Node::Loop(inner) => ("repeat_until", std::slice::from_ref(&**inner)),
            Node::Skill(batch) => {
                writeln!(f, "{indent}repeatable skill")?;
                return self.outline_batch(f, batch, &deeper);
            }
            Node::Clerk(clerk) => {
                let traits = [
                    clerk
                        .fails_at
                        .map(|turn| format!(", fails once at turn {turn}")),
                    clerk.overflows.then(|| ", overflows".to_owned()),
                    clerk.is_routed.then(|| ", routed".to_owned()),
                ];
                let traits: String = traits.into_iter().flatten().collect();
                writeln!(f, "{indent}clerk{}{traits}", clerk.id)?;
                for (turn, steps) in clerk.turns.iter().enumerate() {
                    for step in steps {
                        write!(f, "{deeper}turn {turn}, s{step}: ")?;
                        self.outline_step(f, *step, &format!("{deeper}  "))?;
                    }
                }
                return Ok(());
            }
        };
        writeln!(f, "{indent}{name}")?;
        (members.iter()).try_for_each(|member| self.outline_node(f, member, &deeper))
    }

    fn outline_step(&self, f: &mut Formatter<'_>, step: usize, indent: &str) -> fmt::Result {
        let step = &self.steps[step];
        let details = [
            step.gate.map(|gate| format!(", gate {gate:?}")),
            step.mishap.map(|mishap| format!(", {mishap:?}")),
            step.mend.map(|mend| format!(", handler {mend:?}")),
            (!step.quirks.is_empty()).then(|| format!(", {:?}", step.quirks)),
        ];
        let details: String = details.into_iter().flatten().collect();
        match &step.action {
            Action::Book => writeln!(f, "booking"),
            Action::Call(kind) => writeln!(f, "{kind:?} in {} s{details}", step.seconds),
            Action::Delegate(via, node) => {
                writeln!(f, "{via:?}{details}")?;
                self.outline_node(f, node, indent)
            }
            Action::Batch(batch) => {
                writeln!(f, "repeatable tool{details}")?;
                self.outline_batch(f, batch, indent)
            }
        }
    }

    fn outline_batch(&self, f: &mut Formatter<'_>, batch: &Batch, indent: &str) -> fmt::Result {
        let booking = batch
            .booking
            .map(|step| format!(", after the recorded skill s{step}"));
        writeln!(
            f,
            "{indent}two parts, {:?}{}",
            batch.style,
            booking.unwrap_or_default()
        )?;
        self.outline_node(f, &batch.agent, &format!("{indent}  "))
    }
}
