//! Taking in an eval's trials as they end, and deciding whether it goes on.

use std::path::Path;

use super::error::Cause;
use super::progress::EvalProgress;
use super::resume::ResumeFile;
use super::spending::Spending;
use super::trial::Unscored;
use crate::cases::FileError;
use crate::results::{Results, Trial};
use crate::text::digest;

/// After this many trials in a row that cannot be scored, the rest would only waste money.
const BROKEN_IN_A_ROW: usize = 10;

pub(super) struct Tally<'a> {
    results: &'a mut Results,
    spending: &'a Spending,
    version: &'a str,
    file: Option<ResumeFile>,
    file_error: Option<FileError>,
    done: usize,
    passed: usize,
    broken: usize,
    broken_in_a_row: usize,
}

impl<'a> Tally<'a> {
    pub(super) fn new(results: &'a mut Results, spending: &'a Spending, version: &'a str) -> Self {
        Self {
            results,
            spending,
            version,
            file: None,
            file_error: None,
            done: 0,
            passed: 0,
            broken: 0,
            broken_in_a_row: 0,
        }
    }

    pub(super) fn resume_from(&mut self, path: &Path) -> Result<(), FileError> {
        let (file, mut kept) = ResumeFile::open(path)?;
        self.file = Some(file);
        for place in 0..self.results.cases.len() {
            let trials = kept.remove(&self.key(place)).unwrap_or_default();
            for trial in trials.into_iter().take(self.results.repeat) {
                self.spending.add(trial.usage);
                self.spending.add(trial.judge_usage);
                self.add(place, trial);
            }
        }
        Ok(())
    }

    /// The place of the case of each trial that is yet to run. They go round by round, so that an
    /// eval that is stopped has tried as many cases as it could.
    pub(super) fn missing_trials(&self) -> Vec<usize> {
        let round = |round| {
            let cases = self.results.cases.iter().enumerate();
            cases
                .filter(move |(_, case)| case.trials.len() <= round)
                .map(|(place, _)| place)
        };
        (0..self.results.repeat).flat_map(round).collect()
    }

    pub(super) fn may_go_on(&self) -> bool {
        self.file_error.is_none()
            && self.broken_in_a_row < BROKEN_IN_A_ROW
            && !self.spending.is_used_up()
    }

    pub(super) fn record(&mut self, place: usize, trial: Result<Trial, Unscored>) {
        match trial {
            Ok(trial) => {
                let key = self.key(place);
                if let Some(Err(error)) = self.file.as_mut().map(|file| file.append(key, &trial)) {
                    (self.file, self.file_error) = (None, Some(error));
                }
                self.broken_in_a_row = 0;
                self.add(place, trial);
            }
            Err(Unscored::Broken(why)) => {
                self.broken += 1;
                self.broken_in_a_row += 1;
                self.results.cases[place].error.get_or_insert(why);
            }
            Err(Unscored::CutOff) => {}
        }
    }

    /// A case with no error yet had this refusal after a trial was scored, so its trials are void.
    pub(super) fn record_refusal(&mut self, place: usize, reason: String) {
        let case = &mut self.results.cases[place];
        if case.error.is_none() {
            self.broken += std::mem::take(&mut case.trials).len().max(1);
            case.error = Some(reason);
        }
    }

    pub(super) fn progress(&self) -> EvalProgress {
        EvalProgress {
            done: self.done,
            passed: self.passed,
            total: self.results.cases.len() * self.results.repeat,
            cost: self.spending.spent(),
        }
    }

    pub(super) fn finish(self) -> Result<(), Cause> {
        let EvalProgress { done, total, .. } = self.progress();
        if let Some(error) = self.file_error {
            return Err(error.into());
        }
        for case in &self.results.cases {
            if let Some(why) = &case.error {
                let (count, case, why) = (self.broken, case.name.clone(), why.clone());
                return Err(Cause::Unscored { count, case, why });
            }
        }
        if let Some(cap) = self.spending.cap().filter(|_| done < total) {
            return Err(Cause::Capped { cap, done, total });
        }
        Ok(self.file.map_or(Ok(()), ResumeFile::remove)?)
    }

    fn add(&mut self, place: usize, trial: Trial) {
        self.done += 1;
        self.passed += usize::from(trial.passed());
        let trials = &mut self.results.cases[place].trials;
        trials.reserve_exact(self.results.repeat - trials.len());
        trials.push(trial);
    }

    fn key(&self, place: usize) -> String {
        let scores = self.results.scores.iter().map(|name| &**name);
        digest(
            [self.version, &self.results.cases[place].digest]
                .into_iter()
                .chain(scores),
        )
    }
}
