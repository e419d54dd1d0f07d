//! A request made acceptable to the server that gets it. The run's own history never changes.

mod call_ids;
mod context;
mod history;
mod media;
mod tool_names;

use serde_json::Value;

pub(crate) use self::call_ids::IdRule;
pub(crate) use self::context::Context;
pub(crate) use self::history::{Call, CallResult, Entry, Said, alternating};
pub(crate) use self::media::MediaRules;
use self::tool_names::ToolNames;
use super::schema::{self, Parameters};
use crate::{Media, ModelError, Request, ToolChoice, ToolSpec};

/// What Gemini takes as the signature of a call that another model made.
pub(crate) const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

/// What DeepSeek takes as the reasoning of another model's message. It may refuse an empty string.
pub(crate) const NO_REASONING: &str = " ";

/// Servers refuse these fields in a request that has no tools.
pub(crate) const ABOUT_TOOLS: [&str; 4] = [
    "tool_choice",
    "parallel_tool_calls",
    "toolConfig",
    "tool_config",
];

const MISTRAL_NAMES: [&str; 8] = [
    "mistral",
    "mixtral",
    "ministral",
    "magistral",
    "codestral",
    "devstral",
    "pixtral",
    "voxtral",
];

/// Models that have rules of their own, on any wire.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Gemini,
    Mistral,
    /// It wants reasoning on each of the assistant's messages, as Kimi does too.
    DeepSeek,
    Other,
}

impl Family {
    pub(crate) fn of(host: &str, model: &str) -> Self {
        let model = model.to_ascii_lowercase();
        if host == "generativelanguage.googleapis.com" || model.contains("gemini") {
            Self::Gemini
        } else if host.ends_with(".mistral.ai")
            || MISTRAL_NAMES.iter().any(|name| model.contains(name))
        {
            Self::Mistral
        } else if host == "api.deepseek.com"
            // Other hosts serve R1 under such names, and some of them refuse the field.
            || (model.starts_with("deepseek-") && !model.contains("r1"))
        {
            Self::DeepSeek
        } else {
            Self::Other
        }
    }

    /// A deployment can have any name, so its refusal may be the first sign of its family.
    pub(crate) fn revealed_by(error: &ModelError) -> Option<Self> {
        let words = error.message().to_lowercase();
        let says = |signs: [&str; 2]| signs.iter().any(|sign| words.contains(sign));
        if words.contains("tool call id") && says(["length of 9", "length 9"]) {
            // Mistral's API and its chat templates both name the length that they want.
            Some(Self::Mistral)
        } else if says(["reasoning_content", "reasoning content"])
            && says(["passed back", "missing"])
        {
            Some(Self::DeepSeek)
        } else {
            None
        }
    }
}

pub(crate) struct Outgoing<'a> {
    pub(crate) request: Request<'a>,
    /// Names this server and model.
    pub(crate) origin: &'a str,
    pub(crate) family: Family,
    pub(super) names: ToolNames,
    /// The user's choice, if it applies to this request.
    pub(crate) tool_choice: Option<ToolChoice>,
}

pub(crate) struct Tool<'a> {
    pub(crate) name: String,
    pub(crate) description: &'a str,
    pub(crate) parameters: Parameters,
}

impl<'a> Outgoing<'a> {
    pub(crate) fn new(
        request: Request<'a>,
        origin: &'a str,
        family: Family,
        tool_choice: Option<&ToolChoice>,
    ) -> Self {
        let names = ToolNames::new(request.declared_tools(), family);
        let tool_choice = tool_choice.filter(|choice| choice.applies_to(request));
        let tool_choice = tool_choice.map(|choice| match choice {
            ToolChoice::NamedFirstTurn(name) => ToolChoice::NamedFirstTurn(names.sent(name)),
            choice => choice.clone(),
        });
        Self {
            request,
            origin,
            family,
            names,
            tool_choice,
        }
    }

    pub(crate) fn tools(&self, specs: &'a [ToolSpec]) -> impl Iterator<Item = Tool<'a>> {
        specs.iter().map(|spec| Tool {
            name: self.names.sent(spec.name()),
            description: spec.description(),
            parameters: schema::parameters(spec.parameters()),
        })
    }

    /// The history, with call ids that fit `ids`. The media that a tool's result cannot hold on
    /// this wire follows the results, as the user's.
    pub(crate) fn history(
        &self,
        ids: IdRule,
        fits_result: impl Fn(&Media) -> bool,
    ) -> Vec<Entry<'a>> {
        let ids = if self.family == Family::Mistral {
            IdRule::Mistral
        } else {
            ids
        };
        history::move_media(history::entries(self, ids), fits_result)
    }
}

/// Like `json!`, which copies each value that it is given.
pub(crate) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(fields)
}
