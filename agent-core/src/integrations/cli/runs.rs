//! `agentctl runs`

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::line;
use super::scan::Filter;
use crate::BoxError;

#[derive(clap::Args)]
pub(super) struct Command {
    /// The journal.
    file: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub(super) fn run(self, out: &mut impl Write) -> Result<(), BoxError> {
        let mut out = BufWriter::new(out);
        let mut row = |[
            started,
            run,
            agent,
            outcome,
            stage,
            turns,
            tokens,
            time,
            error,
        ]: [&str; 9]| {
            let row = format!(
                "{started:20}  {run:22}  {agent:14}  {outcome:10}  {stage:21}  {turns:>5}  \
                 {tokens:>7}  {time:>8}  {error}"
            );
            line(&mut out, row.trim_end())
        };
        let mut count = 0u64;
        let skipped = self.filter.runs(&self.file, |run| {
            if count == 0 {
                row([
                    "STARTED", "RUN", "AGENT", "OUTCOME", "STAGE", "TURNS", "TOKENS", "TIME",
                    "ERROR",
                ])?;
            }
            count += 1;
            let (stage, error) = run
                .error
                .as_ref()
                .map_or(("-", ""), |(stage, id)| (stage.as_str(), id));
            let started = humantime::format_rfc3339_seconds(run.started).to_string();
            let [turns, tokens, time] = [
                run.turns.to_string(),
                run.usage.total_tokens().to_string(),
                format!("{:.1?}", run.time),
            ];
            row([
                &started,
                &run.run_id,
                &run.agent,
                run.outcome(),
                stage,
                &turns,
                &tokens,
                &time,
                error,
            ])
        })?;
        out.flush()?;
        let skipped = if skipped == 0 {
            String::new()
        } else {
            format!("; unreadable lines skipped: {skipped}")
        };
        line(
            &mut std::io::stderr(),
            format_args!("runs: {count}{skipped}"),
        )
    }
}
