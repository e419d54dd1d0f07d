//! The SQLite file, as an operator may find it.

use std::path::Path;

use super::*;

fn sql(path: &Path, statements: &str) {
    rusqlite::Connection::open(path)
        .unwrap()
        .execute_batch(statements)
        .unwrap();
}

#[test]
fn a_file_that_is_no_store_of_this_release_is_refused_by_name_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let [text, foreign, newer] =
        ["notes.txt", "app.db", "newer.db"].map(|name| folder.path().join(name));
    std::fs::write(&text, "These are some notes.\n".repeat(50)).unwrap();
    sql(&foreign, "CREATE TABLE users (name)");
    sql(
        &newer,
        "PRAGMA application_id = 0x61676e74; PRAGMA user_version = 3; CREATE TABLE runs (x)",
    );
    for (path, why) in [
        (text, "not an agent-core store"),
        (foreign, "not an agent-core store"),
        (newer, "version 3"),
    ] {
        let before = std::fs::read(&path).unwrap();
        let error = Store::sqlite(&path).unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Unusable);
        assert_has(&error, why);
        assert_has(&error, path.to_str().unwrap());
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[cfg(unix)]
#[tokio::test]
async fn the_file_and_those_beside_it_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let store = Store::sqlite(folder.path().join("runs.db")).unwrap();
    done(start(&payer(&Log::default()).durable(&store, "desk")).await);
    let modes = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[tokio::test]
async fn a_damaged_record_fails_its_own_run_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("runs.db"), Log::default());
    let store = Store::sqlite(&path).unwrap();
    let desk = asking(&log).durable(&store, "desk");
    for key in ["record", "head", "whole"] {
        store
            .approve(asked(desk.run(key, "go".to_owned()).await).id(), "ada")
            .await
            .unwrap();
    }
    sql(
        &path,
        "UPDATE log SET value = '[{' WHERE run = 1;
         UPDATE runs SET value = x'ff' WHERE number = 2",
    );
    let (pages, shutdown) = (observed(desk.agent()), CancellationToken::new());
    let worker = tokio::spawn(desk.work().until(shutdown.clone()));
    assert_eq!(desk.result("whole").await.unwrap(), "go|paid");
    until(async || pages.lines().len() >= 2).await;
    shutdown.cancel();
    worker.await.unwrap().unwrap();
    assert_eq!(pages.lines(), ["resume_failed"; 2]);
    assert_eq!(log.lines(), ["paid 10"]);
}

#[tokio::test]
async fn a_locked_file_is_store_failed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("runs.db"), Log::default());
    let desk = payer(&log).durable(&Store::sqlite(&path).unwrap(), "desk");
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::StoreFailed);
    assert!(log.lines().is_empty());
    drop(other);
    assert_eq!(done(start(&desk).await), "go|paid");
}

#[tokio::test]
async fn the_version_1_sample_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("runs.db"), Log::default());
    sql(&path, include_str!("../../samples/store-v1.sql"));
    let store = Store::sqlite(&path).unwrap();
    let boss: Agent<String, String> = agent! {
        "boss";
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools asking(&log).as_tool("Pays.");
    };
    let desk = payer(&log).then(boss).durable(&store, "desk");
    assert_eq!(desk.result("done").await.unwrap(), "go|paid|inner|paid");
    assert_eq!(
        desk.result("failed").await.unwrap_err().stage(),
        Stage::Cancelled
    );
    store
        .approve(asked(desk.resume("waiting").await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(desk.resume("waiting").await), "go|paid|inner|paid");
    assert_eq!(log.lines(), ["paid 10"]);

    let talker: Agent<String, String> = agent! { model then_recite(script().say("unused")) };
    let talker = talker.durable(&store, "talker").session_of(|_| "customer");
    assert_eq!(
        done(talker.run("second", "again".to_owned()).await),
        "hello|hi|again"
    );

    let pages = Log::default();
    let _outbox = store.outbox("pager", {
        let pages = pages.clone();
        move |page| {
            pages.add(page.error().stage);
            async { Ok(()) }
        }
    });
    until(async || pages.lines() == ["cancelled"]).await;
}

#[cfg(feature = "openai")]
#[tokio::test]
async fn p11_a_key_that_a_server_echoes_is_not_in_the_file() {
    let echo = json!({"error": {"message": "sk-hush-hush is not a key"}});
    let server = server::Server::start([server::Canned::json(401, echo)]).await;
    let folder = tempfile::tempdir().unwrap();
    let store = shared_store(folder.path()).await;
    let model = OpenAi::new("m")
        .base_url(&server.url)
        .api_key("sk-hush-hush");
    let agent: Agent<String, String> = agent! { model model };
    agent.attach(pager(&store, &Log::default(), usize::MAX));
    start(&agent.durable(&store, "desk")).await.unwrap_err();

    let files = std::fs::read_dir(folder.path()).unwrap().flatten();
    let bytes: Vec<u8> = files
        .flat_map(|file| std::fs::read(file.path()).unwrap())
        .collect();
    let stored = String::from_utf8_lossy(&bytes);
    assert!(stored.contains("is not a key") && !stored.contains("sk-hush-hush"));
}

#[tokio::test]
async fn a_file_of_version_1_is_not_upgraded_under_a_process_that_has_it_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    sql(&path, include_str!("../../samples/store-v1.sql"));
    let old_worker = rusqlite::Connection::open(&path).unwrap();
    let reads = "PRAGMA journal_mode = WAL; SELECT head FROM runs";
    old_worker.execute_batch(reads).unwrap();
    assert_has(
        Store::sqlite(&path).unwrap_err(),
        "stop the processes of that release",
    );
    old_worker.execute_batch(reads).unwrap();

    drop(old_worker);
    let opened = std::thread::scope(|scope| {
        let opening = [(); 4].map(|()| scope.spawn(|| Store::sqlite(&path)));
        opening.map(|thread| thread.join().unwrap().unwrap())
    });
    let steps = json!(opened[0].steps("desk", "done").await.unwrap());
    let tools = steps
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["type"] == "result");
    assert_eq!(
        Vec::from_iter(tools.map(|it| &it["tool"])),
        ["pay", "pay", "payer"]
    );
}
