//! The desk as a process, for the tests in `tests/clients`, which use the AI SDK's client and a browser.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use agent_core::prelude::*;
use agent_core::{HookFile, Store, Submission};
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::desk::{SECRET, chat, console, desk, pair, triage};

fn passes(file: &str) -> bool {
    let mut node = Command::new(std::env::var("NODE").expect("NODE is not set"));
    node.args(["--test-reporter=spec", &format!("tests/clients/{file}")]);
    node.env("TEST_BINARY", std::env::current_exe().unwrap())
        .status()
        .unwrap()
        .success()
}

#[test]
#[ignore = "needs Node.js and the variables that scripts/web-clients prints"]
fn the_chat_passes_its_tests_with_the_ai_sdks_client() {
    assert!(passes("chat.test.mjs"));
}

#[test]
#[ignore = "needs Chromium, Node.js and the variables that scripts/web-clients prints"]
fn the_console_passes_its_tests_in_a_browser() {
    assert!(passes("console.test.mjs"));
}

/// Serves the desk until it is killed or its standard input closes. It works on runs if `WORKS` is set, and
/// pages to the URL in `PAGER_URL` if that is.
#[tokio::test]
#[ignore = "the clients' tests start it as a process"]
async fn serve() {
    let Some(folder) = std::env::var_os("REPLICA_FOLDER").map(PathBuf::from) else {
        return;
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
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
    if let Ok(pager) = std::env::var("PAGER_URL") {
        let action = format!(
            "action = {{ type = 'http', format = 'slack', url = '{pager}', console = '{url}/agents/' }}"
        );
        let hooks = ["error", "approval_requested"]
            .map(|event| format!("[[hooks]]\nevent = '{event}'\n{action}\n"));
        std::fs::write(folder.join("hooks.toml"), hooks.concat()).unwrap();
        desk.agent()
            .attach(HookFile::load(folder.join("hooks.toml")).unwrap());
    }
    let (triage, pair, shutdown) = (triage(&store), pair(&desk), CancellationToken::new());
    if std::env::var_os("WORKS").is_some() {
        tokio::spawn(desk.work().until(CancellationToken::new()));
        tokio::spawn(pair.work().until(CancellationToken::new()));
        tokio::spawn(triage.work().until(CancellationToken::new()));
    }
    let app = Router::new()
        .nest("/agents", console(&store).router())
        .nest(
            "/desk",
            chat(&desk)
                .show_reasoning()
                .until(shutdown.clone())
                .router(),
        )
        .nest("/pair", chat(&pair).router())
        .nest("/triage", chat(&triage).router());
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
    let submit = async move |Json([key, tenant, script]): Json<[String; 3]>| {
        let submission = Submission::new().label("tenant", tenant);
        desk.submit_with(&key, script.into(), submission)
            .await
            .unwrap();
        desk.status(&key).await.unwrap().run_id.to_string()
    };
    let app = app
        .route("/manager/{id}/{verdict}", post(manage))
        .route("/submit", post(submit))
        .route("/restart", get(async move || shutdown.cancel()));
    println!("listening on {url}");
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        std::process::exit(0);
    });
    axum::serve(listener, app).await.unwrap();
}
