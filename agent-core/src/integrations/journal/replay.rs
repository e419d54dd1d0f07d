//! A model that gives a recorded run's replies and failures.

#[cfg(feature = "drill")]
mod in_drill;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::{Value, json};

use super::recording::{Execution, RecordedRun, Recording, Turn};
use crate::vocabulary::sync::unpoisoned;
use crate::{
    Agent, Content, Inbox, Media, Message, Model, ModelError, ModelErrorKind, ModelErrorRecord,
    Name, Purpose, Reply, Request, ResumeError, Session, Stage, Tool, ToolContext, ToolError,
    ToolFailureKind, ToolSpec, Tools,
};

/// Why a run cannot be replayed from a journal.
#[derive(Clone, thiserror::Error)]
#[error("journal {}: {message}", path.display())]
pub struct ReplayError {
    path: PathBuf,
    message: String,
}

// A test that unwraps the error prints this.
impl fmt::Debug for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A [`Model`] that gives the replies and failures of a run in a [`Journal`](crate::Journal) with
/// content, once.
///
/// Clones share the recording, so give one to each nested agent too. If an agent now asks for
/// something else, the call fails and says where the two diverge.
///
/// ```no_run
/// # use agent_core::prelude::*;
/// # fn triage(model: impl Model) -> Agent<String, String> { agent! { model model } }
/// # async fn example() -> Result<(), BoxError> {
/// let replay = Replay::load("runs.jsonl", "5f0c1d9e2b7a4c3d8e6f01")?;
/// let run = triage(replay.clone()).run(replay.input().to_owned()).replace_tools(replay.tools());
/// assert_eq!(run.await.unwrap_err().stage(), Stage::ToolFailed);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Replay {
    shared: Arc<Shared>,
    checked: bool,
}

struct Shared {
    recording: Recording,
    /// How far each new run has come in the recorded one that it stands for.
    cursors: Mutex<HashMap<String, Cursor>>,
    /// Recorded results have passed the hooks once already, so they may not come out the same
    /// again.
    replays_tools: AtomicBool,
    inbox: OnceLock<Inbox>,
}

impl Shared {
    /// Under `within` or `named`, the run that has the history is the first to take a turn.
    fn main_run(&self) -> usize {
        let mut runs = self.recording.runs.iter();
        runs.position(|run| !run.turns.is_empty()).unwrap_or(0)
    }
}

#[derive(Clone, Copy)]
struct Cursor {
    run: usize,
    first_turn: u32,
    turn: u32,
    attempts: usize,
    summaries: usize,
}

impl Replay {
    /// Reads the run with this id, or the outermost run that the error with this id left. A
    /// session's id gives its latest run that failed, or else its latest run.
    pub fn load(path: impl AsRef<Path>, id: &str) -> Result<Self, ReplayError> {
        let refuse = |message: String| ReplayError {
            path: path.as_ref().to_owned(),
            message,
        };
        let recording =
            Recording::read(path.as_ref(), id.trim()).map_err(|error| refuse(error.to_string()))?;
        let recording = recording.ok_or_else(|| {
            refuse(format!(
                "it has no run or error with the id {id:?}, nor a session"
            ))
        })?;
        if recording.runs.iter().any(|run| !run.has_start) {
            return Err(refuse(
                "this run's start is not in the file; if it was rotated, join the parts".to_owned(),
            ));
        }
        if let Some(bytes) = recording.runs.iter().find_map(|run| run.cut) {
            return Err(refuse(format!(
                "a line of this run had {bytes} bytes, over the limit, and was written cut"
            )));
        }
        if recording.runs.iter().any(RecordedRun::lacks_a_line) || recording.lacks_media {
            return Err(refuse(
                "a line of this run is missing, torn or over the limit of 32 MiB".to_owned(),
            ));
        }
        if recording
            .runs
            .iter()
            .filter_map(|run| run.turns.first())
            .any(|turn| turn.input.is_none())
        {
            return Err(refuse(
                "this run was written without content; use `Journal::with_content`".to_owned(),
            ));
        }
        if recording.runs.iter().all(|run| run.turns.is_empty()) {
            return Err(refuse(
                "this run called no model, so there is nothing to replay".to_owned(),
            ));
        }
        if recording.runs.iter().any(|run| run.answer_withheld) {
            return Err(refuse(
                "a hook blocked this run's answer, so the answer was never written".to_owned(),
            ));
        }
        let shared = Shared {
            recording,
            cursors: Mutex::default(),
            replays_tools: AtomicBool::new(false),
            inbox: OnceLock::new(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            checked: true,
        })
    }

    /// Does not compare the requests with the recorded ones, as is needed when a `model_request`
    /// hook patches them.
    #[must_use]
    pub fn unchecked(self) -> Self {
        Self {
            checked: false,
            ..self
        }
    }

    /// The first text that a model was given, after the `input` hooks. A typed input is JSON.
    pub fn input(&self) -> &str {
        self.first_input().map_or("", Content::text)
    }

    /// The media that came with that text, in the order of its markers.
    pub fn input_media(&self) -> &[Media] {
        self.first_input().map_or(&[], Content::media)
    }

    fn first_input(&self) -> Option<&Content> {
        let run = &self.shared.recording.runs[self.shared.main_run()];
        run.turns.first()?.input.as_ref()
    }

    /// Stand-ins that give the recorded results and failures, for
    /// [`Run::replace_tools`](crate::Run::replace_tools), so that no side effect repeats.
    pub fn tools(&self) -> Tools {
        self.shared.replays_tools.store(true, Ordering::Relaxed);
        self.shared
            .recording
            .tools
            .iter()
            .map(|name| RecordedTool {
                name: name.clone(),
                shared: self.shared.clone(),
            })
            .collect()
    }

    /// Sends the messages that the recorded run had from its inbox to this one, each in time for
    /// the turn that read it.
    pub fn send_to(&self, inbox: Inbox) {
        if self.shared.inbox.set(inbox).is_ok() {
            self.send_for_turn(self.shared.main_run(), 0);
        }
    }

    fn send_for_turn(&self, run: usize, place: usize) {
        if let Some(inbox) = self
            .shared
            .inbox
            .get()
            .filter(|_| run == self.shared.main_run())
            && let Some(turn) = self.shared.recording.runs[run].turns.get(place)
        {
            for message in &turn.inbox {
                // A run that has ended has diverged, and has said so.
                let _ = inbox.send(message);
            }
        }
    }

    /// The session as the recorded run found it, so that its turns have the same numbers. It also
    /// has the messages that the run was given with [`Run::history`](crate::Run::history).
    pub fn session<In: Send + 'static, Out: Send + 'static>(
        &self,
        agent: &Agent<In, Out>,
    ) -> Result<Session<In, Out>, ResumeError> {
        let Recording {
            session_id: id,
            earlier_turns: turns,
            earlier_messages: messages,
            earlier_is_cut,
            ..
        } = &self.shared.recording;
        if *earlier_is_cut {
            let why = "a line of an earlier run was over 32 MiB, and was written cut";
            return Err(ResumeError::Damaged(why.to_owned()));
        }
        agent.resume(
            json!({
                "format": "agent-core session",
                "version": 1,
                "id": id,
                "turns": turns,
                "messages": messages
            })
            .to_string(),
        )
    }

    /// Moves the request's run on by one attempt. A new run takes the first unused recording of its
    /// agent, or rather one with the same input.
    fn advance(&self, request: Request<'_>) -> Option<Cursor> {
        let mut cursors = unpoisoned(self.shared.cursors.lock());
        if !cursors.contains_key(request.run_id()) {
            let runs = self.shared.recording.runs.iter().enumerate();
            let unused = runs.filter(|(place, run)| {
                run.agent == request.agent()
                    && !run.turns.is_empty()
                    && cursors.values().all(|used| used.run != *place)
            });
            let input = request.messages().last().map(Message::content);
            let (run, _) = unused.min_by_key(|(_, run)| run.turns[0].input.as_ref() != input)?;
            let turn = request.turn();
            cursors.insert(
                request.run_id().to_owned(),
                Cursor {
                    run,
                    first_turn: turn,
                    turn,
                    attempts: 0,
                    summaries: 0,
                },
            );
        }
        let cursor = cursors.get_mut(request.run_id())?;
        if cursor.turn != request.turn() {
            (cursor.turn, cursor.attempts, cursor.summaries) = (request.turn(), 0, 0);
        }
        match request.purpose {
            Purpose::Summary => cursor.summaries += 1,
            _ => cursor.attempts += 1,
        }
        Some(*cursor)
    }

    fn compare(
        &self,
        turn: &Turn,
        previous: Option<&Turn>,
        request: Request<'_>,
    ) -> Result<(), String> {
        if let Some(prompt) = &turn.prompt {
            same("the prompt", prompt.text(), request.prompt())?;
            same(
                "the list of tools",
                &turn.tools.join(", "),
                &request.all_tools.join(", "),
            )?;
        }
        let mut now = request.messages().iter().rev();
        let mut latest = || {
            now.next()
                .map(Message::content)
                .cloned()
                .unwrap_or_default()
        };
        for sent in turn.inbox.iter().rev() {
            same_content("a message from the inbox", sent, &latest())?;
        }
        if let Some(input) = &turn.input {
            return same_content("the input", input, &latest());
        }
        let results = previous
            .filter(|_| !self.shared.replays_tools.load(Ordering::Relaxed))
            .map_or(&[][..], |turn| &turn.results);
        results
            .iter()
            .rev()
            .zip(now)
            .try_for_each(|(recorded, now)| {
                same_content(
                    &format!("the result of `{}`", recorded.tool()),
                    recorded.content(),
                    now.content(),
                )
            })
    }
}

fn same_content(what: &str, recorded: &Content, now: &Content) -> Result<(), String> {
    same(what, recorded.text(), now.text())?;
    let (recorded, now) = (recorded.media(), now.media());
    if recorded != now {
        return Err(format!(
            "the media of {what} differs: it was {recorded:?} and is now {now:?}"
        ));
    }
    Ok(())
}

/// Quotes both from just before where they part.
fn same(what: &str, recorded: &str, now: &str) -> Result<(), String> {
    let common = recorded
        .chars()
        .zip(now.chars())
        .take_while(|(a, b)| a == b)
        .count();
    let near = |text: &str| {
        text.chars()
            .skip(common.saturating_sub(20))
            .take(80)
            .collect::<String>()
    };
    if recorded == now {
        Ok(())
    } else {
        Err(format!(
            "{what} was {:?} and is now {:?}",
            near(recorded),
            near(now)
        ))
    }
}

fn failure(record: &ModelErrorRecord) -> ModelError {
    let error = ModelError::new(record.kind, &record.message).with_retryable(record.retryable);
    let error = record
        .status
        .into_iter()
        .fold(error, ModelError::with_status);
    record
        .request_id
        .iter()
        .fold(error, ModelError::with_request_id)
}

#[diagnostic::do_not_recommend]
impl Model for Replay {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let diverged = |how: String| {
            let place = format!(
                "the replay diverges in turn {} of `{}`",
                request.turn(),
                request.agent()
            );
            ModelError::new(ModelErrorKind::BadRequest, format!("{place}: {how}"))
        };
        #[cfg(feature = "drill")]
        if let Some(probe) = crate::run::probe::current() {
            // After a fault, a tool's result may rightly differ from the recorded one.
            let is_checked = self.checked && !probe.has_struck();
            return self.reply_in_drill(request, is_checked).map_err(diverged);
        }
        let cursor = self
            .advance(request)
            .ok_or_else(|| diverged("no unused run of that agent was recorded".to_owned()))?;
        let RecordedRun { turns, stage, .. } = &self.shared.recording.runs[cursor.run];
        let place = cursor.turn.saturating_sub(cursor.first_turn) as usize;
        let turn = turns.get(place).ok_or_else(|| {
            diverged(format!(
                "the recorded run ended after {} turns",
                turns.len()
            ))
        })?;
        if request.purpose == Purpose::Summary {
            let summary = turn.summaries.get(cursor.summaries - 1).map(Reply::text);
            return summary.ok_or_else(|| diverged("no summary was recorded here".to_owned()));
        }
        if self.checked && cursor.attempts == 1 {
            self.compare(turn, turns[..place].last(), request)
                .map_err(diverged)?;
        }
        if let Some(Ok(_)) = turn.attempts.get(cursor.attempts - 1) {
            self.send_for_turn(cursor.run, place + 1);
        }
        match turn.attempts.get(cursor.attempts - 1) {
            Some(attempt) => attempt.as_ref().cloned().map_err(failure),
            // The time ran out while the model was being waited for, and will again.
            None if *stage == Some(Stage::BudgetExceeded) => std::future::pending().await,
            None => Err(match turn.attempts.last() {
                Some(Err(last)) if *stage == Some(Stage::LlmCallFailed) => failure(last),
                _ => diverged("the recorded run was stopped before this reply".to_owned()),
            }),
        }
    }

    fn name(&self) -> &str {
        "replay"
    }

    fn accepts(&self, _: &str) -> bool {
        true
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("runs", &self.shared.recording.runs.len())
            .finish_non_exhaustive()
    }
}

struct RecordedTool {
    name: Name,
    shared: Arc<Shared>,
}

impl Tool for RecordedTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            &self.name,
            "Gives a recorded result.",
            json!({"type": "object"}),
        )
    }

    async fn call(&self, _: &Value, cx: &ToolContext) -> Result<Content, ToolError> {
        let cursor = unpoisoned(self.shared.cursors.lock())
            .get(cx.run_id())
            .copied();
        let run = cursor.map(|cursor| &self.shared.recording.runs[cursor.run]);
        match run.and_then(|run| run.executions.get(&(cx.call_id().into(), cx.attempt()))) {
            Some(Execution::Gave(content)) => Ok(content.clone()),
            Some(Execution::Failed(kind, message)) => {
                // The recorded line begins with the tool's name, which the run adds again.
                let message = message.as_deref().unwrap_or(kind.description());
                let words = message
                    .split_once(": ")
                    .map_or(message, |(_, words)| words)
                    .to_owned();
                match kind {
                    ToolFailureKind::InvalidArguments => Err(ToolError::bad_arguments(words)),
                    ToolFailureKind::Panicked => std::panic::resume_unwind(Box::new(words)),
                    ToolFailureKind::TimedOut => std::future::pending().await,
                    ToolFailureKind::Reported => Err(ToolError {
                        kind: *kind,
                        ..words.into()
                    }),
                    _ => Err(words.into()),
                }
            }
            Some(Execution::Unfinished) => std::future::pending().await,
            None => Err(format!(
                "the replay diverges in turn {}: attempt {} was not recorded",
                cx.turn(),
                cx.attempt()
            )
            .into()),
        }
    }
}
