//! `agentctl report`: one pass picks the runs, and a second gathers their timelines.

mod page;
mod timeline;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::Write;
use std::path::PathBuf;

use timeline::Timeline;

use super::line;
use super::scan::{Filter, scan, time_of};
use crate::integrations::html::rows::MAX_IMAGE_BYTES;
use crate::integrations::journal;
use crate::integrations::journal::file::open_private;
use crate::integrations::visible::visible;
use crate::vocabulary::media::MediaTable;
use crate::{BoxError, Cost, EventKind, Name, Outcome, Stage};

const MAX_IMAGES_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub(super) struct Command {
    /// The journal.
    file: PathBuf,
    /// The page to write.
    #[arg(short, long, default_value = "report.html")]
    output: PathBuf,
    /// The most runs that the page holds: the latest failures, then the latest of the rest.
    #[arg(long, default_value_t = 100)]
    limit: usize,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Default)]
struct Totals {
    runs: usize,
    by_stage: BTreeMap<Stage, usize>,
    skipped_lines: u64,
    /// Of the runs whose cost is known.
    cost: Option<Cost>,
    unpriced_runs: usize,
}

impl Command {
    pub(super) fn run(self, out: &mut impl Write) -> Result<(), BoxError> {
        if self
            .output
            .canonicalize()
            .is_ok_and(|output| self.file.canonicalize().is_ok_and(|file| file == output))
        {
            return Err("the page would overwrite the journal; give -o another file".into());
        }
        let (mut totals, mut latest) = (
            Totals::default(),
            [VecDeque::new(), VecDeque::new(), VecDeque::new()],
        );
        totals.skipped_lines = self.filter.runs(&self.file, |run| {
            totals.runs += 1;
            match run.usage.cost {
                Some(cost) => *totals.cost.get_or_insert_default() += cost,
                None => totals.unpriced_runs += usize::from(!run.usage.is_nothing()),
            }
            if let Some((stage, _)) = &run.error {
                *totals.by_stage.entry(*stage).or_default() += 1;
            }
            let rank = if run.error.is_some() {
                0
            } else {
                1 + usize::from(run.outcome == Some(Outcome::Success))
            };
            latest[rank].push_front(run);
            latest[rank].truncate(self.limit);
            Ok(())
        })?;
        let mut timelines: Vec<_> = latest
            .into_iter()
            .flatten()
            .take(self.limit)
            .map(Timeline::new)
            .collect();

        // For each run that is followed: its timeline, and how deep in it the run is.
        let roots = timelines
            .iter()
            .enumerate()
            .map(|(place, timeline)| (timeline.run.run_id.clone(), (place, 0)));
        let mut followed: HashMap<Name, (usize, usize)> = roots.collect();
        let mut media = MediaTable::default();
        scan(&self.file, |head, reader| {
            let outer = head
                .payload
                .parent_run_id
                .as_ref()
                .and_then(|parent| followed.get(parent));
            let found = followed
                .get(&head.payload.run_id)
                .copied()
                .or(outer.map(|(place, depth)| (*place, depth + 1)));
            if let Some(((place, depth), event)) =
                found.and_then(|found| Some((found, reader.event(&mut media)?)))
            {
                timelines[place].add(&event, time_of(&head), depth);
                if head.event == EventKind::AgentEnd && depth > 0 {
                    followed.remove(&head.payload.run_id);
                } else {
                    followed.insert(head.payload.run_id, (place, depth));
                }
            }
            Ok(())
        })?;

        let mut room = MAX_IMAGES_BYTES;
        media.0.retain(|_, media| {
            let size = media
                .size()
                .filter(|size| media.is_image() && *size <= MAX_IMAGE_BYTES.min(room));
            room -= size.unwrap_or(0);
            size.is_some()
        });
        journal::media::load(&self.file, &media)?;

        // The page quotes the journal, so it is as private.
        let file = open_private(
            &self.output,
            std::fs::OpenOptions::new().write(true).truncate(true),
        );
        let page = visible(&page::page(&totals, &timelines).0);
        let written = file.and_then(|mut file| file.write_all(page.as_bytes()));
        written.map_err(|error| format!("{}: {error}", self.output.display()))?;
        line(
            out,
            format_args!(
                "{} has {} of {} runs",
                self.output.display(),
                timelines.len(),
                totals.runs
            ),
        )
    }
}
