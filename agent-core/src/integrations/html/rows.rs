//! A run as a list of rows, whether they come from a store's steps or from a journal's events.

use std::time::Duration;

use maud::{Markup, html};

use super::{Html, duration, line};
use crate::vocabulary::media::Media;

/// Larger images are only named.
pub(in crate::integrations) const MAX_IMAGE_BYTES: usize = 256 << 10;
/// These can hold no script, whatever their bytes are.
const SHOWN_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_DEPTH: usize = 4;

pub(in crate::integrations) struct Row {
    /// Its kind, which is also its class in the page.
    pub(in crate::integrations) kind: &'static str,
    pub(in crate::integrations) name: String,
    /// How many agents it is nested in.
    pub(in crate::integrations) depth: usize,
    /// These count from the run's start.
    pub(in crate::integrations) start: Duration,
    pub(in crate::integrations) end: Duration,
    pub(in crate::integrations) failed: bool,
    pub(in crate::integrations) details: Vec<Detail>,
}

pub(in crate::integrations) enum Detail {
    Plain(Html),
    /// The word stands above it.
    Labelled(&'static str, Html),
    Media(Media),
}

impl Row {
    pub(in crate::integrations) fn new(
        kind: &'static str,
        name: &str,
        depth: usize,
        at: Duration,
    ) -> Self {
        Self {
            kind,
            name: crate::vocabulary::text::shortened(name, 300),
            depth,
            start: at,
            end: at,
            failed: false,
            details: Vec::new(),
        }
    }
}

/// `whole` is the length of the run, against which each row's bar is drawn.
pub(in crate::integrations) fn list(rows: &[Row], whole: Duration) -> Markup {
    let percent = |time: Duration| {
        let share = time.div_duration_f64(whole.max(Duration::from_millis(1)));
        format!("{:.1}%", 97.0 * share.min(1.0))
    };
    html! {
        ol.steps {
            @for row in rows {
                @let length = row.end.saturating_sub(row.start);
                li.(row.kind).failed[row.failed].{ "depth-" (row.depth.min(MAX_DEPTH)) } {
                    div.what { span.kind { (row.kind) } " " strong { (line(&row.name)) } }
                    div.details { @for detail in &row.details { (shown(detail)) } }
                    div.when {
                        "+" (duration(row.start))
                        @if length >= Duration::from_millis(1) { ", for " (duration(length)) }
                        svg aria-hidden="true" { rect x=(percent(row.start)) width=(percent(length.max(whole / 32))) height="100%" rx="2" {} }
                    }
                }
            }
        }
    }
}

fn shown(detail: &Detail) -> Markup {
    match detail {
        Detail::Plain(shown) => html! { (shown) },
        Detail::Labelled(label, shown) => html! { div.label { (label) } (shown) },
        Detail::Media(media) => {
            let is_small = media.size().is_some_and(|size| size <= MAX_IMAGE_BYTES);
            let is_shown = is_small && SHOWN_TYPES.contains(&media.media_type());
            html! {
                div.quiet {
                    @if let Some(base64) = is_shown.then(|| media.base64()).flatten() {
                        img alt="" src={ "data:" (media.media_type()) ";base64," (base64) };
                    }
                    (line(&media.to_string()))
                }
            }
        }
    }
}
