//! Reading a run's log as its workflow's history grows.

use std::pin::Pin;

use agent_core::__private::store::{Call, Entry, RunKey, Seen, Stored, Tail, Tailer};

use super::executions::Executions;
use super::history::{Execution, Logged};

pub(super) struct Following {
    executions: Executions,
    run: RunKey,
    /// The latest execution, with the part of the log that those before it have.
    open: Option<(Execution, Vec<Logged>)>,
}

impl Following {
    pub(super) fn new(executions: Executions, run: RunKey) -> Self {
        Self {
            executions,
            run,
            open: None,
        }
    }

    async fn catch_up(&mut self) -> Stored<&(Execution, Vec<Logged>)> {
        let (latest, server) = (self.executions.find(&self.run).await?, &self.executions.0);
        let (mut execution, mut before) = match self.open.take() {
            Some(open) if open.0.id == latest.execution => open,
            _ => {
                let opening = Execution::open(server, &latest.workflow, &latest.execution, true);
                (opening.await?, Vec::new())
            }
        };
        while execution.last_event < latest.events && execution.has_more() {
            execution.read_on(server, true).await?;
        }
        if execution.earlier.is_none() || before.is_empty() {
            before = self.executions.log_before(&execution).await?;
        }
        Ok(self.open.insert((execution, before)))
    }
}

impl Tailer for Following {
    fn read(&mut self, seen: Seen) -> Call<'_, Tail> {
        Box::pin(async move {
            let (execution, before) = self.catch_up().await?;
            let log = (1..).zip(before.iter().chain(&execution.log));
            let unseen = log.filter(|(position, _)| *position > seen.position);
            let entries = unseen.map(|(position, logged)| Entry {
                position,
                is_notes: logged.is_notes,
                json: logged.json.clone(),
            });
            Ok(Tail::to_end(execution.run.head.clone(), entries.collect()))
        })
    }

    fn changed(&mut self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move {
            if let Some((execution, _)) = &mut self.open
                && execution.has_more()
                && execution.read_on(&self.executions.0, true).await.is_err()
            {
                // The next read starts afresh, and reports the error if it lasts.
                self.open = None;
            }
        })
    }
}
