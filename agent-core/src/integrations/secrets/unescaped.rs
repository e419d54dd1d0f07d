//! A text with its escapes undone, so that a secret is found however a server quotes it.

use std::ops::Range;

const ENTITIES: [(&str, char); 6] = [
    ("&amp;", '&'),
    ("&lt;", '<'),
    ("&gt;", '>'),
    ("&quot;", '"'),
    ("&#39;", '\''),
    ("&#x27;", '\''),
];

/// The escapes are those of URLs, JSON and HTML.
pub(super) struct Unescaped {
    pub(super) text: String,
    /// For each escape, where it ends in `text` and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    pub(super) fn of(original: &str) -> Self {
        let (mut text, mut ends) = (String::with_capacity(original.len()), Vec::new());
        let mut rest = original;
        while let Some(first) = rest.chars().next() {
            match escape_at(rest) {
                Some((character, length)) => {
                    text.push(character);
                    rest = &rest[length..];
                    ends.push((text.len(), original.len() - rest.len()));
                }
                None => {
                    text.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        Self { text, ends }
    }

    /// Where a part of `text` stands in the original.
    pub(super) fn original(&self, part: Range<usize>) -> Range<usize> {
        let place = |offset: usize| {
            let earlier = &self.ends[..self.ends.partition_point(|(end, _)| *end <= offset)];
            earlier
                .last()
                .map_or(offset, |(end, original)| original + (offset - end))
        };
        place(part.start)..place(part.end)
    }
}

/// The character that `text` begins with an escape for, and the length of that escape.
fn escape_at(text: &str) -> Option<(char, usize)> {
    match text.as_bytes() {
        [b'%', ..] => percent_escape_at(text),
        [b'\\', b'u', ..] => Some((char::from_u32(hex(text.get(2..6)?)?)?, 6)),
        [b'\\', quoted @ (b'/' | b'"' | b'\\'), ..] => Some((char::from(*quoted), 2)),
        [b'\\', b'n' | b'r' | b't', ..] => Some((' ', 2)),
        [b'&', ..] => {
            let (entity, character) = ENTITIES.iter().find(|(name, _)| text.starts_with(name))?;
            Some((*character, entity.len()))
        }
        _ => None,
    }
}

/// A character takes up to four of them.
fn percent_escape_at(text: &str) -> Option<(char, usize)> {
    let mut bytes = [0; 4];
    for count in 1..=bytes.len() {
        let digits = text.get(3 * count - 3..3 * count)?.strip_prefix('%')?;
        bytes[count - 1] = u8::try_from(hex(digits)?).ok()?;
        if let Ok(character) = str::from_utf8(&bytes[..count]) {
            return Some((character.chars().next()?, 3 * count));
        }
    }
    None
}

fn hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}
