//! Estimates of what a model will count, for when no provider has counted it.

use super::Request;
use crate::vocabulary::media::Media;
use crate::vocabulary::message::{Message, media_in};
use crate::vocabulary::tool::ToolSpec;

/// Roughly what the messages cost a model, in bytes.
pub(crate) fn size(messages: &[Message]) -> usize {
    let calls = |message: &Message| -> usize {
        message
            .tool_calls()
            .iter()
            .map(|call| call.tool().len() + call.arguments().len())
            .sum()
    };
    messages
        .iter()
        .map(|message| 1 + message.content().text().len() + calls(message))
        .chain(media_in(messages).map(media_size))
        .sum()
}

/// Providers scale an image to about 1,600 tokens. A PDF's pages are not counted, so its bytes must
/// do.
fn media_size(media: &Media) -> usize {
    const IMAGE: usize = 6_400;
    match media.size() {
        Some(bytes) if !media.is_image() => IMAGE.max(bytes / 16),
        _ => IMAGE,
    }
}

/// A rough count, for text that no provider has counted yet.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

/// Roughly what the declarations of these tools cost a model, in bytes.
pub(crate) fn size_of_tools(tools: &[ToolSpec]) -> usize {
    let declaration = |spec: &ToolSpec| {
        spec.name().len() + spec.description().len() + spec.parameters().to_string().len()
    };
    tools.iter().map(declaration).sum()
}

impl Request<'_> {
    /// A rough count of the input: the prompt, the tools and the history.
    pub(crate) fn estimated_tokens(&self) -> u64 {
        tokens_in(self.system().len() + size_of_tools(self.tools()) + size(self.messages))
    }
}
