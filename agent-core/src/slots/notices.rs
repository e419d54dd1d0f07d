//! What listeners are shown, other than errors and events.

use std::sync::Arc;

use serde_json::Value;

use super::hook_inputs::call_accessors;
use crate::vocabulary::content::Content;
use crate::vocabulary::run_info::{RunInfo, run_accessors};
use crate::vocabulary::text::Name;

/// A tool call that produced a result, as an `on_tool_use` listener sees it.
#[derive(Clone, Debug)]
pub struct ToolUse {
    pub(crate) run: RunInfo,
    pub(crate) tool: Name,
    pub(crate) call_id: Name,
    pub(crate) arguments: Arc<Value>,
    pub(crate) content: Content,
    pub(crate) structured: Option<Arc<Value>>,
}

impl ToolUse {
    /// The result, after the `tool_result` hooks. If one blocked it, this is what the model is told
    /// instead.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// An MCP tool's `structuredContent`. If a `tool_result` hook covers the tool, it is given only
    /// when the text that the hooks let through is the same JSON.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_deref()
    }

    call_accessors!();
}

/// The choice of a skill, as an `on_skill_chosen` listener sees it.
#[derive(Clone, Debug)]
pub struct SkillChoice {
    pub(crate) run: RunInfo,
    pub(crate) skill: Name,
}

impl SkillChoice {
    /// The skill's name.
    pub fn skill(&self) -> &str {
        &self.skill
    }

    run_accessors!();
}

/// Knowledge that the model loaded, as an `on_knowledge_used` listener sees it.
#[derive(Clone, Debug)]
pub struct KnowledgeUse {
    pub(crate) run: RunInfo,
    pub(crate) knowledge: Name,
    pub(crate) content: Content,
}

impl KnowledgeUse {
    /// The name of the knowledge.
    pub fn knowledge(&self) -> &str {
        &self.knowledge
    }

    /// The text that the model got.
    pub fn content(&self) -> &Content {
        &self.content
    }

    run_accessors!();
}
