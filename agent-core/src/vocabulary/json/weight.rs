//! Parsing a model's JSON within a bound on memory. Eight bytes of `{"a":1},` take 700 in a
//! `Value`.

use serde::de::Error;
use serde_json::Value;

/// More than a model can write in one reply.
pub(crate) const MAX_WEIGHT: usize = 16 << 20;
/// No byte of JSON weighs more than this.
const MAX_BYTE_WEIGHT: usize = 700;

/// The bytes of `text` that are neither white space nor inside a string.
fn structure(text: &str) -> impl Iterator<Item = u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    text.bytes().filter(move |&byte| {
        if in_string {
            in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            return false;
        }
        in_string = byte == b'"';
        !byte.is_ascii_whitespace()
    })
}

/// About the bytes that `text` takes as a `Value`, beside those of its strings.
pub(crate) fn weight(text: &str) -> usize {
    let (mut weight, mut previous) = (0_usize, b' ');
    for byte in structure(text) {
        weight = weight.saturating_add(match (previous, byte) {
            (b'{', b'}') | (b'[', b']') => 0,
            (b'{', _) => MAX_BYTE_WEIGHT,
            (b'[', _) => 300,
            (b',', _) => 100,
            _ => 0,
        });
        previous = byte;
    }
    weight
}

/// How deeply the lists and objects of `text` are nested.
pub(crate) fn depth(text: &str) -> usize {
    let (mut open, mut deepest) = (0_usize, 0);
    for byte in structure(text) {
        match byte {
            b'{' | b'[' => open += 1,
            b'}' | b']' => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

pub(crate) fn is_too_heavy(text: &str) -> bool {
    text.len() > MAX_WEIGHT / MAX_BYTE_WEIGHT
        && weight(text) > MAX_WEIGHT.max(text.len().saturating_mul(4))
}

/// Text that is too heavy gives an error that `is_data`, which no other text does.
pub(crate) fn parse(text: &str) -> Result<Value, serde_json::Error> {
    if is_too_heavy(text) {
        return Err(Error::custom("too many values"));
    }
    serde_json::from_str(text)
}
