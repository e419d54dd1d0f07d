//! The bytes of the media that events refer to, in lines of their own.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::VERSION;
use super::read::Reader;
use crate::vocabulary::media::MediaTable;
use crate::vocabulary::sync::unpoisoned;
use crate::{Event, EventKind, Media, Name};

const BYTES_A_LINE: usize = 768 << 10;

/// The media that each live run has written. A run writes all its own, so that it can be replayed
/// from a file that was rotated just before it.
#[derive(Default)]
pub(super) struct Stored(Mutex<HashMap<Name, HashSet<Name>>>);

impl Stored {
    /// Those of `media` that the event's run has yet to write.
    pub(super) fn claim(&self, event: &Event, media: MediaTable) -> Vec<Media> {
        let mut by_run = unpoisoned(self.0.lock());
        if event.kind() == EventKind::AgentEnd {
            by_run.remove(event.run_id());
        }
        let mut is_new = |id| by_run.entry(event.run_id().into()).or_default().insert(id);
        media
            .0
            .into_iter()
            .filter_map(|(id, media)| is_new(id).then_some(media))
            .collect()
    }
}

pub(super) fn lines(media: &Media) -> impl Iterator<Item = String> {
    let parts = media.bytes().unwrap_or_default().chunks(BYTES_A_LINE);
    parts.enumerate().map(|(place, part)| {
        let (id, offset, base64) = (media.id(), place * BYTES_A_LINE, BASE64_STANDARD.encode(part));
        format!("{{\"version\":{VERSION},\"media\":\"{id}\",\"offset\":{offset},\"base64\":\"{base64}\"}}\n")
    })
}

#[derive(Deserialize)]
pub(super) struct Part<'a> {
    media: Name,
    offset: usize,
    base64: &'a str,
}

/// Fills the media in `table` from the file. One that lacks a part stays without bytes.
pub(crate) fn load(path: &Path, table: &MediaTable) -> io::Result<()> {
    if table.0.is_empty() {
        return Ok(());
    }
    let (mut reader, mut so_far) = (Reader::open(path)?, HashMap::<Name, Vec<u8>>::new());
    while reader.next_line()? {
        let Some(Part {
            media: id,
            offset,
            base64,
        }) = reader.media_part()
        else {
            continue;
        };
        let Some(media) = table.0.get(&id).filter(|media| !media.is_whole()) else {
            continue;
        };
        let bytes = so_far.entry(id).or_default();
        if offset == bytes.len()
            && Some(offset) < media.size()
            && BASE64_STANDARD.decode_vec(base64, bytes).is_err()
        {
            bytes.truncate(offset);
        }
        if Some(bytes.len()) == media.size() {
            media.fill(std::mem::take(bytes));
        }
    }
    Ok(())
}
