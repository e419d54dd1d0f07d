//! What Claude signs a thinking block over: the system prompt, the tools and the earlier messages.

use super::Tool;
use crate::Message;

/// A digest of all that a model has been shown so far.
///
/// A reply's blocks are kept with this digest and sent back only while it still matches, so that
/// compaction, a hook's patch or another skill drops just the blocks that it invalidates. It is
/// stored in saved sessions, so it is FNV-1a and must never change.
#[derive(Clone, Copy)]
pub(crate) struct Context(u64);

impl Context {
    pub(crate) fn new(system: &str, tools: &[Tool<'_>]) -> Self {
        let mut context = Self(0xcbf2_9ce4_8422_2325);
        context.add(system);
        for tool in tools {
            context.add(&tool.name);
            context.add(tool.description);
            // Any crate in the program can turn on serde_json's `preserve_order`.
            let mut schema = tool.parameters.schema.clone();
            schema.sort_all_objects();
            context.add(&schema.to_string());
        }
        context
    }

    /// The context of each message, and then that of the reply to come.
    pub(crate) fn through(mut self, messages: &[Message]) -> (Vec<Self>, Self) {
        let mut before = Vec::with_capacity(messages.len());
        for message in messages {
            before.push(self);
            self.add(message.content().text());
            for media in message.content().media() {
                self.add(&format!(
                    "{} {}",
                    media.media_type(),
                    media.size().unwrap_or(0)
                ));
            }
            for call in message.tool_calls() {
                self.add(call.arguments());
            }
        }
        (before, self)
    }

    fn add(&mut self, text: &str) {
        self.0 = text.bytes().chain([0xff]).fold(self.0, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    }

    pub(crate) fn digest(self) -> String {
        format!("{:016x}", self.0)
    }
}
