//! Pagers and policies from a TOML file.

mod action;
mod attach;
mod denial;
mod hook;
mod http_action;
#[cfg(feature = "durable")]
mod outbox;
mod pager_formats;
mod parse;
mod parse_action;
mod rewrite;
mod shell_action;
mod syntax;
mod table;
pub(crate) mod trigger;

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) use hook::Hook;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Shell and HTTP actions from a TOML file, ready to attach.
///
/// To reload, [`replace`](crate::Attached::replace) the old ones. That is one step, so a gate is
/// never missing, and a bad file fails before it.
///
/// ```no_run
/// # use agent_core::prelude::*;
/// # let agent = agent! { "a": String -> String; model ScriptedModel::new() };
/// let hooks = agent.attach(HookFile::load("hooks.toml")?);
/// // Later, on SIGHUP say:
/// hooks.replace(HookFile::load("hooks.toml")?);
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone)]
#[must_use = "the hooks do nothing until they are attached"]
pub struct HookFile {
    pub(crate) hooks: Vec<Hook>,
    #[cfg_attr(not(feature = "durable"), allow(dead_code))]
    path: PathBuf,
}

/// Why a hook file was refused. A syntax error shows its line, with stars in place of a URL, header
/// or key.
#[derive(Clone, thiserror::Error)]
#[error("{}{}: {message}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct HookFileError {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl HookFileError {
    /// The line of the mistake, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

// A `main` that returns the error prints this.
impl fmt::Debug for HookFileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl HookFile {
    /// Reads and checks the file, and takes each `${env:NAME}` from the environment as it is now.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, HookFileError> {
        let path = path.as_ref();
        let refuse = |line, message: String| HookFileError {
            path: path.to_owned(),
            line,
            message,
        };
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| refuse(None, format!("cannot be read: {error}")))? as u64
            > MAX_FILE_BYTES
        {
            return Err(refuse(
                None,
                "it is larger than the limit of 1 MiB".to_owned(),
            ));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(refuse(
                None,
                "it is not Unicode text; save it as UTF-8".to_owned(),
            ));
        }
        // A carriage return inside a command of several lines would reach the shell.
        let text = text.replace("\r\n", "\n");
        let hooks = parse::hooks(&text, path);
        let hooks = hooks
            .map_err(|mistake| refuse(Some(table::line_at(&text, mistake.at)), mistake.message))?;
        Ok(Self {
            hooks,
            path: path.to_owned(),
        })
    }
}

impl fmt::Debug for HookFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.hooks.iter().map(|hook| &hook.sender.label))
            .finish()
    }
}
