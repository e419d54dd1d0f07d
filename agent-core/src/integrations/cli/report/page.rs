//! The page. maud escapes all that is put into it, and its policy allows no script and no request.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Totals;
use super::timeline::Timeline;
use crate::Outcome;
use crate::integrations::html::{STYLE, duration, failure, line, rows};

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
                style { (PreEscaped(STYLE)) (PreEscaped(include_str!("page.css"))) }
            }
            body { main {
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
                                td { (count) }
                                td { meter value=(count) max=(failures) optimum="0" high="0" low="0" {} }
                            }
                        }
                    }
                }
                h2 { "Runs" }
                @for timeline in timelines { (run(timeline)) }
            } }
        }
    }
}

fn run(timeline: &Timeline) -> Markup {
    let Timeline { run, error, .. } = timeline;
    let (badge, tone) = match error {
        Some(error) => (error.stage.as_str(), "bad"),
        None if run.outcome == Some(Outcome::Success) => (run.outcome(), "good"),
        None => (run.outcome(), "wait"),
    };
    html! {
        details.card id=(run.run_id) open[error.is_some()] {
            summary {
                span.badge.(tone) { (badge) }
                " " strong { (line(&run.agent)) } " "
                span.quiet {
                    (humantime::format_rfc3339_seconds(run.started))
                    " · turns " (run.turns) " · tokens " (run.usage.total_tokens())
                    @if let Some(cost) = run.usage.cost { " · " (cost) }
                    " · " (duration(run.time))
                }
            }
            @if let Some(error) = error { (failure(error)) }
            (rows::list(&timeline.rows, run.time))
            p.quiet {
                @if timeline.rows_left_out > 0 {
                    (timeline.rows_left_out) " later steps are left out. "
                }
                "run " code { (line(&run.run_id)) } " · session " code { (line(&run.session_id)) }
            }
        }
    }
}
