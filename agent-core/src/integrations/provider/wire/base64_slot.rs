//! Media in a request's body. The JSON is built with a short stand-in for each one's base64, which
//! is then copied only once, into the bytes that are sent.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::vocabulary::ids::random_bytes;
use crate::vocabulary::message::media_in;
use crate::{Media, Message};

/// It never leaves the process, so no text can have it.
static MARK: LazyLock<String> =
    LazyLock::new(|| format!("<{:032x}>", u128::from_le_bytes(random_bytes())));

/// Stands for the base64 of `media`, which must be among the request's messages.
pub(crate) fn base64_slot(media: &Media) -> String {
    format!("{0}{1}{0}", *MARK, media.id())
}

pub(super) fn fill_slots(body: String, messages: &[Message]) -> String {
    let encoded = media_in(messages).filter_map(|media| Some((&**media.id(), media.base64()?)));
    let encoded: HashMap<&str, &str> = encoded.collect();
    if encoded.is_empty() {
        return body;
    }
    let pieces = body.split(&*MARK);
    let pieces: Vec<&str> = pieces
        .map(|piece| encoded.get(piece).copied().unwrap_or(piece))
        .collect();
    pieces.concat()
}
