//! Keeps keys out of a server's or a command's words (P11). They echo a key whole, escaped, masked
//! or by its last characters.

#[cfg(any(feature = "mcp", feature = "extensions"))]
mod data;
#[cfg(feature = "__child")]
mod environment;
mod unescaped;
#[cfg(feature = "__http")]
mod web;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use unescaped::Unescaped;
#[cfg(feature = "hook-file")]
pub(crate) use web::suggests_credential;

const REDACTED: &str = "[redacted]";
/// A run of this many of a secret's characters gives it away.
const TELLING: usize = 8;
const MASKS: [char; 3] = ['*', '.', '…'];

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// Each is hidden wherever it stands whole.
    whole: BTreeSet<String>,
    /// Those of them whose start or end is hidden too.
    keys: BTreeSet<String>,
    /// Every telling run of the keys.
    runs: HashSet<Vec<u8>>,
    /// Those that cannot be taken for ordinary data, and so are hidden in a tool's result too.
    credentials: BTreeSet<String>,
}

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        // The scheme of an `Authorization` header is no secret.
        let is_scheme = |part: &str| ["Bearer", "Basic", "Token"].contains(&part);
        for part in secret.split_whitespace().filter(|part| !is_scheme(part)) {
            self.add_whole(part);
            if part.len() >= TELLING {
                self.keys.insert(part.to_owned());
                self.runs
                    .extend(part.as_bytes().windows(TELLING).map(Vec::from));
            }
        }
    }

    fn add_whole(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.whole
                .extend([secret.to_owned(), Unescaped::of(secret).text]);
        }
    }

    /// For a value whose name says that it is a credential.
    fn add_credential(&mut self, value: &str) {
        let parts = value.split_whitespace();
        let unmistakable = parts.filter(|part| part.len() >= TELLING && is_unlike_a_word(part));
        self.credentials.extend(unmistakable.map(str::to_owned));
    }

    /// For the words of someone who was not sent `others`, and so has no reason to quote a part.
    #[cfg(feature = "hook-file")]
    pub(crate) fn add_unmistakable(&mut self, others: &Self) {
        self.whole.extend(
            others
                .whole
                .iter()
                .filter(|secret| is_unlike_a_word(secret))
                .cloned(),
        );
    }

    /// It takes time in proportion to the text.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let mut found = self.find_in(text);
        let unescaped = Unescaped::of(text);
        if unescaped.text.len() != text.len() {
            let escaped = self.find_in(&unescaped.text).into_iter();
            found.extend(escaped.map(|part| unescaped.original(part)));
        }
        let mut is_secret = vec![false; text.len()];
        for part in found {
            is_secret[part].fill(true);
        }

        let mut scrubbed = String::with_capacity(text.len());
        for (place, character) in text.char_indices() {
            if !is_secret[place] {
                scrubbed.push(character);
            } else if place == 0 || !is_secret[place - 1] {
                scrubbed.push_str(REDACTED);
            }
        }
        scrubbed
    }

    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in &self.whole {
            for (start, _) in text.match_indices(secret) {
                let part = start..start + secret.len();
                // A stand-in such as `x` or `none` must not eat into other words.
                if secret.len() >= TELLING || stands_alone(text, &part) {
                    found.push(part);
                }
            }
        }
        let mut start = 0;
        for piece in text.split_inclusive(is_gap) {
            let word = piece.trim_end_matches(is_gap).trim_end_matches('.');
            if self.is_revealed_by(word) {
                found.push(start..start + word.len());
            }
            start += piece.len();
        }
        found
    }

    fn is_revealed_by(&self, word: &str) -> bool {
        if word.len() < 2 * TELLING && word.chars().all(char::is_lowercase) {
            // A stand-in such as `sk-no-key-required` is made of ordinary words.
            return false;
        }
        let start = word.split(MASKS).next().unwrap_or("");
        let end = word.rsplit(MASKS).next().unwrap_or("");
        let shortest = if start == word { 4 } else { 2 };
        word.as_bytes()
            .windows(TELLING)
            .any(|run| self.runs.contains(run))
            || self.keys.iter().any(|key| {
                (start.len() >= shortest && key.starts_with(start))
                    || (end.len() >= shortest && key.ends_with(end))
            })
    }
}

fn is_gap(c: char) -> bool {
    !(c.is_alphanumeric() || MASKS.contains(&c) || "-_".contains(c))
}

fn stands_alone(text: &str, part: &Range<usize>) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let joins =
        |place: usize| text[..place].ends_with(is_in_word) && text[place..].starts_with(is_in_word);
    !joins(part.start) && !joins(part.end)
}

fn alphanumeric_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
}

fn is_unlike_a_word(text: &str) -> bool {
    text.len() >= 2 * TELLING || looks_generated(text)
}

/// `x7Kq2Zp` does, and `v1beta`, `Messages` and `gpt-6` do not.
pub(crate) fn looks_generated(text: &str) -> bool {
    let is_version = |run: &str| {
        run.len() <= TELLING && matches!(run.as_bytes(), [b'v', b'0'..=b'9', b'a' | b'b', ..])
    };
    alphanumeric_runs(text).any(|run| {
        run.len() >= 6 && !is_version(run) && run[1..].contains(|c: char| !c.is_lowercase())
    })
}
