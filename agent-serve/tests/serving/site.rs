//! A desk in this process, and the reading of its responses.

use std::sync::{Arc, Mutex};

use agent_core::prelude::*;
use agent_core::{Content, Durable, Filter, RunState, Store};
use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::response::Response;
use tokio::time::{sleep, timeout};

use crate::desk::desk;

/// A desk with its worker.
pub struct Site {
    pub store: Store,
    pub desk: Durable<Content, String>,
    ledger: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn new() -> Self {
        let (store, ledger) = (Store::memory(), Arc::new(Mutex::new(Vec::new())));
        let lines = ledger.clone();
        let desk = desk(
            &store,
            Arc::new(move |line| lines.lock().unwrap().push(line)),
        );
        tokio::spawn(desk.work().until(CancellationToken::new()));
        Self {
            store,
            desk,
            ledger,
        }
    }

    pub fn effects(&self) -> Vec<String> {
        self.ledger.lock().unwrap().clone()
    }

    pub async fn states(&self) -> Vec<RunState> {
        let runs = self.store.runs(Filter::new()).await.unwrap().items;
        runs.iter().rev().map(|run| run.state).collect()
    }

    /// The id of the one approval that is open, once the runs have come to it.
    pub async fn approval(&self) -> String {
        sleep(Duration::from_secs(5)).await;
        let [approval] = &self.store.approvals().await.unwrap()[..] else {
            panic!("not just one approval is open");
        };
        approval.id().to_owned()
    }
}

pub async fn whole(response: Response) -> (StatusCode, String) {
    let status = response.status();
    let body = timeout(
        Duration::from_secs(600),
        to_bytes(response.into_body(), usize::MAX),
    );
    let body = body.await.expect("the response does not end").unwrap();
    (status, String::from_utf8(body.into()).unwrap())
}

#[track_caller]
pub fn assert_refused((status, body): (StatusCode, String), code: u16, cause: &str) {
    assert!(status == code && body.contains(cause), "{status}: {body}");
}
