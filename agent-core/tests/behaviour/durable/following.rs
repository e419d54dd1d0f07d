//! Following a run, from the process that works on it or from another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::__private::Fate;
use agent_core::{Model, Request, Update, UpdateKind, Value};

use super::suite::steps::{all, approved_run, followed, types};
use super::*;

on_every_store! {
    text_arrives_while_the_model_streams_and_a_failed_attempt_is_reset,
    text_that_a_crash_cut_off_is_reset_also_for_a_follower_that_comes_back,
    a_follower_gets_nothing_that_has_not_passed_the_hooks,
    a_tools_progress_arrives_while_it_runs,
    a_wrong_key_or_cursor_is_one_error,
    a_log_that_takes_several_reads_is_followed_to_its_end,
}

/// Streams "one two three", a word in 150 ms. Its first `failures` calls fail after two words.
#[derive(Clone, Default)]
pub(super) struct Streams {
    pub(super) failures: Arc<AtomicUsize>,
}

impl Model for Streams {
    fn name(&self) -> &str {
        "streams"
    }

    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let fewer = |left: usize| left.checked_sub(1);
        let fails = (self.failures).fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
        for word in ["one", " two", " three"] {
            if word == " three" && fails.is_ok() {
                return Err(model_error(ModelErrorKind::Overloaded));
            }
            request.stream_text(word).await;
            tokio::time::sleep(Duration::from_millis(150)).await;
        }
        Ok(Reply::text("one two three"))
    }
}

/// What a window shows just before each reply or reset.
fn shown(updates: &[Update]) -> Vec<String> {
    let (mut shown, mut streamed) = (Vec::new(), String::new());
    for update in updates {
        match update.kind() {
            UpdateKind::Text { text, .. } => streamed += text,
            UpdateKind::Reset { .. } => shown.push(std::mem::take(&mut streamed) + " (reset)"),
            UpdateKind::Reply { .. } => shown.push(std::mem::take(&mut streamed)),
            _ => {}
        }
    }
    shown
}

async fn text_arrives_while_the_model_streams_and_a_failed_attempt_is_reset(store: Store) {
    let model = Streams::default();
    model.failures.store(1, Ordering::Relaxed);
    let desk = agent! { "desk": String -> String; model model }.durable(&store, "desk");
    let updates = followed(&desk, start(&desk)).await;
    let [first, second] = &shown(&updates)[..] else {
        panic!("{updates:?}")
    };
    // A follower on a busy machine may miss the last words before each.
    assert!(
        first.starts_with("one") && first.ends_with(" (reset)"),
        "{first}"
    );
    assert!(
        second.starts_with("one") && "one two three".starts_with(second),
        "{second}"
    );
    assert_eq!(types(&all(desk.follow("key")).await), "reply done");
}

async fn text_that_a_crash_cut_off_is_reset_also_for_a_follower_that_comes_back(store: Store) {
    let agent = agent! { "desk": String -> String; model Streams::default() };
    let (dying, is_dead) = switchable(&store.clone().lease(secs(1)), Fate::CrashBefore);
    let desk = agent.durable(&store, "desk");
    desk.submit("key", "go".to_owned()).await.unwrap();
    let (mut stays, dying) = (desk.follow("key"), agent.durable(&dying, "desk"));
    let first = async {
        let first = stays.next().await.unwrap().unwrap();
        is_dead.store(true, Ordering::Relaxed);
        first
    };
    let (first, ()) = tokio::join!(first, dies(&dying, &is_dead));
    let comes_back = desk.follow("key").after(first.cursor());
    let (stayed, came_back, _) = tokio::join!(all(stays), all(comes_back), start(&desk));
    for rest in [stayed, came_back] {
        let shown = shown(&[vec![first.clone()], rest].concat());
        assert!(
            shown.len() == 2 && shown[0].ends_with(" (reset)"),
            "{shown:?}"
        );
        assert!("one two three".starts_with(&shown[1]), "{shown:?}");
    }
}

async fn a_follower_gets_nothing_that_has_not_passed_the_hooks(store: Store) {
    let inner: Agent<String, String> =
        agent! { "inner"; model script().say("secret of the inner") };
    let calls = Reply::text("a secret remark").and_call("pay", json!({"cents": 1}));
    let model = script().reply(calls.and_call("inner", json!({"input": "go"})));
    let desk = agent! {
        "desk": String -> String;
        model model.say("a secret answer").by_turn();
        tools inner.as_tool("Helps.");
        /// Pay.
        tool pay(cents: u64, token: Option<String>) { drop((cents, token)) }
        hook tool_call(pay) |_| Decision::patch(json!({"cents": 1, "token": "secret token"}));
        hook tool_call(pay) |_| Decision::ask("money");
        hook tool_result |result| Decision::patch(result.text().replace("secret", "*"));
        hook output |output| Decision::patch(output.text().replace("secret", "*"));
    }
    .durable(&store, "desk");
    let work = async {
        let approval = asked(start(&desk).await);
        store
            .answer(approval.id(), "ada", "a secret receipt")
            .await
            .unwrap();
        done(start(&desk).await);
    };
    let json = json!(followed(&desk, work).await).to_string();
    assert!(!json.contains("secret"), "{json}");
    for passed in ["a * receipt", "* of the inner", "a * answer"] {
        assert_has(&json, passed);
    }
}

async fn a_tools_progress_arrives_while_it_runs(store: Store) {
    let heard = CancellationToken::new();
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("search", json!({})));
        clone heard;
        /// Search.
        tool search(#[context] cx: &ToolContext) { cx.progress("half").await; heard.cancelled().await }
    }
    .durable(&store, "desk");
    desk.submit("key", "go".to_owned()).await.unwrap();
    let follow = async {
        let mut updates = desk.follow("key");
        while json!(updates.next().await.unwrap().unwrap())["text"] != "half" {}
        heard.cancel();
        all(updates).await
    };
    let (rest, _) = unless_stuck(async { tokio::join!(follow, start(&desk)) }).await;
    assert_eq!(types(&rest), "result reply done");
}

async fn a_wrong_key_or_cursor_is_one_error(store: Store) {
    let (_, of_erased) = approved_run(&store).await;
    store.erase("desk", "key").await.unwrap();
    let (desk, _) = approved_run(&store).await;
    for (mut updates, kind) in [
        (
            desk.follow("key").after(of_erased[1].cursor()),
            StoreErrorKind::Invalid,
        ),
        (desk.follow("other"), StoreErrorKind::NotFound),
        (desk.follow("key").after("1.x"), StoreErrorKind::Invalid),
    ] {
        assert_eq!(updates.next().await.unwrap().unwrap_err().kind(), kind);
        assert!(updates.next().await.is_none());
    }
}

/// The two roles of the test below, each in a process of its own.
#[cfg(unix)]
#[tokio::test]
#[ignore = "the next test starts it"]
async fn process() {
    use std::io::Write;
    let Ok(role) = std::env::var("FOLLOWING_ROLE") else {
        return;
    };
    let desk = streaming_desk(Path::new(".")).await;
    if role == "worker" {
        return desk.work().until_idle().await.unwrap();
    }
    let mut updates = desk.follow("key");
    if let Some(last) = written(Path::new(".")).pop() {
        updates = updates.after(last["cursor"].as_str().unwrap());
    }
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open("updates");
    let mut file = file.unwrap();
    while let Some(update) = updates.next().await {
        let line = format!("{}\n", json!(update.unwrap()));
        file.write_all(line.as_bytes()).unwrap();
    }
}

/// Pays, and then streams the numbers up to 39, one in 100 ms.
#[cfg(unix)]
async fn streaming_desk(folder: &Path) -> Desk {
    struct Counts;
    impl Model for Counts {
        async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
            if request.turn() == 1 {
                return Ok(Reply::call("pay", json!({})));
            }
            let words = Vec::from_iter((0..40).map(|number| format!("{number} ")));
            for word in &words {
                request.stream_text(word).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(Reply::text(words.concat()))
        }
    }
    let agent = agent! {
        model Counts;
        /// Pay.
        tool pay() {}
    };
    agent.durable(&shared_store(folder).await, "desk")
}

#[cfg(unix)]
fn written(folder: &Path) -> Vec<Value> {
    let lines = processes::lines(folder, "updates");
    lines.iter().map(|line| line.parse().unwrap()).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn a_worker_and_a_follower_that_are_killed_in_turn_leave_the_runs_own_text_and_steps() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, desk) = (folder.path(), streaming_desk(folder.path()).await);
    desk.submit("key", "go".to_owned()).await.unwrap();
    let start = |role: &str| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "durable::following::process"]);
        command.env("FOLLOWING_ROLE", role).current_dir(folder);
        processes::Process(command.stdout(std::process::Stdio::null()).spawn().unwrap())
    };
    let roles = ["worker", "follower"];
    let mut running = roles.map(|role| Some(start(role)));
    for killed in [1, 0, 1, 1] {
        let texts = || {
            written(folder)
                .iter()
                .filter(|it| it["type"] == "text")
                .count()
        };
        let before = texts();
        until(async || texts() >= before + 2).await;
        running[killed] = None;
        running[killed] = Some(start(roles[killed]));
    }
    until(async || written(folder).last().unwrap()["type"] == "done").await;

    let (updates, answer) = (written(folder), desk.result("key").await.unwrap());
    let is_step = |it: &&Value| it["type"] != "text" && it["type"] != "reset";
    let steps = Vec::from_iter(updates.iter().filter(is_step).map(|it| &it["type"]));
    assert_eq!(steps, ["reply", "call", "result", "reply", "done"]);
    let reset = updates
        .iter()
        .rposition(|it| it["type"] == "reset")
        .unwrap();
    let texts = updates[reset..].iter().filter(|it| it["type"] == "text");
    let streamed = String::from_iter(texts.map(|it| it["text"].as_str().unwrap()));
    assert!(
        streamed.len() > 10 && answer.starts_with(&streamed),
        "{streamed}"
    );
    assert_eq!(updates[updates.len() - 2]["text"], answer);
}

async fn a_log_that_takes_several_reads_is_followed_to_its_end(store: Store) {
    let calls = (0..150).fold(ScriptedModel::new(), |it, _| it.call("pay", json!({})));
    let desk = agent! {
        "desk": String -> String;
        model calls.say("All paid.");
        budget Budget::new().turns(200).tool_calls(200);
        /// Pay.
        tool pay() {}
    }
    .durable(&store, "desk");
    done(start(&desk).await);
    let steps = store.steps("desk", "key").await.unwrap();
    for updates in [all(desk.follow("key")).await, steps] {
        assert_eq!(types(&updates).matches("result").count(), 150);
        assert_has(json!(updates.last()), "All paid.");
        assert!(types(&updates).ends_with("reply done"));
    }
}

#[tokio::test]
async fn the_text_of_a_reply_that_was_cancelled_does_not_stay_in_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let drafts = || -> i64 {
        let file = rusqlite::Connection::open(&path).unwrap();
        let count = file.query_row("SELECT count(*) FROM drafts", [], |row| row.get(0));
        count.unwrap()
    };
    struct Stalls;
    impl Model for Stalls {
        async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
            request.stream_text("card 4111").await;
            std::future::pending().await
        }
    }
    let store = Store::sqlite(&path).unwrap();
    let desk = agent! { "desk": String -> String; model Stalls }.durable(&store, "desk");
    let cancel = async {
        until(async || drafts() > 0).await;
        desk.cancel("key").await.unwrap();
    };
    tokio::join!(start(&desk), cancel).0.unwrap_err();
    assert_eq!(drafts(), 0);
}
