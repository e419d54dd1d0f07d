//! What a client's POST asks for. Of its messages only the last is read, and of that only a user's
//! text and files, or the answers to approvals.

use std::time::Duration;

use agent_core::Name;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::input::Sent;
use super::refusal::Refusal;

const MAX_ID_BYTES: usize = 128;
/// A stored value is nested 192 deep at most, and the client sends those back inside its messages.
const MAX_DEPTH: usize = 256;
const MAX_VALUES: usize = 1_000_000;
const MAX_REASON_BYTES: usize = 2_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Post {
    pub(super) chat_id: String,
    /// The id of the last message.
    pub(super) message_id: String,
    pub(super) intent: Intent,
}

pub(super) enum Intent {
    Send(Sent),
    Regenerate(Sent),
    Answer {
        answers: Vec<Answer>,
        /// How many of the run's steps the client's message shows.
        steps: usize,
    },
}

#[derive(Deserialize)]
pub(super) struct Answer {
    pub(super) id: Name,
    pub(super) approved: bool,
    pub(super) reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `id` and `messages`")]
struct Envelope<'a> {
    id: String,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    #[serde(default)]
    trigger: Trigger,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    #[default]
    SubmitMessage,
    RegenerateMessage,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `id`, `role` and `parts`")]
struct Message<'a> {
    id: String,
    role: Role,
    #[serde(borrow)]
    parts: Vec<&'a RawValue>,
    metadata: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    expecting = "a part with a `type`"
)]
enum UserPart {
    Text {
        text: String,
    },
    File {
        url: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(expecting = "a part")]
struct AssistantPart<'a> {
    state: Option<String>,
    #[serde(borrow)]
    approval: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    #[serde(default)]
    steps: usize,
}

/// A page of another origin can send JSON only if the server allows it, unlike a form.
pub(super) fn require_json(headers: &HeaderMap) -> Result<(), Refusal> {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    match content_type.and_then(|it| it.split(';').next()) {
        Some(bare) if bare.trim().eq_ignore_ascii_case("application/json") => Ok(()),
        _ => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "The request's Content-Type must be application/json.",
        )),
    }
}

pub(super) async fn read_body(body: Body, max_bytes: usize) -> Result<Bytes, Refusal> {
    let too_large = || {
        Refusal::too_large(format!(
            "The request is over the limit of {max_bytes} bytes."
        ))
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, max_bytes)).await {
        // The only other failure is a broken connection, and then nobody reads the response.
        Ok(read) => read.map_err(|_| too_large()),
        Err(_) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "The request took too long to arrive.",
        )),
    }
}

pub(super) fn check_id(id: &str, of_what: &str) -> Result<(), Refusal> {
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return Err(Refusal::invalid(format!(
            "The id of a {of_what} must have 1 to {MAX_ID_BYTES} bytes, and no control character."
        )));
    }
    Ok(())
}

impl Post {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        check_shape(body)?;
        let envelope: Envelope<'_> = serde_json::from_slice(body).map_err(|error| {
            let what = if error.is_data() {
                "a chat's request"
            } else {
                "JSON"
            };
            Refusal::invalid(format!(
                "The body is not {what}: {error:.200}",
                error = error.to_string()
            ))
        })?;
        check_id(&envelope.id, "chat")?;
        let last = envelope.messages.last();
        let message: Message<'_> =
            read(last.ok_or_else(|| Refusal::invalid("The request has no message."))?)?;
        let intent = match (&message.role, envelope.trigger) {
            (Role::User, Trigger::SubmitMessage) => Intent::Send(message.sent()?),
            (Role::User, Trigger::RegenerateMessage) => Intent::Regenerate(message.sent()?),
            (Role::Assistant, _) => message.answers()?,
        };
        Ok(Self {
            chat_id: envelope.id,
            message_id: message.id,
            intent,
        })
    }
}

impl Message<'_> {
    fn sent(&self) -> Result<Sent, Refusal> {
        check_id(&self.id, "message")?;
        let mut sent = Sent::default();
        for part in &self.parts {
            match read(part)? {
                UserPart::Text { text } => sent.texts.push(text),
                UserPart::File { url } => sent.file_urls.push(url),
                UserPart::Other => {}
            }
        }
        Ok(sent)
    }

    fn answers(&self) -> Result<Intent, Refusal> {
        let mut answers = Vec::new();
        for part in &self.parts {
            let AssistantPart { state, approval } = read(part)?;
            if let (Some("approval-responded"), Some(approval)) = (state.as_deref(), approval) {
                answers.push(read::<Answer>(approval)?);
            }
        }
        if answers.is_empty() {
            return Err(Refusal::invalid(
                "The last message is not the user's, and answers no approval.",
            ));
        }
        if answers
            .iter()
            .filter_map(|it| it.reason.as_ref())
            .any(|it| it.len() > MAX_REASON_BYTES)
        {
            return Err(Refusal::too_large(format!(
                "A reason is over the limit of {MAX_REASON_BYTES} bytes."
            )));
        }
        let Metadata { steps } = self.metadata.map(read).transpose()?.unwrap_or_default();
        Ok(Intent::Answer { answers, steps })
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, Refusal> {
    serde_json::from_str(json.get()).map_err(|error| {
        Refusal::invalid(format!(
            "The last message cannot be read: {error:.200}",
            error = error.to_string()
        ))
    })
}

/// Refuses JSON whose parsed form would take many times its size, before any of it is parsed.
fn check_shape(json: &[u8]) -> Result<(), Refusal> {
    let (mut depth, mut values, mut is_in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => drop(bytes.next()),
            _ if is_in_string => {}
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Refusal::invalid(format!(
                "The body is nested over {MAX_DEPTH} deep."
            )));
        }
        if values > MAX_VALUES {
            return Err(Refusal::too_large(format!(
                "The body has over {MAX_VALUES} values."
            )));
        }
    }
    Ok(())
}
