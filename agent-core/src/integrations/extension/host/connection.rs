//! What waits to be written to one process, and who waits for its answers. Nothing here waits for
//! the pipe.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};

use super::calls::{Answer, CallError, Calls};
use crate::integrations::extension::backlog::{Backlog, Next};
use crate::integrations::extension::wire::frame::{self, Id, RpcError};
use crate::integrations::extension::wire::methods::{BUS_EVENT, Context, EventParams, Tier};
use crate::integrations::extension::wire::{self, Object};
use crate::integrations::progress::Updates;
use crate::vocabulary::sync::unpoisoned;
use crate::{CancellationToken, EventKind};

/// How much may wait for an extension that sends requests and does not read the answers.
const MAX_REPLY_BYTES: usize = 1 << 20;
/// Events get no answer, so a ping follows this many. Its answer shows that a process is working
/// through those in the pipe, and is not silent on a request behind them.
const EVENTS_PER_PING: u32 = 16;

pub(super) struct Connection {
    /// Which start of the extension this is, from 1.
    epoch: u64,
    next_id: AtomicI64,
    state: Mutex<State>,
    queued: Notify,
    /// A request with a time limit was made.
    timed: Notify,
    replies_taken: Notify,
    closed: CancellationToken,
}

#[derive(Default)]
struct State {
    closed_because: Option<String>,
    /// The writer ends once it has written what waits, and then `farewell`.
    finishing: bool,
    farewell: Option<Vec<u8>>,
    calls: Calls,
    /// By the `call_id` that the process was given.
    running_tools: HashMap<String, Updates<String>>,
    replies: Vec<u8>,
    subscriptions: HashSet<&'static str>,
    events: Backlog<Vec<u8>>,
    seq: u64,
    events_since_ping: u32,
}

impl Connection {
    pub(super) fn new(epoch: u64) -> Self {
        Self {
            epoch,
            next_id: AtomicI64::new(1),
            state: Mutex::default(),
            queued: Notify::new(),
            timed: Notify::new(),
            replies_taken: Notify::new(),
            closed: CancellationToken::new(),
        }
    }

    pub(super) fn context(&self, tier: Tier) -> Context {
        Context {
            token: format!("epoch-{}", self.epoch),
            tier,
        }
    }

    /// `limit` is for the process's silence. Dropping the future cancels the request.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        limit: Option<Duration>,
    ) -> Result<T, CallError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let line = frame::call(Some(id), method, params).map_err(CallError::Unsendable)?;
        let (sender, answer) = oneshot::channel();
        self.queue(|state| {
            if state.closed_because.is_none() {
                state.calls.add(id, line, limit, sender);
            }
        });
        if limit.is_some() {
            self.timed.notify_one();
        }
        let _unanswered = CancelOnDrop {
            connection: self,
            id,
        };
        let result = answer
            .await
            .map_err(|_| CallError::Down(self.closed_because()))??;
        wire::read(result).map_err(|why| CallError::BadAnswer(why.to_string()))
    }

    /// Until the guard is dropped, the process's updates on this call go to `updates`.
    pub(super) fn follow_tool(&self, call_id: String, updates: Updates<String>) -> Following<'_> {
        let mut state = unpoisoned(self.state.lock());
        state.running_tools.insert(call_id.clone(), updates);
        Following {
            connection: self,
            call_id,
        }
    }

    pub(super) fn report_progress(&self, call_id: &str, text: String) {
        let state = unpoisoned(self.state.lock());
        if let Some(updates) = state.running_tools.get(call_id) {
            let _ = updates.send(text);
        }
    }

    /// Applies the requests' limits, for ever.
    pub(super) async fn keep_time(&self, tick: Duration) {
        loop {
            self.timed.notified().await;
            while unpoisoned(self.state.lock()).calls.any_has_a_limit() {
                let start = Instant::now();
                sleep(tick).await;
                // A host that wakes late has neither written nor read meanwhile.
                let time = start.elapsed().min(2 * tick);
                self.queue(|state| state.calls.tick(time));
            }
        }
    }

    /// An answer that nobody waits for, as after a time-out, is dropped.
    pub(super) fn answered(&self, id: &Id, answer: Answer) {
        unpoisoned(self.state.lock()).calls.answered(id, answer);
    }

    pub(super) fn reply(&self, id: &Id, result: Result<Value, RpcError>) {
        if let Ok(line) = frame::response(Some(id), result) {
            self.queue(|state| state.replies.extend(line));
        }
    }

    pub(super) fn has_room_for_replies(&self) -> bool {
        unpoisoned(self.state.lock()).replies.len() <= MAX_REPLY_BYTES
    }

    pub(super) async fn room_for_replies(&self) {
        while !self.has_room_for_replies() {
            self.replies_taken.notified().await;
        }
    }

    /// Other names are of events that never happen here.
    pub(super) fn subscribe(&self, names: &[String]) {
        let known = EventKind::ALL
            .iter()
            .map(|kind| kind.as_str())
            .chain([BUS_EVENT]);
        let wanted = known.filter(|known| names.iter().any(|name| name == known));
        unpoisoned(self.state.lock()).subscriptions.extend(wanted);
    }

    /// The payload is made only for a subscriber.
    pub(super) fn publish<P: Serialize>(&self, event: &str, payload: impl FnOnce() -> P) {
        if !unpoisoned(self.state.lock()).subscriptions.contains(event) {
            return;
        }
        let payload = payload();
        self.queue(|state| {
            match self.event_line(event, Some(state.seq), payload) {
                Ok(line) if state.closed_because.is_none() => {
                    let bytes = line.len();
                    state.events.push(line, bytes);
                }
                _ => state.events.add_lost(1),
            }
            state.seq += 1;
        });
    }

    /// Tells this process how many events the one before it missed, and how many there were in
    /// between.
    pub(super) fn succeed(&self, crashed: &Self) {
        let missed = unpoisoned(crashed.state.lock()).events.abandon();
        self.queue(|state| state.events.add_lost(missed));
    }

    /// The next bytes to write, or `None` after the last. Events go only when nothing else waits.
    pub(super) async fn next_line(&self) -> Option<Vec<u8>> {
        loop {
            {
                let mut state = unpoisoned(self.state.lock());
                let line = self.pop(&mut state).or_else(|| state.farewell.take());
                if line.is_some() || state.finishing {
                    return line;
                }
            }
            self.queued.notified().await;
        }
    }

    fn pop(&self, state: &mut State) -> Option<Vec<u8>> {
        // A process may need a reply before it can answer anything.
        if !state.replies.is_empty() {
            self.replies_taken.notify_one();
            return Some(std::mem::take(&mut state.replies));
        }
        if let Some(line) = state.calls.next_line() {
            return Some(line);
        }
        match state.events.pop()? {
            Next::Event(mut line) => {
                state.events_since_ping = (state.events_since_ping + 1) % EVENTS_PER_PING;
                if state.events_since_ping == 0 {
                    let id = self.next_id.fetch_add(1, Ordering::Relaxed);
                    state.calls.add_unawaited(id);
                    line.extend(frame::call(Some(id), "ping", Object::new()).unwrap_or_default());
                }
                Some(line)
            }
            Next::Lost(lost) => {
                let event = EventKind::EventsLost.as_str();
                self.event_line(event, None, json!({"lost": lost})).ok()
            }
        }
    }

    fn event_line(
        &self,
        event: &str,
        seq: Option<u64>,
        payload: impl Serialize,
    ) -> io::Result<Vec<u8>> {
        let params = EventParams {
            event,
            seq,
            context: self.context(Tier::Event),
            payload,
        };
        frame::call(None, "event", params)
    }

    /// Queues `shutdown` as the last line. It alone goes behind the events, or the end of a run
    /// would never be seen.
    pub(super) fn finish(&self) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let Ok(line) = frame::call(Some(id), "shutdown", Object::new()) else {
            return;
        };
        self.queue(|state| {
            state.subscriptions.clear();
            state.farewell = Some(line);
            state.finishing = true;
        });
    }

    /// A call waits, and it may well be at work on it.
    pub(super) fn is_working(&self) -> bool {
        unpoisoned(self.state.lock()).calls.is_working()
    }

    /// Fails every request, now and later. The first reason given is kept.
    pub(super) fn close(&self, reason: impl Into<String>) {
        let mut state = unpoisoned(self.state.lock());
        state.closed_because.get_or_insert_with(|| reason.into());
        state.calls = Calls::default();
        state.replies = Vec::new();
        let missed = state.events.abandon();
        state.events.add_lost(missed);
        self.closed.cancel();
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Gives `None` while the connection is open.
    pub(super) fn why_closed(&self) -> Option<String> {
        unpoisoned(self.state.lock()).closed_because.clone()
    }

    pub(super) fn closed_because(&self) -> String {
        unpoisoned(self.state.lock())
            .closed_because
            .clone()
            .unwrap_or_default()
    }

    fn queue<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = unpoisoned(self.state.lock());
        let result = change(&mut state);
        drop(state);
        self.queued.notify_one();
        result
    }
}

struct CancelOnDrop<'a> {
    connection: &'a Connection,
    id: i64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.connection.queue(|state| state.calls.cancel(self.id));
    }
}

pub(super) struct Following<'a> {
    connection: &'a Connection,
    call_id: String,
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        let mut state = unpoisoned(self.connection.state.lock());
        state.running_tools.remove(&self.call_id);
    }
}
