//! Real processes on one store. Each is this test binary, running `worker`.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::*;
use crate::durable::{between_writes, shared_store};

fn append(path: PathBuf, line: impl std::fmt::Display) {
    let mut file = std::fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

pub fn lines(folder: &Path, name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(folder.join(name)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Pays three times. The input is also the key, and may name a way to misbehave, or to ask.
pub async fn desk(folder: &Path) -> Desk {
    let store = shared_store(folder).await;
    let (folder, mut model) = (folder.to_owned(), ScriptedModel::new());
    for nth in 0..3 {
        model = model.reply_with(move |request| {
            Ok(Reply::call(
                "pay",
                json!({"what": format!("{} {nth}", request.messages()[0].content())}),
            ))
        });
    }
    let agent = agent! {
        "desk": String -> String;
        model model.say("done").by_turn().latency(Duration::from_millis(30));
        clone folder;
        /// Pay.
        tool pay(what: String) {
            append(folder.join("ledger"), &what);
            while what == "held 0" && !folder.join("go").exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            if what.starts_with("poison") {
                std::process::abort();
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        hook tool_call |call| match call.arguments()["what"].as_str().unwrap() {
            what if what.starts_with("ask") && what.ends_with(" 1") => Decision::ask("money"),
            _ => Decision::proceed(),
        };
        on_tool_error |failure| {
            append(folder.join("failures"), failure.kind());
            match failure.arguments()["what"].as_str().unwrap().starts_with("poison") {
                true => Recovery::repeat(),
                false if folder.join("mend").exists() => Recovery::value("looked up"),
                false => Recovery::decline(),
            }
        };
    };
    if std::env::var_os("DURABLE_FOLDER").is_some() {
        agent.attach(store.outbox("pager", move |page| {
            let is_down = folder.join("down").exists();
            append(
                folder.join(if is_down { "refused" } else { "pages" }),
                page.id(),
            );
            async move { if is_down { Err(DbDown.into()) } else { Ok(()) } }
        }));
    }
    agent.durable(&store, "desk")
}

#[tokio::test]
#[ignore = "the other tests here start it"]
async fn worker() {
    if let Some(folder) = std::env::var_os("DURABLE_FOLDER") {
        desk(Path::new(&folder))
            .await
            .work()
            .concurrency(4)
            .until(CancellationToken::new())
            .await
            .unwrap();
    }
}

pub struct Process(pub Child);

impl Process {
    pub fn start(folder: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "durable::suite::processes::worker"]);
        Self(
            command
                .env("DURABLE_FOLDER", folder)
                .current_dir(folder)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &line])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub async fn submitted(keys: &[impl AsRef<str>]) -> (tempfile::TempDir, Desk) {
    let folder = tempfile::tempdir().unwrap();
    let desk = desk(folder.path()).await;
    for key in keys {
        desk.submit(key.as_ref(), key.as_ref().to_owned())
            .await
            .unwrap();
    }
    (folder, desk)
}

async fn kill_at_random(runs: usize, kills: usize) {
    let (folder, desk) = submitted(&[""; 0]).await;
    let folder = folder.path();
    let mut workers: Vec<_> = (0..4).map(|_| Process::start(folder)).collect();
    for kill in 0..kills {
        for key in (kill * runs / kills..(kill + 1) * runs / kills).map(|key| key.to_string()) {
            desk.submit(&key, key.clone()).await.unwrap();
        }
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), kill);
        tokio::time::sleep(Duration::from_millis(20 + random % 150)).await;
        workers[(random >> 32) as usize % 4] = Process::start(folder);
    }
    check_ledger(folder, &desk, (0..runs).map(|key| key.to_string())).await;
}

/// Waits for the runs to end. None paid twice, and each that was cut off was paged.
pub async fn check_ledger(folder: &Path, desk: &Desk, keys: impl ExactSizeIterator<Item = String>) {
    let (runs, mut failed) = (keys.len(), Vec::new());
    for key in keys {
        match tokio::time::timeout(secs(120), desk.result(&key))
            .await
            .unwrap()
        {
            Ok(_) => assert!(lines(folder, "ledger").contains(&format!("{key} 2"))),
            Err(error) => failed.push(error),
        }
    }
    let ledger = lines(folder, "ledger");
    assert_eq!(ledger.len(), HashSet::<&String>::from_iter(&ledger).len());
    assert!(
        lines(folder, "failures")
            .iter()
            .all(|kind| kind == "interrupted")
    );
    for error in &failed {
        assert!(
            error.to_string().contains("outcome is unknown")
                || error.stage() == Stage::ResumeFailed,
            "{error}"
        );
        until(async || lines(folder, "pages").iter().any(|id| id == error.id())).await;
    }
    println!(
        "{} payments, and {} of {runs} runs were cut off",
        ledger.len(),
        failed.len()
    );
}

#[tokio::test]
async fn p13_workers_that_are_killed_at_random_never_pay_twice() {
    kill_at_random(60, 20).await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn p13_two_hundred_kills_among_five_hundred_runs_never_pay_twice() {
    kill_at_random(500, 200).await;
}

#[tokio::test]
async fn p14_a_worker_that_is_thawed_after_its_lease_starts_no_further_call() {
    let (folder, desk) = submitted(&["held"]).await;
    let folder = folder.path();
    append(folder.join("mend"), "");
    let frozen = Process::start(folder);
    until(async || lines(folder, "ledger") == ["held 0"]).await;
    between_writes(folder, || frozen.signal("STOP"));
    assert_eq!(done(desk.resume("held").await), "done");
    append(folder.join("go"), "");
    frozen.signal("CONT");
    desk.submit("next", "next".to_owned()).await.unwrap();
    desk.result("next").await.unwrap();
    let held: Vec<_> = lines(folder, "ledger")
        .into_iter()
        .filter(|line| line.starts_with("held"))
        .collect();
    assert_eq!(held, ["held 0", "held 1", "held 2"]);
}

#[tokio::test]
async fn p15_a_tool_that_aborts_the_process_ends_its_own_run_and_no_other() {
    let (folder, desk) = submitted(&["one", "poison", "two"]).await;
    let folder = folder.path();
    append(folder.join("mend"), "");
    let mut worker = Process::start(folder);
    let supervise = until(async || {
        if worker.0.try_wait().unwrap().is_some() {
            worker = Process::start(folder);
        }
        false
    });
    let ended = async {
        tokio::join!(
            desk.result("one"),
            desk.result("poison"),
            desk.result("two")
        )
    };
    let (one, poison, two) =
        tokio::select! { ended = ended => ended, () = supervise => unreachable!() };
    assert_eq!([one.unwrap(), two.unwrap()], ["done"; 2]);
    let error = poison.unwrap_err();
    assert_has(&error, "died 3 times");
    assert_eq!(lines(folder, "pages"), [error.id()]);
}

#[tokio::test]
async fn a_page_arrives_after_its_process_was_killed_and_its_receiver_was_down() {
    let (folder, desk) = submitted(&["cancelled"]).await;
    let folder = folder.path();
    append(folder.join("down"), "");
    desk.cancel("cancelled").await.unwrap();
    let killed = Process::start(folder);
    let error = desk.result("cancelled").await.unwrap_err();
    drop(killed);
    assert!(lines(folder, "pages").is_empty());
    std::fs::remove_file(folder.join("down")).unwrap();
    let _next = Process::start(folder);
    until(async || lines(folder, "pages") == [error.id()]).await;
}
