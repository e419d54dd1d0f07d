//! Text that is cheap to clone, and how to show it safely.

use std::borrow::{Borrow, Cow};
use std::fmt::{self, Write};
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// A name or an id in an event. It is cheap to clone, and derefs to `str`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name(SmolStr);

impl Name {
    pub(crate) const fn fixed(text: &'static str) -> Self {
        Self(SmolStr::new_static(text))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Name {
    fn from(text: &String) -> Self {
        Self(text.into())
    }
}

impl From<Cow<'_, str>> for Name {
    fn from(text: Cow<'_, str>) -> Self {
        Self(text.into())
    }
}

impl From<&Name> for Name {
    fn from(text: &Name) -> Self {
        text.clone()
    }
}

impl PartialEq<str> for Name {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_str().fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_str().fmt(f)
    }
}

/// How much of a model's, tool's or server's words an error message quotes.
const QUOTED_CHARS: usize = 600;

/// Foreign text made fit for one line of a log or terminal: cut short, with control characters
/// spelt out.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for c in shortened(text.trim(), QUOTED_CHARS).chars() {
        match c {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => line.push(' '),
            c if c.is_control()
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                let _ = write!(line, "{}", c.escape_unicode());
            }
            c => line.push(c),
        }
    }
    line
}

/// The message without its numbers and ids, which differ between the errors of one storm. A status code
/// and the name of a tool stay, since either may be all that tells two causes apart.
#[cfg(any(feature = "durable", feature = "hook-file"))]
pub(crate) fn wording_of(message: &str) -> String {
    const BEFORE_A_NAME: [&str; 8] = [
        "http", "status", "code", "returned", "answered", "tool", "skill", "hook",
    ];
    // Some scripts have no spaces, so a word of theirs is never dropped for a digit inside it.
    let words = message.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    let (mut kept, mut is_name) = (Vec::new(), false);
    for word in words.filter(|word| !word.is_empty()) {
        match word.contains(|c: char| c.is_ascii_digit()) && !is_name {
            false => kept.push(word.to_owned()),
            true if word.is_ascii() => {}
            true => kept.push(word.replace(|c: char| c.is_ascii(), "")),
        }
        is_name = BEFORE_A_NAME.contains(&&*word.to_ascii_lowercase());
    }
    kept.join(" ")
}

/// At most `chars` characters, and then a mark if there were more.
pub(crate) fn shortened(text: &str, chars: usize) -> String {
    text.char_indices()
        .nth(chars)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// `a`, `b`, `c`
pub(crate) fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names
        .into_iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
