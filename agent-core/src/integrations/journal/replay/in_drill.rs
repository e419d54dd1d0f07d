//! Replaying in a drill, which asks for a reply many times and from new processes.

use super::{Cursor, RecordedRun, Replay};
use crate::vocabulary::sync::unpoisoned;
use crate::{Message, Purpose, Reply, Request};

impl Replay {
    /// Gives the reply that the request's turn ended with. The recorded failures are left out, since
    /// a drill makes its own.
    pub(super) fn reply_in_drill(
        &self,
        request: Request<'_>,
        is_checked: bool,
    ) -> Result<Reply, String> {
        let cursor = self.cursor_in_drill(request);
        let cursor = cursor.ok_or("no run of that agent was recorded")?;
        let turns = &self.shared.recording.runs[cursor.run].turns;
        let place = request.turn().saturating_sub(cursor.first_turn) as usize;
        let ended = || format!("the recorded run ended after {} turns", turns.len());
        let turn = turns.get(place).ok_or_else(ended)?;
        if request.purpose == Purpose::Summary {
            let summary = turn.summaries.last().map(Reply::text);
            return Ok(summary.ok_or("no summary was recorded here")?);
        }
        if is_checked {
            self.compare(turn, turns[..place].last(), request)?;
        }
        let reply = turn.attempts.iter().rev().find_map(|it| it.as_ref().ok());
        Ok(reply.ok_or("the recorded run got no reply here")?.clone())
    }

    /// A replay that was loaded after a restart meets a run in its middle. The recorded input then
    /// stands further back in the history, and the replies since tell the turn.
    fn cursor_in_drill(&self, request: Request<'_>) -> Option<Cursor> {
        let mut cursors = unpoisoned(self.shared.cursors.lock());
        if let Some(cursor) = cursors.get(request.run_id()) {
            return Some(*cursor);
        }
        let runs = self.shared.recording.runs.iter().enumerate();
        let uses = |run: usize| cursors.values().filter(|it| it.run == run).count();
        let (run, replies) = runs
            .filter(|(_, run)| run.agent == request.agent() && !run.turns.is_empty())
            .map(|(place, run)| (place, replies_since_input(run, request.messages())))
            .min_by_key(|(run, replies)| (replies.unwrap_or(u32::MAX), uses(*run)))?;
        let cursor = Cursor {
            run,
            first_turn: request.turn().saturating_sub(replies.unwrap_or(0)),
            turn: request.turn(),
            attempts: 0,
            summaries: 0,
        };
        cursors.insert(request.run_id().to_owned(), cursor);
        Some(cursor)
    }
}

/// Gives `None` if the recorded run's input is not among the messages.
fn replies_since_input(run: &RecordedRun, messages: &[Message]) -> Option<u32> {
    let input = run.turns.first()?.input.as_ref()?;
    let is_input = |it: &Message| matches!(it, Message::User(_)) && it.content() == input;
    let since = &messages[messages.iter().rposition(is_input)?..];
    let replies = since
        .iter()
        .filter(|it| matches!(it, Message::Assistant(_)));
    replies.count().try_into().ok()
}
