use std::error::Error;
use std::fmt;

use super::{Cause, Fault, Stage};
use crate::vocabulary::budget::Limit;
use crate::vocabulary::content::Content;
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::message::HistoryError;
use crate::vocabulary::model::ModelError;
use crate::vocabulary::text::{Name, one_line, quoted_list};
use crate::vocabulary::tool::ToolFailure;

/// Why a run failed, with the details.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input could not be serialized for the model. Stage `llm_call_failed`.
    #[non_exhaustive]
    Input {
        /// The serializer's error.
        cause: Cause,
    },
    /// Stage `llm_call_failed`.
    #[non_exhaustive]
    Model {
        /// How the last attempt failed.
        error: ModelError,
        /// How many times the model was called for this turn.
        attempts: u32,
    },
    /// Stage `response_parse_failed`.
    #[non_exhaustive]
    Answer {
        /// The model's last answer. It is empty if the answer was a Rust skill's.
        text: Content,
        /// Why it did not parse, or why a validator refused it.
        reason: String,
        /// It parsed, and a validator refused it.
        refused: bool,
    },
    /// Stage `budget_exceeded`.
    Budget(Limit),
    /// Stage `skill_routing_failed`.
    #[non_exhaustive]
    Routing {
        /// The name that was chosen, which is no skill's; `None` if the router failed.
        choice: Option<String>,
        /// How the router failed, if it did.
        fault: Option<Fault>,
        /// The skills that the agent has. A branch or a loop has none.
        skills: Vec<Name>,
    },
    /// Stage `skill_failed`.
    #[non_exhaustive]
    Skill {
        /// The skill's name.
        skill: Name,
        /// How it failed.
        fault: Fault,
    },
    /// Stage `tool_failed`.
    Tool(ToolFailure),
    /// Stage `permission_denied`.
    #[non_exhaustive]
    Denied {
        /// What was blocked.
        at: HookKind,
        /// The name of the hook that blocked it.
        hook: Name,
        /// The hook's reason.
        reason: String,
    },
    /// Stage `hook_failed`.
    #[non_exhaustive]
    Hook {
        /// What the hook was judging.
        at: HookKind,
        /// The hook's name.
        hook: Name,
        /// How it failed.
        fault: Fault,
    },
    /// Stage `cancelled`.
    Cancelled,
    /// The run has a [`Budget::cost`](crate::Budget::cost), which this model's calls could not be
    /// counted against. Stage `budget_exceeded`.
    #[non_exhaustive]
    Unpriced {
        /// The model's name.
        model: Name,
    },
    /// The history or inbox that the run was given cannot be used. Stage `llm_call_failed`.
    History(HistoryError),
    /// A closure that makes a prompt failed. Stage `hook_failed`.
    #[non_exhaustive]
    Prompt {
        /// The skill whose prompt it is, or `None` for the agent's.
        skill: Option<Name>,
        /// How it failed.
        fault: Fault,
    },
    /// A validator gave no verdict. Stage `hook_failed`.
    #[non_exhaustive]
    Validator {
        /// Which of the agent's validators it is, from 1.
        number: usize,
        /// How it failed.
        fault: Fault,
    },
    /// A durable run cannot go on from what is stored. Stage `resume_failed`.
    #[non_exhaustive]
    Resume {
        /// Why.
        cause: Cause,
    },
    /// The store of a durable run failed. Stage `store_failed`.
    #[non_exhaustive]
    Store {
        /// The store's error.
        cause: Cause,
    },
    /// The error was read back from a store, so only its text is known.
    #[non_exhaustive]
    Stored {
        /// Where the run failed.
        stage: Stage,
        /// The nearest cause. It and its sources are text.
        cause: Option<Cause>,
    },
}

impl ErrorKind {
    pub(crate) fn stage(&self) -> Stage {
        match self {
            Self::Input { .. } | Self::Model { .. } | Self::History(_) => Stage::LlmCallFailed,
            Self::Answer { .. } => Stage::ResponseParseFailed,
            Self::Budget(_) | Self::Unpriced { .. } => Stage::BudgetExceeded,
            Self::Routing { .. } => Stage::SkillRoutingFailed,
            Self::Skill { .. } => Stage::SkillFailed,
            Self::Tool(_) => Stage::ToolFailed,
            Self::Denied { .. } => Stage::PermissionDenied,
            Self::Hook { .. } | Self::Prompt { .. } | Self::Validator { .. } => Stage::HookFailed,
            Self::Resume { .. } => Stage::ResumeFailed,
            Self::Store { .. } => Stage::StoreFailed,
            Self::Stored { stage, .. } => *stage,
            Self::Cancelled => Stage::Cancelled,
        }
    }

    pub(crate) fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Input { cause } | Self::Resume { cause } | Self::Store { cause } => {
                Some(&**cause)
            }
            Self::Stored { cause, .. } => Some(&**cause.as_ref()?),
            Self::Model { error, .. } => Some(error),
            Self::Routing { fault, .. } => fault.as_ref()?.cause(),
            Self::Skill { fault, .. }
            | Self::Hook { fault, .. }
            | Self::Prompt { fault, .. }
            | Self::Validator { fault, .. } => fault.cause(),
            Self::Tool(failure) => failure.error(),
            Self::Answer { .. }
            | Self::Budget(_)
            | Self::Unpriced { .. }
            | Self::History(_)
            | Self::Denied { .. }
            | Self::Cancelled => None,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input { cause } => write!(
                f,
                "the input cannot be sent as JSON: {}",
                one_line(&cause.to_string())
            ),
            Self::Model { error, attempts: 0 } => write!(f, "the model was not called: {error}"),
            Self::Model { error, attempts: 1 } => {
                write!(f, "the model call failed after 1 attempt: {error}")
            }
            Self::Model { error, attempts } => write!(
                f,
                "the model call failed after {attempts} attempts: {error}"
            ),
            Self::Answer {
                reason,
                refused: true,
                ..
            } => write!(
                f,
                "a validator refused the model's answer: {}; try a clearer reason, a stronger \
                 model or more `Budget::repairs`",
                one_line(reason)
            ),
            Self::Answer { reason, .. } => write!(
                f,
                "the model's answer does not fit the output type: {}; try a clearer prompt, a \
                 stronger model or more `Budget::repairs`",
                one_line(reason)
            ),
            Self::Budget(limit) => write!(f, "the run passed its budget for {limit}"),
            Self::Routing {
                choice,
                fault,
                skills,
            } => {
                match fault {
                    Some(fault) => write!(f, "the router {fault}")?,
                    None => write!(
                        f,
                        "there is no skill `{}`",
                        one_line(choice.as_deref().unwrap_or_default())
                    )?,
                }
                if skills.is_empty() {
                    return Ok(());
                }
                write!(
                    f,
                    "; the skills are {}",
                    quoted_list(skills.iter().map(|skill| &**skill))
                )
            }
            Self::Skill { skill, fault } => write!(f, "skill `{skill}` {fault}"),
            Self::Tool(failure) => failure.fmt(f),
            Self::Denied { at, hook, reason } => {
                write!(f, "the {at} was refused by {hook}: {}", one_line(reason))
            }
            Self::Hook { at, hook, fault } => write!(
                f,
                "{hook} is broken, so the {at} did not go ahead; it {fault}"
            ),
            Self::Unpriced { model } => write!(
                f,
                "the run has a budget for cost, and model `{}` has no price; give it one with \
                 `Model::priced`",
                one_line(model)
            ),
            Self::History(error) => write!(f, "the run cannot start: {error}"),
            Self::Prompt { skill: None, fault } => {
                write!(f, "the prompt could not be made; its closure {fault}")
            }
            Self::Prompt {
                skill: Some(skill),
                fault,
            } => write!(
                f,
                "the prompt of skill `{skill}` could not be made; its closure {fault}"
            ),
            Self::Validator { number, fault } => write!(
                f,
                "validator {number} is broken, so the answer was not accepted; it {fault}"
            ),
            Self::Resume { cause } => {
                write!(f, "the run cannot go on: {}", one_line(&cause.to_string()))
            }
            Self::Store { cause } => {
                write!(f, "the store failed: {}", one_line(&cause.to_string()))
            }
            Self::Stored { stage, .. } => write!(f, "the run failed with {stage}"),
            Self::Cancelled => f.write_str("the run was cancelled"),
        }
    }
}
