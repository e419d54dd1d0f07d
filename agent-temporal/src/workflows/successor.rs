//! A workflow that only has to exist. Temporal lets one start take an id, so its input says once and
//! for all which execution goes on from a closed one.

use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{WorkflowContext, WorkflowContextView, WorkflowResult};

use crate::format::{Versioned, names};

#[workflow]
pub struct SuccessorWorkflow {
    successor: String,
}

#[workflow_methods]
impl SuccessorWorkflow {
    #[init]
    pub fn new(_ctx: &WorkflowContextView, successor: Versioned<String>) -> Self {
        Self {
            successor: successor.value,
        }
    }

    #[run(name = names::SUCCESSOR_WORKFLOW)]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<String> {
        Ok(ctx.state(|workflow| workflow.successor.clone()))
    }
}
