//! All of a request but its messages.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::vocabulary::content::Content;
use crate::vocabulary::model::Instructions;
use crate::vocabulary::model::size::size_of_tools;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::Tools;

pub(crate) struct RequestTemplate {
    pub(super) instructions: Instructions,
    /// The library's own part of the prompt, which a patch cannot take away. It may be empty.
    task: Content,
    pub(super) output_schema: Option<Value>,
    /// The answer is asked for as `{"value": …}`.
    pub(crate) wraps_output: bool,
    tools: Tools,
    tool_names: Arc<[Name]>,
    size: OnceLock<usize>,
}

impl RequestTemplate {
    pub(crate) fn new(prompt: Content, output_schema: Option<Value>, tools: Tools) -> Self {
        Self {
            instructions: Instructions::new(prompt, output_schema.as_ref()),
            task: Content::default(),
            size: OnceLock::new(),
            wraps_output: false,
            output_schema,
            tool_names: tools.specs().iter().map(|spec| spec.name.clone()).collect(),
            tools,
        }
    }

    /// For a request that the library makes for itself, with `task` after the agent's prompt.
    pub(crate) fn for_task(prompt: &str, task: &str, output_schema: Option<Value>) -> Self {
        Self {
            task: task.trim().into(),
            ..Self::new(followed_by(prompt, task), output_schema, Tools::new())
        }
    }

    /// The same, with the prompt that was made for one run.
    pub(crate) fn with_prompt(&self, prompt: &str) -> Self {
        let prompt = followed_by(prompt, self.task.text());
        Self {
            task: self.task.clone(),
            wraps_output: self.wraps_output,
            ..Self::new(prompt, self.output_schema.clone(), self.tools.clone())
        }
    }

    /// Roughly what the prompt and the tools cost a model, in bytes.
    pub(super) fn size(&self) -> usize {
        let size = || self.instructions.system.text().len() + size_of_tools(self.tools.specs());
        *self.size.get_or_init(size)
    }

    pub(crate) fn prompt(&self) -> Content {
        self.instructions.prompt.clone()
    }

    pub(crate) fn tools(&self) -> &Tools {
        &self.tools
    }

    pub(crate) fn tool_names(&self) -> &Arc<[Name]> {
        &self.tool_names
    }

    /// Gives new instructions for `prompt`, which the hooks have left, or `None` if they did not
    /// change it.
    pub(super) fn patched(&self, mut prompt: Content) -> Option<Instructions> {
        if prompt == self.instructions.prompt {
            return None;
        }
        if !prompt.text().contains(self.task.text()) {
            prompt = followed_by(prompt.text(), self.task.text());
        }
        Some(Instructions::new(prompt, self.output_schema.as_ref()))
    }
}

pub(crate) fn followed_by(prompt: &str, task: &str) -> Content {
    format!("{prompt}\n\n{task}").trim().into()
}
