//! The built-in choice of what a history can lose next. Each step frees a share of it, so few calls
//! are wasted.

use std::ops::Range;

use crate::run::ledger::ALREADY_MADE;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::size::size;

/// The bytes that a cut result keeps at least.
const STUB: usize = 200;
/// A longer text is a tool's own, although it begins as a note does.
const MAX_NOTE: usize = 2_000;
const CUT_MARK: &str = "… (cut to fit the context)";

pub(super) enum Loss {
    /// The history with some tool results cut, or some media left out.
    Results(Vec<Message>),
    /// These whole turns.
    Turns(Range<usize>),
}

pub(super) fn next_loss(messages: &[Message], input_at: usize) -> Option<Loss> {
    // The latest turn is never dropped, or the model would make its calls a second time.
    let replies = || {
        (input_at..messages.len()).filter(|place| matches!(messages[*place], Message::Assistant(_)))
    };
    let latest = replies().next_back().unwrap_or(messages.len());
    let cut_latest = || {
        drop_media(messages, latest..messages.len(), input_at)
            .or_else(|| cut(messages, latest..messages.len(), |length| length / 3))
    };
    let drop_turns = || {
        // An earlier run is dropped up to the next message from the user, so that the history still
        // begins with such a message.
        let runs = (1..=input_at).filter(|place| matches!(messages[*place], Message::User(_)));
        // The user's messages of this run are always kept, so dropping only those would free
        // nothing.
        let said = messages[input_at + 1..]
            .iter()
            .take_while(|message| message.is_from_user());
        let start = input_at + 1 + said.count();
        let later_turns = replies().filter(|place| *place > start);
        oldest_half(messages, 0, runs).or_else(|| oldest_half(messages, start, later_turns))
    };
    drop_media(messages, 0..latest, input_at)
        .or_else(|| cut(messages, 0..latest, |_| STUB))
        .or_else(|| {
            (size(&messages[latest..]) > size(messages) / 2)
                .then(cut_latest)
                .flatten()
        })
        .or_else(drop_turns)
        .or_else(cut_latest)
}

/// Leaves out the media of the messages in `among`, except those that the user gave in this run.
fn drop_media(messages: &[Message], among: Range<usize>, input_at: usize) -> Option<Loss> {
    let mut lighter = None;
    for place in among.filter(|place| *place < input_at || !messages[*place].is_from_user()) {
        let content = messages[place].content();
        if !content.media().is_empty() {
            lighter.get_or_insert_with(|| messages.to_vec())[place]
                .replace_content(content.with_media_left_out("to fit the context"));
        }
    }
    lighter.map(Loss::Results)
}

fn cut(messages: &[Message], among: Range<usize>, keep: impl Fn(usize) -> usize) -> Option<Loss> {
    let mut shorter = None;
    for place in among.filter(|place| matches!(messages[*place], Message::Tool(_))) {
        let (text, note) = split_off_note(messages[place].content().text());
        let limit = keep(text.len()).max(STUB);
        if text.len() > limit + CUT_MARK.len() {
            let end = (0..=limit)
                .rfind(|end| text.is_char_boundary(*end))
                .unwrap_or(0);
            shorter.get_or_insert_with(|| messages.to_vec())[place]
                .set_content(format!("{}{CUT_MARK}{note}", &text[..end]));
        }
    }
    shorter.map(Loss::Results)
}

/// The note of the calls made inside a tool is never cut, or the model might have them made again.
fn split_off_note(result: &str) -> (&str, &str) {
    let start = result.rfind(&format!("\n\n({ALREADY_MADE}"));
    let start = start.filter(|start| result.len() - start <= MAX_NOTE);
    result.split_at(start.unwrap_or(result.len()))
}

/// Chooses the turns from `start` up to the first of `ends` that frees at least half of the bytes
/// that could be freed.
fn oldest_half(
    messages: &[Message],
    start: usize,
    ends: impl Iterator<Item = usize>,
) -> Option<Loss> {
    let ends: Vec<usize> = ends.collect();
    let half = size(&messages[start..*ends.last()?]).div_ceil(2);
    let enough = ends.partition_point(|end| size(&messages[start..*end]) < half);
    Some(Loss::Turns(start..*ends.get(enough)?))
}
