//! What a journal holds of one run and the runs nested in it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::media;
use super::read::{Head, Outline, Reader};
use crate::vocabulary::media::MediaTable;
use crate::{
    Content, Event, EventKind, HookKind, Message, ModelErrorRecord, Name, Outcome, Payload, Reply,
    Stage, ToolFailureKind, ToolResult,
};

#[derive(Default)]
pub(super) struct RecordedRun {
    pub(super) agent: String,
    pub(super) has_start: bool,
    pub(super) turns: Vec<Turn>,
    /// By call id and attempt.
    pub(super) executions: HashMap<(Name, u32), Execution>,
    pub(super) stage: Option<Stage>,
    pub(super) answer_withheld: bool,
    /// The whole length of a line that was written cut.
    pub(super) cut: Option<u64>,
    has_end: bool,
    /// Turns and executions that have started and not ended.
    open: i64,
}

#[derive(Default)]
pub(super) struct Turn {
    pub(super) number: u32,
    run_id: String,
    /// It chose a skill, and joined no history.
    routed: bool,
    pub(super) prompt: Option<Content>,
    pub(super) tools: Arc<[Name]>,
    pub(super) input: Option<Content>,
    pub(super) inbox: Vec<Content>,
    /// What the run started from, if the caller gave or edited that.
    history: Option<Arc<Vec<Message>>>,
    pub(super) summaries: Vec<Content>,
    pub(super) attempts: Vec<Result<Reply, ModelErrorRecord>>,
    pub(super) results: Vec<ToolResult>,
}

pub(super) enum Execution {
    Unfinished,
    Gave(Content),
    Failed(ToolFailureKind, Option<String>),
}

#[derive(Default)]
pub(super) struct Recording {
    pub(super) session_id: Name,
    /// The run itself first, then the others in the order that they began.
    pub(super) runs: Vec<RecordedRun>,
    pub(super) tools: HashSet<Name>,
    /// The session as the run found it.
    pub(super) earlier_turns: u32,
    pub(super) earlier_messages: Vec<Message>,
    /// A line of those earlier runs was written cut.
    pub(super) earlier_is_cut: bool,
    pub(super) lacks_media: bool,
}

impl Recording {
    /// Two passes, so that only this session is ever in memory.
    pub(super) fn read(path: &Path, id: &str) -> io::Result<Option<Self>> {
        let Some(root) = find(path, id)? else {
            return Ok(None);
        };

        let (mut reader, mut places) = (Reader::open(path)?, HashMap::new());
        let mut recording = Self {
            session_id: root.session_id.clone(),
            ..Self::default()
        };
        let mut earlier: HashMap<String, RecordedRun> = HashMap::new();
        let mut media = MediaTable::default();
        while let Some(head) = reader.next()? {
            let line = head.payload;
            if line.run_id == root.run_id
                || line
                    .parent_run_id
                    .as_ref()
                    .is_some_and(|run| places.contains_key(run))
            {
                let place = *places.entry(line.run_id).or_insert(recording.runs.len());
                if place == recording.runs.len() {
                    recording.runs.push(RecordedRun {
                        agent: line.agent.to_string(),
                        ..RecordedRun::default()
                    });
                }
                recording.runs[place].cut = head.cut.or(recording.runs[place].cut);
                if let Some(event) = reader.event(&mut media) {
                    recording.runs[place].add(&event, &mut recording.tools);
                }
            } else if places.is_empty()
                && line.session_id == root.session_id
                && let Some(event) = reader.event(&mut media)
            {
                let of_agent = earlier.entry(event.agent().to_owned()).or_default();
                of_agent.cut = head.cut.or(of_agent.cut);
                of_agent.add(&event, &mut HashSet::new());
            }
        }
        recording.restore_session(&earlier);
        media::load(path, &media)?;
        recording.lacks_media = media.0.values().any(|media| !media.is_whole());
        Ok(Some(recording))
    }

    /// `earlier` has the session's earlier runs by agent. Under `within` or `named` the history is
    /// that of the agent inside, which is the first to take a turn.
    fn restore_session(&mut self, earlier: &HashMap<String, RecordedRun>) {
        let Some(run) = self.runs.iter().find(|run| !run.turns.is_empty()) else {
            return;
        };
        self.earlier_turns = run.turns[0].number.saturating_sub(1);
        if let Some(history) = &run.turns[0].history {
            self.earlier_messages = history.to_vec();
        } else if self.earlier_turns > 0
            && let Some(earlier) = earlier.get(&run.agent)
        {
            self.earlier_is_cut = earlier.cut.is_some();
            for turn in &earlier.turns {
                if let Some(history) = &turn.history {
                    self.earlier_messages = history.to_vec();
                }
                if !turn.routed {
                    self.earlier_messages.extend(turn.messages());
                }
            }
        }
    }
}

/// A line of the run with this id, or of the outermost run that the error with this id left. For a
/// session it is of the latest run that failed, or else of the latest run.
fn find(path: &Path, id: &str) -> io::Result<Option<Outline>> {
    let mut reader = Reader::open(path)?;
    let (mut named, mut failed, mut latest) = (None, None, None);
    let mut in_session = HashSet::new();
    while let Some(Head {
        event,
        payload: line,
        ..
    }) = reader.next()?
    {
        // An error's last line is that of the outermost run that it left.
        if line.run_id == id || line.id.as_deref() == Some(id) {
            named = Some(line);
        } else if line.session_id == id {
            in_session.insert(line.run_id.clone());
            match event {
                _ if line
                    .parent_run_id
                    .as_ref()
                    .is_some_and(|run| in_session.contains(run)) => {}
                EventKind::Error => failed = Some(line),
                EventKind::AgentStart => latest = Some(line),
                _ => {}
            }
        }
    }
    Ok(named.or(failed).or(latest))
}

impl RecordedRun {
    /// Every start has its end (P9), so one of the two was torn or too long to read.
    pub(super) fn lacks_a_line(&self) -> bool {
        self.has_end && self.open != 0
    }

    fn add(&mut self, event: &Event, tools: &mut HashSet<Name>) {
        match event.kind() {
            EventKind::TurnStart | EventKind::ToolExecutionStart => self.open += 1,
            EventKind::TurnEnd | EventKind::ToolExecutionEnd => self.open -= 1,
            EventKind::AgentEnd => self.has_end = true,
            // A durable run goes on, and a crash may have left its last stretch open.
            EventKind::AgentStart => (self.has_end, self.open) = (false, 0),
            _ => {}
        }
        let mut attempt = |attempt| {
            if let Some(turn) = self.turns.last_mut() {
                turn.attempts.push(attempt);
            }
        };
        match event.payload().clone() {
            Payload::AgentStart { .. } => self.has_start = true,
            Payload::MessageEnd { message, usage, .. } => {
                attempt(Ok(Reply::from(message).usage(usage)))
            }
            // A replay could not get past a refusal of old reasoning, which no journal holds.
            Payload::Retry {
                error: Some(error), ..
            } if error.retryable => attempt(Err(error)),
            Payload::Compaction {
                error,
                ahead,
                summary,
                ..
            } => {
                if !ahead {
                    attempt(Err(error));
                }
                if let Some(turn) = self.turns.last_mut() {
                    turn.summaries.extend(summary);
                }
            }
            Payload::Error { error } => {
                if let Some(error) = error.model_error {
                    attempt(Err(error));
                }
                self.stage = Some(error.stage);
            }
            // A turn that a durable run takes up again.
            Payload::TurnStart { .. }
                if self.turns.last().is_some_and(|turn| {
                    turn.number == event.turn() && turn.run_id == event.run_id()
                }) => {}
            Payload::TurnStart {
                input,
                prompt,
                tools,
                inbox,
                history,
            } => {
                self.turns.push(Turn {
                    number: event.turn(),
                    run_id: event.run_id().to_owned(),
                    prompt,
                    tools,
                    input,
                    inbox,
                    history,
                    ..Turn::default()
                });
            }
            Payload::TurnEnd { results } => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.results = results.to_vec();
                }
            }
            Payload::SkillChosen { .. } => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.routed |= turn.run_id == event.run_id();
                }
            }
            Payload::PermissionDenied {
                at: HookKind::Output,
                ..
            } => self.answer_withheld = true,
            Payload::ToolExecutionStart {
                tool,
                call_id,
                attempt,
                ..
            } => {
                tools.insert(tool);
                self.executions
                    .insert((call_id, attempt), Execution::Unfinished);
            }
            Payload::ToolExecutionEnd {
                call_id,
                attempt,
                outcome: Outcome::Success,
                content,
                ..
            } => {
                self.executions.insert(
                    (call_id, attempt),
                    Execution::Gave(content.unwrap_or_default()),
                );
            }
            Payload::ToolRecovery {
                call_id,
                attempt,
                failure,
                message,
                ..
            } => {
                self.executions
                    .insert((call_id, attempt), Execution::Failed(failure, message));
            }
            _ => {}
        }
    }
}

impl Turn {
    /// What the turn added to the history: nothing, if it had no reply or its results are lost.
    fn messages(&self) -> Vec<Message> {
        let reply = self.attempts.iter().flatten().map(Reply::message).next();
        let Some(reply) = reply.filter(|reply| reply.tool_calls().len() == self.results.len())
        else {
            return Vec::new();
        };
        let said = self
            .input
            .iter()
            .chain(&self.inbox)
            .map(Message::user)
            .chain([Message::Assistant(reply.clone())]);
        said.chain(self.results.iter().cloned().map(Message::Tool))
            .collect()
    }
}
