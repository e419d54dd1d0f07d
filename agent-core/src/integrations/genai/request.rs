//! A request in genai's types.

use genai::adapter::AdapterKind;
use genai::chat::{
    self, ChatMessage, ChatOptions, ChatRequest, ChatResponseFormat, ContentPart, JsonSpec,
    MessageContent, ToolResponse,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Destination, Genai};
use crate::integrations::provider::request::{
    ABOUT_TOOLS, Call, CallResult, Context, Entry, Family, IdRule, NO_REASONING, Outgoing,
    SKIP_SIGNATURE, Said, Tool, alternating,
};
use crate::integrations::provider::schema::{
    ANTHROPIC, OPENAI, for_gemini, loose_answer, strict_answer,
};
use crate::{Dialect, Media, ToolChoice};

pub(super) struct Prepared {
    pub(super) chat: ChatRequest,
    pub(super) options: ChatOptions,
    /// What the reply's reasoning will be signed over.
    pub(super) context: Context,
}

pub(super) fn prepare(model: &Genai, outgoing: &Outgoing<'_>, to: &Destination) -> Prepared {
    let request = outgoing.request;
    let mut options = model.options.clone();
    // These refuse a history with calls unless tools are declared, so a repair keeps them.
    let keeps_tools = to.is_bedrock() || to.is_claude;
    let specs = if keeps_tools {
        request.declared_tools()
    } else {
        request.tools()
    };
    let tools: Vec<Tool> = outgoing.tools(specs).collect();
    let (contexts, context) = Context::new(request.system(), &tools).through(request.messages());

    let mut messages = Vec::new();
    let ids = match to.kind {
        _ if to.is_bedrock() || to.is_claude => IdRule::Word,
        AdapterKind::OpenAI | AdapterKind::OpenAIResp => IdRule::AtMost(40),
        _ => IdRule::Any,
    };
    for entry in alternating(outgoing.history(ids, |_| false)) {
        messages.push(match entry {
            Entry::User(text, media) => {
                let mut parts = vec![ContentPart::from_text(text)];
                parts.extend(media.into_iter().map(binary));
                ChatMessage::user(MessageContent::from_parts(parts))
            }
            Entry::Assistant(said) => {
                let digest = contexts.get(said.place).map(|context| context.digest());
                let is_valid = said.kept("context").and_then(Value::as_str) == digest.as_deref();
                ChatMessage::assistant(parts(&said, is_valid || !to.is_claude, to.family))
            }
            Entry::Results(results) => {
                let responses = results.iter().map(response).collect();
                ChatMessage::tool(MessageContent::from_tool_responses(responses))
            }
        });
    }
    let mut chat = ChatRequest::new(messages);
    chat.system = Some(request.system().to_owned()).filter(|system| !system.is_empty());

    if let Some(choice) = &outgoing.tool_choice {
        options.tool_choice = Some(match choice {
            ToolChoice::Auto => chat::ToolChoice::Auto,
            ToolChoice::None => chat::ToolChoice::None,
            ToolChoice::Required | ToolChoice::RequiredFirstTurn => chat::ToolChoice::Required,
            ToolChoice::NamedFirstTurn(name) => chat::ToolChoice::tool(name),
        });
    }
    if request.tools().is_empty() {
        options.tool_choice = (!tools.is_empty()).then_some(chat::ToolChoice::None);
        if let Some(Value::Object(extra)) = &mut options.extra_body {
            extra.retain(|field, _| !ABOUT_TOOLS.contains(&field.as_str()));
        }
    }
    if !tools.is_empty() {
        chat.tools = Some(
            tools
                .into_iter()
                .map(|tool| declaration(tool, to))
                .collect(),
        );
    }
    let schema = request
        .output_schema()
        .filter(|_| model.dialect.enforces_schema(request));
    options.response_format = schema.and_then(|schema| response_format(schema, to));
    Prepared {
        chat,
        options,
        context,
    }
}

fn binary(media: &Media) -> ContentPart {
    let name = (!media.is_image()).then(|| "attachment.pdf".to_owned());
    ContentPart::Binary(match media.as_url() {
        Some(url) => chat::Binary::from_url(media.media_type(), url, name),
        None => {
            chat::Binary::from_base64(media.media_type(), media.base64().unwrap_or_default(), name)
        }
    })
}

/// genai closes every object in a schema, so it gets only one that has a strict form.
fn response_format(schema: &Value, to: &Destination) -> Option<ChatResponseFormat> {
    let schema = match to.kind {
        // DeepSeek refuses a schema, and genai passes none on to Ollama.
        AdapterKind::DeepSeek | AdapterKind::Ollama | AdapterKind::OllamaCloud => {
            return Some(ChatResponseFormat::JsonMode);
        }
        _ if to.family == Family::Gemini => for_gemini(loose_answer(schema, Dialect::Compatible)),
        _ if to.is_claude => strict_answer(schema, &ANTHROPIC)?,
        _ => strict_answer(schema, &OPENAI)?,
    };
    Some(JsonSpec::new("answer", schema).into())
}

fn declaration(tool: Tool<'_>, to: &Destination) -> chat::Tool {
    let mut schema = tool.parameters.schema;
    if to.family == Family::Gemini {
        schema = for_gemini(schema);
    }
    let mut declared = chat::Tool::new(tool.name).with_schema(schema);
    // Bedrock refuses an empty one.
    declared.description = Some(tool.description.to_owned()).filter(|text| !text.is_empty());
    // If it is not told, the Responses API makes the schema strict itself.
    declared.strict = (to.kind == AdapterKind::OpenAIResp).then_some(false);
    declared
}

fn parts(said: &Said<'_>, keeps_reasoning: bool, family: Family) -> MessageContent {
    let kept = said.kept("parts").filter(|_| keeps_reasoning);
    let (mut parts, mut calls) = (Vec::new(), said.calls.iter());
    match kept.and_then(|kept| Vec::<ContentPart>::deserialize(kept).ok()) {
        Some(kept) => {
            for part in kept {
                match part {
                    ContentPart::ToolCall(kept) => {
                        parts.extend(
                            calls
                                .next()
                                .map(|call| tool_call(call, kept.thought_signatures)),
                        );
                    }
                    part => parts.push(part),
                }
            }
        }
        None => parts.extend(said.words().map(ContentPart::from_text)),
    }
    let mut signature = (family == Family::Gemini).then(|| vec![SKIP_SIGNATURE.to_owned()]);
    parts.extend(calls.map(|call| tool_call(call, signature.take())));
    let is_reasoning = |part: &ContentPart| matches!(part, ContentPart::ReasoningContent(text) if !text.is_empty());
    if family == Family::DeepSeek && !parts.iter().any(is_reasoning) {
        parts.insert(0, ContentPart::ReasoningContent(NO_REASONING.to_owned()));
    }
    MessageContent::from_parts(parts)
}

fn tool_call(call: &Call<'_>, thought_signatures: Option<Vec<String>>) -> ContentPart {
    ContentPart::ToolCall(chat::ToolCall {
        call_id: call.id.clone(),
        fn_name: call.name.clone(),
        fn_arguments: call.parsed_arguments(),
        thought_signatures,
    })
}

fn response(result: &CallResult<'_>) -> ToolResponse {
    // Bedrock refuses a blank one.
    let text = if result.text.trim().is_empty() {
        "(empty)"
    } else {
        result.text
    };
    ToolResponse::new(&result.id, text).with_fn_name(&result.name)
}
