//! The file in which an unfinished eval keeps its trials.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cases::FileError;
use crate::results::Trial;

const HEADER: &[u8] = b"{\"format\":\"agent-evals trials\",\"version\":1}\n";
const HEADER_OF_ANY_VERSION: &[u8] = b"{\"format\":\"agent-evals trials\",";

#[derive(Serialize, Deserialize)]
struct Line<T> {
    /// It covers the agent's version, the names of the scores, and the case.
    key: String,
    trial: T,
}

/// The trials that a file had, by their key.
pub(super) type Kept = HashMap<String, Vec<Trial>>;

pub(super) struct ResumeFile {
    path: PathBuf,
    /// It is locked for as long as it is open.
    file: File,
}

impl ResumeFile {
    pub(super) fn open(path: &Path) -> Result<(Self, Kept), FileError> {
        let open = || {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            let file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(path)?;
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another eval is using it"),
                TryLockError::Error(error) => error,
            })?;
            let kept = read(&file)?;
            Ok((
                Self {
                    path: path.to_owned(),
                    file,
                },
                kept,
            ))
        };
        open().map_err(|error: io::Error| FileError::new(path, error))
    }

    pub(super) fn append(&mut self, key: String, trial: &Trial) -> Result<(), FileError> {
        let append = || {
            let mut line = serde_json::to_vec(&Line { key, trial })?;
            line.push(b'\n');
            (&self.file).write_all(&line)
        };
        append().map_err(|error| FileError::new(&self.path, error))
    }

    pub(super) fn remove(self) -> Result<(), FileError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(FileError::new(&self.path, error))
            }
            _ => Ok(()),
        }
    }
}

/// Reads the whole lines, and leaves the file ready for the next.
fn read(mut file: &File) -> io::Result<Kept> {
    let (mut reader, mut line, mut kept) = (BufReader::new(file), Vec::new(), Kept::new());
    reader.read_until(b'\n', &mut line)?;
    match HEADER.strip_prefix(&line[..]) {
        // The file is new, or was torn in its header, if any of that is missing.
        Some(missing) => file.write_all(missing)?,
        None if line.starts_with(HEADER_OF_ANY_VERSION) => {
            return Err(io::Error::other(
                "a newer agent-evals wrote it; upgrade to go on from it",
            ));
        }
        None => {
            return Err(io::Error::other(
                "it does not hold an eval's trials; name a new file",
            ));
        }
    }
    if line != HEADER {
        return Ok(kept);
    }
    loop {
        line.clear();
        if reader.read_until(b'\n', &mut line)? == 0 {
            return Ok(kept);
        }
        // A torn line costs only its own trial, which is run again.
        if let Ok(Line { key, trial }) = serde_json::from_slice(&line) {
            kept.entry(key).or_default().push(trial);
        }
        if !line.ends_with(b"\n") {
            file.write_all(b"\n")?;
            return Ok(kept);
        }
    }
}
