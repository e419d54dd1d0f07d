//! Runs that were left unfinished in each format of the log must go on, with nothing repeated and
//! with the ids and idempotency keys that they were given.
//!
//! A sample's `.sql` file is the store. Its `.json` file has each run's id, and its ledger before
//! the store was dumped and after the code that wrote it went on with it.

mod agents;
mod runs;
pub(super) mod whole;
mod writer;

use agent_core::{RunState, Value};
use agents::{Mishap, Text, World};

use super::*;

/// Where the writer leaves a run.
#[derive(Clone, Copy, PartialEq)]
enum Left {
    /// It waits, after this many earlier approvals.
    Waiting {
        answered: usize,
    },
    Approved,
    /// It waits, has read one message and has another in its inbox.
    Messaged,
    /// It waits, between a run of its session that is done and one that is queued.
    InSession,
    /// It failed, was retried, and now waits.
    Retried,
    Failed,
    CutOff,
}

struct Sample {
    name: &'static str,
    left: Left,
    agent: fn(&World) -> Text,
}

impl Sample {
    fn desk(&self, world: &World, store: &Store) -> Desk {
        let desk = (self.agent)(world).durable(store, self.name);
        match self.left {
            Left::InSession => desk.session_of(|_| "customer"),
            _ => desk,
        }
    }

    /// Approves what the run asks, and gives its answer, or the last answer of its session.
    async fn finish(&self, world: &World, store: &Store) -> String {
        let desk = self.desk(world, store);
        if self.left == Left::Failed {
            let stored = desk.resume("key").await.unwrap_err();
            assert_eq!(
                stored.id(),
                &*desk.status("key").await.unwrap().error.unwrap().id
            );
            desk.retry("key").await.unwrap();
        }
        let mut progress = desk.resume("key").await;
        if let Ok(Progress::Waiting(approvals)) = &progress {
            for approval in approvals {
                store.approve(approval.id(), "ada").await.unwrap();
            }
            progress = desk.resume("key").await;
        }
        let answer = done(progress);
        match self.left {
            Left::InSession => done(desk.resume("after").await),
            _ => answer,
        }
    }
}

/// A dump of a store, and what is known of its runs.
struct Dump {
    sql: &'static str,
    json: &'static str,
    /// The runs whose answer is not the usual one, since their history was written otherwise.
    answers: &'static [(&'static str, &'static str)],
}

const LOG_V1: Dump = Dump {
    sql: include_str!("../../../samples/store-v1-runs.sql"),
    json: include_str!("../../../samples/store-v1-runs.json"),
    answers: &[],
};

const LOG_V2: Dump = Dump {
    sql: include_str!("../../../samples/log-v2-runs.sql"),
    json: include_str!("../../../samples/log-v2-runs.json"),
    answers: &[(
        "waiting_with_a_compacted_history",
        "go|You have already made these calls, in turns that were left out:\n\
         - pay {\"cents\":1} succeeded: 1\n\
         - pay {\"cents\":11} succeeded: 11\n\
         - pay {\"cents\":21} succeeded: 21|31|2|3",
    )],
};

const DUMPS: [Dump; 2] = [LOG_V1, LOG_V2];

fn open_sample(folder: &Path, sql: &str) -> Store {
    let path = folder.join("runs.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch(sql)
        .unwrap();
    Store::sqlite(path).unwrap()
}

fn sorted(log: &Log) -> Vec<String> {
    let mut lines = log.lines();
    lines.sort();
    lines
}

async fn goes_on(name: &str, answer: &str, effects: &[&str], requests: usize) {
    for dump in &DUMPS {
        let own = dump.answers.iter().find(|(run, _)| *run == name);
        let answer = own.map_or(answer, |(_, answer)| answer);
        goes_on_from(dump, name, answer, effects, requests).await;
    }
}

async fn goes_on_from(dump: &Dump, name: &str, answer: &str, effects: &[&str], requests: usize) {
    let sample = runs::ALL.iter().find(|sample| sample.name == name).unwrap();
    let released: Value = serde_json::from_str(dump.json).unwrap();
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = open_sample(folder.path(), dump.sql);
    let desk = sample.desk(&world, &store);
    let before = desk.status("key").await.unwrap();
    let state = match sample.left {
        Left::Waiting { .. } | Left::Messaged | Left::InSession | Left::Retried => {
            RunState::Waiting
        }
        Left::Approved => RunState::Ready,
        Left::Failed => RunState::Failed,
        Left::CutOff => RunState::Running,
    };
    assert_eq!(before.state, state);

    assert_eq!(unless_stuck(sample.finish(&world, &store)).await, answer);

    let ledger = sorted(&world.ledger);
    let made: Vec<_> = ledger
        .iter()
        .filter_map(|line| line.split(" @ ").next())
        .collect();
    assert_eq!(made, effects);
    assert_eq!(json!(ledger), released[name]["after"]);
    let paid: Vec<_> = made
        .iter()
        .filter_map(|effect| effect.strip_prefix("paid "))
        .collect();
    assert_eq!(sorted(&world.heard), paid);
    assert_eq!(world.model.request_count(), requests);

    let after = desk.status("key").await.unwrap();
    assert_eq!(json!(after.run_id), released[name]["run_id"]);
    for approval in &before.approvals {
        assert!(
            after
                .answered
                .iter()
                .any(|answered| answered.id() == approval.id())
        );
    }
}

#[tokio::test]
async fn p13_a_call_of_unknown_outcome_does_not_run_again_without_a_handler() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = open_sample(folder.path(), LOG_V1.sql);
    for name in ["failed_by_a_time_out", "cut_off_in_a_call"] {
        let desk = world.unlucky(Mishap::TimeOut).durable(&store, name);
        for _ in 0..2 {
            assert_eq!(
                desk.resume("key").await.unwrap_err().stage(),
                Stage::ToolFailed
            );
            desk.retry("key").await.unwrap();
        }
    }
    assert_eq!(world.ledger.lines(), [""; 0]);
}

#[tokio::test]
async fn a_call_that_an_earlier_release_left_unknown_can_be_settled() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = open_sample(folder.path(), LOG_V1.sql);
    let of_agent = agent_core::Filter::new().agent("failed_by_a_time_out");
    let call = store.unsettled_of(of_agent).await.unwrap().items.remove(0);
    let receipt = agent_core::Settlement::done("receipt");
    store
        .settle(call.idempotency_key(), "ada", receipt)
        .await
        .unwrap();
    let desk = world.unlucky(Mishap::TimeOut).durable(&store, call.agent());
    assert_has(done(desk.resume("key").await), "receipt");
    assert!(
        !world
            .ledger
            .lines()
            .iter()
            .any(|it| it.contains(call.idempotency_key()))
    );
}

#[tokio::test]
async fn a_store_of_version_2_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let sample = include_str!("../../../samples/store-v2.sql");
    whole::finish(&open_sample(folder.path(), sample)).await;
}

#[tokio::test]
async fn a_log_keeps_a_given_history_and_a_compaction_for_one_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let desk: Desk = agent! { model script() }.durable(&Store::sqlite(&path).unwrap(), "desk");
    let desk = desk.session_of(|_| "chat");
    desk.submit("key", "go".to_owned()).await.unwrap();
    let file = rusqlite::Connection::open(path).unwrap();
    let commit = include_str!("../../../samples/log-v2-history.json");
    file.execute("INSERT INTO log VALUES (1, 1, 0, ?)", [commit])
        .unwrap();
    let count = "UPDATE runs SET value = json_set(value, '$.position', 1)";
    file.execute(count, []).unwrap();

    assert_eq!(done(desk.resume("key").await), "Done.");
    let history = desk.history("chat").await.unwrap();
    let texts = Vec::from_iter(history.iter().map(|it| it.content().text()));
    assert_eq!(texts, ["Hi.", "Hello.", "go", "Done."]);
}
