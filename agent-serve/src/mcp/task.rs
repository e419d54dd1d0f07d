//! A durable run as a task of the protocol's tasks extension.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rmcp::model::{CallToolResult, DetailedTask, Task, TaskPayload};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reply::{self, Pending, Refusal};

/// Clients keep a task's id across our deploys, so it has a version as a stored format does.
const VERSION: &str = "task1-";

/// The first second of the year 10000, which RFC 3339 cannot write.
const END_OF_TIME: u64 = 253_402_300_800;

/// All that any replica needs to find a task's run.
///
/// The id gives no access. The run is looked up under the name of whoever asks, so another caller finds
/// nothing by it.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskId {
    pub(super) tool: String,
    /// This is the key as the caller gave it.
    pub(super) key: String,
    /// This makes the id unguessable, and tells the run from a later one of a key that was pruned.
    pub(super) run: String,
    /// The task was made this many seconds after the Unix epoch.
    at: u64,
}

impl TaskId {
    pub(super) fn new(tool: &str, key: String, run_id: &str) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        Self {
            tool: tool.to_owned(),
            key,
            run: run_id.to_owned(),
            at: now.unwrap_or_default().as_secs(),
        }
    }

    pub(super) fn parse(id: &str) -> Result<Self, Refusal> {
        id.strip_prefix(VERSION)
            .and_then(|encoded| URL_SAFE_NO_PAD.decode(encoded).ok())
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok())
            .filter(|id| id.at < END_OF_TIME)
            .ok_or(Refusal::UnknownTask)
    }

    /// The task, for a run that came to its `standing` at the time `since`.
    pub(super) fn task(&self, standing: Standing, since: SystemTime) -> DetailedTask {
        let poll_interval_ms = match standing {
            Standing::Pending(Pending::Person) => 5000,
            _ => 1000,
        };
        let (payload, message) = match standing {
            // `input_required` would ask the caller, who must not approve its own call.
            Standing::Pending(why) => (TaskPayload::Working, Some(why.text().to_owned())),
            Standing::Ended(result) => {
                let result = json!(result).as_object().cloned().unwrap_or_default();
                (TaskPayload::Completed { result }, None)
            }
            Standing::Cancelled { error_id } => {
                (TaskPayload::Cancelled, Some(reply::failure_text(&error_id)))
            }
        };
        let created = UNIX_EPOCH + Duration::from_secs(self.at);
        let [created, updated] = [created, since.max(created)]
            .map(|time| humantime::format_rfc3339_millis(time).to_string());
        let mut task = Task::new(self.to_string(), payload.status(), created, updated)
            .with_poll_interval_ms(poll_interval_ms);
        task.status_message = message;
        DetailedTask::new(task, payload)
    }
}

/// The id travels in the header `Mcp-Name`, so it is plain ASCII whatever the key is.
impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(f, "{VERSION}{}", URL_SAFE_NO_PAD.encode(json))
    }
}

/// How a durable run stands, as far as its caller may know.
pub(super) enum Standing {
    Pending(Pending),
    /// The run has given its answer or has failed.
    Ended(CallToolResult),
    Cancelled {
        error_id: String,
    },
}

impl Standing {
    pub(super) fn into_result(self) -> CallToolResult {
        match self {
            Self::Pending(why) => why.into_result(),
            Self::Ended(result) => result,
            Self::Cancelled { error_id } => reply::failed(&error_id),
        }
    }
}
