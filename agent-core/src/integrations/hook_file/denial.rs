//! Finding a denial in what a gate printed, in the shapes of other agents' hook systems.

use serde::Deserialize;
use serde_json::Value;

use super::action::Message;
use super::rewrite;
use super::trigger::plain;
use crate::paging::{Answer, Tried};
use crate::vocabulary::text::shortened;

/// Past this much, counted from the first `{`, a gate's output is not read, and the gate is broken.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
pub(super) const REASON_CHARS: usize = 4096;

const DECISION_KEYS: [&str; 4] = ["permissiondecision", "permission", "decision", "behavior"];
/// Only a clear yes is one.
const DENYING_WORDS: [&str; 4] = ["deny", "block", "ask", "defer"];
/// Those that no person can overrule.
const FINAL_WORDS: [&str; 3] = ["deny", "block", "defer"];
const DENYING_FLAGS: [(&str, bool); 4] = [
    ("continue", false),
    ("shouldcontinue", false),
    ("cancel", true),
    ("block", true),
];
pub(super) const WRAPPER_KEYS: [&str; 2] = ["hookspecificoutput", "decision"];
/// Words for the model come before words for a person.
const REASON_KEYS: [&str; 8] = [
    "permissiondecisionreason",
    "agentmessage",
    "reason",
    "message",
    "errormessage",
    "stopreason",
    "usermessage",
    "systemmessage",
];

/// The part of a gate's output that may hold a denial.
#[derive(Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    pub(super) is_too_long: bool,
}

impl Output {
    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        if self.bytes.is_empty() {
            let start = bytes.iter().position(|byte| *byte == b'{');
            bytes = &bytes[start.unwrap_or(bytes.len())..];
        }
        self.is_too_long |= self.bytes.len() + bytes.len() > MAX_OUTPUT_BYTES;
        if !self.is_too_long {
            self.bytes.extend_from_slice(bytes);
        }
    }

    /// What a gate that reported success has decided about `asked`.
    pub(super) fn verdict(
        &self,
        who: &str,
        asked: &Message,
        scrub: impl Fn(&str) -> String,
    ) -> Tried {
        if self.is_too_long {
            return Tried::Failed(format!(
                "{who} said more than 32 MiB, in which a denial could hide"
            ));
        }
        let cleaned = |reason: String| shortened(&scrub(&reason), REASON_CHARS);
        if let Some(reason) = self.find(asked, &FINAL_WORDS) {
            return Tried::Answered(Answer::No {
                how: format!("{who} denied it"),
                reason: cleaned(reason),
            });
        }
        if let Some(key) = rewrite::key_in(&self.own_words(asked), &asked.body) {
            return Tried::Failed(format!(
                "{who} wants a change ({key:?}), which a hook file cannot apply; use an extension"
            ));
        }
        Tried::Answered(match self.denial(asked) {
            Some(reason) => Answer::Ask {
                how: format!("{who} wants a person asked"),
                reason: cleaned(reason),
            },
            None => Answer::Yes,
        })
    }

    /// The reason, which may be empty. Log lines may stand around the JSON.
    pub(super) fn denial(&self, asked: &Message) -> Option<String> {
        self.find(asked, &DENYING_WORDS)
    }

    /// A gate may log its input, in which the model's words must not pass for its own.
    fn own_words(&self, asked: &Message) -> String {
        String::from_utf8_lossy(&self.bytes).replace(&echoed(asked.body.trim_end()), "")
    }

    fn find(&self, asked: &Message, words: &[&str]) -> Option<String> {
        let text = self.own_words(asked);
        let (mut rest, mut unparsed) = (&*text, String::new());
        while let Some(start) = rest.find('{') {
            unparsed += &rest[..start];
            let mut objects =
                serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Fields>();
            let length = match objects.next() {
                Some(Ok(fields)) if fields.denies(words) => return Some(fields.reason()),
                Some(Ok(_)) => objects.byte_offset(),
                // Going on from the mistake keeps the time in proportion to the text.
                Some(Err(error)) => {
                    let length = offset_of(&error, &rest[start..]);
                    unparsed += &rest[start..start + length];
                    length
                }
                None => 1,
            };
            rest = &rest[start + length..];
        }
        has_broken_denial(&(unparsed + rest))
            .then(|| "the gate denied it, in JSON that is not valid".to_owned())
    }
}

/// An object's fields that matter here. The others may be large, and are not kept.
struct Fields(Vec<(String, Value)>);

/// Not a `Value`, in which a key that the model slips into a reason would replace the gate's own.
#[derive(Deserialize)]
#[serde(untagged)]
enum Field {
    Object(Fields),
    Other(Value),
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> serde::de::Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let flags = DENYING_FLAGS.map(|(flag, _)| flag);
            let known = [&DECISION_KEYS[..], &WRAPPER_KEYS, &REASON_KEYS, &flags];
            if known.iter().any(|keys| keys.contains(&&*plain(&key))) {
                self.add(&key, map.next_value()?);
            } else {
                map.next_value::<serde::de::IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl Fields {
    /// A wrapper's fields count as the object's own.
    fn add(&mut self, key: &str, field: Field) {
        match field {
            Field::Object(inner) if WRAPPER_KEYS.contains(&&*plain(key)) => self.0.extend(inner.0),
            Field::Object(_) => {}
            Field::Other(value) => self.0.push((plain(key), value)),
        }
    }

    fn denies(&self, words: &[&str]) -> bool {
        self.0.iter().any(|(key, value)| match value {
            Value::String(word) => {
                DECISION_KEYS.contains(&&**key) && words.contains(&&*plain(word))
            }
            Value::Bool(flag) => DENYING_FLAGS.contains(&(key, *flag)),
            _ => false,
        })
    }

    fn reason(&self) -> String {
        let given = |wanted: &&str| {
            let (_, reason) = self.0.iter().find(|(key, _)| key == wanted)?;
            reason
                .as_str()
                .map(str::trim)
                .filter(|reason| !reason.is_empty())
        };
        REASON_KEYS
            .iter()
            .find_map(given)
            .unwrap_or_default()
            .to_owned()
    }
}

/// A script that gets its quotes wrong, or prints an object as Python or Node does, still means to
/// deny.
fn has_broken_denial(text: &str) -> bool {
    let text = plain(text).replace(|c: char| c.is_whitespace() || "\"'".contains(c), "");
    let denies = |field: &str| {
        let Some((key, value)) = field.split_once(':') else {
            return false;
        };
        let word = value
            .split(|c: char| !c.is_alphabetic())
            .next()
            .unwrap_or_default();
        (DECISION_KEYS.contains(&key) && DENYING_WORDS.contains(&word))
            || word
                .parse()
                .is_ok_and(|flag| DENYING_FLAGS.contains(&(key, flag)))
    };
    text.split(['{', ',']).any(denies)
}

/// As `echo` prints it in `sh`, which undoes some of JSON's escapes.
fn echoed(json: &str) -> String {
    let escapes = [
        (r"\n", "\n"),
        (r"\r", "\r"),
        (r"\t", "\t"),
        (r"\b", "\u{8}"),
        (r"\f", "\u{c}"),
    ];
    let unescaped = |part: &str| {
        escapes
            .iter()
            .fold(part.to_owned(), |part, (escape, character)| {
                part.replace(escape, character)
            })
    };
    json.split(r"\\")
        .map(unescaped)
        .collect::<Vec<_>>()
        .join("\\")
}

/// Where in `text` the parser gave up. It is after the `{`, and never within a character.
pub(super) fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    (offset.max(1)..text.len())
        .find(|offset| text.is_char_boundary(*offset))
        .unwrap_or(text.len())
}
