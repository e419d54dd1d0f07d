//! Events as JSON Lines in a file, and the way back from there to a run.

pub(crate) mod file;
mod line;
pub(crate) mod media;
pub(crate) mod read;
mod recording;
pub(crate) mod replay;
mod writer;

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use file::JournalFile;
use media::Stored;
use tokio::time::timeout;
use writer::Writer;

use crate::run::delivery::background::Background;
use crate::{BoxError, Event, EventKind, Handler, Listeners};

const VERSION: u64 = 2;
/// A line that needs no stored media is still written in this one, which earlier releases read.
const TEXT_ONLY_VERSION: u64 = 1;
const MAX_LINE_BYTES: usize = 32 << 20;
/// How long a run that has ended waits for a disk that has stalled.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Writes an agent's events to a file. Unlike a subscriber it loses nothing: a run's lines are in
/// the file before the run returns, and a failed write is a listener's failure.
///
/// Many runs, agents and processes can share a file.
///
/// ```no_run
/// # use agent_core::prelude::*;
/// # let agent = agent! { "a": String -> String; model ScriptedModel::new() };
/// agent.attach(Journal::append("runs.jsonl")?.with_content());
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone)]
#[must_use = "a journal writes nothing until it is attached"]
pub struct Journal {
    writer: Arc<Writer>,
    /// One handler for all clones, so that an inner and an outer agent do not both write an event.
    listeners: Listeners,
}

impl Journal {
    /// Opens or creates the file, and on Unix makes it private to its owner.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("journal {}: {error}", path.display()))
        };
        let file = JournalFile::open(path).map_err(named)?;
        Ok(Self::new(Arc::new(Writer::new(file)), false))
    }

    /// Also writes prompts, arguments, results, answers and media, as the hooks left them.
    /// [`Replay`](crate::Replay) needs them.
    pub fn with_content(self) -> Self {
        Self::new(self.writer, true)
    }

    fn new(writer: Arc<Writer>, with_content: bool) -> Self {
        let (shared, stored) = (writer.clone(), Arc::new(Stored::default()));
        // No hook has seen the text of an update.
        let kinds = EventKind::ALL
            .iter()
            .copied()
            .filter(|kind| !kind.as_str().ends_with("_update"));
        let handler = Handler::on_event_async(move |event| {
            write(shared.clone(), stored.clone(), event, with_content)
        });
        Self {
            writer,
            listeners: handler
                .only(kinds)
                .named("the journal")
                .timeout(None)
                .into(),
        }
    }
}

/// A run waits for each of its lines. On a stalled disk it waits only at its end, after its page.
async fn write(
    writer: Arc<Writer>,
    stored: Arc<Stored>,
    event: Event,
    with_content: bool,
) -> Result<(), BoxError> {
    let is_vital = matches!(event.kind(), EventKind::Error | EventKind::AgentEnd);
    let (line, media) = line::line(&event, with_content)?;
    let mut receipt = writer.queue(&line, is_vital)?;
    drop(line);
    for line in stored.claim(&event, media).iter().flat_map(media::lines) {
        // Waiting for each keeps only one in memory.
        writer.written_or_stalled(&mut receipt).await.transpose()?;
        receipt = writer.queue(&line, false)?;
    }
    if let Some(written) = writer.written_or_stalled(&mut receipt).await {
        return Ok(written?);
    }
    if event.kind() != EventKind::AgentEnd {
        return Ok(());
    }
    let mut outcome = Ok(());
    if event.parent_run_id().is_none() {
        if let Ok(written) = timeout(LONGEST_WAIT, receipt.written()).await {
            return Ok(written?);
        }
        outcome = Err("the disk has stalled, so this run's lines still wait in memory".into());
    }
    let background = Background::here();
    tokio::spawn(async move {
        if let (Err(why), Some(background)) = (receipt.written().await, background) {
            background.report_to_subscribers("the journal", why);
        }
    });
    outcome
}

impl From<&Journal> for Listeners {
    fn from(journal: &Journal) -> Self {
        journal.listeners.clone()
    }
}

impl From<Journal> for Listeners {
    fn from(journal: Journal) -> Self {
        journal.listeners
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}
