//! Asking a person about a tool call. What was approved is what runs (P16).

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::call::{Attempted, Call};
use super::unjudged::Unjudged;
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::log::{Record, Scope};
use crate::vocabulary::approval::{Approval, Ask, Verdict, millis};
use crate::vocabulary::error::{ErrorKind, Fault};
use crate::vocabulary::hook_kind::HookKind;

impl Call<'_> {
    /// The call has passed its gates, which have these wishes. Gives how it ends without running,
    /// if it does.
    pub(super) async fn ask_person(
        &mut self,
        scope: &Scope,
        asks: Vec<Ask>,
    ) -> Result<Option<Attempted>, Failure> {
        let call = scope.path(self.attempt.path.outcome());
        let earlier: Vec<Approval> = scope
            .log
            .state()
            .approvals
            .iter()
            .filter(|approval| approval.call == call)
            .cloned()
            .collect();
        let covers = |approval: &Approval| {
            approval.arguments == self.attempt.arguments
                && asks
                    .iter()
                    .all(|ask| approval.reasons.contains(&ask.reason))
        };
        let approval = match earlier.last().map(|latest| (latest, latest.verdict())) {
            Some((latest, Some(Verdict::Denied(reason)))) => {
                return Ok(Some(self.denied(latest, reason)));
            }
            Some((_, Some(Verdict::Answered(content)))) => {
                let judged = self
                    .deliver(Unjudged::new(content.clone()).into(), false)
                    .await?;
                self.announce(judged).await;
                return Ok(Some(Attempted::Done));
            }
            _ if asks.is_empty() => return Ok(None),
            Some((latest, Some(Verdict::Approved))) if covers(latest) => return Ok(None),
            Some((latest, None)) if covers(latest) => latest.clone(),
            _ => {
                self.check_arguments_hold_still(&earlier)?;
                self.add_approval(scope, call, asks)
            }
        };
        self.wait_for(scope, approval).await.map(Some)
    }

    fn denied(&mut self, approval: &Approval, reason: &str) -> Attempted {
        emit!(
            self.attempt.run.delivery,
            PermissionDenied {
                at: HookKind::ToolCall,
                hook: format!("approval {}", approval.id).into(),
                tool: Some(approval.tool.clone()),
                reason: reason.to_owned()
            }
        );
        self.refuse(reason)
    }

    /// A hook that patches in the time, say, would have a person asked for ever.
    fn check_arguments_hold_still(&self, earlier: &[Approval]) -> Result<(), ErrorKind> {
        let was_approved = |approval: &Approval| {
            approval.attempt == self.attempt.path.attempt
                && matches!(approval.verdict(), Some(Verdict::Approved))
        };
        match earlier {
            [.., first, second]
                if was_approved(first)
                    && was_approved(second)
                    && first.arguments != second.arguments
                    && second.arguments != self.attempt.arguments =>
            {
                Err(ErrorKind::Hook {
                    at: HookKind::ToolCall,
                    hook: "a `tool_call` hook".into(),
                    fault: Fault::error(
                        "the arguments have changed again since they were approved; \
                         a patch must be the same each time",
                    ),
                })
            }
            _ => Ok(()),
        }
    }

    fn add_approval(&self, scope: &Scope, call: String, asks: Vec<Ask>) -> Approval {
        let (stored, mut state) = (&scope.log.stored, scope.log.state());
        let number = state.approvals.len() + 1;
        let approval = Approval {
            id: format!("{}{}-{number}", stored.address, stored.run_id).into(),
            agent: stored.agent.clone(),
            key: stored.key.clone(),
            call,
            attempt: self.attempt.path.attempt,
            tool: self.attempt.call.tool.clone(),
            arguments: self.attempt.arguments.clone(),
            asked_at: 0,
            expires_after: asks.iter().filter_map(|ask| ask.within).min().map(millis),
            reasons: asks.into_iter().map(|ask| ask.reason).collect(),
            answer: None,
        };
        state.approvals.push(approval.clone());
        drop(state);
        scope.add(&approval.id, Record::Asked);
        approval
    }

    /// Returns only if the run is about to fail, which a person must not hold up.
    async fn wait_for(&self, scope: &Scope, approval: Approval) -> Result<Attempted, Failure> {
        let (run, id) = (self.attempt.run, approval.id.clone());
        let mut waiting = pin!(async {
            scope.log.flush().await;
            scope.log.go_on().await;
            if !scope.was_told(&id) && run.meter.check().is_ok() {
                emit!(
                    run.delivery,
                    ApprovalRequested {
                        id: id.clone(),
                        key: approval.key,
                        tool: approval.tool,
                        call_id: self.attempt.call.id.clone(),
                        arguments: approval.arguments,
                        reasons: approval.reasons
                    }
                );
                run.delivery.deliver_events(None).await;
                scope.add_told(&id);
            }
            if let Some(recording) = &self.recording {
                scope.log.wait_for_person(&recording.activity, id).await;
            }
        });
        // `join` polls all its jobs again when one fails.
        poll_fn(|cx| {
            let _ = waiting.as_mut().poll(cx);
            run.meter.check()?;
            if self.siblings.has_failed() {
                Poll::Ready(Ok(Attempted::Skipped))
            } else if run.delivery.expects_failure() {
                Poll::Ready(Err(ErrorKind::Cancelled.into()))
            } else {
                Poll::Pending
            }
        })
        .await
    }
}
