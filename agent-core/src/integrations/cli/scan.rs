//! One pass over a journal, with progress, and each run in it summed up.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use clap::Args;

use crate::integrations::hook_file::trigger::pick;
use crate::integrations::journal::read::{Head, Reader};
use crate::{BoxError, EventKind, Name, Outcome, Stage, Usage};

const PROGRESS_BYTES: u64 = 64 << 20;
/// Past this many runs with no end, the older half count as unfinished, so that memory stays
/// bounded.
const MAX_OPEN_RUNS: usize = 100_000;

/// Shows `each` every line. Returns how many could not be read.
pub(super) fn scan(
    path: &Path,
    mut each: impl FnMut(Head, &Reader) -> Result<(), BoxError>,
) -> Result<u64, BoxError> {
    let named = |error: std::io::Error| format!("{}: {error}", path.display());
    let (mut reader, size) = (
        Reader::open(path).map_err(named)?,
        std::fs::metadata(path)?.len(),
    );
    let (mut stderr, mut shown, mut lines) = (std::io::stderr(), 0, 0u64);
    let end = if stderr.is_terminal() { '\r' } else { '\n' };
    while let Some(head) = reader.next().map_err(named)? {
        lines += 1;
        each(head, &reader)?;
        if reader.position - shown >= PROGRESS_BYTES {
            shown = reader.position;
            write!(stderr, "read {} of {} MiB{end}", shown >> 20, size >> 20)?;
        }
    }
    if lines == 0 && reader.skipped > 1 {
        return Err(format!(
            "{} is no journal: none of its lines is an event in UTF-8",
            path.display()
        )
        .into());
    }
    Ok(reader.skipped)
}

pub(super) fn time_of(head: &Head) -> SystemTime {
    humantime::parse_rfc3339_weak(&head.time).unwrap_or(SystemTime::UNIX_EPOCH)
}

#[derive(Clone)]
pub(super) struct Summary {
    pub(super) run_id: Name,
    pub(super) session_id: Name,
    pub(super) agent: Name,
    /// The run around it is in this journal too.
    pub(super) nested: bool,
    pub(super) started: SystemTime,
    pub(super) time: Duration,
    /// `None` if the journal has no end for it, as after a `kill -9`.
    pub(super) outcome: Option<Outcome>,
    pub(super) error: Option<(Stage, Name)>,
    /// The ids of nested runs' errors, which may have paged though this run recovered from or
    /// suppressed them.
    inner_errors: Vec<Name>,
    pub(super) turns: u32,
    pub(super) usage: Usage,
}

impl Summary {
    pub(super) fn outcome(&self) -> &'static str {
        self.outcome.map_or("unfinished", Outcome::as_str)
    }
}

fn parse_stage(word: &str) -> Result<Stage, String> {
    pick(
        "stage",
        word,
        Stage::ALL.iter().map(|stage| (stage.as_str(), *stage)),
    )
}

#[derive(Args)]
pub(super) struct Filter {
    /// Only runs that failed at this stage.
    #[arg(long, value_parser = parse_stage)]
    stage: Option<Stage>,
    /// Only this agent's runs, nested ones too.
    #[arg(long)]
    agent: Option<String>,
    /// Only runs with this run, error or session id.
    #[arg(long)]
    id: Option<String>,
}

impl Filter {
    fn keeps(&self, run: &Summary) -> bool {
        let (stage, error_id) = run.error.as_ref().map(|(stage, id)| (*stage, id)).unzip();
        let named =
            self.agent.as_deref() == Some(&run.agent) || self.id.as_deref() == Some(&run.run_id);
        let has_id = |id: &str| {
            [Some(&run.run_id), Some(&run.session_id), error_id]
                .into_iter()
                .flatten()
                .chain(&run.inner_errors)
                .any(|own| own == id)
        };
        (named || !run.nested)
            && self.stage.is_none_or(|wanted| stage == Some(wanted))
            && self.agent.as_deref().is_none_or(|agent| run.agent == agent)
            && self.id.as_deref().is_none_or(has_id)
    }

    /// Shows `each` the matching runs as they end, and then those that never do.
    pub(super) fn runs(
        &self,
        path: &Path,
        mut each: impl FnMut(Summary) -> Result<(), BoxError>,
    ) -> Result<u64, BoxError> {
        let mut open: HashMap<Name, Summary> = HashMap::new();
        let mut give = |run: Summary| if self.keeps(&run) { each(run) } else { Ok(()) };
        let skipped = scan(path, |head, _| {
            let (time, line) = (time_of(&head), head.payload);
            let nested = line
                .parent_run_id
                .as_ref()
                .is_some_and(|parent| open.contains_key(parent));
            // A listener's failure can come after the end of its run.
            if head.event == EventKind::ListenerFailed {
                return Ok(());
            }
            let run = open.entry(line.run_id.clone()).or_insert_with(|| Summary {
                run_id: line.run_id.clone(),
                session_id: line.session_id,
                agent: line.agent,
                nested,
                started: time,
                time: Duration::ZERO,
                outcome: None,
                error: None,
                inner_errors: Vec::new(),
                turns: 0,
                usage: Usage::default(),
            });
            run.time = time.duration_since(run.started).unwrap_or_default();
            let usage = line.usage.unwrap_or_default();
            match head.event {
                EventKind::AgentStart => run.outcome = None,
                // A durable run's later stretches have the same id.
                EventKind::AgentEnd if line.outcome == Some(Outcome::Suspended) => {
                    (run.outcome, run.turns, run.usage) =
                        (line.outcome, line.turns.unwrap_or(run.turns), usage);
                }
                EventKind::TurnStart => run.turns = run.turns.saturating_add(1),
                EventKind::MessageEnd => run.usage += usage,
                EventKind::Error => run.error = line.stage.zip(line.id),
                EventKind::AgentEnd => {
                    (run.outcome, run.turns, run.usage) =
                        (line.outcome, line.turns.unwrap_or(run.turns), usage);
                    let errors: Vec<_> = run
                        .error
                        .iter()
                        .map(|(_, id)| id)
                        .chain(&run.inner_errors)
                        .cloned()
                        .collect();
                    if let Some(outer) = line.parent_run_id.and_then(|parent| open.get_mut(&parent))
                    {
                        outer.inner_errors.extend(errors);
                    }
                    return open.remove(&line.run_id).map_or(Ok(()), &mut give);
                }
                _ => {}
            }
            if open.len() <= MAX_OPEN_RUNS {
                Ok(())
            } else {
                oldest(&mut open, MAX_OPEN_RUNS / 2).try_for_each(&mut give)
            }
        })?;
        oldest(&mut open, usize::MAX).try_for_each(give)?;
        Ok(skipped)
    }
}

fn oldest(open: &mut HashMap<Name, Summary>, count: usize) -> impl Iterator<Item = Summary> {
    let mut order: Vec<_> = open
        .values()
        .map(|run| (run.started, run.run_id.clone()))
        .collect();
    order.sort_by_key(|(started, _)| *started);
    order
        .into_iter()
        .take(count)
        .filter_map(|(_, id)| open.remove(&id))
}
