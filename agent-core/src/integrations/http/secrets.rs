//! Keeps keys out of a server's or a command's words (P11). They echo a key whole, escaped, masked
//! or by its last characters.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::unescaped::Unescaped;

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

    /// Values that name a team or a beta feature are not hidden, or their words would go missing
    /// from every error.
    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        if suggests_credential(name) || value.starts_with("Bearer ") || looks_random(value) {
            self.add(value);
        }
        if let Some(encoded) = value.strip_prefix("Basic ")
            && let Ok(pair) = STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('='))
            && let Some((user, password)) = String::from_utf8_lossy(&pair).split_once(':')
        {
            self.add_login(user, password);
        }
    }

    fn add_login(&mut self, user: &str, password: &str) {
        self.add(user);
        self.add(password);
        self.add(&STANDARD_NO_PAD.encode(format!("{user}:{password}")));
    }

    pub(crate) fn add_from_url(&mut self, url: &Url) {
        for part in url.path().split('/').filter(|part| looks_generated(part)) {
            self.add(part);
        }

        if !url.username().is_empty() || url.password().is_some() {
            self.add_login(
                &decoded(url.username()),
                &decoded(url.password().unwrap_or_default()),
            );
        }
        for pair in url.query().unwrap_or_default().split('&') {
            // A query may be a token and nothing else.
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            if name != "api-version" {
                self.add(&decoded(value));
                self.add(&decoded(&value.replace('+', " ")));
            }
        }
    }

    /// A webhook's path is its password. Its short, ordinary words are hidden only as part of it.
    #[cfg(feature = "hook-file")]
    pub(crate) fn add_webhook(&mut self, url: &Url) {
        self.add_from_url(url);
        self.add_whole(url.path().trim_end_matches('/'));
        for part in url.path().split('/') {
            let is_word = part.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            if part.len() >= TELLING || (part.len() >= 4 && !is_word) {
                self.add(part);
            }
        }
    }

    /// The credentials that a child process inherits, as far as their names tell.
    #[cfg(feature = "hook-file")]
    pub(crate) fn add_environment(&mut self) {
        for (name, value) in std::env::vars_os() {
            let (name, value) = (
                name.to_string_lossy().to_uppercase(),
                value.to_string_lossy(),
            );
            let endings = ["APIKEY", "TOKEN", "SECRET", "PASSWORD"];
            let is_setting = value.len() < 4 || ["true", "false"].contains(&&*value.to_lowercase());
            if name.ends_with("_API_KEY") {
                self.add(&value);
            } else if (endings.iter().any(|end| name.ends_with(end)) && !is_setting)
                || (name.ends_with("_KEY") && is_unlike_a_word(&value))
            {
                self.add_whole(value.trim());
            } else if name.ends_with("_BASE_URL")
                && let Ok(url) = Url::parse(value.trim())
            {
                self.add_from_url(&url);
            }
        }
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
                scrubbed.push_str("[redacted]");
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

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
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

pub(crate) fn suggests_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let signs = ["auth", "key", "token", "secret", "cookie", "pass", "sig"];
    signs.iter().any(|sign| name.contains(sign))
}

fn alphanumeric_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
}

fn looks_random(text: &str) -> bool {
    alphanumeric_runs(text).any(|run| run.len() >= TELLING && run.contains(char::is_numeric))
}

#[cfg(feature = "hook-file")]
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
