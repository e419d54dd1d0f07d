//! Durable runs on SQLite, beside LangGraph and DBOS. It needs Linux, `python3` and `strace`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use agent_core::prelude::*;
use agent_core::{Durable, Progress, Store};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tokio::task::JoinSet;

use super::place::Place;
use super::{medians, one_thread};
use crate::table::Row;

pub(super) const TURNS: u32 = 250;
const WAITING: usize = 100_000;
const PEERS: [&str; 5] = [
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "langgraph-checkpoint-postgres",
    "psycopg[binary,pool]",
    "dbos",
];

/// Takes as many turns as its input says, and then waits for a person.
pub(super) fn desk(store: &Store) -> Durable<String, String> {
    let model = ScriptedModel::new().reply_with(|request| {
        let turns: u32 = request.messages()[0].content().text().parse().unwrap();
        Ok(match request.turn().saturating_sub(turns) {
            0 => Reply::text("x".repeat(1_000)).and_call("read", json!({})),
            1 => Reply::call("pay", json!({})),
            _ => Reply::text("done"),
        })
    });
    agent! {
        model model.repeat();
        budget Budget::new().turns(10_000);
        /// Read.
        tool read() -> String { "x".repeat(1_000) }
        /// Pay.
        tool pay() {}
        hook tool_call(pay) |_| Decision::ask("money");
    }
    .durable(store, "desk")
}

pub(super) fn new_file() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir_in(env!("CARGO_MANIFEST_DIR")).unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

pub(super) fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub(super) async fn run_to_approval(
    desk: Durable<String, String>,
    key: usize,
    turns: u32,
) -> String {
    match desk.run(&key.to_string(), turns.to_string()).await.unwrap() {
        Progress::Waiting(approvals) => approvals[0].id().to_owned(),
        other => panic!("{other:?}"),
    }
}

/// The milliseconds of a turn, those of a resume for each turn, and the bytes that the file grows by.
fn ours(turns: u32) -> [f64; 3] {
    let (_folder, path) = new_file();
    let store = Store::sqlite(&path).unwrap();
    let bytes = || {
        let file = rusqlite::Connection::open(&path).unwrap();
        file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
        path.metadata().unwrap().len() as f64
    };
    let empty = bytes();
    one_thread().block_on(async {
        let start = Instant::now();
        let approval = run_to_approval(desk(&store), 0, turns).await;
        let ran = millis_since(start);
        store.approve(&approval, "ada").await.unwrap();
        let start = Instant::now();
        assert!(matches!(
            desk(&store).resume("0").await,
            Ok(Progress::Done(_))
        ));
        let resumed = millis_since(start);
        [
            ran / f64::from(turns),
            resumed / f64::from(turns),
            bytes() - empty,
        ]
    })
}

fn two_bare_commits() -> f64 {
    let (_folder, path) = new_file();
    let file = rusqlite::Connection::open(path).unwrap();
    file.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (text)",
    )
    .unwrap();
    let (mut insert, start) = (
        file.prepare("INSERT INTO log VALUES (?)").unwrap(),
        Instant::now(),
    );
    for _ in 0..2 * TURNS {
        insert.execute(["x".repeat(1_000)]).unwrap();
    }
    millis_since(start) / f64::from(TURNS)
}

pub(super) fn figures<const N: usize>(command: &mut Command) -> [f64; N] {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let printed = String::from_utf8(output.stdout).unwrap();
    let mut words = printed.split_whitespace();
    std::array::from_fn(|_| words.next().unwrap().parse().unwrap())
}

pub(super) fn python_with_peers() -> PathBuf {
    let venv = std::env::current_exe()
        .unwrap()
        .with_file_name("durable-peers");
    figures::<0>(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    figures::<0>(
        Command::new(venv.join("bin/pip"))
            .args(["install", "--quiet"])
            .args(PEERS),
    );
    venv.join("bin/python")
}

/// The milliseconds of a turn, with so many runs at once. `place` is a file or a Postgres URL.
pub(super) fn peer(python: &Path, name: &str, place: &str, runs: u32, turns: u32) -> f64 {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/durable_peers.py");
    let mut command = Command::new(python);
    let [millis] =
        figures(command.args([program, name, place, &runs.to_string(), &turns.to_string()]));
    millis
}

fn syncs_for_a_turn(runs: u32) -> f64 {
    let (folder, path) = new_file();
    let (trace, mut strace) = (folder.path().join("trace"), Command::new("strace"));
    strace
        .args(["-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o"])
        .arg(&trace);
    figures::<0>(
        strace
            .arg(std::env::current_exe().unwrap())
            .arg("--runs")
            .arg(path)
            .arg(runs.to_string()),
    );
    let syncs = std::fs::read_to_string(trace)
        .unwrap()
        .matches("sync(")
        .count();
    syncs as f64 / f64::from(runs * TURNS)
}

pub(super) async fn run_many(store: &Store, runs: usize, turns: u32) {
    let (desk, mut running) = (desk(store), JoinSet::new());
    for key in 0..runs {
        if running.len() == 64 {
            running.join_next().await.unwrap().unwrap();
        }
        running.spawn(run_to_approval(desk.clone(), key, turns));
    }
    running.join_all().await;
}

/// A worker's resident MiB and share of a core when idle, and the milliseconds that it takes to
/// finish a run which this process answers.
fn among_waiting(runs: usize) -> [f64; 3] {
    let (_folder, path) = new_file();
    let (store, runtime) = (Store::sqlite(&path).unwrap(), one_thread());
    runtime.block_on(run_many(&store, runs, 0));
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            figures(
                Command::new(std::env::current_exe().unwrap())
                    .arg("--idle")
                    .arg(&path),
            )
        });
        std::thread::sleep(Duration::from_secs(6));
        let taken_up = runtime.block_on(async {
            let approval = run_to_approval(desk(&store), 0, 0).await;
            let start = Instant::now();
            store.approve(&approval, "ada").await.unwrap();
            desk(&store).result("0").await.unwrap();
            millis_since(start)
        });
        let [memory, share] = worker.join().unwrap();
        [memory, share, taken_up]
    })
}

async fn idle(store: &Store) {
    let cpu_micros = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64
    };
    tokio::spawn(desk(store).work().until(CancellationToken::new()));
    let before = cpu_micros();
    tokio::time::sleep(Duration::from_secs(5)).await;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status
        .split_whitespace()
        .skip_while(|word| *word != "VmRSS:")
        .nth(1)
        .unwrap();
    println!(
        "{} {}",
        resident.parse::<f64>().unwrap() / 1024.0,
        (cpu_micros() - before) / 5e4
    );
    tokio::time::sleep(Duration::from_secs(3)).await;
}

/// Some figures are of a whole process, so this program starts itself.
pub fn serve_as_child() -> bool {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let open = |path| Store::sqlite(path).unwrap();
    match &arguments[..] {
        [mode, path, runs] if mode == "--runs" => {
            one_thread().block_on(run_many(&open(path), runs.parse().unwrap(), TURNS))
        }
        [mode, path] if mode == "--idle" => one_thread().block_on(idle(&open(path))),
        _ => return false,
    }
    true
}

pub fn rows() -> Vec<Row> {
    let python = python_with_peers();
    let [turn, resume, bytes, long_turn, bare, langgraph, dbos] = medians((0..5).map(|_| {
        let [turn, resume, bytes] = ours(TURNS);
        let [langgraph, dbos] =
            ["langgraph", "dbos"].map(|name| peer(&python, name, &Place::file().address, 1, TURNS));
        [
            turn,
            resume,
            bytes,
            ours(10 * TURNS)[0],
            two_bare_commits(),
            langgraph,
            dbos,
        ]
    }));
    let ([alone, ..], [memory, share, taken_up]) = (among_waiting(1), among_waiting(WAITING));
    vec![
        Row::new("A durable turn", "ms", turn)
            .must_be(
                "3 times below the better peer",
                3.0 * turn <= langgraph.min(dbos),
            )
            .must_be("within 3 times two bare commits", turn <= 3.0 * bare),
        Row::new("Two bare commits", "ms", bare),
        Row::new("The turn in LangGraph", "ms", langgraph),
        Row::new("The turn in DBOS", "ms", dbos),
        // Opening the file and SQLite's checkpoints add a few.
        Row::new("Syncs for a turn", "count", syncs_for_a_turn(1)).at_most(2.1),
        Row::new(
            "The same, with 64 runs at once",
            "count",
            syncs_for_a_turn(64),
        )
        .at_most(0.5),
        Row::new(
            "What 250 turns add to the file, against the messages",
            "ratio",
            bytes / f64::from(2_000 * TURNS),
        )
        .at_most(1.5),
        Row::new(
            "A turn at 2,500 against one at 250",
            "ratio",
            long_turn / turn,
        )
        .at_most(1.5),
        Row::new(
            "Resuming 250 turns against running them",
            "ratio",
            resume / turn,
        )
        .at_most(0.2),
        Row::new(
            "100,000 runs that wait add to a worker",
            "MiB",
            memory - alone,
        )
        .at_most(1.0),
        Row::new("That worker when idle", "% of a core", share).at_most(1.0),
        Row::new("From an answer to its run's end", "ms", taken_up).at_most(1_000.0),
    ]
}
