//! Real processes that are killed and frozen, a server that goes down, and a pooler.

use std::process::{Command, Stdio};

use agent_core::{Filter, RunState};

use super::bank::{assert_transfers, open_accounts, teller};
use super::*;
use crate::durable::suite::processes::Process;

const LEASE: Duration = Duration::from_secs(2);

async fn desk(database: &Database) -> Desk {
    let store = database.store().await.lease(LEASE);
    teller(&database.pool(2).await).durable(&store, "desk")
}

#[tokio::test]
#[ignore = "the other tests here start it"]
async fn worker() {
    if let Ok(url) = std::env::var("BANK_URL") {
        let worker = desk(&Database { url }).await.work().concurrency(4);
        worker.until(CancellationToken::new()).await.unwrap();
    }
}

fn worker_command(database: &Database) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "durable::postgres::faults::worker"]);
    command.env("BANK_URL", &database.url).stdout(Stdio::null());
    command
}

fn start_worker(database: &Database) -> Process {
    Process(worker_command(database).spawn().unwrap())
}

async fn submit(desk: &Desk, keys: std::ops::Range<usize>) {
    for key in keys.map(|key| key.to_string()) {
        desk.submit(&key, key.clone()).await.unwrap();
    }
}

/// Waits for each run's answer. One that three kills in a row have hit is retried, as a person would.
async fn finish(desk: &Desk, runs: usize) {
    for key in (0..runs).map(|key| key.to_string()) {
        while let Err(error) = unless_stuck(desk.result(&key)).await {
            assert_has(error, "died 3 times");
            desk.retry(&key).await.unwrap();
        }
    }
}

async fn bank() -> (Database, Desk) {
    let database = Database::new().await;
    open_accounts(&database).await;
    let desk = desk(&database).await;
    (database, desk)
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_two_hundred_kills_of_three_workers_make_each_transfer_exactly_once() {
    let (database, desk) = bank().await;
    let mut workers = [(); 3].map(|()| start_worker(&database));
    for kill in 0..200 {
        submit(&desk, 2 * kill..2 * kill + 2).await;
        let random = RandomState::new().hash_one(kill);
        tokio::time::sleep(Duration::from_millis(100 + random % 200)).await;
        workers[(random >> 32) as usize % 3] = start_worker(&database);
    }
    finish(&desk, 400).await;
    assert_transfers(&database, 1_200).await;
    assert!(database.store().await.unsettled().await.unwrap().is_empty());
    let taken_over =
        "SELECT count(*) FROM agent_core.runs WHERE value::json #>> '{head,claims}' <> '1'";
    let taken_over = sqlx::query_scalar::<_, i64>(taken_over);
    assert!(taken_over.fetch_one(&database.pool(1).await).await.unwrap() > 20);
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p14_workers_that_are_frozen_at_any_moment_and_thawed_write_nothing_twice() {
    let (database, desk) = bank().await;
    let workers = [(); 2].map(|()| start_worker(&database));
    for round in 0..4 {
        submit(&desk, 20 * round..20 * round + 20).await;
        tokio::time::sleep(Duration::from_millis(150 + 37 * round as u64)).await;
        workers[round % 2].signal("STOP");
        tokio::time::sleep(LEASE + secs(1)).await;
        workers[round % 2].signal("CONT");
    }
    finish(&desk, 80).await;
    assert_transfers(&database, 240).await;
}

/// It needs Debian's `faketime`.
#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p14_workers_whose_clocks_are_a_minute_off_take_no_lease_early() {
    let (database, desk) = bank().await;
    let library = Command::new("faketime")
        .args(["-f", "+0", "printenv", "LD_PRELOAD"])
        .output();
    let library = String::from_utf8(library.unwrap().stdout).unwrap();
    assert_has(&library, "libfaketime");
    let _workers = ["+60s", "-60s"].map(|offset| {
        let mut command = worker_command(&database);
        command
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME", offset);
        Process(command.env("DONT_FAKE_MONOTONIC", "1").spawn().unwrap())
    });
    // The accounts are locked for two leases, so both workers hold runs for as long.
    let mut tx = database.pool(1).await.begin().await.unwrap();
    sqlx::raw_sql("LOCK accounts")
        .execute(&mut *tx)
        .await
        .unwrap();
    submit(&desk, 0..6).await;
    let (store, running) = (
        database.store().await,
        Filter::new().state(RunState::Running),
    );
    until(async || store.runs(running.clone()).await.unwrap().items.len() == 6).await;
    tokio::time::sleep(2 * LEASE).await;
    tx.commit().await.unwrap();
    finish(&desk, 6).await;
    let claims = "SELECT max(value::json #>> '{head,claims}') FROM agent_core.runs";
    let claims = sqlx::query_scalar::<_, String>(claims);
    assert_eq!(
        claims.fetch_one(&database.pool(1).await).await.unwrap(),
        "1"
    );
}

/// A server of one test's own.
struct OwnServer(u16);

impl OwnServer {
    fn script(&self, task: &str) -> String {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres"));
        let script = script
            .env("POSTGRES_PORT", self.0.to_string())
            .env_remove("POSTGRES_DATA");
        let output = script.arg(task).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.script("stop");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs `scripts/postgres start`"]
async fn a_server_that_is_restarted_or_killed_under_load_is_one_page_and_then_every_run_ends() {
    let server = OwnServer(free_port());
    let data = server
        .script("start")
        .rsplit(' ')
        .next()
        .unwrap()
        .trim()
        .to_owned();
    let variables = server.script("env");
    let url = variables.lines().next().unwrap().split_once('=').unwrap().1;
    let database = Database {
        url: url.to_owned(),
    };
    open_accounts(&database).await;
    let desk = desk(&database).await;
    let watcher = self::desk(&database).await;
    let (pages, _worker) = (observed(desk.agent()), working(&desk));
    // At INT the server shuts down in order. At QUIT it stops dead, and then recovers from its log.
    for (outage, signal) in ["INT", "QUIT"].into_iter().enumerate() {
        submit(&watcher, 100 * outage..100 * outage + 100).await;
        let pid = std::fs::read_to_string(format!("{data}/postmaster.pid")).unwrap();
        let kill = format!("kill -{signal} {}", pid.lines().next().unwrap());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        sleep(3).await;
        tokio::task::block_in_place(|| server.script("start"));
        finish(&watcher, 100 * outage + 100).await;
        assert_eq!(pages.lines(), vec!["store_failed"; outage + 1]);
    }
    assert_transfers(&database, 600).await;
}

/// It needs Debian's `pgbouncer`.
#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn it_works_through_pgbouncer_in_transaction_mode() {
    let (database, folder, port) = (
        Database::new().await,
        tempfile::tempdir().unwrap(),
        free_port(),
    );
    open_accounts(&database).await;
    let (host, server_port) = database.address().split_once(':').unwrap();
    let password = database.url.split([':', '@']).nth(2).unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("users"), format!("\"postgres\" \"{password}\"")).unwrap();
    // The last setting is for the test's own pool. The store needs none.
    let settings = format!(
        "[databases]\n* = host={host} port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n\
         pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n\
         ignore_startup_parameters = extra_float_digits\n",
        path("users").display()
    );
    std::fs::write(path("pgbouncer.ini"), settings).unwrap();
    let mut command = Command::new("pgbouncer");
    if std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0 {
        std::os::unix::fs::chown(folder.path(), Some(65_534), None).unwrap();
        command.args(["--user", "nobody"]);
    }
    let _pooler = Process(
        command
            .arg("--quiet")
            .arg(path("pgbouncer.ini"))
            .spawn()
            .unwrap(),
    );
    until(async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

    let pooled = database.through(port);
    let store = pooled.store().await;
    let url = format!("{}&statement-cache-capacity=0", pooled.url);
    let desk = teller(&Database { url }.pool(2).await).durable(&store, "desk");
    let pages = observed(desk.agent());
    let _workers = [working(&desk), working(&desk)];
    submit(&desk, 0..40).await;
    finish(&desk, 40).await;
    assert_transfers(&database, 120).await;
    assert!(pages.lines().is_empty(), "{:?}", pages.lines());
}
