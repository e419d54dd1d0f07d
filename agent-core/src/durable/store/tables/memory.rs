//! A store that lasts as long as the process, for tests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::SystemTime;

use tokio::sync::watch;
use tokio::time::Instant;

use super::rows::{MessageRow, Number, RunRow, SessionRow};
use super::{Access, Database, Moved, SessionKey, Tables, Wanted, Work, at_once};
use crate::durable::status::RunState;
use crate::durable::store::backend::{Call, Failures, RunKey, Stamp};
use crate::durable::store::draft::Draft;
use crate::durable::store::filter::{Place, Placed, Query};
use crate::durable::store::head::Head;
use crate::durable::store::history::HistoryPart;
use crate::durable::store::note::Entry;
use crate::durable::store::page::PageRow;
use crate::durable::store::unsettled::{CallRow, UnsettledCall};
use crate::vocabulary::approval::{Approval, Millis, millis, millis_at};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

pub(crate) struct Memory {
    /// When the store was made, by tokio's clock and by the system's. The store's time advances
    /// with tokio's clock, so that a test can pause it.
    made: (Instant, Millis),
    rows: Mutex<Rows>,
    bell: watch::Sender<()>,
}

#[derive(Default)]
struct Rows {
    runs: BTreeMap<Number, Run>,
    last_number: Number,
    numbers: HashMap<RunKey, Number>,
    sessions: HashMap<(Name, Name), Session>,
    calls: BTreeMap<String, (Number, CallRow)>,
    pages: BTreeMap<(Name, Name), PageRow>,
}

struct Run {
    row: RunRow,
    due_at: Option<Millis>,
    input: String,
    parts: Parts,
}

#[derive(Default)]
struct Parts {
    output: Option<String>,
    errors: Vec<Name>,
    log: Vec<Entry>,
    drafts: BTreeMap<u64, Draft>,
    /// The approvals by id, each with the log position of its latest change.
    approvals: BTreeMap<Name, (u64, Approval)>,
    messages: BTreeMap<u64, MessageRow>,
}

#[derive(Default)]
struct Session {
    row: SessionRow,
    history: BTreeMap<u64, HistoryPart>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self {
            made: (Instant::now(), millis_at(SystemTime::now())),
            rows: Mutex::default(),
            bell: watch::Sender::new(()),
        }
    }
}

impl Database for Memory {
    const FOLLOWS_RUNTIME_CLOCK: bool = true;

    /// Nothing needs undoing: the rules refuse before they write, and no write here can fail.
    fn transact(&self, access: Access, work: Work) -> Call<'_, ()> {
        Box::pin(async move {
            let now = self.made.1 + millis(self.made.0.elapsed());
            at_once(work(&mut *unpoisoned(self.rows.lock()), now));
            if access != Access::Read {
                self.bell.send_replace(());
            }
            tokio::task::coop::consume_budget().await;
            Ok(())
        })
    }

    fn bell(&self) -> watch::Receiver<()> {
        self.bell.subscribe()
    }

    fn describe(&self) -> String {
        "memory".to_owned()
    }
}

fn ready<'a, T: Send + 'a>(value: T) -> Call<'a, T> {
    Box::pin(std::future::ready(Ok(value)))
}

fn list<'a, T: Send + 'a>(items: impl IntoIterator<Item = T>) -> Call<'a, Vec<T>> {
    ready(items.into_iter().collect())
}

fn owned(session: SessionKey<'_>) -> (Name, Name) {
    (session.agent.clone(), session.id.clone())
}

fn is_in(call: &CallRow, session: SessionKey<'_>) -> bool {
    call.call.agent == *session.agent && call.session.as_ref() == Some(session.id)
}

impl Rows {
    fn parts(&self, run: Number) -> impl Iterator<Item = &Parts> {
        self.runs.get(&run).map(|run| &run.parts).into_iter()
    }

    fn change(&mut self, run: Number, change: impl FnOnce(&mut Parts)) {
        self.runs
            .entry(run)
            .and_modify(|run| change(&mut run.parts));
    }

    fn of_agent(&self, agent: &str) -> impl Iterator<Item = &Run> {
        self.runs
            .values()
            .filter(move |it| it.row.head.agent == agent)
    }

    fn of_session(&self, session: SessionKey<'_>) -> impl Iterator<Item = &RunRow> {
        let rows = self.of_agent(session.agent).map(|run| &run.row);
        rows.filter(move |row| row.head.session.as_ref() == Some(session.id))
    }

    fn chosen(&self, query: &Query) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| query.is_for(&run.row.head))
    }

    fn calls_of(&self, run: Number) -> impl Iterator<Item = &CallRow> {
        let calls = self.calls.values().filter(move |(of, _)| *of == run);
        calls.map(|(_, call)| call)
    }
}

impl Tables for Rows {
    fn run(&mut self, run: &RunKey) -> Call<'_, Option<RunRow>> {
        let run = self.numbers.get(run).and_then(|it| self.runs.get(it));
        ready(run.map(|run| run.row.clone()))
    }

    fn submitted(&mut self, run: &RunKey) -> Call<'_, Option<(Head, String)>> {
        let run = self.numbers.get(run).and_then(|it| self.runs.get(it));
        ready(run.map(|run| (run.row.head.clone(), run.input.clone())))
    }

    fn add_run(
        &mut self,
        row: &RunRow,
        input: &str,
        session: Option<&SessionRow>,
    ) -> Call<'_, bool> {
        if let Some((key, session)) = row.session().zip(session) {
            self.put_session(key, session);
        }
        self.last_number += 1;
        let number = self.last_number;
        self.numbers.insert(row.head.run(), number);
        let run = Run {
            row: RunRow {
                number,
                ..row.clone()
            },
            due_at: row.head.due_at(),
            input: input.to_owned(),
            parts: Parts::default(),
        };
        self.runs.insert(number, run);
        ready(true)
    }

    fn put_run(&mut self, row: &RunRow, moved: Option<Moved>) {
        if let Some(run) = self.runs.get_mut(&row.number) {
            run.row = row.clone();
            run.due_at = moved.map_or(run.due_at, |moved| moved.due_at);
        }
    }

    fn input(&mut self, run: Number) -> Call<'_, Option<String>> {
        ready(self.runs.get(&run).map(|run| run.input.clone()))
    }

    fn output(&mut self, run: Number) -> Call<'_, Option<String>> {
        ready(self.parts(run).find_map(|parts| parts.output.clone()))
    }

    fn put_output(&mut self, run: Number, output: String) {
        self.change(run, |parts| parts.output = Some(output));
    }

    fn add_error(&mut self, run: Number, id: &str) {
        self.change(run, |parts| parts.errors.push(id.into()));
    }

    fn run_of_id(&mut self, id: &str) -> Call<'_, Option<RunKey>> {
        let has_id = |Run { row, parts, .. }: &&Run| {
            row.head.run_id == id
                || parts.approvals.contains_key(id)
                || parts.errors.iter().any(|error| error == id)
        };
        let run = self.runs.values().find(has_id);
        let of_call = || Some(self.calls.get(id)?.1.call.run());
        let of_page = || {
            self.pages
                .values()
                .find(|it| it.field("id") == id)?
                .run
                .clone()
        };
        ready((run.map(|run| run.row.head.run()).or_else(of_call)).or_else(of_page))
    }

    fn due(&mut self, agent: &str, now: Millis, limit: usize) -> Call<'_, Vec<Name>> {
        let is_due = |run: &&Run| run.due_at.is_some_and(|due| due <= now);
        let mut due = Vec::from_iter(self.of_agent(agent).filter(is_due));
        due.sort_by_key(|run| run.due_at);
        list(due.iter().take(limit).map(|run| run.row.head.key.clone()))
    }

    fn active(&mut self, agent: &str, limit: usize) -> Call<'_, Vec<Name>> {
        let heads = self.of_agent(agent).map(|run| &run.row.head);
        let active = heads.filter(|it| matches!(it.state, RunState::Ready | RunState::Running));
        list(active.take(limit).map(|head| head.key.clone()))
    }

    fn stamps(&mut self, runs: Vec<Number>) -> Call<'_, Vec<Stamp>> {
        let runs = runs.iter().filter_map(|run| self.runs.get(run));
        list(runs.map(|run| run.row.stamp()))
    }

    fn entries(&mut self, run: Number, after: u64, limit: usize) -> Call<'_, Vec<Entry>> {
        let log = self.parts(run).flat_map(|parts| &parts.log);
        list(log.filter(|it| it.position > after).take(limit).cloned())
    }

    fn commits_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, String)>> {
        let commits = |run| {
            let entries = self.parts(run).flat_map(|parts| &parts.log);
            entries
                .filter(|it| !it.is_notes)
                .map(move |it| (run, it.json.clone()))
        };
        list(runs.into_iter().flat_map(commits))
    }

    fn append(&mut self, run: Number, entry: Entry) {
        self.change(run, |parts| parts.log.push(entry));
    }

    fn drafts(&mut self, run: Number, after: u64) -> Call<'_, Vec<Draft>> {
        let drafts = self.parts(run).flat_map(|it| it.drafts.range(after + 1..));
        list(drafts.map(|(_, draft)| draft.clone()))
    }

    fn put_draft(&mut self, run: Number, draft: &Draft) {
        self.change(run, |it| {
            drop(it.drafts.insert(draft.number, draft.clone()))
        });
    }

    fn remove_drafts(&mut self, run: Number, numbers: Option<&[u64]>) {
        let stays = |number: &u64| numbers.is_some_and(|stale| !stale.contains(number));
        self.change(run, |parts| parts.drafts.retain(|number, _| stays(number)));
    }

    fn approvals(&mut self, run: Number, wanted: Wanted<'_>) -> Call<'_, Vec<Approval>> {
        let is_wanted = |(changed, approval): &&(u64, Approval)| match wanted {
            Wanted::Open => approval.is_open(),
            Wanted::ChangedAfter(position) => *changed > position,
            Wanted::OfCall(call) => approval.call == call,
            Wanted::WithId(id) => approval.id == id,
        };
        let all = self.parts(run).flat_map(|parts| parts.approvals.values());
        list(all.filter(is_wanted).map(|(_, approval)| approval.clone()))
    }

    fn put_approval(&mut self, run: Number, position: u64, approval: &Approval) {
        let (id, stored) = (approval.id.clone(), (position, approval.clone()));
        self.change(run, |parts| drop(parts.approvals.insert(id, stored)));
    }

    fn messages(&mut self, run: Number, are_blocked: bool) -> Call<'_, Vec<MessageRow>> {
        let all = self.parts(run).flat_map(|parts| parts.messages.values());
        list(all.filter(|it| it.is_blocked == are_blocked).cloned())
    }

    fn put_message(&mut self, run: Number, message: &MessageRow) {
        let (number, message) = (message.number, message.clone());
        self.change(run, |parts| drop(parts.messages.insert(number, message)));
    }

    fn remove_message(&mut self, run: Number, number: u64) {
        self.change(run, |parts| drop(parts.messages.remove(&number)));
    }

    fn call(&mut self, idempotency_key: &str) -> Call<'_, Option<CallRow>> {
        ready(self.calls.get(idempotency_key).map(|(_, it)| it.clone()))
    }

    fn calls_of_run(&mut self, run: Number) -> Call<'_, Vec<CallRow>> {
        list(self.calls_of(run).cloned())
    }

    fn calls_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<CallRow>> {
        let all = self.calls.values().map(|(_, call)| call);
        let mut calls = Vec::from_iter(all.filter(|call| is_in(call, session)).cloned());
        calls.sort_by_key(|call| call.call.began_at);
        ready(calls)
    }

    fn put_call(&mut self, run: Option<Number>, call: &CallRow) {
        let key = &call.call.idempotency_key;
        if let Some(run) = run.or_else(|| Some(self.calls.get(key)?.0)) {
            self.calls.insert(key.clone(), (run, call.clone()));
        }
    }

    fn remove_call(&mut self, idempotency_key: &str) {
        self.calls.remove(idempotency_key);
    }

    fn session(&mut self, session: SessionKey<'_>) -> Call<'_, Option<SessionRow>> {
        ready(self.sessions.get(&owned(session)).map(|it| it.row.clone()))
    }

    fn sessions_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, u64, SessionRow)>> {
        list(runs.into_iter().filter_map(|run| {
            let row = &self.runs.get(&run)?.row;
            let session = self.sessions.get(&owned(row.session()?))?;
            Some((run, row.ticket?, session.row.clone()))
        }))
    }

    fn put_session(&mut self, session: SessionKey<'_>, row: &SessionRow) {
        self.sessions.entry(owned(session)).or_default().row = row.clone();
    }

    fn first_queued(&mut self, session: SessionKey<'_>) -> Call<'_, Option<RunRow>> {
        let rows = self.of_session(session);
        let queued = rows.filter(|row| row.head.state == RunState::Queued);
        ready(queued.min_by_key(|row| row.ticket).cloned())
    }

    fn runs_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<RunRow>> {
        list(self.of_session(session).cloned())
    }

    fn history(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<(u64, HistoryPart)>> {
        let session = self.sessions.get(&owned(session)).into_iter();
        list(session.flat_map(|session| session.history.clone()))
    }

    fn put_history(&mut self, session: SessionKey<'_>, ticket: u64, part: &HistoryPart) {
        let session = self.sessions.entry(owned(session)).or_default();
        session.history.insert(ticket, part.clone());
    }

    fn remove_history_before(&mut self, session: SessionKey<'_>, ticket: u64) {
        let session = self.sessions.entry(owned(session));
        session.and_modify(|session| session.history.retain(|by, _| *by >= ticket));
    }

    fn remove_session(&mut self, session: SessionKey<'_>) {
        self.sessions.remove(&owned(session));
        self.pages.retain(|_, page| {
            let is_of_agent = (page.run.as_ref()).is_some_and(|run| run.agent == *session.agent);
            !is_of_agent || *session.id != page.field("session_id")
        });
    }

    fn agents(&mut self) -> Call<'_, Vec<Name>> {
        let agents = self.numbers.keys().map(|run| run.agent.clone());
        list(std::collections::BTreeSet::from_iter(agents))
    }

    fn list_runs(&mut self, query: &Query) -> Call<'_, Placed<Option<Head>>> {
        let placed = |Run { row, .. }: &Run| {
            let place = Place::numbered(row.submitted_at, row.number);
            (place, Some(row.head.clone()))
        };
        ready(query.select(self.chosen(query).map(placed).collect()))
    }

    fn list_approvals(&mut self, query: &Query) -> Call<'_, Placed<Option<Approval>>> {
        let all = self
            .chosen(query)
            .flat_map(|it| it.parts.approvals.values());
        let open = all.map(|(_, it)| it).filter(|it| it.is_open());
        let placed = open.map(|it| (Place::of_approval(it), Some(it.clone())));
        ready(query.select(placed.collect()))
    }

    fn list_unsettled(&mut self, query: &Query) -> Call<'_, Placed<Option<UnsettledCall>>> {
        let ended = self.chosen(query).filter(|run| run.row.head.has_ended());
        let calls = ended.flat_map(|run| self.calls_of(run.row.number));
        let placed = calls.filter(|it| it.settled.is_none()).map(|it| {
            let (at, tie) = (it.call.began_at, (&it.call.idempotency_key).into());
            (Place { at, tie }, Some(it.call.clone()))
        });
        ready(query.select(placed.collect()))
    }

    fn page(&mut self, outbox: &str, id: &str) -> Call<'_, Option<PageRow>> {
        ready(self.pages.get(&(outbox.into(), id.into())).cloned())
    }

    fn put_page(&mut self, page: &PageRow) {
        let key = (page.outbox.clone(), page.id().into());
        self.pages.insert(key, page.clone());
    }

    fn due_pages(&mut self, outbox: &str, now: Millis, limit: usize) -> Call<'_, Vec<PageRow>> {
        let is_due =
            |page: &&PageRow| page.outbox == outbox && page.due_at.is_some_and(|due| due <= now);
        list(self.pages.values().filter(is_due).take(limit).cloned())
    }

    fn list_failures(&mut self, query: &Query) -> Call<'_, Vec<Failures>> {
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        let times = query.filter.since..query.filter.before;
        for Run { row, .. } in self
            .chosen(query)
            .filter(|it| times.contains(&it.row.submitted_at))
        {
            let Some(cause) = row.head.cause() else {
                continue;
            };
            let place = *places.entry(cause).or_insert_with(|| {
                groups.push(Failures {
                    runs: 0,
                    first: row.head.clone(),
                    submitted_at: row.submitted_at,
                });
                groups.len() - 1
            });
            groups[place].runs += 1;
        }
        list(groups.into_iter().take(query.limit))
    }

    fn list_unsent_pages(&mut self, query: &Query) -> Call<'_, Placed<Option<PageRow>>> {
        let is_chosen = |page: &&PageRow| {
            let run = (page.run.as_ref()).and_then(|run| self.runs.get(self.numbers.get(run)?));
            !page.is_sent
                && (query.is_for_all() || run.is_some_and(|it| query.is_for(&it.row.head)))
        };
        let placed = |page: &PageRow| {
            let (at, tie) = (
                page.stored_at,
                format!("{}{}", page.id(), page.outbox).into(),
            );
            (Place { at, tie }, Some(page.clone()))
        };
        ready(query.select(self.pages.values().filter(is_chosen).map(placed).collect()))
    }

    fn remove_pages_of(&mut self, run: &RunKey) {
        self.pages.retain(|_, page| page.run.as_ref() != Some(run));
    }

    fn ended_by(&mut self, time: Millis, limit: usize) -> Call<'_, Vec<(Number, u64)>> {
        let may_go = |row: &&RunRow| {
            row.ended_at().is_some_and(|at| at <= time)
                && self
                    .calls_of(row.number)
                    .all(|call| call.settled.is_some() && call.session.is_none())
        };
        let rows = self.runs.values().map(|run| &run.row).filter(may_go);
        list(rows.take(limit).map(|row| (row.number, row.position)))
    }

    fn remove_runs(&mut self, runs: Vec<Number>) {
        self.calls.retain(|_, (run, _)| !runs.contains(run));
        for run in runs.iter().filter_map(|run| self.runs.remove(run)) {
            self.numbers.remove(&run.row.head.run());
        }
    }

    fn remove_sent_pages(&mut self, time: Millis, _: usize) -> Call<'_, usize> {
        let before = self.pages.len();
        (self.pages).retain(|_, page| !page.is_sent || page.stored_at > time);
        ready(before - self.pages.len())
    }
}
