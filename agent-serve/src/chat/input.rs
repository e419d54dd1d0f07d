//! A visitor's message as an agent's input.

use agent_core::{Content, Media};
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::refusal::Refusal;

/// Every provider takes these, and a browser runs no script in them.
const MEDIA_TYPES: [&str; 5] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
];
const MAX_FILES: usize = 8;

/// The input of an agent behind a chat: `String`, or [`Content`] if visitors may send files.
#[diagnostic::on_unimplemented(
    message = "a chat cannot give its agent a `{Self}`",
    label = "the agent's input must be `String`, or `Content` if visitors may send files",
    note = "to tell the agent who is asking, give the `Visitor` labels and read them in `prepare`"
)]
pub trait ChatInput: Serialize + DeserializeOwned + Send + 'static {
    #[doc(hidden)]
    fn of(content: Content, _: Sealed) -> Option<Self>;
}

/// It cannot be named outside the crate, so the trait cannot be implemented there.
pub struct Sealed;

#[diagnostic::do_not_recommend]
impl ChatInput for String {
    fn of(content: Content, _: Sealed) -> Option<Self> {
        content
            .media()
            .is_empty()
            .then(|| content.text().to_owned())
    }
}

#[diagnostic::do_not_recommend]
impl ChatInput for Content {
    fn of(content: Content, _: Sealed) -> Option<Self> {
        Some(content)
    }
}

pub(super) struct Limits {
    pub(super) body: usize,
    pub(super) text: usize,
    pub(super) file: usize,
    pub(super) unanswered: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body: 16 << 20,
            text: 64 << 10,
            file: 5 << 20,
            unanswered: 10,
        }
    }
}

/// A message as the client has sent it.
#[derive(Default)]
pub(super) struct Sent {
    pub(super) texts: Vec<String>,
    pub(super) file_urls: Vec<String>,
}

impl Sent {
    pub(super) fn into_input<In: ChatInput>(self, limits: &Limits) -> Result<In, Refusal> {
        let text = self.texts.join("\n");
        if text.trim().is_empty() && self.file_urls.is_empty() {
            return Err(Refusal::invalid("The message is empty."));
        }
        if text.len() > limits.text {
            return Err(Refusal::too_large(format!(
                "The message's text is over the limit of {} bytes.",
                limits.text
            )));
        }
        if self.file_urls.len() > MAX_FILES {
            return Err(Refusal::too_large(format!(
                "A message can have {MAX_FILES} files at most."
            )));
        }
        let mut content = Content::from(text);
        for url in &self.file_urls {
            content = content.with(file(url, limits.file)?);
        }
        In::of(content, Sealed).ok_or_else(|| Refusal::invalid("This chat takes no files."))
    }
}

/// A file's type is read from its bytes, since a provider would fail the run for a wrong one.
fn file(url: &str, max_bytes: usize) -> Result<Media, Refusal> {
    // A provider would fetch any other URL, with its own rights and at the operator's cost.
    let data = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"));
    let bytes = data.and_then(|(_, data)| BASE64_STANDARD.decode(data).ok());
    let bytes =
        bytes.ok_or_else(|| Refusal::invalid("A file must be sent as a `data:` URL in base64."))?;
    if bytes.len() > max_bytes {
        return Err(Refusal::too_large(format!(
            "A file is over the limit of {max_bytes} bytes."
        )));
    }
    match infer::get(&bytes).map(|kind| kind.mime_type()) {
        Some(media_type) if MEDIA_TYPES.contains(&media_type) => Ok(Media::new(bytes, media_type)),
        _ => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "A file must be a PNG, JPEG, GIF or WebP image, or a PDF.",
        )),
    }
}
