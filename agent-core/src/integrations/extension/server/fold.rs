//! One `hook` request, answered by all the handlers of its kind.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Block, log_all};
use crate::integrations::extension::wire::frame::{self, RpcError};
use crate::integrations::extension::wire::hook::{
    CallInput, Hook, HookParams, MessagesInput, PromptInput, ResultInput, TextInput, Verdict,
};
use crate::integrations::extension::wire::messages::{self, List, Shape};
use crate::integrations::extension::wire::{self, Object};
use crate::run::standalone::{Refused, Standalone};
use crate::slots::hook_inputs::Pending;
use crate::slots::listeners::Stored;
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::tool::ToolAliases;
use crate::{
    Content, Message, Name, PendingCall, PendingInput, PendingOutput, PendingRequest,
    PendingResult, Purpose, json,
};

/// The fields of the input as the hooks left them.
type Fields = Vec<(&'static str, Value)>;

enum Unfolded {
    BadInput(serde_json::Error),
    Refused(Refused),
}

pub(super) async fn judge(block: Arc<Block>, params: Value) -> Result<Value, RpcError> {
    let HookParams { hook, input, .. } =
        wire::read::<HookParams<Object>>(params).map_err(RpcError::invalid_params)?;
    let Some(hook) = Hook::ALL.into_iter().find(|known| known.name() == hook) else {
        return Ok(json!(Verdict::Continue));
    };
    let mut verdict = match block.fold(hook, &input).await {
        Ok(fields) => verdict(input, fields),
        Err(Unfolded::BadInput(why)) => return Err(RpcError::invalid_params(why)),
        Err(Unfolded::Refused(Refused::Blocked { reason, .. })) => Verdict::Block {
            reason: Some(reason),
        },
        Err(Unfolded::Refused(Refused::Broken { hook, fault })) => {
            return Err(RpcError::new(
                RpcError::INTERNAL,
                format_args!("{hook} {fault}"),
            ));
        }
    };
    // On an error, a host would pass the result on as it was.
    if hook == Hook::ToolResult
        && let Err(why) = frame::check_result(&verdict)
    {
        let reason = Some(format!("the changed result cannot be sent: {why}"));
        verdict = Verdict::Block { reason };
    }
    Ok(json!(verdict))
}

/// Lists the media that the hooks kept, if there was any.
fn with_media(mut fields: Fields, input: &Object, judged: &Content) -> Fields {
    if input.contains_key("media") {
        fields.push(("media", json!(judged.media())));
    }
    fields
}

/// A patch is the whole input.
fn verdict(mut input: Object, fields: Fields) -> Verdict {
    let mut changed = false;
    for (field, value) in fields {
        changed |= input.get(field) != Some(&value);
        input.insert(field.to_owned(), value);
    }
    if changed {
        Verdict::Modify { patch: input }
    } else {
        Verdict::Continue
    }
}

impl Block {
    async fn fold(&self, hook: Hook, input: &Object) -> Result<Fields, Unfolded> {
        Ok(match hook {
            Hook::Input => {
                let TextInput { text, media } = read(input)?;
                let content = Content::from(text).with_all(media.unwrap_or_default());
                let judged = pass(&self.handlers, |run| PendingInput { run, content }).await?;
                with_media(
                    vec![("text", judged.text().into())],
                    input,
                    judged.content(),
                )
            }
            Hook::MessageEnd => {
                let content = read::<TextInput>(input)?.text.into();
                let judged = pass(&self.handlers, |run| PendingOutput { run, content }).await?;
                vec![("text", judged.text().into())]
            }
            Hook::BeforeAgentStart => {
                let PromptInput { system_prompt } = read(input)?;
                self.prompt_comes_apart.store(true, Ordering::Relaxed);
                let judged = self.pass_request(&system_prompt, Arc::default()).await?;
                vec![("system_prompt", judged.prompt().into())]
            }
            Hook::Context => {
                self.fold_context(read::<MessagesInput<List>>(input)?.messages)
                    .await?
            }
            Hook::ToolCall => {
                let CallInput {
                    tool,
                    tool_aliases,
                    arguments,
                } = read(input)?;
                let tool = self.local_name(&tool);
                let handlers = self.handlers_knowing(&tool, tool_aliases);
                let call = |run| PendingCall {
                    run,
                    tool,
                    call_id: Name::default(),
                    arguments: Arc::new(arguments.into()),
                    attempt: 1,
                    annotations: Default::default(),
                    asks: None,
                    can_wait: false,
                };
                let judged = pass(&handlers, call).await?;
                vec![("arguments", Arc::unwrap_or_clone(judged.arguments))]
            }
            Hook::ToolResult => {
                let (given, input) = (input, read::<ResultInput>(input)?);
                let tool = self.local_name(&input.tool);
                let handlers = self.handlers_knowing(&tool, input.tool_aliases);
                let result = |run| PendingResult {
                    run,
                    tool,
                    call_id: Name::default(),
                    arguments: Arc::new(input.arguments.into()),
                    content: Content::from(input.content).with_all(input.media.unwrap_or_default()),
                    structured: None,
                    is_error: input.is_error,
                };
                let judged = pass(&handlers, result).await?;
                let fields = vec![
                    ("content", judged.text().into()),
                    ("is_error", judged.is_error().into()),
                ];
                with_media(fields, given, judged.content())
            }
        })
    }

    /// Answers in the shape that it was asked in.
    async fn fold_context(&self, list: List) -> Result<Fields, Unfolded> {
        let (shape, prompt, mut prompts) = (list.shape, list.prompt(), list.prompts.clone());
        let given = Arc::new(list.with_placeholder_calls());
        let judged = self.pass_request(&prompt, given.clone()).await?;
        // Patching the prompt in both hooks would add to it twice.
        let new_prompt = judged.prompt() != prompt
            && !prompts.is_empty()
            && !self.prompt_comes_apart.load(Ordering::Relaxed);
        if new_prompt {
            prompts = vec![judged.prompt().to_owned()];
        } else if judged.messages == given {
            return Ok(Vec::new());
        }
        let list = if shape == Some(Shape::Reference) || !prompts.is_empty() {
            json!(messages::plain(
                prompts.iter().map(String::as_str),
                judged.messages()
            ))
        } else {
            json!(judged.messages())
        };
        Ok(vec![("messages", list)])
    }

    async fn pass_request(
        &self,
        prompt: &str,
        messages: Arc<Vec<Message>>,
    ) -> Result<PendingRequest, Unfolded> {
        let pending = |run| PendingRequest::new(run, Purpose::Turn, prompt.into(), messages);
        let judged = pass(&self.handlers, pending).await?;
        // Were the patch left out, the host would offer the tools that it was to take away.
        if judged.allowed.is_some() || judged.model.is_some() {
            return Err(Unfolded::Refused(Refused::Blocked {
                hook: "hook model_request".into(),
                reason: "an extension cannot patch a request's tools or model".to_owned(),
            }));
        }
        Ok(judged)
    }

    /// The block's handlers, whose filters match `tool` by these names too.
    fn handlers_knowing(&self, tool: &Name, mut aliases: Vec<Name>) -> Standalone {
        aliases.retain(|alias| self.tools.find(alias).is_none());
        let aliases = ToolAliases::from_iter([(tool.clone(), aliases)]);
        self.handlers.with_tool_aliases(aliases)
    }

    /// A host calls a served tool `<extension>.<tool>`, and the block's filters `<tool>`.
    fn local_name(&self, tool: &str) -> Name {
        let bare = tool
            .strip_prefix(&self.name)
            .and_then(|rest| rest.strip_prefix('.'));
        bare.filter(|bare| self.tools.find(bare).is_some())
            .unwrap_or(tool)
            .into()
    }
}

async fn pass<S: Pending + Stored>(
    handlers: &Standalone,
    make: impl FnOnce(RunInfo) -> S,
) -> Result<S, Unfolded> {
    let (judged, suppressed) = handlers.fold(make).await;
    log_all(suppressed);
    judged.map_err(Unfolded::Refused)
}

fn read<T: DeserializeOwned>(input: &Object) -> Result<T, Unfolded> {
    T::deserialize(input).map_err(Unfolded::BadInput)
}
