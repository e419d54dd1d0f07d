//! Text and amounts.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;

use super::Html;
use crate::integrations::visible::{is_hidden, visible};

const LINE_CHARS: usize = 200;

/// How much of the room a piece takes that needs an element of its own. A browser is slow with many of them.
const ELEMENT_CHARS: usize = 30;

/// A name, a key or a message, inside a line of the page. It is cut after about 200 characters.
pub fn line(text: &str) -> Html {
    let (shown, is_whole) = start_of(text, LINE_CHARS);
    Html::new(
        html! { bdi dir="ltr" { (shown) @if !is_whole { "…" } } },
        is_whole,
    )
}

/// A block of text that keeps its lines and spaces. It is cut after about `room` characters.
pub fn text(text: &str, room: usize) -> Html {
    let (shown, is_whole) = start_of(text, room);
    let markup = html! {
        div.text { (shown) @if !is_whole { span.cut { "… cut here, of " (size(text.len())) } } }
    };
    Html::new(markup, is_whole)
}

/// A value as JSON that a person can read or edit. It is plain text, which a page must still escape.
pub fn json(value: &Value) -> String {
    visible(&format!("{value:#}"))
}

/// A length of time in its one largest unit, such as `40 ms`, `2.5 s` or `3 days`.
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7_200 => format!("{} min", seconds / 60),
        seconds @ 7_200..172_800 => format!("{} hours", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Gives as much of the text as the room allows, and whether that is all.
///
/// A mark tells a character that is spelled out from text that only looks like an escape. Words that run from
/// right to left are set apart, since one such letter would otherwise reverse the numbers after it.
fn start_of(text: &str, mut room: usize) -> (Markup, bool) {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next().filter(|_| room > 0) {
        let near = &rest[..rest
            .char_indices()
            .nth(room)
            .map_or(rest.len(), |(end, _)| end)];
        let until = |ends: fn(char) -> bool| near.split(ends).next().unwrap_or(near);
        let (piece, extra) = if is_hidden(first) {
            let piece = until(|c| !is_hidden(c));
            let piece = &piece[..piece
                .char_indices()
                .nth(ELEMENT_CHARS / 6)
                .map_or(piece.len(), |(end, _)| end)];
            pieces.push(html! { mark { (visible(piece)) } });
            (piece, ELEMENT_CHARS)
        } else if runs_leftward(first) {
            let words =
                until(|c| is_hidden(c) || c == '\n' || (c.is_alphanumeric() && !runs_leftward(c)));
            let piece = words.trim_end_matches(|c| !runs_leftward(c));
            pieces.push(html! { bdi { (piece) } });
            (piece, ELEMENT_CHARS)
        } else {
            let piece = until(|c| is_hidden(c) || runs_leftward(c));
            pieces.push(html! { (piece) });
            (piece, 0)
        };
        room = room.saturating_sub(piece.chars().count() + extra);
        rest = &rest[piece.len()..];
    }
    (html! { @for piece in pieces { (piece) } }, rest.is_empty())
}

/// These are the blocks that Unicode keeps for scripts that are written from right to left.
fn runs_leftward(c: char) -> bool {
    matches!(u32::from(c), 0x590..=0x8ff | 0xfb1d..=0xfdff | 0xfe70..=0xfefe | 0x10800..=0x10fff | 0x1e800..=0x1efff)
}

fn size(bytes: usize) -> String {
    match bytes {
        ..1_000 => format!("{bytes} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
