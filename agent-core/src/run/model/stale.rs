//! What an old part of a history can lose when a server refuses it: reasoning that another key
//! encrypted, a URL that has expired, or media that a new model does not take. If it stayed, every
//! later request of a session would fail in the same way.
//!
//! Servers word such refusals in many ways, so an error's message only decides what to leave out
//! first. The real test is whether the server then takes the request.

use crate::vocabulary::media::Media;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{ModelError, ModelErrorKind};

const ABOUT_MEDIA: [&str; 6] = [
    "image",
    "media",
    "attachment",
    "download",
    "the file",
    "provided url",
];

/// The search for what a server refuses. Each step leaves out more.
#[derive(Default)]
pub(super) struct Search {
    /// The attachments that earlier steps have left out.
    left_out: usize,
}

/// Why an attachment may be the cause of a refusal, from the likeliest down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    /// The error gives its type and size.
    Described,
    /// The error gives its type.
    TypeNamed,
    MayHaveExpired,
    OnlyOld,
}

impl Search {
    /// The history without the next thing that may be the cause of `error`, or `None` if nothing
    /// old can be.
    pub(super) fn next_history(
        &mut self,
        error: &ModelError,
        messages: &[Message],
        input_at: usize,
    ) -> Option<Vec<Message>> {
        let is_refusal = |error: &ModelError| error.kind() == ModelErrorKind::BadRequest;
        let reasoning = || {
            error
                .all()
                .any(is_refusal)
                .then(|| without_reasoning(messages))?
        };
        // Media are left out only if every error may be about them, since a member of a failover
        // that is merely down may take them again later.
        if !error.all().all(may_be_for_media) {
            return reasoning();
        }
        if error.all().any(speaks_of_media) {
            self.without_media(error, messages, input_at)
                .or_else(reasoning)
        } else {
            reasoning().or_else(|| self.without_media(error, messages, input_at))
        }
    }

    /// Leaves out the likeliest attachments, oldest first. Their number doubles with each step, so
    /// that a long history takes few requests.
    fn without_media(
        &mut self,
        error: &ModelError,
        messages: &[Message],
        input_at: usize,
    ) -> Option<Vec<Message>> {
        let mut suspects = suspects(error, messages, input_at);
        let likeliest = suspects.iter().map(|(suspicion, _)| *suspicion).min()?;
        suspects.retain(|(suspicion, _)| *suspicion == likeliest);
        suspects.truncate(self.left_out.max(1));
        self.left_out += suspects.len();

        let mut lighter = messages.to_vec();
        // Attachments are removed from the last to the first, so that the indexes of the earlier
        // ones stay valid.
        for (_, (place, index)) in suspects.into_iter().rev() {
            let content = lighter[place].content().clone();
            let mut kept = content.media().to_vec();
            let gone = content.text_only().with(kept.remove(index));
            let noted = gone.with_media_left_out("as the model refused it");
            lighter[place].replace_content(noted.with_all(kept));
        }
        Some(lighter)
    }
}

/// Each attachment that may go, with its message's place and its own place in that message.
///
/// What is new in this run stays, so that the model does not answer without it. A URL that a tool
/// gave is the exception, since it may have expired while a durable run was waiting.
fn suspects(
    error: &ModelError,
    messages: &[Message],
    input_at: usize,
) -> Vec<(Suspicion, (usize, usize))> {
    let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
    let new_from = messages
        .iter()
        .rposition(is_reply)
        .unwrap_or(0)
        .max(input_at);
    let mut suspects = Vec::new();
    for (place, message) in messages.iter().enumerate() {
        for (index, media) in message.content().media().iter().enumerate() {
            let is_tools_url = matches!(message, Message::Tool(_)) && media.as_url().is_some();
            if place < new_from || is_tools_url {
                suspects.push((suspicion(error, media), (place, index)));
            }
        }
    }
    suspects
}

fn suspicion(error: &ModelError, media: &Media) -> Suspicion {
    let names = |what: &str| error.all().any(|error| error.message().contains(what));
    if names(&media.to_string()) {
        Suspicion::Described
    } else if names(media.media_type()) {
        Suspicion::TypeNamed
    } else if media.as_url().is_some() {
        Suspicion::MayHaveExpired
    } else {
        Suspicion::OnlyOld
    }
}

fn without_reasoning(messages: &[Message]) -> Option<Vec<Message>> {
    let mut lighter = messages.to_vec();
    let mut had_any = false;
    for message in &mut lighter {
        if let Message::Assistant(said) = message {
            had_any |= said.provider_data.take().is_some();
        }
    }
    had_any.then_some(lighter)
}

fn may_be_for_media(error: &ModelError) -> bool {
    match (error.kind(), error.status()) {
        // Gemini answers 403 for a file that has expired or is another key's, and llama.cpp answers
        // 500 for an image that it cannot read. These statuses mostly mean something else.
        (_, Some(403 | 404 | 500)) => speaks_of_media(error),
        (kind, _) => kind == ModelErrorKind::BadRequest,
    }
}

fn speaks_of_media(error: &ModelError) -> bool {
    let words = error.message().to_lowercase();
    // A keyword must begin a word, or "media" would match in "immediately".
    let begins_word = |(at, _)| !words[..at].ends_with(char::is_alphabetic);
    let has = |sign: &&str| words.match_indices(sign).any(begins_word);
    ABOUT_MEDIA.iter().any(has)
}
