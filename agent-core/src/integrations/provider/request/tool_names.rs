//! Tool names as a server takes them.

use super::Family;
use crate::{Name, ToolSpec};

const MAX_LENGTH: usize = 64;

/// Gemini wants a letter or `_` first, so other tools go by another name there.
pub(crate) struct ToolNames {
    wants_letter_first: bool,
    /// Each tool's own name, and the one that is sent.
    renamed: Vec<(Name, String)>,
}

impl ToolNames {
    pub(super) fn new(specs: &[ToolSpec], family: Family) -> Self {
        let mut names = Self {
            wants_letter_first: family == Family::Gemini,
            renamed: Vec::new(),
        };
        for spec in specs {
            let mut sent = names.valid(spec.name());
            if sent == spec.name() {
                continue;
            }
            let is_taken = |sent: &str| {
                specs.iter().any(|spec| spec.name() == sent)
                    || names.renamed.iter().any(|(_, taken)| taken == sent)
            };
            let mut number = 1;
            while is_taken(&sent) {
                number += 1;
                sent = names.valid(&format!("_{number}_{}", spec.name()));
            }
            names.renamed.push((spec.name.clone(), sent));
        }
        names
    }

    /// A name that the model made up stays in the history, and servers refuse a request that has an
    /// invalid one.
    fn valid(&self, name: &str) -> String {
        let is_first = |c: char| !self.wants_letter_first || !(c.is_ascii_digit() || c == '-');
        let prefix = if name.starts_with(is_first) { "" } else { "_" };
        let allowed = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        prefix
            .chars()
            .chain(name.chars())
            .take(MAX_LENGTH)
            .map(allowed)
            .collect()
    }

    pub(super) fn sent(&self, name: &str) -> String {
        match self.renamed.iter().find(|(own, _)| own == name) {
            Some((_, sent)) => sent.clone(),
            None => self.valid(name),
        }
    }

    pub(crate) fn restore(&self, called: &mut Name) {
        if let Some((own, _)) = self
            .renamed
            .iter()
            .find(|(_, sent)| called == sent.as_str())
        {
            *called = own.clone();
        }
    }
}
