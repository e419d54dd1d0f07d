//! The other names by which a filter may know a tool.

use std::collections::HashMap;
use std::sync::Arc;

use super::ToolSpec;
use crate::vocabulary::text::Name;

/// For each of an agent's tools that was renamed for the model, the names that its owner uses.
#[derive(Clone, Debug, Default)]
pub(crate) struct ToolAliases(Option<Arc<HashMap<Name, Vec<Name>>>>);

impl ToolAliases {
    /// A name that one of the tools has for the model means that tool alone, so that a patch for it
    /// does not reach another server.
    pub(crate) fn among(specs: &[ToolSpec]) -> Self {
        let is_free = |alias: &&Name| specs.iter().all(|spec| spec.name != **alias);
        let aliases_of = |spec: &ToolSpec| spec.aliases.iter().filter(is_free).cloned().collect();
        let entries = specs
            .iter()
            .map(|spec| (spec.name.clone(), aliases_of(spec)));
        entries.collect()
    }

    pub(crate) fn of(&self, tool: &str) -> &[Name] {
        let aliases = self.0.as_ref().and_then(|all| all.get(tool));
        aliases.map_or(&[], Vec::as_slice)
    }
}

impl FromIterator<(Name, Vec<Name>)> for ToolAliases {
    fn from_iter<I: IntoIterator<Item = (Name, Vec<Name>)>>(tools: I) -> Self {
        let renamed = tools.into_iter().filter(|(_, aliases)| !aliases.is_empty());
        let all: HashMap<_, _> = renamed.collect();
        Self((!all.is_empty()).then(|| Arc::new(all)))
    }
}
