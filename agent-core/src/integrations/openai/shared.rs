//! What the two APIs have in common.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Media;
use crate::integrations::provider::reply::{Count, latest, with_total};
use crate::integrations::provider::request::{Tool, object};
use crate::integrations::provider::schema::{
    OPENAI, OPENAI_ARGUMENTS, loose_answer, strict_answer,
};
use crate::integrations::provider::wire::base64_slot;
use crate::integrations::provider::wire::settings::{Service, Settings};
use crate::{Dialect, Request, ToolChoice, Usage};

pub(super) static SERVICE: Service = Service {
    official_url: "https://api.openai.com/v1",
    is_official_host: |host| {
        host == "api.openai.com" || host.ends_with(".api.openai.com") || is_azure(host)
    },
    key_variables: &["OPENAI_API_KEY"],
    url_variables: &["OPENAI_BASE_URL"],
};

pub(super) fn is_azure(host: &str) -> bool {
    host.ends_with(".openai.azure.com")
}

pub(super) fn headers(settings: &Settings, key: Option<&str>) -> Vec<(&'static str, String)> {
    let Some(key) = key else { return Vec::new() };
    // Azure takes an Entra token, which is a JWT, as OpenAI takes a key.
    if is_azure(&settings.host()) && !key.starts_with("eyJ") {
        vec![("api-key", key.to_owned())]
    } else {
        vec![("authorization", format!("Bearer {key}"))]
    }
}

/// The system prompt, and the schema for the server to enforce, if any.
pub(super) fn instructions<'a>(request: Request<'a>, dialect: Dialect) -> (&'a str, Option<Value>) {
    let Some(schema) = request
        .output_schema()
        .filter(|_| dialect.enforces_schema(request))
    else {
        return (request.system(), None);
    };
    let strict = strict_answer(schema, &OPENAI);
    let is_enforced = dialect == Dialect::Official && strict.is_some();
    let format = object([
        ("name", "answer".into()),
        ("strict", strict.is_some().into()),
        (
            "schema",
            strict.unwrap_or_else(|| loose_answer(schema, dialect)),
        ),
    ]);
    (
        if is_enforced {
            request.prompt()
        } else {
            request.system()
        },
        Some(format),
    )
}

/// A tool's fields, with `strict` only if it is true.
pub(super) fn function(tool: Tool<'_>, dialect: Dialect) -> Value {
    let mut function = json!({"name": tool.name, "description": tool.description});
    if dialect == Dialect::Official
        && let Some(strict) = tool.parameters.strict(&OPENAI_ARGUMENTS)
    {
        function["parameters"] = strict;
        function["strict"] = true.into();
    } else {
        function["parameters"] = tool.parameters.schema;
    }
    function
}

pub(super) fn tool_choice(choice: &ToolChoice, named: impl FnOnce(&str) -> Value) -> Value {
    match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required | ToolChoice::RequiredFirstTurn => "required".into(),
        ToolChoice::NamedFirstTurn(name) => named(name),
    }
}

/// Some gateways give each count under both of its names.
#[derive(Deserialize)]
pub(super) struct Counts {
    prompt_tokens: Count,
    input_tokens: Count,
    completion_tokens: Count,
    output_tokens: Count,
    total_tokens: Count,
    /// Moonshot gives this outside the details.
    cached_tokens: Count,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Count,
    cache_write_tokens: Count,
    reasoning_tokens: Count,
}

impl Counts {
    pub(super) fn usage(self, known: &mut [u64; 6], is_gemini: bool) -> Usage {
        let input = self
            .prompt_tokens_details
            .or(self.input_tokens_details)
            .unwrap_or_default();
        let output = self
            .completion_tokens_details
            .or(self.output_tokens_details);
        let given = [
            self.prompt_tokens.or(self.input_tokens),
            self.completion_tokens.or(self.output_tokens),
            input.cached_tokens.or(self.cached_tokens),
            input.cache_write_tokens,
            output.and_then(|output| output.reasoning_tokens),
            self.total_tokens,
        ];
        let [input, output, cached, written, reasoning, total] = latest(known, given);
        let usage = Usage {
            cached_input_tokens: cached,
            cache_write_tokens: written,
            reasoning_tokens: reasoning,
            ..Usage::new(input, output)
        };
        with_total(usage, total, is_gemini)
    }
}

/// Its own URL, or a `data:` one.
pub(super) fn media_url(media: &Media) -> String {
    match media.as_url() {
        Some(url) => url.to_owned(),
        None => format!("data:{};base64,{}", media.media_type(), base64_slot(media)),
    }
}

/// The API wants one for a PDF.
pub(super) const FILE_NAME: &str = "attachment.pdf";
