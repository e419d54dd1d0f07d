//! A run's history. It is valid at every await point, so no way of ending can break it (P10).

use std::pin::pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::inbox::Mailbox;
use super::session::{Counted, SessionHistory, SessionLock, WorkingCopy};
use crate::run::meter::{Meter, Stop};
use crate::vocabulary::content::Content;
use crate::vocabulary::message::{
    AssistantMessage, HistoryError, Message, NOT_RUN, ToolResult, check_pairing, media_in,
};

/// Where a run's messages come from, apart from its input.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) session: Option<Arc<SessionHistory>>,
    /// The messages that were given with `Run::history`.
    pub(crate) given: Option<Arc<Vec<Message>>>,
    pub(crate) mailbox: Option<Arc<dyn Mailbox>>,
    /// The caller wants all the messages that the run added, even those that compaction removes.
    pub(crate) keeps_compacted: bool,
}

impl Origin {
    pub(crate) fn of(session: Arc<SessionHistory>) -> Self {
        Self {
            session: Some(session),
            ..Self::default()
        }
    }
}

/// The history as a run left it, and which messages the run added.
#[derive(Default)]
pub(crate) struct Transcript {
    messages: Option<Arc<Vec<Message>>>,
    added: Added,
}

#[derive(Default)]
struct Added {
    /// The messages that the run added up to the last compaction, as they were before they were
    /// compacted.
    earlier: Vec<Message>,
    /// The index in the history at which the other added messages begin. It is `None` if the run
    /// added nothing.
    from: Option<usize>,
}

impl Transcript {
    /// All the messages, and the new ones.
    pub(crate) fn into_messages(self) -> (Vec<Message>, Vec<Message>) {
        let all = self.messages.map(Arc::unwrap_or_clone).unwrap_or_default();
        let Added {
            earlier: mut new,
            from,
        } = self.added;
        new.extend_from_slice(&all[from.unwrap_or(all.len())..]);
        (all, new)
    }
}

/// The history as it was before a compaction that only this run needs.
struct SetAside {
    whole: Vec<Message>,
    /// The length of the smaller history. The messages after it are newer than `whole`.
    compacted: usize,
}

/// For how long a compaction holds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lasting {
    #[default]
    ForGood,
    /// The history only had to fit a fallback model, so the run leaves it whole.
    ForThisRun,
}

impl Lasting {
    pub(crate) fn is_for_good(&self) -> bool {
        *self == Self::ForGood
    }
}

pub(crate) struct Conversation {
    origin: Origin,
    lock: Option<SessionLock>,
    working: WorkingCopy,
    /// The number of turns so far, which includes those of the session's earlier runs.
    turns: u32,
    /// Where this run's input stands.
    input_at: usize,
    added: Added,
    set_aside: Option<SetAside>,
    /// The history that the caller gave or edited, kept until a `turn_start` event has carried it.
    unannounced: Option<Arc<Vec<Message>>>,
}

impl Conversation {
    pub(crate) fn new(origin: Origin) -> Self {
        Self {
            turns: origin
                .session
                .as_ref()
                .map_or(0, |session| session.saved().turns),
            origin,
            lock: None,
            working: WorkingCopy::default(),
            input_at: 0,
            added: Added::default(),
            set_aside: None,
            unannounced: None,
        }
    }

    pub(crate) fn has_session(&self) -> bool {
        self.origin.session.is_some()
    }

    /// Waits until the session's earlier runs have ended, and goes on from their history.
    pub(crate) async fn wait_for_session(&mut self, meter: &Meter) -> Result<(), Stop> {
        if let Some(session) = &self.origin.session {
            let (lock, working) = meter.interruptible(pin!(session.lock())).await?;
            self.lock = Some(lock);
            self.working = working;
            let saved = session.saved();
            self.turns = saved.turns;
            self.unannounced = saved.is_edited.then_some(saved.messages);
        }
        Ok(())
    }

    /// Starts from the messages that the caller gave, if any.
    pub(crate) fn start_from_given(&mut self) -> Result<(), HistoryError> {
        if let Some(given) = &self.origin.given {
            check_pairing(given)?;
            self.working = WorkingCopy {
                messages: Some(given.clone()),
                rewritten: true,
                ..WorkingCopy::default()
            };
            self.unannounced = Some(given.clone());
        }
        Ok(())
    }

    /// Fails if the caller gave a history or asked for an inbox. A pipeline takes neither, since
    /// each of its members has a history of its own.
    pub(crate) fn refuse_messages(&self) -> Result<(), HistoryError> {
        match (&self.origin.given, &self.origin.mailbox) {
            (None, None) => Ok(()),
            _ => Err(HistoryError::Composed),
        }
    }

    /// Gives a wrapper's session, history and inbox to the agent inside it.
    pub(crate) fn hand_over(&mut self) -> Origin {
        Origin {
            mailbox: self.origin.mailbox.take(),
            ..self.origin.clone()
        }
    }

    /// Makes the history of the agent inside a wrapper the wrapper's own.
    pub(crate) fn adopt(&mut self, transcript: Transcript) {
        self.origin = Origin::default();
        self.working.messages = transcript.messages;
        self.working.replied = true;
        self.added = transcript.added;
    }

    pub(crate) fn mailbox(&self) -> Option<&Arc<dyn Mailbox>> {
        self.origin.mailbox.as_ref()
    }

    pub(crate) fn take_unannounced(&mut self) -> Option<Arc<Vec<Message>>> {
        self.unannounced.take()
    }

    pub(crate) fn counted(&self) -> Option<Counted> {
        self.working.counted
    }

    /// Notes the model's count of tokens, which covers the history as it stands and the reply that
    /// is about to join it.
    pub(crate) fn set_count(&mut self, tokens: u64) {
        let messages = self.messages().len() + 1;
        self.working.counted = Some(Counted { messages, tokens });
    }

    pub(crate) fn turns(&self) -> u32 {
        self.turns
    }

    pub(crate) fn set_turns(&mut self, turns: u32) {
        self.turns = turns;
    }

    /// Makes a separate conversation for the routing turn, with this one's messages but no tool
    /// calls or results. That turn is counted here, but it leaves no message here.
    pub(crate) fn for_routing(&mut self) -> Self {
        let is_said = |message: &&Message| {
            !matches!(message, Message::Tool(_)) && message.tool_calls().is_empty()
        };
        let said = self.messages().iter().filter(is_said).cloned().collect();
        let mut routing = Self::new(Origin::default());
        routing.unannounced = self.unannounced.take();
        routing.working.messages = Some(Arc::new(said));
        routing.turns = self.turns;
        self.turns = self.turns.saturating_add(1);
        routing
    }

    pub(crate) fn messages(&mut self) -> &Arc<Vec<Message>> {
        self.working.messages.get_or_insert_default()
    }

    pub(crate) fn messages_mut(&mut self) -> &mut Vec<Message> {
        Arc::make_mut(self.working.messages.get_or_insert_default())
    }

    pub(crate) fn input_at(&self) -> usize {
        self.input_at
    }

    pub(crate) fn push_input(&mut self, input: Content) {
        let messages = self.messages_mut();
        messages.push(Message::user(input));
        self.input_at = messages.len() - 1;
        self.added.from = Some(self.input_at);
    }

    /// Adds the reply, and for each call a result that says it has not run. Returns the reply's
    /// place.
    pub(crate) fn push_reply(&mut self, mut reply: AssistantMessage) -> usize {
        self.working.replied = true;
        let messages = Arc::make_mut(self.working.messages.get_or_insert_default());
        let place = messages.len();
        let calls = reply.calls.len();
        if calls > 0 {
            self.working
                .call_ids
                .make_unique(Arc::make_mut(&mut reply.calls), messages);
        }
        messages.push(Message::Assistant(reply));
        for index in 0..calls {
            let call = &messages[place].tool_calls()[index];
            messages.push(Message::Tool(ToolResult {
                call_id: call.id.clone(),
                tool: call.tool.clone(),
                content: NOT_RUN,
                is_error: true,
            }));
        }
        place
    }

    /// Lends out the results of the reply at `reply_at`, which must be the last, to be filled in.
    pub(crate) fn open_results(&mut self, reply_at: usize) -> OpenResults<'_> {
        let history = self.working.messages.get_or_insert_default();
        OpenResults {
            results: results_in(&history[reply_at..]),
            history,
        }
    }

    pub(crate) fn results(&mut self, reply_at: usize) -> Vec<ToolResult> {
        results_in(&self.messages()[reply_at..])
    }

    /// Once one compaction has been for this run only, so are the later ones, which build on it.
    pub(crate) fn compaction_lasts(&self) -> Lasting {
        match self.set_aside {
            Some(_) => Lasting::ForThisRun,
            None => Lasting::ForGood,
        }
    }

    pub(crate) fn replace_with_compacted(
        &mut self,
        messages: Arc<Vec<Message>>,
        input_at: usize,
        lasting: Lasting,
    ) {
        if lasting == Lasting::ForThisRun || self.set_aside.is_some() {
            let (mut whole, known) = (self.set_aside.take())
                .map_or_else(Default::default, |it| (it.whole, it.compacted));
            whole.extend_from_slice(&self.messages()[known..]);
            let compacted = messages.len();
            self.set_aside = Some(SetAside { whole, compacted });
        }
        let from = self.added.from.replace(messages.len());
        if let Some(whole) = self.working.messages.replace(messages) {
            self.working.call_ids.remember(&whole);
            if let Some(from) = from.filter(|_| self.origin.keeps_compacted) {
                self.added.earlier.extend_from_slice(&whole[from..]);
            }
        }
        self.working.rewritten = true;
        self.working.counted = None;
        self.input_at = input_at;
    }

    /// Replaces with a note the media that came since the model's last reply. It is called when the
    /// model has refused a request, perhaps for those media, which in a session would fail every
    /// later run too.
    pub(crate) fn leave_out_unseen_media(&mut self) {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let unseen = self
            .messages()
            .iter()
            .rposition(is_reply)
            .map_or(0, |place| place + 1);
        if media_in(&self.messages()[unseen..]).next().is_none() {
            return;
        }
        self.working.rewritten = true;
        for message in &mut self.messages_mut()[unseen..] {
            if !message.content().media().is_empty() {
                message.replace_content(
                    message
                        .content()
                        .with_media_left_out("as the model refused it"),
                );
            }
        }
    }

    fn put_back_set_aside(&mut self) {
        if let Some(SetAside { whole, compacted }) = self.set_aside.take() {
            self.added.from = Some(whole.len());
            self.messages_mut().splice(..compacted, whole);
            self.working.counted = None;
        }
    }

    /// Closes the inbox, saves to the session and lets its next run in.
    pub(crate) fn finish(&mut self) -> Transcript {
        self.put_back_set_aside();
        let replied = self.working.replied;
        if let Some(mailbox) = self.origin.mailbox.take() {
            mailbox.close(replied);
        }
        let messages = match (self.origin.session.take(), self.lock.take()) {
            (Some(session), Some(lock)) => {
                Some(session.save(lock, std::mem::take(&mut self.working), self.turns))
            }
            (Some(session), None) => Some(session.saved().messages),
            (None, _) if replied => self.working.messages.take(),
            (None, _) => self.origin.given.take(),
        };
        let added = if replied {
            std::mem::take(&mut self.added)
        } else {
            Added::default()
        };
        Transcript { messages, added }
    }
}

fn results_in(messages: &[Message]) -> Vec<ToolResult> {
    let result = |message: &Message| match message {
        Message::Tool(result) => Some(result.clone()),
        _ => None,
    };
    messages.iter().filter_map(result).collect()
}

/// A copy of the latest reply's results, which the calls fill in while their tools share the
/// history. The results are written back to the history when this is dropped.
pub(crate) struct OpenResults<'a> {
    pub(crate) history: &'a mut Arc<Vec<Message>>,
    pub(crate) results: Vec<ToolResult>,
}

impl Drop for OpenResults<'_> {
    fn drop(&mut self) {
        let places = Arc::make_mut(self.history).iter_mut().rev();
        for (place, result) in places.zip(self.results.drain(..).rev()) {
            *place = Message::Tool(result);
        }
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.finish();
    }
}
