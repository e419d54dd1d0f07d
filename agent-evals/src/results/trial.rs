//! What came of one case, and of each of its trials.

use std::collections::BTreeMap;
use std::time::Duration;

use agent_core::{Name, Stage, Usage};
use serde::{Deserialize, Serialize};

use crate::score::Score;
use crate::statistics::mean;

/// One run of the agent on one case, with its scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    #[serde(flatten)]
    pub(crate) ending: Ending,
    pub(crate) usage: Usage,
    pub(crate) judge_usage: Usage,
    pub(crate) millis: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "run", rename_all = "snake_case")]
pub(crate) enum Ending {
    Answered {
        answer: String,
        scores: BTreeMap<Name, Score>,
    },
    Failed {
        stage: Stage,
        message: String,
    },
}

impl Trial {
    /// Whether the run gave an answer, and all its scores passed.
    pub fn passed(&self) -> bool {
        matches!(&self.ending, Ending::Answered { scores, .. } if scores.values().all(Score::passed))
    }

    /// The answer, as text or else as JSON. A run that failed has none.
    pub fn answer(&self) -> Option<&str> {
        match &self.ending {
            Ending::Answered { answer, .. } => Some(answer),
            Ending::Failed { .. } => None,
        }
    }

    /// The stage and the message of the run's error, if it failed.
    pub fn failure(&self) -> Option<(Stage, &str)> {
        match &self.ending {
            Ending::Answered { .. } => None,
            Ending::Failed { stage, message } => Some((*stage, message)),
        }
    }

    /// The score of this name. A run that failed has none.
    pub fn score(&self, name: &str) -> Option<&Score> {
        match &self.ending {
            Ending::Answered { scores, .. } => scores.get(name),
            Ending::Failed { .. } => None,
        }
    }

    /// What the agent spent, without the judges.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// How long the run took, with its waits at a limiter and without the scoring.
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.millis)
    }

    /// The answer, or how the run failed.
    pub(super) fn outcome(&self) -> String {
        match &self.ending {
            Ending::Answered { answer, .. } => answer.clone(),
            Ending::Failed { stage, message } => format!("no answer ({stage}): {message}"),
        }
    }

    /// A phrase for each score that did not pass.
    pub(super) fn failed_scores(&self) -> Vec<String> {
        let Ending::Answered { scores, .. } = &self.ending else {
            return Vec::new();
        };
        let failed = scores.iter().filter(|(_, score)| !score.passed());
        Vec::from_iter(failed.map(|(name, score)| {
            let value = (score.value() != 0.0).then(|| format!(" ({:.3})", score.value()));
            let reason = score.reason().map(|reason| format!(": {reason}"));
            format!(
                "{name}{}{}",
                value.unwrap_or_default(),
                reason.unwrap_or_default()
            )
        }))
    }
}

/// One case with its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub(crate) name: String,
    /// It covers the input, the history and what is expected, and so changes when the case does.
    pub(crate) digest: String,
    pub(crate) input: String,
    pub(crate) expected: Option<String>,
    pub(crate) trials: Vec<Trial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

impl CaseResult {
    /// The case's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its trials. In the results of an [`EvalError`](crate::EvalError), some may be missing.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// How many of its trials passed.
    pub fn passes(&self) -> usize {
        self.trials.iter().filter(|trial| trial.passed()).count()
    }

    /// Why one of its trials could not be scored, if one could not.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub(super) fn mean(&self, of: impl Fn(&Trial) -> f64) -> f64 {
        mean(self.trials.iter().map(of))
    }

    pub(super) fn first_failed(&self) -> Option<&Trial> {
        self.trials.iter().find(|trial| !trial.passed())
    }
}
