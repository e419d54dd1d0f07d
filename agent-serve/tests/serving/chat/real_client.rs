//! The AI SDK's own client, against replicas that are processes. Its tests are in
//! `tests/clients/chat.test.mjs`.

use std::io::Write;
use std::process::Command;

use axum::extract::Path;
use axum::routing::{get, post};

use super::desk::{pair, triage};
use super::*;

#[test]
#[ignore = "needs Node.js and the variables that scripts/web-clients prints"]
fn the_ai_sdks_client_passes_its_tests() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/chat.test.mjs");
    let mut node = Command::new(std::env::var("NODE").expect("NODE is not set"));
    node.args(["--test-reporter=spec", tests])
        .env("TEST_BINARY", std::env::current_exe().unwrap());
    assert!(node.status().unwrap().success());
}

/// Serves the desk until it is killed or its standard input closes. It works on runs if `WORKS` is set.
#[tokio::test]
#[ignore = "the client's tests start it as a process"]
async fn replica() {
    let Some(folder) = std::env::var_os("REPLICA_FOLDER").map(std::path::PathBuf::from) else {
        return;
    };
    let store = Store::sqlite(folder.join("store.db"))
        .unwrap()
        .lease(Duration::from_secs(2));
    let ledger = std::fs::File::options()
        .append(true)
        .create(true)
        .open(folder.join("ledger"))
        .unwrap();
    let desk = desk(
        &store,
        Arc::new(move |line| (&ledger).write_all(format!("{line}\n").as_bytes()).unwrap()),
    );
    let (triage, pair, shutdown) = (triage(&store), pair(&desk), CancellationToken::new());
    if std::env::var_os("WORKS").is_some() {
        tokio::spawn(desk.work().until(CancellationToken::new()));
        tokio::spawn(pair.work().until(CancellationToken::new()));
        tokio::spawn(triage.work().until(CancellationToken::new()));
    }
    let restart = shutdown.clone();
    let manage = async move |Path((id, verdict)): Path<(String, String)>| {
        let answered = match verdict.parse::<u64>() {
            Ok(cents) => {
                store
                    .approve_with(&id, "grace", json!({"cents": cents}))
                    .await
            }
            Err(_) => store.deny(&id, "grace", SECRET).await,
        };
        answered.unwrap();
    };
    let app = Router::new()
        .nest(
            "/desk",
            chat(&desk).show_reasoning().until(shutdown).router(),
        )
        .nest("/pair", chat(&pair).router())
        .nest("/triage", chat(&triage).router())
        .route("/manager/{id}/{verdict}", post(manage))
        .route("/restart", get(async move || restart.cancel()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("listening on http://{}", listener.local_addr().unwrap());
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        std::process::exit(0);
    });
    axum::serve(listener, app).await.unwrap();
}
