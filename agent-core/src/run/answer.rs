//! From a model's answer to the run's output: the `output` hooks, parsing and the validators.

use std::sync::Arc;

use super::callback::{Callback, RunContext};
use super::checkpoint::Checked;
use super::exit::Failure;
use super::state::RunState;
use super::step::{Key, Path, Refusal, Step, StepKind, run_hooks};
use crate::slots::hook_inputs::PendingOutput;
use crate::vocabulary::check::Check;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::format::OutputFormat;
use crate::vocabulary::message::WITHHELD;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::text::one_line;

/// Passes an answer through the `output` hooks. Gives the text to put in the history, so that a
/// redaction holds in later turns and saved sessions, and whether the hooks let the answer through.
pub(super) async fn pass_output_hooks(
    run: &RunState,
    content: Content,
) -> (Content, Result<(), Refusal>) {
    let mut output = PendingOutput {
        run: run.lineage.info(),
        content,
    };
    match run_hooks(run, Path::current_turn(run), &mut output).await {
        Ok(()) => (output.content, Ok(())),
        Err(refusal) => (WITHHELD, Err(refusal)),
    }
}

/// What an answer must be.
pub(crate) struct AnswerRules<Out> {
    pub(crate) format: OutputFormat<Out>,
    pub(crate) validators: Arc<Validators<Out>>,
}

pub(crate) struct Validators<Out>(pub(crate) Vec<Callback<Out, Check>>);

/// Why an answer cannot be used.
pub(super) struct Unusable {
    pub(super) reason: String,
    /// This is true if the answer parsed and a validator refused it, and false if it did not parse.
    pub(super) refused: bool,
}

impl<Out: 'static> AnswerRules<Out> {
    /// Parses and validates an answer. The inner error says why the answer cannot be used, and the
    /// outer one that a validator is broken or the run is stopped.
    pub(super) async fn check(
        &self,
        run: &RunState,
        answer: &Content,
    ) -> Result<Result<Contained<Out>, Unusable>, Failure> {
        let output = match self.parse(run, answer) {
            Ok(output) => Contained::new(output),
            Err(reason) => {
                return Ok(Err(Unusable {
                    reason,
                    refused: false,
                }));
            }
        };
        if self.validators.0.is_empty() {
            return Ok(Ok(output));
        }
        boxed(|| self.validate(run, output)).await
    }

    fn parse(&self, run: &RunState, answer: &Content) -> Result<Out, String> {
        let step = Step::open(run, Key::Check(run.lineage.turn()).into(), StepKind::Check);
        let parsed = step.call_sync(|| self.format.parse(answer.text()));
        parsed.map_err(|fault| format!("reading {fault}"))?
    }

    async fn validate(
        &self,
        run: &RunState,
        mut output: Contained<Out>,
    ) -> Result<Result<Contained<Out>, Unusable>, Failure> {
        let key = Key::Check(run.lineage.turn());
        let validating = self.validators.first_refusal(run, key, &mut output);
        let Checked(refusal) = run.once(key, validating).await?;
        Ok(refusal.map_or(Ok(output), |reason| {
            Err(Unusable {
                reason,
                refused: true,
            })
        }))
    }
}

impl<Out: 'static> Validators<Out> {
    /// Checks the answer of a skill written in Rust. No model can mend it, so a refusal ends the
    /// run. A `#[recorded]` answer that has passed is not checked again.
    pub(super) async fn check_skill(
        &self,
        run: &RunState,
        skill: &str,
        is_recorded: bool,
        output: Out,
    ) -> Result<Out, Failure> {
        let (key, mut output) = (Key::Check(run.lineage.turn()), Contained::new(output));
        if self.0.is_empty() || (is_recorded && run.load::<Checked>(key).is_some()) {
            return Ok(output.into_inner());
        }
        let Checked(Some(reason)) = self.first_refusal(run, key, &mut output).await? else {
            run.save(key, || Checked(None));
            return Ok(output.into_inner());
        };
        let why = one_line(&reason);
        let message = format!("a validator refused the answer of skill `{skill}`: {why}");
        let kind = ErrorKind::Answer {
            text: Content::default(),
            reason,
            refused: true,
        };
        Err(Failure::worded(kind, message))
    }

    /// Runs the validators in order until one refuses. It takes `output` as `&mut` only so that
    /// `Out` need not be `Sync`.
    async fn first_refusal(
        &self,
        run: &RunState,
        key: Key,
        output: &mut Contained<Out>,
    ) -> Result<Checked, Failure> {
        let context = RunContext::of(run);
        for (validator, number) in self.0.iter().zip(1..) {
            let step = Step::begin(run, key.into(), StepKind::Validation).await?;
            let checking = validator.call(&step, output, &context);
            let check = checking.await.map_err(|fault| {
                step.failure("a validator", fault, |fault| ErrorKind::Validator {
                    number,
                    fault,
                })
            })?;
            // A run that was nested in the validator may have passed a budget.
            run.meter.check_budgets()?;
            if let Check(Err(reason)) = check {
                return Ok(Checked(Some(reason)));
            }
        }
        Ok(Checked(None))
    }
}
