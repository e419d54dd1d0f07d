//! The outbox's side of a page's workflow.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agent_core::__private::store::{Millis, PageRow, Stored, Try};
use agent_core::Name;

use super::{Temporal, now};
use crate::format::memo::PageMemo;
use crate::format::{HeldPage, from_json, names};
use crate::server::{Starting, json_in};

/// The try of a page that Temporal has handed to this process.
#[derive(Clone)]
struct Attempt {
    workflow: String,
    activity: String,
}

/// By [`Temporal::workflow_of_page`]. A first try has none.
#[derive(Default)]
pub(super) struct Attempts(Mutex<HashMap<String, Attempt>>);

impl Attempts {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Attempt>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Temporal {
    fn workflow_of_page(&self, page: &PageRow) -> String {
        names::page_workflow(self.server.queue(), &page.outbox, page.id())
    }

    pub(super) async fn start_page(&self, page: PageRow, wait: Millis) -> Stored<Option<PageRow>> {
        let starting = Starting {
            kind: names::PAGE_WORKFLOW,
            id: &self.workflow_of_page(&page),
            after: None,
        };
        let held = HeldPage { page, wait };
        let is_new = self
            .server
            .start(starting, &held, PageMemo::of(&held.page))
            .await?;
        Ok(is_new.then_some(held.page))
    }

    pub(super) async fn next_page(&self, outbox: Name) -> Stored<Vec<PageRow>> {
        self.run_workflows()?;
        let queue = names::page_queue(self.server.queue(), &outbox);
        let Some(task) = self.server.next_activity(&queue).await? else {
            return Ok(Vec::new());
        };
        let mut page: PageRow = from_json(json_in(&task.input))?;
        page.tries += earlier_attempts(task.attempt);
        let id = self.workflow_of_page(&page);
        let attempt = Attempt {
            workflow: task.workflow_execution.unwrap_or_default().workflow_id,
            activity: task.activity_id,
        };
        self.attempts.lock().insert(id, attempt);
        Ok(vec![page])
    }

    pub(super) async fn report_try(&self, mut page: PageRow, tried: Try) -> Stored<()> {
        let (id, now) = (self.workflow_of_page(&page), now());
        let goes_on = matches!(tried, Try::GoesOn(_));
        let attempt = match goes_on {
            true => self.attempts.lock().get(&id).cloned(),
            false => self.attempts.lock().remove(&id),
        };
        page.note(tried, now);
        let wait = page.due_at.map(|due| due.saturating_sub(now));
        let Some(Attempt { workflow, activity }) = attempt else {
            let wait = wait.unwrap_or_default();
            return self.server.signal(&id, &HeldPage { page, wait }).await;
        };
        match page.last_failure {
            _ if goes_on => self.server.heartbeat(&workflow, &activity).await.map(drop),
            None => self.server.complete(&workflow, &activity).await,
            Some(why) => {
                let wait = wait.map(Duration::from_millis);
                self.server.fail(&workflow, &activity, why, wait).await
            }
        }
    }
}

/// Temporal counts from 1.
pub(super) fn earlier_attempts(attempt: i32) -> u32 {
    u32::try_from(attempt.saturating_sub(1)).unwrap_or_default()
}
