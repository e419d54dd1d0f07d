//! Reading a journal a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::media::Part;
use super::{MAX_LINE_BYTES, VERSION};
use crate::vocabulary::media::MediaTable;
use crate::{Event, EventKind, Name, Outcome, Stage, Usage};

/// The little that is needed to tell whose line this is, which is far quicker to read than the
/// whole event.
#[derive(Deserialize)]
#[cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "only `agentctl` reads all of it")
)]
pub(crate) struct Head {
    version: u64,
    pub(crate) time: String,
    pub(crate) event: EventKind,
    /// The bytes that the line would have had, if it was too long to be written whole.
    pub(super) cut: Option<u64>,
    pub(crate) payload: Outline,
}

#[derive(Deserialize)]
#[cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "only `agentctl` reads all of it")
)]
pub(crate) struct Outline {
    pub(crate) agent: Name,
    pub(crate) session_id: Name,
    pub(crate) run_id: Name,
    pub(crate) parent_run_id: Option<Name>,
    /// An error's.
    pub(crate) id: Option<Name>,
    pub(crate) stage: Option<Stage>,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) turns: Option<u32>,
    pub(crate) usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Stamp {
    version: u64,
}

pub(crate) struct Reader {
    input: BufReader<File>,
    line: Vec<u8>,
    /// Bytes read so far.
    pub(crate) position: u64,
    /// Lines that were torn, too long or no event.
    pub(crate) skipped: u64,
}

impl Reader {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, File::open(path)?),
            line: Vec::new(),
            position: 0,
            skipped: 0,
        })
    }

    /// False at the end of the file.
    pub(super) fn next_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        let length = (&mut self.input)
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut self.line)? as u64;
        self.position += length;
        if self.line.len() == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            self.position += self.input.skip_until(b'\n')? as u64;
        }
        Ok(length > 0)
    }

    /// Goes to the next line that is an event.
    pub(crate) fn next(&mut self) -> io::Result<Option<Head>> {
        while self.next_line()? {
            let version = match serde_json::from_slice::<Head>(self.text()) {
                Ok(head) if head.version <= VERSION => return Ok(Some(head)),
                _ if self.text().is_empty() => continue,
                _ => serde_json::from_slice(self.text()).map_or(0, |stamp: Stamp| stamp.version),
            };
            if version > VERSION {
                let message = format!(
                    "it has format version {version}, and this release reads up to {VERSION}; \
                     upgrade"
                );
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            self.skipped += u64::from(self.media_part().is_none());
        }
        Ok(None)
    }

    pub(super) fn media_part(&self) -> Option<Part<'_>> {
        serde_json::from_slice(self.text()).ok()
    }

    /// The whole event of the line that `next` last gave. Its media is added to `media`, and has no
    /// bytes until that is loaded.
    pub(crate) fn event(&self, media: &mut MediaTable) -> Option<Event> {
        media.with(|| serde_json::from_slice(self.text()).ok())
    }

    fn text(&self) -> &[u8] {
        self.line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&self.line)
            .trim_ascii()
    }
}
