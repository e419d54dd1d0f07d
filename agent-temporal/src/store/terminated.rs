//! Looking for workflows that were terminated, which tell nobody.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use agent_core::__private::store::Stored;
use agent_core::StoreErrorKind::Unavailable;

use super::executions::Executions;
use crate::format::names;

/// Temporal Cloud allows a namespace some tens of lists a second, and each working process asks.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// The list may lag, which only makes the page later.
pub(super) async fn watch(executions: Executions) -> Infallible {
    let mut seen = HashSet::new();
    loop {
        match look(&executions, &seen).await {
            Ok(listed) => seen = listed,
            Err(error) => tracing::warn!("terminated workflows cannot be looked for: {error}"),
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

/// To find such a workflow is to have its run ended. Gives the executions that have been seen to.
async fn look(executions: &Executions, seen: &HashSet<String>) -> Stored<HashSet<String>> {
    let mut listed = Vec::new();
    let condition = "AND ExecutionStatus IN ('Terminated', 'TimedOut')";
    let listing = executions.0.list(names::RUN_WORKFLOW, condition, |info| {
        listed.extend(info.execution);
    });
    listing.await?;
    for new in listed.iter().filter(|it| !seen.contains(&it.run_id)) {
        match executions.find_workflow(&new.workflow_id).await {
            Err(error) if error.kind() == Unavailable => return Err(error),
            Err(error) => tracing::error!("a terminated run cannot be ended: {error}"),
            Ok(_) => {}
        }
    }
    Ok(listed.into_iter().map(|it| it.run_id).collect())
}
