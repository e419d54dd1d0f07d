//! What each hook is shown, and how its patch changes that.

use std::sync::Arc;

use serde_json::Value;

use super::decision::{Decision, RequestPatch};
use super::handler::Slot;
use crate::vocabulary::approval::Ask;
use crate::vocabulary::content::Content;
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::message::{Message, check_pairing};
use crate::vocabulary::model::{AnyModel, Model, Purpose};
use crate::vocabulary::run_info::{RunInfo, run_accessors};
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolAnnotations;

#[derive(Clone, Debug, Default)]
pub struct Asks(pub(crate) Vec<Ask>);

/// Something that hooks judge.
pub trait Pending: Slot<Output = Decision<Self::Patch>> {
    type Patch: Send + 'static;
    const KIND: HookKind;

    /// Fails, changing nothing, if the patch is of the wrong shape.
    fn apply(&mut self, patch: Self::Patch) -> Result<(), String>;

    /// As `apply`, but keeps nothing that a patch would be merged into.
    fn replace(&mut self, whole: Self::Patch) -> Result<(), String> {
        self.apply(whole)
    }

    /// Only a tool's result can tell of a failure.
    fn set_is_error(&mut self, _: bool) {}

    /// Gives the list that a hook's `Decision::ask` is added to, or `None` if nobody can be asked.
    fn asks(&mut self) -> Option<&mut Asks> {
        None
    }

    fn tool_name(&self) -> Option<&Name> {
        None
    }
}

macro_rules! pending_text {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            pub(crate) run: RunInfo,
            pub(crate) content: Content,
        }

        impl $name {
            /// The content, with the earlier hooks' patches.
            pub fn content(&self) -> &Content {
                &self.content
            }

            /// The content's text.
            pub fn text(&self) -> &str {
                self.content.text()
            }

            run_accessors!();
        }

        impl Pending for $name {
            type Patch = Content;
            const KIND: HookKind = HookKind::$kind;

            fn apply(&mut self, patch: Content) -> Result<(), String> {
                self.replace(self.content.patched(patch))
            }

            fn replace(&mut self, whole: Content) -> Result<(), String> {
                self.content = whole;
                Ok(())
            }
        }
    };
}

pending_text! {
    /// The user's text, as an `input` hook sees it. A typed input is JSON by now.
    PendingInput, Input
}

pending_text! {
    /// The model's answer, as an `output` hook sees it. A typed answer has not been parsed yet.
    PendingOutput, Output
}

/// A request about to go to a model, as a `model_request` hook sees it.
#[derive(Clone, Debug)]
pub struct PendingRequest {
    pub(crate) run: RunInfo,
    pub(crate) purpose: Purpose,
    pub(crate) prompt: Content,
    pub(crate) messages: Arc<Vec<Message>>,
    /// Before any patch. `None` if it offers none.
    pub(crate) tools: Option<Arc<[Name]>>,
    /// The names that every patch so far has listed.
    pub(crate) allowed: Option<Vec<Name>>,
    pub(crate) model: Option<AnyModel>,
}

impl PendingRequest {
    pub(crate) fn new(
        run: RunInfo,
        purpose: Purpose,
        prompt: Content,
        messages: Arc<Vec<Message>>,
    ) -> Self {
        Self {
            run,
            purpose,
            prompt,
            messages,
            tools: None,
            allowed: None,
            model: None,
        }
    }

    /// What the model is called for. Hooks see every request, so that a redaction holds.
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// The system prompt.
    pub fn prompt(&self) -> &str {
        self.prompt.text()
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The names of the tools on offer, without those that earlier hooks took away.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        let all = self.tools.as_deref().unwrap_or_default().iter();
        all.map(|tool| &**tool).filter(|tool| self.allows(tool))
    }

    /// False if a hook has left `tool` out of its [`RequestPatch::tools`].
    pub fn allows(&self, tool: &str) -> bool {
        self.allowed
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|name| *name == tool))
    }

    /// The name of the model that a hook has chosen with [`RequestPatch::model`], if one has.
    pub fn chosen_model(&self) -> Option<&str> {
        self.model.as_ref().map(Model::name)
    }

    run_accessors!();
}

impl Pending for PendingRequest {
    type Patch = RequestPatch;
    const KIND: HookKind = HookKind::ModelRequest;

    fn apply(&mut self, patch: RequestPatch) -> Result<(), String> {
        if let Some(messages) = patch.messages {
            check_pairing(&messages).map_err(|error| error.to_string())?;
            self.messages = Arc::new(messages);
        }
        if let Some(prompt) = patch.prompt {
            self.prompt = prompt;
        }
        if let Some(mut tools) = patch.tools {
            tools.retain(|tool| self.allows(tool));
            self.allowed = Some(tools);
        }
        if let Some(chosen) = patch.model {
            self.model = Some(chosen.into_inner());
        }
        Ok(())
    }
}

macro_rules! call_accessors {
    () => {
        /// The tool's name.
        pub fn tool(&self) -> &str {
            &self.tool
        }

        /// The id of the call.
        pub fn call_id(&self) -> &str {
            &self.call_id
        }

        /// The arguments, with any patches and repairs.
        pub fn arguments(&self) -> &Value {
            &self.arguments
        }

        run_accessors!();
    };
}

pub(super) use call_accessors;

/// A tool about to run, as a `tool_call` hook sees it. Its arguments are a JSON object.
#[derive(Clone, Debug)]
pub struct PendingCall {
    pub(crate) run: RunInfo,
    pub(crate) tool: Name,
    pub(crate) call_id: Name,
    pub(crate) arguments: Arc<Value>,
    pub(crate) attempt: u32,
    pub(crate) annotations: ToolAnnotations,
    pub(crate) asks: Option<Asks>,
    /// It is in a durable run, and not only in a test of its hooks.
    #[cfg_attr(
        not(feature = "hook-file"),
        allow(dead_code, reason = "only a hook file reads it")
    )]
    pub(crate) can_wait: bool,
}

impl PendingCall {
    /// Which attempt at the call this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// What the tool claims about its effects. For an MCP tool these are its server's words, which
    /// nothing has checked.
    pub fn annotations(&self) -> ToolAnnotations {
        self.annotations
    }

    call_accessors!();
}

impl Pending for PendingCall {
    type Patch = Value;
    const KIND: HookKind = HookKind::ToolCall;

    fn apply(&mut self, patch: Value) -> Result<(), String> {
        match (Arc::make_mut(&mut self.arguments), patch) {
            (Value::Object(arguments), Value::Object(patch)) => arguments.extend(patch),
            _ => return Err("it must be a JSON object, to merge into the arguments".to_owned()),
        }
        Ok(())
    }

    fn replace(&mut self, whole: Value) -> Result<(), String> {
        self.arguments = Arc::new(whole);
        Ok(())
    }

    fn asks(&mut self) -> Option<&mut Asks> {
        self.asks.as_mut()
    }

    fn tool_name(&self) -> Option<&Name> {
        Some(&self.tool)
    }
}

/// A tool's result or error text, as a `tool_result` hook sees it.
#[derive(Clone, Debug)]
pub struct PendingResult {
    pub(crate) run: RunInfo,
    pub(crate) tool: Name,
    pub(crate) call_id: Name,
    pub(crate) arguments: Arc<Value>,
    pub(crate) content: Content,
    pub(crate) structured: Option<Arc<Value>>,
    pub(crate) is_error: bool,
}

impl PendingResult {
    /// The content, with the earlier hooks' patches.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The content's text.
    pub fn text(&self) -> &str {
        self.content.text()
    }

    /// An MCP tool's `structuredContent`, until a hook changes the text.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_deref()
    }

    /// Whether the content tells of a failure.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    call_accessors!();
}

impl Pending for PendingResult {
    type Patch = Content;
    const KIND: HookKind = HookKind::ToolResult;

    fn apply(&mut self, patch: Content) -> Result<(), String> {
        self.replace(self.content.patched(patch))
    }

    fn replace(&mut self, whole: Content) -> Result<(), String> {
        if whole != self.content {
            // It would still hold what the patch takes out.
            self.structured = None;
        }
        self.content = whole;
        Ok(())
    }

    fn set_is_error(&mut self, is_error: bool) {
        self.is_error = is_error;
    }

    fn tool_name(&self) -> Option<&Name> {
        Some(&self.tool)
    }
}
