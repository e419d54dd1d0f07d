//! The outbox's side of a page's workflow.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agent_core::__private::store::{Millis, PageRow, Stored, Try};
use agent_core::Name;

use super::{Temporal, now};
use crate::format::{HeldPage, from_json, names};
use crate::server::{Starting, json_in};

/// By workflow, the activity of each page that this process is trying again. A first try has none.
#[derive(Default)]
pub(super) struct Attempts(Mutex<HashMap<String, String>>);

impl Attempts {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Temporal {
    fn workflow_of_page(&self, page: &PageRow) -> String {
        names::page_workflow(self.queue(), &page.outbox, page.id())
    }

    pub(super) async fn start_page(&self, page: PageRow, wait: Millis) -> Stored<Option<PageRow>> {
        let starting = Starting {
            kind: names::PAGE_WORKFLOW,
            id: &self.workflow_of_page(&page),
            after: None,
        };
        let held = HeldPage { page, wait };
        let is_new = self.server.start(starting, &held, &held.page).await?;
        Ok(is_new.then_some(held.page))
    }

    pub(super) async fn next_page(&self, outbox: Name) -> Stored<Vec<PageRow>> {
        self.run_workflows()?;
        let queue = names::page_queue(self.queue(), &outbox);
        let Some(task) = self.server.next_activity(&queue).await? else {
            return Ok(Vec::new());
        };
        let mut page: PageRow = from_json(json_in(&task.input))?;
        page.tries += earlier_attempts(task.attempt);
        let id = self.workflow_of_page(&page);
        self.attempts.lock().insert(id, task.activity_id);
        Ok(vec![page])
    }

    pub(super) async fn report_try(&self, mut page: PageRow, tried: Try) -> Stored<()> {
        let (id, now) = (self.workflow_of_page(&page), now());
        let goes_on = matches!(tried, Try::GoesOn(_));
        let activity = match goes_on {
            true => self.attempts.lock().get(&id).cloned(),
            false => self.attempts.lock().remove(&id),
        };
        page.note(tried, now);
        let wait = page.due_at.map(|due| due.saturating_sub(now));
        let Some(activity) = activity else {
            let wait = wait.unwrap_or_default();
            return self.server.signal(&id, &HeldPage { page, wait }).await;
        };
        match page.last_failure {
            _ if goes_on => self.server.heartbeat(&id, &activity).await.map(drop),
            None => self.server.complete(&id, &activity).await,
            Some(why) => {
                let wait = wait.map(Duration::from_millis);
                self.server.fail(&id, &activity, why, wait).await
            }
        }
    }
}

/// Temporal counts from 1.
pub(super) fn earlier_attempts(attempt: i32) -> u32 {
    u32::try_from(attempt.saturating_sub(1)).unwrap_or_default()
}
