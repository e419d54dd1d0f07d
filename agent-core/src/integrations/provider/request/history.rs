//! A history as servers take it.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::Outgoing;
use super::call_ids::{CallIds, IdRule};
use crate::vocabulary::json;
use crate::{Media, Message};

pub(crate) enum Entry<'a> {
    /// The text is never blank.
    User(Cow<'a, str>, Vec<&'a Media>),
    Assistant(Said<'a>),
    /// Those of one reply's calls.
    Results(Vec<CallResult<'a>>),
}

#[derive(Default)]
pub(crate) struct Said<'a> {
    /// Its place among the request's messages.
    pub(crate) place: usize,
    pub(crate) text: &'a str,
    pub(crate) calls: Vec<Call<'a>>,
    pub(crate) is_unfinished: bool,
    /// What was kept for this server and model.
    provider_data: Option<&'a Value>,
}

pub(crate) struct Call<'a> {
    pub(crate) id: String,
    pub(crate) name: String,
    /// A JSON object: servers refuse a history that holds anything else.
    pub(crate) arguments: &'a str,
}

pub(crate) struct CallResult<'a> {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) text: &'a str,
    pub(crate) media: Vec<&'a Media>,
    pub(crate) is_error: bool,
}

impl<'a> Said<'a> {
    /// One field of the provider's data. Each wire has fields of its own.
    pub(crate) fn kept(&self, field: &str) -> Option<&'a Value> {
        self.provider_data?.get(field)
    }

    /// Servers refuse a message that says nothing.
    pub(crate) fn words(&self) -> Option<&'a str> {
        Some(self.text).filter(|text| !text.trim().is_empty())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.words().is_none() && self.calls.is_empty() && !self.is_unfinished
    }
}

impl Call<'_> {
    pub(crate) fn parsed_arguments(&self) -> Value {
        json::parse(self.arguments).unwrap_or_else(|_| Map::new().into())
    }
}

pub(super) fn entries<'a>(outgoing: &Outgoing<'a>, ids: IdRule) -> Vec<Entry<'a>> {
    let messages = outgoing.request.messages();
    let (mut entries, mut ids) = (Vec::new(), CallIds::new(ids));
    for (place, message) in messages.iter().enumerate() {
        let text = message.content().text();
        let media: Vec<&Media> = message.content().media().iter().collect();
        match message {
            Message::User(_) => {
                let text = match (text.trim(), &*media) {
                    ("", []) => "(empty)",
                    ("", _) => "(attached)",
                    _ => text,
                };
                entries.push(Entry::User(text.into(), media));
            }
            Message::Assistant(reply) => {
                let provider_data = reply.provider_data(outgoing.origin);
                // Only the model that paused can go on, and only until the user speaks again.
                let mut later = messages[place + 1..]
                    .iter()
                    .filter(|later| !is_unfinished(later));
                if reply.unfinished
                    && (provider_data.is_none() || matches!(later.next(), Some(Message::User(_))))
                {
                    continue;
                }
                let calls = reply.tool_calls().iter().map(|call| Call {
                    id: ids.for_call(call.id()),
                    name: outgoing.names.sent(call.tool()),
                    arguments: object_or_empty(call.arguments()),
                });
                entries.push(Entry::Assistant(Said {
                    place,
                    text,
                    calls: calls.collect(),
                    is_unfinished: reply.unfinished,
                    provider_data,
                }));
            }
            Message::Tool(result) => {
                let result = CallResult {
                    id: ids.for_result(result.call_id()),
                    name: outgoing.names.sent(result.tool()),
                    text,
                    media,
                    is_error: result.is_error(),
                };
                match entries.last_mut() {
                    Some(Entry::Results(results)) => results.push(result),
                    _ => entries.push(Entry::Results(vec![result])),
                }
            }
        }
    }
    entries
}

pub(super) fn move_media(
    entries: Vec<Entry<'_>>,
    fits_result: impl Fn(&Media) -> bool,
) -> Vec<Entry<'_>> {
    let mut moved = Vec::with_capacity(entries.len());
    for mut entry in entries {
        let (mut lines, mut media) = (Vec::new(), Vec::new());
        if let Entry::Results(results) = &mut entry {
            for result in results
                .iter_mut()
                .filter(|result| !result.media.iter().all(|media| fits_result(media)))
            {
                let (count, name, id) = (result.media.len(), &result.name, &result.id);
                lines.push(format!(
                    "(Attached in order: {count} from the result of `{name}`, call {id}.)"
                ));
                media.append(&mut result.media);
            }
        }
        moved.push(entry);
        if !media.is_empty() {
            moved.push(Entry::User(lines.join("\n").into(), media));
        }
    }
    moved
}

/// Makes the user and the model take turns, the user first, as Mistral, Bedrock and many chat
/// templates demand. A missing turn gets a few words, since servers refuse an empty one too.
pub(crate) fn alternating(entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    let mut turns = Vec::with_capacity(entries.len());
    for mut entry in entries {
        if matches!(&entry, Entry::Assistant(said) if said.is_empty()) {
            entry = assistant("(no answer)");
        }
        match (turns.last_mut(), &entry) {
            (Some(Entry::User(earlier, all)), Entry::User(text, media)) => {
                earlier.to_mut().extend(["\n\n", text]);
                all.extend(media);
                continue;
            }
            (Some(Entry::Results(_)), Entry::User(..)) => turns.push(assistant("(no answer yet)")),
            (None, Entry::Assistant(_)) => turns.push(user("(the conversation begins)")),
            (Some(Entry::Assistant(earlier)), Entry::Assistant(_)) if !earlier.is_unfinished => {
                turns.push(user("(go on)"));
            }
            _ => {}
        }
        turns.push(entry);
    }
    turns
}

fn user(text: &str) -> Entry<'_> {
    Entry::User(text.into(), Vec::new())
}

fn assistant(text: &str) -> Entry<'_> {
    Entry::Assistant(Said {
        text,
        ..Said::default()
    })
}

fn is_unfinished(message: &Message) -> bool {
    matches!(message, Message::Assistant(reply) if reply.unfinished)
}

fn object_or_empty(text: &str) -> &str {
    let is_object =
        text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_object { text } else { "{}" }
}
