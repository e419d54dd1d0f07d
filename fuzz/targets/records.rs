//! One run in a store, beside a whole one. The first line is its row, and the rest are its commits.

#![no_main]

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use agent_core::prelude::*;
use agent_core::{Durable, Progress, Store};
use agent_core_fuzz::{Scratch, lines};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fn desk(store: &Store, payments: Arc<AtomicU32>) -> Durable<String, String> {
    let model = ScriptedModel::new().call("pay", json!({})).say("done");
    agent! {
        "desk";
        model model.by_turn();
        /// Pay.
        tool pay() { payments.fetch_add(1, Ordering::Relaxed); }
    }
    .durable(store, "desk")
}

async fn check(head: &str, commits: Vec<String>) {
    let (file, payments) = (Scratch::new(b""), Arc::new(AtomicU32::new(0)));
    let store = Store::sqlite(&file.0).unwrap();
    let (damaged, whole) = (desk(&store, payments.clone()), desk(&store, Arc::default()));
    damaged.submit("key", "go".to_owned()).await.unwrap();
    let sql = rusqlite::Connection::open(&file.0).unwrap();
    for (position, records) in (1..).zip(commits) {
        let insert = "INSERT INTO log VALUES (1, ?, 0, ?)";
        sql.execute(insert, (position, records)).unwrap();
        let count = "UPDATE runs SET value = json_set(value, '$.position', ?)";
        sql.execute(count, [position]).unwrap();
    }
    if !head.is_empty() {
        sql.execute("UPDATE runs SET value = ?", [head]).unwrap();
    }
    drop(sql);

    let _ = damaged.status("key").await;
    for approval in store.approvals().await.unwrap() {
        let _ = store.approve(approval.id(), "ada").await;
    }
    // A head may say that another worker has the run. Records alone must not make it wait.
    let patience = Duration::from_millis(if head.is_empty() { 5_000 } else { 20 });
    let resumed = tokio::time::timeout(patience, damaged.resume("key")).await;
    assert!(resumed.is_ok() || !head.is_empty(), "it hangs");
    assert!(payments.load(Ordering::Relaxed) <= 1);
    let beside = whole.run("beside", "go".to_owned()).await;
    assert!(matches!(beside, Ok(Progress::Done(_))), "{beside:?}");
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut lines = lines(data).map(|line| String::from_utf8_lossy(line).into_owned());
    let head = lines.next().unwrap_or_default();
    RUNTIME.block_on(check(&head, lines.collect()));
});
