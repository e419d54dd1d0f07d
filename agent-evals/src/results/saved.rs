//! Results as a file of versioned JSON.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Results;
use crate::cases::FileError;

const FORMAT: &str = "agent-evals results";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    format: String,
    version: u32,
}

impl Default for Mark {
    fn default() -> Self {
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
        }
    }
}

impl Results {
    /// Writes them as JSON, with every input and answer. A file that is there is replaced only once
    /// the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        replace(path.as_ref(), |file| {
            serde_json::to_writer_pretty(&mut *file, self)?;
            writeln!(file)
        })
    }

    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let refuse = |cause: String| FileError::new(path.as_ref(), cause);
        let bytes = fs::read(&path).map_err(|error| refuse(error.to_string()))?;
        let json = encoding_rs::UTF_8.decode(&bytes).0;
        let foreign = |error| refuse(format!("these are not the results of an eval: {error}"));
        let Mark { format, version } = serde_json::from_str(&json).map_err(foreign)?;
        if format != FORMAT {
            return Err(refuse(format!(
                "its format is `{format}`, and not `{FORMAT}`"
            )));
        }
        if version > VERSION {
            return Err(refuse(format!(
                "it is of version {version}; upgrade agent-evals to read it"
            )));
        }
        serde_json::from_str(&json).map_err(foreign)
    }
}

/// Writes a file beside `path` and then gives it that name.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), FileError> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}.part", std::process::id()));
    let replace = || {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let mut file = BufWriter::new(File::create(&draft)?);
        write(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&draft, path)
    };
    replace().map_err(|error| {
        // The write's own error is the one to report, and there may be no draft to remove.
        let _ = fs::remove_file(&draft);
        FileError::new(path, error)
    })
}
