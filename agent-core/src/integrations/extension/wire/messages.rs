//! The list of the `context` hook, in either shape.
//!
//! Ours has whole messages and no system prompt. The reference host's has the prompt, and only a
//! role and a text for each message, so calls and ids have to be put back.

use std::collections::HashMap;

use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::media::Sent;
use crate::vocabulary::message::media_in;
use crate::{AssistantMessage, Content, Media, Message, Name, ToolCall, ToolResult};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Own,
    Reference,
}

#[derive(Serialize)]
pub(crate) struct PlainEntry<'a> {
    role: &'static str,
    content: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    media: &'a [Media],
}

/// The reference host's shape.
pub(crate) fn plain<'a>(
    prompts: impl IntoIterator<Item = &'a str>,
    messages: &'a [Message],
) -> Vec<PlainEntry<'a>> {
    let mut entries = Vec::new();
    for content in prompts.into_iter().filter(|prompt| !prompt.is_empty()) {
        let (role, media) = ("system", &[]);
        entries.push(PlainEntry {
            role,
            content,
            media,
        });
    }
    for message in messages {
        let role = match message {
            Message::User(_) => "user",
            Message::Assistant(_) => "assistant",
            Message::Tool(_) => "tool",
        };
        let (content, media) = (message.content().text(), message.content().media());
        entries.push(PlainEntry {
            role,
            content,
            media,
        });
    }
    entries
}

/// A list as it was read.
#[derive(Deserialize)]
#[serde(try_from = "Vec<Value>")]
pub(crate) struct List {
    /// The texts of the `system` entries.
    pub(crate) prompts: Vec<String>,
    /// `None` if the entries fit both.
    pub(crate) shape: Option<Shape>,
    parts: Vec<Part>,
}

enum Part {
    Whole(Message),
    /// A plain `assistant` entry, and the plain `tool` entries that follow it.
    Plain {
        said: Content,
        results: Vec<Content>,
    },
}

impl TryFrom<Vec<Value>> for List {
    type Error = serde_json::Error;

    fn try_from(entries: Vec<Value>) -> serde_json::Result<Self> {
        let mut list = Self {
            prompts: Vec::new(),
            shape: None,
            parts: Vec::new(),
        };
        for entry in &entries {
            if let Some(role) = entry["role"].as_str() {
                list.add(role, entry)?;
            }
        }
        if !entries.is_empty() && list.is_empty() {
            return Err(Error::custom("no entry of `messages` has a `role`"));
        }
        Ok(list)
    }
}

impl List {
    fn add(&mut self, role: &str, entry: &Value) -> serde_json::Result<()> {
        let own_keys = ["tool_calls", "call_id", "provider_data", "unfinished"];
        if role != "system" && own_keys.iter().any(|key| entry.get(key).is_some()) {
            self.shape.get_or_insert(Shape::Own);
            self.parts.push(Part::Whole(Message::deserialize(entry)?));
            return Ok(());
        }
        let Some(text) = entry["content"].as_str() else {
            return Err(Error::custom("the `content` of a message is not a string"));
        };
        if matches!(role, "system" | "tool") {
            self.shape.get_or_insert(Shape::Reference);
        }
        match (role, self.parts.last_mut()) {
            ("system", _) => self.prompts.push(text.to_owned()),
            ("tool", Some(Part::Plain { results, .. })) => results.push(text.into()),
            ("assistant", _) => self.parts.push(Part::Plain {
                said: text.into(),
                results: Vec::new(),
            }),
            _ => {
                let media = Option::<Vec<Media>>::deserialize(&entry["media"])?;
                let content = Content::from(text).with_all(media.unwrap_or_default());
                self.parts.push(Part::Whole(Message::user(content)));
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.prompts.is_empty() && self.parts.is_empty()
    }

    pub(crate) fn prompt(&self) -> String {
        self.prompts.join("\n\n")
    }

    /// The messages, with the calls and ids that they had in `sent`.
    ///
    /// Where it cannot be told which call a result is for, both go: the result becomes the user's
    /// text, as on the reference host. So no call is parted from its result, and no patch is lost.
    pub(crate) fn restore(self, sent: &[Message], sent_as: Shape) -> Vec<Message> {
        let mut originals = self.originals(sent, sent_as).into_iter();
        let mut sent_media = Sent(media_in(sent).collect());
        let mut messages = Vec::new();
        for part in self.parts {
            match (part, originals.next().flatten()) {
                (Part::Whole(mut message), _) => {
                    let kept = sent_media.take(message.content().media());
                    message.replace_content(message.content().clone().text_only().with_all(kept));
                    messages.push(message);
                }
                (Part::Plain { said, results }, Some(original)) => {
                    for (message, text) in original.iter().zip([said].into_iter().chain(results)) {
                        let mut message = message.clone();
                        message.set_content(text);
                        messages.push(message);
                    }
                }
                (Part::Plain { said, results }, None) => {
                    // It held only calls, and providers refuse an empty message.
                    if !said.text().is_empty() {
                        messages.push(Message::assistant(said));
                    }
                    messages.extend(results.into_iter().map(Message::user));
                }
            }
        }
        messages
    }

    /// For each part, the reply and results in `sent` that it stands for.
    fn originals<'a>(&self, sent: &'a [Message], sent_as: Shape) -> Vec<Option<&'a [Message]>> {
        // A reply with no calls has only its provider's data to get back. An extension that was
        // shown that data has removed it on purpose.
        let replies: Vec<&[Message]> = sent
            .chunk_by(|_, next| matches!(next, Message::Tool(_)))
            .filter(|reply| matches!(reply, [Message::Assistant(_), ..]))
            .filter(|reply| reply.len() > 1 || sent_as == Shape::Reference)
            .collect();
        let mut by_text: HashMap<Vec<&str>, Vec<&[Message]>> = HashMap::new();
        for reply in &replies {
            by_text.entry(texts(reply)).or_default().push(reply);
        }

        // If the calls are as many as before and none has moved, only texts were changed.
        let returned: Vec<Vec<&str>> = self.parts.iter().map(Part::texts).collect();
        let mut with_calls: Vec<_> = replies.iter().filter(|reply| reply.len() > 1).collect();
        let with_results: Vec<_> = returned.iter().filter(|new| new.len() > 1).collect();
        let in_place = with_calls.len() == with_results.len()
            && with_calls.iter().zip(with_results).all(|(old, new)| {
                old.len() == new.len() && (texts(old) == *new || !by_text.contains_key(new))
            });

        // From the end, since of replies that read alike a trimmed list has kept the last.
        let mut originals = Vec::new();
        for new in returned.iter().rev() {
            originals.push(if in_place && new.len() > 1 {
                with_calls.pop().copied()
            } else {
                by_text.get_mut(new).and_then(Vec::pop)
            });
        }
        originals.reverse();
        originals
    }

    /// The messages, with a nameless call for each plain result, so that the history is valid.
    pub(crate) fn with_placeholder_calls(self) -> Vec<Message> {
        let mut messages = Vec::new();
        for part in self.parts {
            let (content, results) = match part {
                Part::Plain { said, results } => (said, results),
                Part::Whole(message) => {
                    messages.push(message);
                    continue;
                }
            };
            let place = messages.len();
            let id = |number| Name::from(format!("call-{place}-{number}"));
            let call = |number| ToolCall::new("", "").with_id(id(number));
            messages.push(Message::Assistant(AssistantMessage {
                content,
                calls: (0..results.len()).map(call).collect(),
                ..AssistantMessage::default()
            }));
            for (number, content) in results.into_iter().enumerate() {
                messages.push(Message::Tool(ToolResult {
                    call_id: id(number),
                    tool: Name::default(),
                    content,
                    is_error: false,
                }));
            }
        }
        messages
    }
}

impl Part {
    /// None for a whole message, which needs no original.
    fn texts(&self) -> Vec<&str> {
        match self {
            Self::Whole(_) => Vec::new(),
            Self::Plain { said, results } => [said]
                .into_iter()
                .chain(results)
                .map(Content::text)
                .collect(),
        }
    }
}

fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|one| one.content().text()).collect()
}
