//! The calls about activities. Each is named by its workflow's id and its own.

use std::time::Duration;

use agent_core::__private::store::Stored;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::failure::v1::{
    ApplicationFailureInfo, Failure, failure::FailureInfo,
};

use super::{CALL_TIMEOUT, Server, call, queue, rpc, within};

/// The server ends a long poll itself within a minute.
const POLL_TIMEOUT: Duration = Duration::from_secs(70);

impl Server {
    /// `None` if none came in about a minute.
    pub(crate) async fn next_activity(
        &self,
        name: &str,
    ) -> Stored<Option<rpc::PollActivityTaskQueueResponse>> {
        let polled = call!(
            self,
            poll_activity_task_queue,
            PollActivityTaskQueueRequest {
                task_queue: queue(name),
                identity: self.identity(),
            },
            POLL_TIMEOUT
        );
        let task = polled.map_err(|status| self.failure(status))?;
        Ok(Some(task).filter(|task| !task.task_token.is_empty()))
    }

    /// Gives whether the workflow has asked to cancel it, or `None` if it is not running.
    pub(crate) async fn heartbeat(&self, id: &str, activity: &str) -> Stored<Option<bool>> {
        let recorded = call!(
            self,
            record_activity_task_heartbeat_by_id,
            RecordActivityTaskHeartbeatByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                identity: self.identity(),
            }
        );
        let recorded = self.unless(Code::NotFound, recorded)?;
        Ok(recorded.map(|response| response.cancel_requested))
    }

    pub(crate) async fn complete(&self, id: &str, activity: &str) -> Stored<()> {
        let completed = call!(
            self,
            respond_activity_task_completed_by_id,
            RespondActivityTaskCompletedByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                identity: self.identity(),
            }
        );
        self.unless(Code::NotFound, completed).map(drop)
    }

    /// With no `retry_after`, the activity is over.
    pub(crate) async fn fail(
        &self,
        id: &str,
        activity: &str,
        message: String,
        retry_after: Option<Duration>,
    ) -> Stored<()> {
        let info = ApplicationFailureInfo {
            non_retryable: retry_after.is_none(),
            next_retry_delay: retry_after.and_then(|time| time.try_into().ok()),
            ..Default::default()
        };
        let failure = Failure {
            message,
            failure_info: Some(FailureInfo::ApplicationFailureInfo(info)),
            ..Failure::default()
        };
        let failed = call!(
            self,
            respond_activity_task_failed_by_id,
            RespondActivityTaskFailedByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                failure: Some(failure),
                identity: self.identity(),
            }
        );
        self.unless(Code::NotFound, failed).map(drop)
    }
}
