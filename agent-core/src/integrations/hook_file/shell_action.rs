//! Running a command once.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::action::Message;
use super::denial::{Output, REASON_CHARS};
use crate::integrations::child::ProcessGroup;
use crate::integrations::secrets::Secrets;
use crate::paging::{Answer, Tried};
use crate::vocabulary::text::shortened;

/// How much of standard error is read. It is cut only once scrubbed, or half a secret would show.
const ERROR_BYTES: usize = 64 * 1024;

pub(super) struct ShellAction {
    pub(super) command: String,
    /// The hook file's folder, so that `./check.sh` means the same wherever the program was
    /// started.
    pub(super) folder: PathBuf,
    pub(super) env_remove: Vec<String>,
    pub(super) is_gate: bool,
    /// Those of the file's HTTP actions, whose variables the command inherits.
    pub(super) secrets: Arc<Secrets>,
}

#[derive(Default)]
struct Printed {
    output: Output,
    errors: Vec<u8>,
}

impl ShellAction {
    pub(super) async fn run(&self, message: &Message, limit: Duration) -> Tried {
        let process = match ProcessGroup::spawn(&mut self.command_for(message)) {
            Ok(process) => process,
            Err(error) => return Tried::unreachable(format!("the command cannot start: {error}")),
        };
        let mut printed = Printed::default();
        let status = match self.converse(process, message, limit, &mut printed).await {
            Ok(status) => status,
            Err(error) => return Tried::Failed(error.to_string()),
        };
        let reason = || self.scrub(String::from_utf8_lossy(&printed.errors).trim());
        // Having run, it may have had its effect, so none of these is tried again.
        match status.code() {
            Some(0) => printed
                .output
                .verdict("the command", message, |reason| self.scrub(reason)),
            Some(126 | 127) => {
                Tried::Failed(format!("the command cannot start ({status}): {}", reason()))
            }
            // A shell reports a child that a signal killed as 128 plus the signal.
            None | Some(129..=159) => {
                Tried::Failed(format!("the command was killed ({status}): {}", reason()))
            }
            Some(code) => Tried::Answered(Answer::No {
                how: format!("the command exited with {code}"),
                reason: match printed.output.denial(message) {
                    Some(denial) if !denial.is_empty() => self.scrub(&denial),
                    _ => reason(),
                },
            }),
        }
    }

    fn command_for(&self, message: &Message) -> Command {
        let (shell, flag) = if cfg!(windows) {
            ("cmd", "/C")
        } else {
            ("sh", "-c")
        };
        // A model can make up any tool name, and the environment takes neither a NUL nor any
        // length.
        let tool: String = message
            .tool
            .chars()
            .filter(|c| *c != '\0')
            .take(256)
            .collect();
        let mut command = Command::new(shell);
        command
            .args([flag, &self.command])
            .current_dir(&self.folder)
            .env("AGENT_HOOK_EVENT", message.event)
            .env("AGENT_HOOK_TOOL", tool);
        for name in &self.env_remove {
            command.env_remove(name);
        }
        command
    }

    async fn converse(
        &self,
        mut process: ProcessGroup,
        message: &Message,
        limit: Duration,
        printed: &mut Printed,
    ) -> io::Result<ExitStatus> {
        let child = &mut process.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the command has no pipes"));
        };
        let Printed { output, errors } = printed;
        // The command may ignore its input or flood its output, so none of these is waited for.
        let mut pipes = pin!(async {
            let write = async move { stdin.write_all(message.body.as_bytes()).await };
            let read_output = read_all(stdout, |bytes| {
                if self.is_gate {
                    output.push(bytes)
                }
            });
            let read_errors = read_all(stderr, |bytes| {
                errors.extend(bytes.iter().take(ERROR_BYTES - errors.len()));
            });
            let _ = tokio::join!(write, read_output, read_errors);
        });
        let mut waiting = pin!(async {
            let exit = timeout(limit, process.child.wait()).await;
            process.end().await;
            exit
        });
        let exit = tokio::select! {
            () = &mut pipes => waiting.await,
            exit = &mut waiting => {
                // What it wrote last is still in the pipe. Only a process that left the group
                // keeps that open.
                let _ = timeout(Duration::from_millis(250), pipes).await;
                exit
            }
        };
        exit.map_err(|_| io::Error::other(format!("the command timed out after {limit:?}")))?
    }

    fn scrub(&self, words: &str) -> String {
        let mut secrets = Secrets::clone(&self.secrets);
        secrets.add_environment();
        shortened(&secrets.scrub(words), REASON_CHARS)
    }
}

async fn read_all(mut pipe: impl AsyncRead + Unpin, mut keep: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep(&buffer[..length]);
    }
}
