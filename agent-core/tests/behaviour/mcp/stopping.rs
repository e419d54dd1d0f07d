//! The end of a call that is given up, and of a server's process.

use tokio::time::Instant;

use super::scripted::*;
use super::*;

const LINGER: &str = "echo closed >>ending; while :; do sleep 0.05; done";

#[tokio::test]
async fn a_server_gets_time_to_finish_after_its_input_closes() {
    for shut_down in [true, false] {
        let sample = Scripted::new().set("ON_END", "sleep 0.3; echo bye; echo saved >ending");
        let server = sample.spawn().await;
        if shut_down {
            tokio::join!(server.shutdown(), async {
                server.shutdown().await;
                assert_eq!(sample.lines("ending"), ["saved"]);
            });
        }
        drop(server);
        sample.await_line("ending", "saved").await;
    }
}

#[tokio::test]
async fn a_server_that_stays_is_sent_sigterm_and_then_killed() {
    let sample = Scripted::new()
        .set("ON_START", "trap 'echo term >>ending' TERM")
        .set("ON_END", LINGER);
    let server = sample.spawn().await;
    let start = Instant::now();
    tokio::join!(server.shutdown(), async {
        sample.await_line("ending", "term").await;
        assert!(start.elapsed() >= secs(2));
    });
    assert!(start.elapsed() >= secs(4));
    assert_eq!(sample.lines("ending"), ["closed", "term"]);
    assert_ends(&sample.lines("processes")[0]).await;
}

#[tokio::test]
async fn what_a_server_started_gets_time_to_finish_after_sigterm() {
    let child = format!("(trap 'sleep 0.3; echo saved >>ending; exit' TERM; {LINGER}) &");
    let sample = Scripted::new().set("ON_START", child);
    let server = sample.spawn().await;
    sample.await_line("ending", "closed").await;
    server.shutdown().await;
    assert_eq!(sample.lines("ending"), ["closed", "saved"]);
}

#[test]
fn a_server_does_not_outlive_the_runtime() {
    let sample = Scripted::new().set("ON_END", LINGER);
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    runtime().block_on(async { drop(sample.spawn().await) });
    runtime().block_on(assert_ends(&sample.lines("processes")[0]));
}

#[tokio::test]
async fn a_call_that_is_given_up_is_cancelled_at_the_server() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    act(&server, doing("say hi")).await.unwrap();
    tokio::select! {
        _ = act(&server, doing("echo $id >waits")) => panic!("it has no answer"),
        () = sample.await_line("waits", "") => {}
    }
    let request = format!(r#""requestId":{}"#, sample.lines("waits")[0]);
    sample.await_line("heard", &request).await;
    assert_eq!(
        sample.lines("heard").concat().matches("requestId").count(),
        1
    );
}
