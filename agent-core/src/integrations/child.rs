//! Child processes that cannot outlive their handle.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// A child with piped input and output, in a process group of its own. Dropping it kills the whole
/// group, since launchers such as `npx` and `sh` do their work in a grandchild.
pub(crate) struct ProcessGroup {
    pub(crate) child: Child,
    #[cfg(unix)]
    group: Option<rustix::process::Pid>,
}

impl ProcessGroup {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        command.process_group(0);
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            #[cfg(unix)]
            group: child
                .id()
                .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)),
            child,
        })
    }

    /// For a child whose input has been closed. It has `grace` to exit, and then the group has as
    /// long between SIGTERM and SIGKILL.
    #[cfg(feature = "mcp")]
    pub(crate) async fn end_gently(mut self, grace: std::time::Duration) {
        use tokio::time::timeout;
        let _ = timeout(grace, self.child.wait()).await;
        #[cfg(unix)]
        if let Some(group) = self.group {
            use rustix::process::{Signal, kill_process_group, test_kill_process_group};
            let _ = kill_process_group(group, Signal::TERM);
            let emptied = async {
                let _ = self.child.wait().await;
                // The others are not our children, so there is nothing to wait on.
                while test_kill_process_group(group).is_ok() {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            };
            let _ = timeout(grace, emptied).await;
        }
        self.end().await;
    }

    /// Kills the group and waits until the child is gone.
    pub(crate) async fn end(mut self) {
        self.kill();
        let _ = self.child.wait().await;
    }

    /// The child's standard error goes to the log, a scrubbed and bounded line at a time.
    #[cfg(any(feature = "mcp", feature = "extensions"))]
    pub(crate) fn log_stderr(
        &mut self,
        program: String,
        secrets: std::sync::Arc<super::secrets::Secrets>,
    ) {
        use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
        const MAX_LINE_BYTES: u64 = 16 << 10;

        let Some(mut stderr) = self.child.stderr.take().map(BufReader::new) else {
            return;
        };
        tokio::spawn(async move {
            let (mut piece, mut starts_line) = (Vec::new(), true);
            while let Ok(1..) = (&mut stderr)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut piece)
                .await
            {
                // The rest of a long line is left out, since a cut could part a secret in two.
                if starts_line {
                    let scrubbed =
                        || secrets.scrub(&String::from_utf8_lossy(piece.trim_ascii_end()));
                    let shown = || crate::vocabulary::text::shortened(&scrubbed(), 4000);
                    tracing::info!(program, line = ?shown(), "standard error");
                }
                starts_line = piece.ends_with(b"\n");
                piece.clear();
            }
        });
    }

    fn kill(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.group.take() {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        let _ = self.child.start_kill();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
