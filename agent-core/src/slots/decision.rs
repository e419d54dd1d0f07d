//! What a hook decides.

use std::panic::AssertUnwindSafe;

use serde_json::Value;

use crate::vocabulary::approval::Ask;
use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{AnyModel, Model};
use crate::vocabulary::text::Name;
use std::time::Duration;

/// A hook's answer. `P` is its patch: [`Content`] for `input`, `tool_result` and `output`, a JSON
/// object for `tool_call`, and a [`RequestPatch`] for `model_request`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Decision<P>(pub(crate) Choice<P>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice<P> {
    Proceed,
    Block(String),
    Patch(P),
    Replace(P),
    Ask(Ask),
    /// A patch of a tool's result that also says whether it tells of a failure.
    #[cfg_attr(
        not(feature = "extensions"),
        allow(dead_code, reason = "only extensions make it")
    )]
    PatchResult {
        patch: P,
        is_error: bool,
    },
}

impl<P> Decision<P> {
    /// Lets it through as it is.
    pub fn proceed() -> Self {
        Self(Choice::Proceed)
    }

    /// Refuses it. No later hook is asked.
    pub fn block(reason: impl Into<String>) -> Self {
        Self(Choice::Block(reason.into()))
    }

    /// Lets it through, changed. Later hooks see the change. A patch of text keeps the media.
    ///
    /// The model is told a tool's changed arguments, so pass secrets to a tool through the context
    /// instead.
    pub fn patch(patch: impl IntoPatch<P>) -> Self {
        Self(Choice::Patch(patch.into_patch()))
    }
}

impl Decision<Value> {
    /// Holds the call until a person approves it. Later hooks still run and a block wins, so the
    /// person sees the final arguments. In a run that is neither durable nor in a
    /// [`Sandbox`](crate::Sandbox), this is a broken hook.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self(Choice::Ask(Ask::because(reason)))
    }

    /// Like [`ask`](Self::ask), but the call is denied if nobody has answered in `time`.
    pub fn ask_within(reason: impl Into<String>, time: Duration) -> Self {
        Self(Choice::Ask(Ask {
            within: Some(time),
            ..Ask::because(reason)
        }))
    }

    /// Lets a tool call through with exactly these arguments. Unlike a patch, this can remove one.
    pub fn replace_arguments(arguments: serde_json::Map<String, Value>) -> Self {
        Self(Choice::Replace(arguments.into()))
    }
}

impl Decision<Content> {
    /// Lets it through as exactly this. Unlike a patch of the text, this can remove media.
    pub fn replace_content(content: impl Into<Content>) -> Self {
        Self(Choice::Replace(content.into()))
    }

    /// `patch` replaces the media too.
    #[cfg(feature = "extensions")]
    pub(crate) fn patch_result(patch: Content, is_error: bool) -> Self {
        Self(Choice::PatchResult { patch, is_error })
    }
}

/// Text for [`Content`], `json!({ … })` for a tool's arguments, or a [`RequestPatch`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a patch for this hook",
    label = "the wrong kind of patch",
    note = "`tool_call` takes `json!({{ … }})`, `model_request` a `RequestPatch`, and the other \
            hooks text"
)]
pub trait IntoPatch<P> {
    #[doc(hidden)]
    fn into_patch(self) -> P;
}

#[diagnostic::do_not_recommend]
impl<T: Into<Content>> IntoPatch<Content> for T {
    fn into_patch(self) -> Content {
        self.into()
    }
}

#[diagnostic::do_not_recommend]
impl IntoPatch<Value> for Value {
    fn into_patch(self) -> Value {
        self
    }
}

#[diagnostic::do_not_recommend]
impl IntoPatch<RequestPatch> for RequestPatch {
    fn into_patch(self) -> RequestPatch {
        self
    }
}

/// Changes to one model request. The history keeps what it had.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct RequestPatch {
    pub(crate) prompt: Option<Content>,
    pub(crate) messages: Option<Vec<Message>>,
    pub(crate) tools: Option<Vec<Name>>,
    pub(crate) model: Option<ChosenModel>,
}

/// Lets a patch be compared and cross a `catch_unwind`. A patch never calls its model.
#[derive(Debug)]
pub(crate) struct ChosenModel(AssertUnwindSafe<AnyModel>);

impl ChosenModel {
    pub(crate) fn into_inner(self) -> AnyModel {
        self.0.0
    }
}

impl Clone for ChosenModel {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.clone()))
    }
}

impl PartialEq for ChosenModel {
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }
}

impl RequestPatch {
    /// A patch that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the system prompt. The description of a typed output is still added, and so are
    /// the instructions for choosing a skill or writing a summary, if the new prompt lacks them.
    pub fn prompt(self, prompt: impl Into<Content>) -> Self {
        Self {
            prompt: Some(prompt.into()),
            ..self
        }
    }

    /// Replaces the messages. Each tool call among them must still be followed by its result.
    pub fn messages(self, messages: impl Into<Vec<Message>>) -> Self {
        Self {
            messages: Some(messages.into()),
            ..self
        }
    }

    /// Offers only these of the agent's tools and knowledge. A call to another does not run, and
    /// the model is told that there is no such tool.
    ///
    /// A later patch can narrow the set and never widen it. A name that is not on offer is ignored.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self {
            tools: Some(names.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Sends this request to another model, with the agent's retries, budgets and spans. It has its
    /// own price and limiters, and none of those of the agent's model.
    pub fn model(self, model: impl Model) -> Self {
        Self {
            model: Some(ChosenModel(AssertUnwindSafe(AnyModel::new(model)))),
            ..self
        }
    }
}
