//! Many runs on one server, as in a service.

use futures_util::future::join_all;

use super::progress::updates_of;
use super::scripted::*;
use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_of_many_calls_gets_its_own_updates_while_others_are_dropped() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let start = |code: String| {
        let tools = server.tools().timeout(secs(60));
        tokio::spawn(updates_of(tools, "act", doing(&code)))
    };
    let dropped: Vec<_> = (0..100).map(|_| start("echo $id >>waits".into())).collect();
    let kept: Vec<_> = (0..100)
        .map(|n| format!(r#"(progress '"progress":{n}'; sleep 1; say hi) &"#))
        .map(start)
        .collect();
    sample.await_count("waits", "", 100).await;
    for run in dropped {
        run.abort();
    }
    sample
        .await_count("heard", "notifications/cancelled", 100)
        .await;
    for (n, updates) in join_all(kept).await.into_iter().enumerate() {
        assert_eq!(updates.unwrap(), [n.to_string()]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_server_that_dies_fails_all_of_its_calls_at_once() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let waiting = join_all((0..200).map(|_| act(&server, doing("echo $id >>waits"))));
    let dying = async {
        sample.await_count("waits", "", 200).await;
        act(&server, doing("kill -9 $$")).await
    };
    let (outcomes, last) = tokio::join!(waiting, dying);
    for outcome in outcomes.into_iter().chain([last]) {
        assert_has(outcome.unwrap_err(), "the connection is closed");
    }
}
