//! A TOML syntax error that shows its line and marks the character, without giving a secret away.

use super::table::Mistake;
use super::trigger::plain;
use crate::integrations::secrets::{looks_generated, suggests_credential};

/// How many characters are shown on each side of the mark.
const SHOWN: usize = 60;
/// The keys whose values are never secret, as `plain` spells them.
const HARMLESS_KEYS: [&str; 16] = [
    "hooksversion",
    "hooks",
    "event",
    "stage",
    "toolname",
    "action",
    "type",
    "timeoutms",
    "retryms",
    "groupms",
    "maxconcurrent",
    "maxqueued",
    "envremove",
    "method",
    "format",
    "severity",
];

pub(super) fn mistake(text: &str, error: &toml::de::Error) -> Mistake {
    let at = error.span().map_or(0, |span| span.start);
    // An error at the very end belongs to the last line that has anything on it.
    let at = at.min(text.trim_end_matches('\n').len());
    let start = text
        .get(..at)
        .and_then(|before| before.rfind('\n'))
        .map_or(0, |end| end + 1);
    let line = text[start..].split('\n').next().unwrap_or_default();
    let is_in_string = ["\"\"\"", "'''"]
        .iter()
        .any(|quotes| text[..start].matches(quotes).count() % 2 == 1);
    let characters = scan(line, is_in_string);

    let stray = characters
        .iter()
        .position(|c| c.is_syntax && !is_plain(c.value));
    let column = stray.unwrap_or_else(|| {
        line.char_indices()
            .take_while(|(place, _)| start + place < at)
            .count()
    });
    let cause = match characters.get(column) {
        Some(c) if stray.is_some() || !is_plain(c.value) && is_unseen(c.value) => describe(c.value),
        _ => error.message().to_owned(),
    };
    let first = column.saturating_sub(SHOWN);
    let shown: String = masked(&characters)
        .into_iter()
        .skip(first)
        .take(2 * SHOWN)
        .collect();
    let indent = " ".repeat(column - first);
    Mistake {
        at,
        message: format!("this is not valid TOML: {cause}\n    {shown}\n    {indent}^"),
    }
}

struct Character {
    value: char,
    /// It is in no string or comment.
    is_syntax: bool,
}

/// A line that begins in a string of several lines counts as text to its end.
fn scan(line: &str, is_in_string: bool) -> Vec<Character> {
    let (mut closer, mut is_escaped) = (is_in_string.then_some('\n'), false);
    let mut characters = Vec::new();
    for value in line.chars() {
        characters.push(Character {
            value,
            is_syntax: closer.is_none(),
        });
        closer = match (closer, value) {
            (None, '"' | '\'') => Some(value),
            (None, '#') => Some('\n'),
            (Some(quote), _) if quote == value && !is_escaped => None,
            _ => closer,
        };
        is_escaped = !is_escaped && value == '\\' && closer == Some('"');
    }
    characters
}

fn is_plain(c: char) -> bool {
    c.is_ascii_graphic() || c == ' ' || c == '\t'
}

fn is_unseen(c: char) -> bool {
    let unseen = [
        '\u{200b}'..='\u{200f}',
        '\u{202a}'..='\u{202e}',
        '\u{2060}'..='\u{2069}',
    ];
    c.is_whitespace()
        || c.is_control()
        || matches!(c, '\u{ad}' | '\u{feff}')
        || unseen.iter().any(|range| range.contains(&c))
}

fn describe(c: char) -> String {
    let (name, advice) = match c {
        '\u{a0}' | '\u{202f}' => ("a no-break space", "type an ordinary space"),
        '“' | '”' | '„' | '‘' | '’' | '«' | '»' => {
            ("a curly quote", "type a straight one, \"")
        }
        '\r' => (
            "a lone carriage return",
            "save the file with LF or CRLF line ends",
        ),
        _ if c.is_whitespace() => ("an unusual space", "type an ordinary space"),
        _ if is_unseen(c) => ("an invisible character", "delete it"),
        _ => (
            "a character outside ASCII",
            "retype it, or put it in quotes",
        ),
    };
    format!("here is {name}, U+{:04X}; {advice}", u32::from(c))
}

/// The line, with stars for the letters and digits of each value that may be a secret.
fn masked(line: &[Character]) -> Vec<char> {
    let mut shown = Vec::new();
    let mut is_secret = false;
    for part in line.split_inclusive(|c| c.is_syntax && matches!(c.value, ',' | '{')) {
        let text: String = part.iter().map(|c| c.value).collect();
        let key_length = key_length(part);
        let key: String = part[..key_length]
            .iter()
            .map(|c| c.value)
            .filter(char::is_ascii_alphanumeric)
            .collect();
        let mut secret_from = key_length;
        is_secret = match &*plain(&key) {
            _ if !part[0].is_syntax => true,
            // A list or a value goes on.
            "" if !shown.is_empty() => is_secret || may_hold_secret(&text),
            "" => may_hold_secret(&text),
            "command" => {
                if !may_hold_secret(&text) {
                    secret_from = end_of_next_word(part, key_length);
                }
                true
            }
            key => !HARMLESS_KEYS.contains(&key) || may_hold_secret(&text),
        };
        for (place, c) in part.iter().enumerate() {
            shown.push(match c.value {
                '\t' => ' ',
                c if c != ' ' && is_unseen(c) => '␣',
                c if is_secret && place >= secret_from && c.is_alphanumeric() => '*',
                c => c,
            });
        }
    }
    shown
}

/// The length of the first word, if it is a key.
fn key_length(part: &[Character]) -> usize {
    let is_in_key = |c: &&Character| c.value.is_ascii_alphanumeric() || "_-.".contains(c.value);
    let indent = part.iter().take_while(|c| is_unseen(c.value)).count();
    let end = indent + part[indent..].iter().take_while(is_in_key).count();
    let word: String = part[..end].iter().map(|c| c.value).collect();
    let mut after = part[end..]
        .iter()
        .map(|c| c.value)
        .filter(|c| !is_unseen(*c));
    match (after.next(), after.next()) {
        _ if looks_generated(&word) => 0,
        (Some('=' | '"' | '\''), _) | (Some(':'), Some('"' | '\'')) => end,
        _ => 0,
    }
}

/// A command's first word names a program, and any other may be a password.
fn end_of_next_word(part: &[Character], from: usize) -> usize {
    let before = part[from..]
        .iter()
        .take_while(|c| !c.value.is_alphanumeric())
        .count();
    let word = part[from + before..]
        .iter()
        .take_while(|c| !" =".contains(c.value));
    from + before + word.count()
}

fn may_hold_secret(text: &str) -> bool {
    text.contains("://") || suggests_credential(text) || looks_generated(text)
}
