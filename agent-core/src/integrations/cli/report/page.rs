//! The page. maud escapes all that is put into it, and its policy allows no script and no request.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Totals;
use super::timeline::{Row, Timeline};
use crate::Media;

/// Larger images are only named.
pub(super) const MAX_IMAGE_BYTES: usize = 256 << 10;
pub(super) const MAX_IMAGES_BYTES: usize = 8 << 20;
/// These can hold no script, whatever their bytes are.
const SHOWN_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) fn page(totals: &Totals, timelines: &[Timeline]) -> Markup {
    let failures: usize = totals.by_stage.values().sum();
    let mut by_stage: Vec<_> = totals.by_stage.iter().collect();
    by_stage.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                title { "Agent runs" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (failures) " of " (totals.runs) " runs failed" }
                p.quiet {
                    "This page has " (timelines.len()) " runs, failures first, and leaves out "
                    (totals.runs - timelines.len()) "."
                    @if totals.skipped_lines > 0 {
                        " Unreadable lines in the journal: " (totals.skipped_lines) "."
                    }
                }
                @if let Some(cost) = totals.cost {
                    p {
                        "They cost " strong { (cost) }
                        @if totals.unpriced_runs > 0 {
                            ", without " (totals.unpriced_runs) " that used a model with no price"
                        }
                        "."
                    }
                }
                @if failures > 0 {
                    h2 { "Failures by stage" }
                    table.stages {
                        @for (stage, count) in by_stage {
                            tr {
                                td { code { (stage) } }
                                td.number { (count) }
                                @let share = count * 100 / failures;
                                td.track { span.bar.failed style={ "width:" (share) "%" } {} }
                            }
                        }
                    }
                }
                h2 { "Runs" }
                @for timeline in timelines { (run(timeline)) }
            }
        }
    }
}

fn run(timeline: &Timeline) -> Markup {
    let Timeline { run, error, .. } = timeline;
    let badge = error
        .as_ref()
        .map_or(run.outcome(), |error| error.stage.as_str());
    html! {
        details id=(run.run_id) open[error.is_some()] {
            summary {
                span.badge.(run.outcome()) { (badge) }
                " " strong { (run.agent) } " "
                span.quiet {
                    (humantime::format_rfc3339_seconds(run.started))
                    " · turns " (run.turns) " · tokens " (run.usage.total_tokens())
                    @if let Some(cost) = run.usage.cost { " · " (cost) }
                    " · " (format!("{:.1?}", run.time))
                }
            }
            @if let Some(error) = error {
                div.failure {
                    p { (error.message) }
                    @for call in &error.unknown_calls {
                        p {
                            strong { "outcome unknown " } code { (call.tool()) }
                            span.quiet { " idempotency key " } code { (call.idempotency_key()) }
                        }
                    }
                    @for cause in &error.causes {
                        @if !error.message.contains(cause) {
                            p { span.quiet { "caused by " } (cause) }
                        }
                    }
                    @for failure in &timeline.suppressed {
                        p { span.quiet { "suppressed " } (failure) }
                    }
                    p.quiet { "error " code { (error.id) } " in " (error.path.join(" › ")) }
                }
            }
            table.timeline { @for step in &timeline.rows { (row(step, run.time)) } }
            p.quiet {
                @if timeline.rows_left_out > 0 {
                    (timeline.rows_left_out) " later steps are left out. "
                }
                "run " code { (run.run_id) } " · session " code { (run.session_id) }
            }
        }
    }
}

fn row(row: &Row, whole: Duration) -> Markup {
    let percent = |time: Duration| {
        (100.0 * time.div_duration_f64(whole.max(Duration::from_micros(1)))).min(100.0)
    };
    let length = row.end.saturating_sub(row.start);
    let place = format!(
        "margin-left:{:.1}%;width:{:.1}%",
        percent(row.start),
        percent(length)
    );
    html! {
        tr {
            td.step style={ "padding-left:" (row.depth.min(8)) "em" } {
                span.kind { (row.kind) } " " (row.name)
            }
            td.track { span.bar.(row.kind).failed[row.failed] style=(place) {} }
            td.number.quiet { @if !length.is_zero() { (format!("{length:.0?}")) } }
            td.detail.failed[row.failed] {
                (row.detail)
                @for media in &row.media { (attachment(media)) }
            }
        }
    }
}

fn attachment(media: &Media) -> Markup {
    let media_type = media.media_type();
    html! {
        div.quiet {
            @if let Some(base64) = media.base64().filter(|_| SHOWN_TYPES.contains(&media_type)) {
                img alt="" src={ "data:" (media_type) ";base64," (base64) };
            }
            (media)
        }
    }
}
