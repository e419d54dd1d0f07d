//! Values as text, and that text made safe to show.

use agent_core::visible;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

const EXCERPT_CHARS: usize = 160;

/// A string as it is, and anything else as JSON whose keys are in order.
pub(crate) fn text_of(value: &impl Serialize) -> Result<String, serde_json::Error> {
    Ok(match serde_json::to_value(value)? {
        Value::String(text) => text,
        mut other => {
            other.sort_all_objects();
            other.to_string()
        }
    })
}

/// 32 hex digits of the SHA-256 of the parts, each after its length.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    String::from_iter(hash[..16].iter().map(|byte| format!("{byte:02x}")))
}

/// The text on one line, so that it can neither drive a terminal nor pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// The start of the text, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    excerpt_from(text, 0)
}

/// Excerpts of two texts that both include the place where they first differ.
pub(crate) fn contrast(one: &str, other: &str) -> (String, String) {
    let pairs = one.chars().zip(other.chars());
    let shared = pairs.take_while(|(one, other)| one == other).count();
    let start = match shared + EXCERPT_CHARS / 4 > EXCERPT_CHARS && one != other {
        true => shared - EXCERPT_CHARS / 4,
        false => 0,
    };
    (excerpt_from(one, start), excerpt_from(other, start))
}

fn excerpt_from(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown = one_line(&String::from_iter(rest.by_ref().take(EXCERPT_CHARS)));
    let before = if start > 0 { "…" } else { "" };
    let after = if rest.next().is_some() { "…" } else { "" };
    format!("{before}{shown}{after}")
}

/// As in "1 case" and "2 cases".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A share that is neither none nor all is never rounded to either.
pub(crate) fn percent(share: f64) -> String {
    let is_between = share > 0.0 && share < 1.0;
    let shown = if is_between {
        share.clamp(0.001, 0.999)
    } else {
        share
    };
    format!("{:.1}%", shown * 100.0)
}
