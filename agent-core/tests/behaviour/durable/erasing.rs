//! Reading a stored chat, and removing it.

use agent_core::{Filter, Submission};

use super::*;

on_every_store! {
    an_erased_session_leaves_no_history_run_or_page,
    an_erased_run_leaves_the_rest_of_its_history,
    a_prune_counts_the_runs_and_the_sent_pages_that_it_removes,
    a_run_that_has_been_compacted_is_erased_only_with_its_session,
    nothing_is_erased_while_a_run_of_the_session_is_under_way,
}

fn noter(store: &Store) -> Desk {
    let model =
        script().reply_with(
            |request| match request.messages().last().unwrap().content().text() {
                "fail" => Err(model_error(ModelErrorKind::Quota)),
                "pay" => Ok(Reply::call("pay", json!({}))),
                _ => Ok(Reply::text("noted")),
            },
        );
    agent! {
        "desk": String -> String;
        model model.repeat();
        /// Pay.
        tool pay() {}
        hook tool_call |_| Decision::ask("money");
    }
    .durable(store, "desk")
}

/// The text is the run's key too.
async fn say(desk: &Desk, session: &str, text: &str) {
    let submission = Submission::new().session(session);
    desk.submit_with(text, text.to_owned(), submission)
        .await
        .unwrap();
    drop(desk.resume(text).await);
}

async fn history(desk: &Desk, session: &str) -> String {
    let messages = desk.history(session).await.unwrap();
    Vec::from_iter(messages.iter().map(|message| message.content().text())).join("|")
}

async fn an_erased_session_leaves_no_history_run_or_page(store: Store) {
    let (desk, pages) = (noter(&store), Log::default());
    desk.agent().attach(pager(&store, &pages, usize::MAX));
    for (session, text) in [("chat", "card 4111"), ("chat", "fail"), ("other", "hello")] {
        say(&desk, session, text).await;
    }
    assert_eq!(history(&desk, "chat").await, "card 4111|noted");
    assert_eq!(desk.erase_session("chat").await.unwrap(), 2);
    let (runs, tries) = (
        store.runs(Filter::new()).await.unwrap().items,
        pages.lines(),
    );
    assert_eq!(
        (runs.len(), &*history(&desk, "other").await),
        (1, "hello|noted")
    );
    say(&desk, "chat", "anew").await;
    assert_eq!(history(&desk, "chat").await, "anew|noted");
    sleep(3).await;
    assert_eq!(pages.lines(), tries);
}

async fn a_prune_counts_the_runs_and_the_sent_pages_that_it_removes(store: Store) {
    let (desk, pages) = (noter(&store), Log::default());
    desk.agent().attach(pager(&store, &pages, 1));
    for text in ["hello", "fail"] {
        say(&desk, "chat", text).await;
    }
    desk.agent().drain().await;
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 3);
}

async fn an_erased_run_leaves_the_rest_of_its_history(store: Store) {
    let desk = noter(&store);
    for text in ["one", "card 4111", "three"] {
        say(&desk, "chat", text).await;
    }
    store.erase("desk", "card 4111").await.unwrap();
    say(&desk, "chat", "four").await;
    assert_eq!(
        history(&desk, "chat").await,
        "one|noted|three|noted|four|noted"
    );
    let gone = desk.status("card 4111").await.unwrap_err();
    assert_eq!(gone.kind(), StoreErrorKind::NotFound);
}

async fn a_run_that_has_been_compacted_is_erased_only_with_its_session(store: Store) {
    for text in ["one", "card 4111"] {
        say(&noter(&store), "chat", text).await;
    }
    let model = script().fail(model_error(ModelErrorKind::ContextOverflow));
    let compacts = agent! { "desk": String -> String; model model.say("short") };
    say(&compacts.durable(&store, "desk"), "chat", "three").await;
    let desk = noter(&store);
    say(&desk, "chat", "four").await;
    let compacted = history(&desk, "chat").await;
    assert!(!compacted.contains("one") && compacted.ends_with("three|short|four|noted"));

    for key in ["card 4111", "three"] {
        assert_has(
            store.erase("desk", key).await.unwrap_err(),
            "erase its session",
        );
    }
    assert_eq!(history(&desk, "chat").await, compacted);
    assert_eq!(store.erase("desk", "four").await.unwrap(), 1);
}

async fn nothing_is_erased_while_a_run_of_the_session_is_under_way(store: Store) {
    let desk = noter(&store);
    for text in ["card 4111", "pay"] {
        say(&desk, "chat", text).await;
    }
    for refused in [
        desk.erase_session("chat").force().await,
        store.erase("desk", "pay").await,
        store.erase("desk", "card 4111").await,
    ] {
        assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Conflict);
    }
    assert_eq!(history(&desk, "chat").await, "card 4111|noted");
}

fn bytes_in(folder: &Path) -> String {
    let files = std::fs::read_dir(folder).unwrap().flatten();
    let bytes = Vec::from_iter(files.flat_map(|file| std::fs::read(file.path()).unwrap()));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Sessions of many sizes share the file's pages, and each erasure moves the rows of others about.
#[tokio::test]
async fn the_bytes_of_an_erased_session_leave_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let desk = noter(&Store::sqlite(folder.path().join("runs.db")).unwrap());
    let secret = |session: usize| format!("<card {session}>");
    for run in 0..240 {
        let (session, length) = (run * 7 % 40, run * run % 97);
        let (key, submission) = (
            run.to_string(),
            Submission::new().session(session.to_string()),
        );
        (desk
            .submit_with(&key, secret(session).repeat(1 + length), submission)
            .await)
            .unwrap();
    }
    desk.work().until_idle().await.unwrap();
    for session in (0..40).map(|place| place * 11 % 40) {
        assert!(bytes_in(folder.path()).contains(&secret(session)));
        desk.erase_session(session).await.unwrap();
        assert!(
            !bytes_in(folder.path()).contains(&secret(session)),
            "{session}"
        );
    }
}

#[tokio::test]
async fn a_prune_shrinks_the_file_and_leaves_no_input_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::sqlite(folder.path().join("runs.db")).unwrap();
    let desk = noter(&store);
    for key in 0..20 {
        done(
            desk.run(&key.to_string(), "card 4111 ".repeat(30_000))
                .await,
        );
    }
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 20);
    let bytes = bytes_in(folder.path());
    assert!(
        !bytes.contains("card 4111") && bytes.len() < 500_000,
        "{}",
        bytes.len()
    );
}
