//! Who is talking to an agent, and the names under which their runs are stored.

use std::collections::BTreeMap;
use std::fmt::Display;

use agent_core::Submission;
use ring::digest::{Context, SHA256};

/// The label that holds a visitor's id.
const ID_LABEL: &str = "visitor";

/// Somebody who talks to an agent, as your login code has found them.
///
/// Each of their runs has their labels, and their id as the label `visitor`. Your agent reads those
/// in [`prepare`](agent_core::Durable::prepare), and the model never sees them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Visitor {
    id: String,
    labels: BTreeMap<String, String>,
}

impl Visitor {
    /// The visitor with this id. An empty id is refused as a stranger is. It becomes a label, so it can
    /// have 249 bytes at most.
    pub fn new(id: impl Display) -> Self {
        Self {
            id: id.to_string(),
            labels: BTreeMap::new(),
        }
    }

    /// Adds a fact that is part of who the visitor is, such as their tenant.
    ///
    /// The same id with other labels is another visitor, who sees none of this one's runs. So do not
    /// give a label that changes, such as a plan; look that up in `prepare`. Runs do not get a label
    /// named `visitor` from here, since the id has that name.
    pub fn label(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.labels.insert(name.into(), value.to_string());
        self
    }

    /// The id that it was made with.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The labels that each of the visitor's runs has, with `visitor` as the last.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.labels.iter().filter(|(name, _)| *name != ID_LABEL);
        let own = own.map(|(name, value)| (name.as_str(), value.as_str()));
        own.chain([(ID_LABEL, self.id())])
    }

    pub(crate) fn submission(&self) -> Submission {
        (self.labels()).fold(Submission::new(), |it, (name, value)| it.label(name, value))
    }

    /// Chooses the visitor's runs. The label with their id comes last, as the rarest should.
    #[cfg(feature = "chat")]
    pub(crate) fn filter(&self) -> agent_core::Filter {
        (self.labels()).fold(agent_core::Filter::new(), |it, (name, value)| {
            it.label(name, value)
        })
    }

    /// The name under which something of this visitor's is stored, such as `chat1-` and 32 hex digits.
    /// No other visitor can choose a `client_id` that gives the same name.
    ///
    /// This is a stored format, and `kind` ends with its version.
    pub(crate) fn name_of(&self, kind: &str, client_id: &str) -> String {
        let labels = self.labels.iter().flat_map(|(name, value)| [name, value]);
        let mut digest = Context::new(&SHA256);
        for field in [client_id, self.id()]
            .into_iter()
            .chain(labels.map(String::as_str))
        {
            // The lengths keep ("ab", "c") apart from ("a", "bc").
            digest.update(&(field.len() as u64).to_be_bytes());
            digest.update(field.as_bytes());
        }
        let digest = digest.finish();
        let hex = digest.as_ref()[..16]
            .iter()
            .map(|byte| format!("{byte:02x}"));
        format!("{kind}-{}", hex.collect::<String>())
    }
}
