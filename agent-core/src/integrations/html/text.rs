//! Text and amounts.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;

use super::Html;
use crate::integrations::visible::{is_hidden, visible};

const LINE_CHARS: usize = 200;

/// A name, a key or a message, inside a line of the page. It is cut after 200 characters.
pub fn line(text: &str) -> Html {
    let shown = start_of(text, LINE_CHARS);
    let is_whole = shown.len() == text.len();
    Html::new(
        html! { bdi { (marked(shown)) @if !is_whole { "…" } } },
        is_whole,
    )
}

/// A block of text that keeps its lines and spaces. It is cut after `room` characters.
pub fn text(text: &str, room: usize) -> Html {
    let shown = start_of(text, room);
    let is_whole = shown.len() == text.len();
    let markup = html! {
        div.text dir="auto" {
            (marked(shown))
            @if !is_whole { span.cut { "… cut here, of " (size(text.len())) } }
        }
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

fn start_of(text: &str, chars: usize) -> &str {
    text.char_indices()
        .nth(chars)
        .map_or(text, |(end, _)| &text[..end])
}

/// The mark tells a character that is spelled out from text that only looks like an escape.
fn marked(text: &str) -> Markup {
    html! {
        @for piece in text.split_inclusive(is_hidden) {
            @let plain = piece.strip_suffix(is_hidden).unwrap_or(piece);
            (plain)
            @if plain.len() < piece.len() { mark dir="ltr" { (visible(&piece[plain.len()..])) } }
        }
    }
}

fn size(bytes: usize) -> String {
    match bytes {
        ..1_000 => format!("{bytes} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
