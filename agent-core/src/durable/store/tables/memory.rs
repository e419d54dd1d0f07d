//! A store that lasts as long as the process, for tests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::SystemTime;

use tokio::time::Instant;

use super::{Database, Number, SessionRow, Tables, Work};
use crate::durable::status::RunState;
use crate::durable::store::backend::{Call, Stored};
use crate::durable::store::head::Head;
use crate::durable::store::page::PageRow;
use crate::vocabulary::approval::{Millis, millis};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

pub(crate) struct Memory {
    /// Its clock is tokio's, so that a test can pause it.
    made: (Instant, Millis),
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    runs: BTreeMap<Number, Run>,
    numbers: HashMap<(Name, Name), Number>,
    sessions: HashMap<(Name, Name), SessionRow>,
    pages: BTreeMap<(String, String), PageRow>,
}

struct Run {
    head: Head,
    input: String,
    commits: Vec<String>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            made: (Instant::now(), millis(now)),
            rows: Mutex::default(),
        }
    }
}

impl Database for Memory {
    const FOLLOWS_RUNTIME_CLOCK: bool = true;

    /// Nothing needs undoing: the rules refuse before they write, and no write here can fail.
    fn transact(&self, _: bool, work: Work) -> Call<'_, ()> {
        Box::pin(async move {
            let now = self.made.1 + millis(self.made.0.elapsed());
            work(&mut *unpoisoned(self.rows.lock()), now);
            tokio::task::coop::consume_budget().await;
            Ok(())
        })
    }

    fn describe(&self) -> String {
        "memory".to_owned()
    }
}

impl Rows {
    fn matching(
        &self,
        from: Number,
        keep: impl Fn(Number, &Head) -> bool,
    ) -> impl Iterator<Item = (Number, Head)> {
        let runs = self
            .runs
            .range(from..)
            .filter(move |(number, run)| keep(**number, &run.head));
        runs.map(|(number, run)| (*number, run.head.clone()))
    }
}

impl Tables for Rows {
    fn head(&self, agent: &str, key: &str) -> Stored<Option<(Number, Head)>> {
        let number = self.numbers.get(&(agent.into(), key.into()));
        Ok(number.map(|number| (*number, self.runs[number].head.clone())))
    }

    fn head_by_run_id(&self, run_id: &str) -> Stored<Option<(Number, Head)>> {
        Ok(self.matching(0, |_, head| head.run_id == run_id).next())
    }

    fn add_run(&mut self, head: &Head, input: &str) -> Stored<()> {
        let number = self.runs.keys().next_back().map_or(1, |last| last + 1);
        self.numbers
            .insert((head.agent.clone(), head.key.clone()), number);
        self.runs.insert(
            number,
            Run {
                head: head.clone(),
                input: input.to_owned(),
                commits: Vec::new(),
            },
        );
        Ok(())
    }

    fn put_head(&mut self, run: Number, head: &Head, _: bool) -> Stored<()> {
        self.runs
            .entry(run)
            .and_modify(|run| run.head = head.clone());
        Ok(())
    }

    fn input(&self, run: Number) -> Stored<String> {
        Ok(self.runs[&run].input.clone())
    }

    fn append(&mut self, run: Number, records: &str) -> Stored<()> {
        self.runs
            .entry(run)
            .and_modify(|run| run.commits.push(records.to_owned()));
        Ok(())
    }

    fn commits(&self, run: Number) -> Stored<Vec<String>> {
        Ok(self.runs[&run].commits.clone())
    }

    fn due(&self, agent: &str, now: Millis, limit: usize) -> Stored<Vec<Name>> {
        let mut due: Vec<_> = self
            .matching(0, |_, head| head.agent == agent && head.is_due(now))
            .collect();
        due.sort_by_key(|(_, head)| head.due_at());
        Ok(due
            .into_iter()
            .take(limit)
            .map(|(_, head)| head.key)
            .collect())
    }

    fn heads(
        &self,
        state: Option<RunState>,
        after: Number,
        limit: usize,
    ) -> Stored<Vec<(Number, Head)>> {
        Ok(self
            .matching(after + 1, |_, head| {
                state.is_none_or(|state| head.state == state)
            })
            .take(limit)
            .collect())
    }

    fn session_runs(
        &self,
        agent: &str,
        session: &str,
        from: Number,
    ) -> Stored<Vec<(Number, Head)>> {
        let is_wanted = |number, head: &Head| {
            head.agent == agent
                && head.session.as_deref() == Some(session)
                && (number >= from || !head.has_ended())
        };
        Ok(self.matching(0, is_wanted).collect())
    }

    fn session(&self, agent: &str, session: &str) -> Stored<Option<SessionRow>> {
        Ok(self.sessions.get(&(agent.into(), session.into())).cloned())
    }

    fn put_session(&mut self, agent: &str, session: &str, row: &SessionRow) -> Stored<()> {
        self.sessions
            .insert((agent.into(), session.into()), row.clone());
        Ok(())
    }

    fn page(&self, outbox: &str, id: &str) -> Stored<Option<PageRow>> {
        Ok(self.pages.get(&(outbox.into(), id.into())).cloned())
    }

    fn put_page(&mut self, page: &PageRow) -> Stored<()> {
        self.pages.insert(
            (page.outbox.to_string(), page.id().to_owned()),
            page.clone(),
        );
        Ok(())
    }

    fn due_pages(&self, outbox: &str, now: Millis, limit: usize) -> Stored<Vec<PageRow>> {
        let is_due =
            |page: &&PageRow| page.outbox == outbox && page.due_at.is_some_and(|due| due <= now);
        Ok(self
            .pages
            .values()
            .filter(is_due)
            .take(limit)
            .cloned()
            .collect())
    }

    fn unsent_pages(&self) -> Stored<Vec<PageRow>> {
        Ok(self
            .pages
            .values()
            .filter(|page| !page.is_sent)
            .cloned()
            .collect())
    }

    fn prune(&mut self, by: Millis) -> Stored<usize> {
        let before = self.runs.len() + self.pages.len();
        self.runs
            .retain(|_, run| !run.head.has_ended() || run.head.since > by);
        self.numbers
            .retain(|_, number| self.runs.contains_key(number));
        self.pages
            .retain(|_, page| !page.is_sent || page.stored_at > by);
        Ok(before - self.runs.len() - self.pages.len())
    }
}
