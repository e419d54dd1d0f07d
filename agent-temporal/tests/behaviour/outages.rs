//! Worker processes on a server of their own, which is killed.

use std::time::Duration;

use crate::durable::suite::processes::*;
use crate::durable::suite::until;
use crate::server::{Queue, own_server};
use crate::support::*;

#[tokio::test]
async fn p13_while_the_server_is_down_no_tool_starts_and_then_the_run_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, server) = (folder.path(), own_server(folder.path()).await);
    std::fs::write(folder.join("mend"), "").unwrap();
    let desk = desk(folder).await;
    desk.submit("held", "held".to_owned()).await.unwrap();
    let _worker = Process::start(folder);
    until(async || lines(folder, "ledger") == ["held 0"]).await;

    drop(server);
    std::fs::write(folder.join("go"), "").unwrap();
    let unanswered = tokio::time::timeout(secs(15), desk.status("held")).await;
    assert_has(unanswered.expect("it hangs").unwrap_err(), "Temporal at");
    // The worker pages the outage, though it cannot store the page.
    until(async || !lines(folder, "pages").is_empty()).await;
    assert_eq!(lines(folder, "ledger"), ["held 0"]);

    let _server = own_server(folder).await;
    until(async || desk.status("held").await.is_ok()).await;
    assert_eq!(desk.result("held").await.unwrap(), "done");
    assert_eq!(lines(folder, "ledger"), ["held 0", "held 1", "held 2"]);
}

#[tokio::test]
#[ignore = "takes two minutes"]
async fn p13_three_hundred_runs_outlast_kills_a_freeze_and_a_restart_of_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut server) = (folder.path(), own_server(folder.path()).await);
    let (desk, store) = (desk(folder).await, Queue::of_folder(folder).store().await);
    let key = |nth: usize| format!("{}-{nth}", ["ask", "pay", "pay"][nth % 3]);
    let mut workers: Vec<_> = (0..3).map(|_| Process::start(folder)).collect();
    let approving = async {
        loop {
            for approval in store.approvals().await.unwrap_or_default() {
                let _ = store.approve(approval.id(), "ada").await;
            }
            sleep(1).await;
        }
    };
    let storm = async {
        for round in 0..30 {
            for key in (round * 10..(round + 1) * 10).map(key) {
                until(async || desk.submit(&key, key.clone()).await.is_ok()).await;
            }
            tokio::time::sleep(Duration::from_millis(1_000 + round as u64 * 37 % 500)).await;
            match round {
                5 => workers[2].signal("STOP"),
                12 => workers[2].signal("CONT"),
                18 => {
                    server.signal("KILL");
                    sleep(1).await;
                    let paid = lines(folder, "ledger");
                    sleep(8).await;
                    assert_eq!(lines(folder, "ledger"), paid);
                    server = own_server(folder).await;
                }
                _ if round % 2 == 1 => workers[round / 2 % 2] = Process::start(folder),
                _ => {}
            }
        }
        check_ledger(folder, &desk, (0..300).map(key)).await;
    };
    tokio::select! { () = storm => {}, never = approving => never }
}
