//! A hook file's pages in a durable run, which wait in the run's store.

mod actions;
mod outages;
mod restarts;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::Value;

use super::*;
use crate::support::server::{Canned, Server};

/// A store's file, and a receiver that starts out down and outlives the processes.
#[derive(Clone)]
struct Site {
    folder: Arc<tempfile::TempDir>,
    server: Arc<Server>,
    is_up: Arc<AtomicBool>,
    accepted: Log,
}

impl Site {
    async fn new() -> Self {
        let (is_up, accepted) = (Arc::new(AtomicBool::new(false)), Log::default());
        let (switch, log) = (is_up.clone(), accepted.clone());
        let server = Server::answering(move |request| {
            // A process that ends in the middle of a try leaves a request with no body.
            if request.path == "/gone" || request.body.is_null() {
                return Canned::json(404, json!({}));
            }
            if !switch.load(Ordering::Relaxed) && request.path != "/up" {
                return Canned::json(503, json!({})).header("retry-after-ms", "1");
            }
            log.add(json!([request.path, request.body]));
            Canned::json(200, json!({}))
        });
        Self {
            folder: Arc::new(tempfile::tempdir().unwrap()),
            server: Arc::new(server.await),
            is_up,
            accepted,
        }
    }

    fn comes_up(&self) {
        self.is_up.store(true, Ordering::Relaxed);
    }

    /// `/up` is never down, and `/gone` refuses every page.
    fn hook(&self, event: &str, path: &str) -> String {
        let url = &self.server.url;
        format!("[[hooks]]\nevent = '{event}'\naction.type = 'http'\naction.url = '{url}{path}'\n")
    }

    fn file(&self, text: impl AsRef<[u8]>) -> HookFile {
        let path = self.folder.path().join("hooks.toml");
        std::fs::write(&path, text).unwrap();
        HookFile::load(path).unwrap()
    }

    async fn desk(&self, agent: &Agent<String, String>) -> Desk {
        agent.durable(&shared_store(self.folder.path()).await, "desk")
    }

    /// A desk whose every run fails, with these hooks.
    async fn failing_desk(&self, hooks: impl AsRef<[u8]>) -> Desk {
        let agent = failing();
        agent.attach(self.file(hooks));
        self.desk(&agent).await
    }

    /// Runs `work` in a runtime of its own, whose tasks all end with it as those of a process do.
    async fn process<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Self) -> T + Send + 'static,
    ) -> T {
        let site = self.clone();
        let process = tokio::task::spawn_blocking(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(work(site))
        });
        process.await.unwrap()
    }

    /// Fails a run in a process that then ends.
    async fn fails_and_ends(&self, hooks: String) -> AgentError {
        self.process(async |site| start(&site.failing_desk(hooks).await).await.unwrap_err())
            .await
    }

    /// The paths and bodies that the receiver has accepted.
    fn pages(&self) -> Vec<(String, Value)> {
        let lines = self.accepted.lines().into_iter();
        Vec::from_iter(lines.map(|line| serde_json::from_str(&line).unwrap()))
    }

    fn paths(&self) -> Vec<String> {
        let mut paths = Vec::from_iter(self.pages().into_iter().map(|(path, _)| path));
        paths.sort();
        paths
    }

    fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("runs.db")).unwrap()
    }

    fn count(&self, condition: &str) -> u32 {
        let sql = format!("SELECT count(*) FROM pages WHERE {condition}");
        let count = self.database().query_row(&sql, [], |row| row.get(0));
        count.unwrap()
    }

    /// Has a worker work until the store has no page left to try.
    async fn work_off(&self, desk: &Desk) {
        tokio::select! {
            ended = desk.work().until(CancellationToken::new()) => panic!("{ended:?}"),
            () = until(async || self.count("due_at IS NOT NULL") == 0) => {}
        }
    }
}

fn failing() -> Agent<String, String> {
    agent! { "clerk"; model script().fail(model_error(ModelErrorKind::Quota)).repeat() }
}
