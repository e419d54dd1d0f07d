//! Answering and following a run from another process, and what must stay flat as a store grows.

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Instant, SystemTime};

use agent_core::prelude::*;
use agent_core::{Durable, Progress, RunState, Store, Submission, UpdateKind};
use tokio::task::JoinSet;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::durable::{millis_since, run_many};
use super::place::{Place, open};
use super::{crowd, medians, one_thread, quantile};
use crate::table::Row;

fn clock() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3
}

/// Streams the time 200 times if the input is "stream". Otherwise it has a call approved, takes as
/// many more turns as its input says, and answers with the first call's result.
struct Clocked;

impl Model for Clocked {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let messages = request.messages();
        let Ok(turns) = messages[0].content().text().parse::<u32>() else {
            for _ in 0..200 {
                request.stream_text(&format!("{} ", clock())).await;
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
            return Ok(Reply::text("done"));
        };
        Ok(match request.turn() {
            1 => Reply::call("pay", json!({})),
            turn if turn <= turns + 1 => Reply::call("read", json!({})),
            _ => Reply::text(
                messages[2]
                    .content()
                    .text()
                    .chars()
                    .take(30)
                    .collect::<String>(),
            ),
        })
    }
}

fn chat(store: &Store) -> Durable<String, String> {
    agent! {
        model Clocked;
        budget Budget::new().turns(10_000);
        /// Pay.
        tool pay() -> f64 { clock() }
        /// Read.
        tool read() {}
        hook tool_call(pay) |_| Decision::ask("money");
    }
    .durable(store, "chat")
}

pub fn serve_as_child() -> bool {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments != ["--work"] {
        return false;
    }
    one_thread().block_on(async {
        let store = open(&std::env::var("STORE").unwrap()).await;
        chat(&store)
            .work()
            .until(CancellationToken::new())
            .await
            .unwrap();
    });
    true
}

struct Worker(Child);

impl Worker {
    fn start(place: &Place) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        Self(
            command
                .arg("--work")
                .env("STORE", &place.address)
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

async fn approval_of(chat: &Durable<String, String>, key: &str, turns: u32) -> String {
    match chat.run(key, turns.to_string()).await.unwrap() {
        Progress::Waiting(approvals) => approvals[0].id().to_owned(),
        other => panic!("{other:?}"),
    }
}

/// The median milliseconds from just before an answer until its call starts in another process.
pub fn waking(place: &Place) -> f64 {
    let _worker = Worker::start(place);
    one_thread().block_on(async {
        let (store, mut samples) = (place.store().await, Vec::new());
        for key in (0..31).map(|key| key.to_string()) {
            let approval = approval_of(&chat(&store), &key, 0).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
            let answered = clock();
            store.approve(&approval, "ada").await.unwrap();
            samples.push(
                chat(&store)
                    .result(&key)
                    .await
                    .unwrap()
                    .parse::<f64>()
                    .unwrap()
                    - answered,
            );
        }
        quantile(samples, 0.5)
    })
}

/// The milliseconds that each piece of text has taken to reach this follower.
async fn delays(chat: Durable<String, String>, key: String) -> Vec<f64> {
    let (mut updates, mut delays) = (chat.follow(&key), Vec::new());
    while let Some(update) = updates.next().await {
        if let UpdateKind::Text { text, .. } = update.unwrap().kind() {
            let times = text
                .split_whitespace()
                .map(|time| time.parse::<f64>().unwrap());
            delays.extend(times.map(|time| clock() - time));
        }
    }
    assert!(delays.len() > 150);
    delays
}

/// Counts the requests that this thread makes of a store.
struct Requests(Arc<AtomicU32>);

impl<S: tracing::Subscriber> Layer<S> for Requests {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let is_request = event.metadata().target() == "agent_core::store";
        self.0.fetch_add(is_request.into(), Ordering::Relaxed);
    }
}

/// The delay that 95% of the text stays within, and the requests to the store, while another process
/// streams one reply. `followers` follow that run, and as many less one each follow a run that waits.
fn following(place: &Place, followers: usize) -> [f64; 2] {
    let requests = Arc::new(AtomicU32::new(0));
    let subscriber = tracing_subscriber::registry().with(Requests(requests.clone()));
    let _subscribed = tracing::subscriber::set_default(subscriber);
    let _worker = Worker::start(place);
    one_thread().block_on(async {
        let (store, mut idle) = (place.store().await, Vec::new());
        run_many(&store, followers - 1, 0).await;
        for key in 0..followers - 1 {
            let mut updates = super::durable::desk(&store).follow(&key.to_string());
            updates.next().await.unwrap().unwrap();
            idle.push(updates);
        }
        let chat = chat(&store);
        chat.submit("key", "stream".to_owned()).await.unwrap();
        requests.store(0, Ordering::Relaxed);
        let all = JoinSet::from_iter((0..followers).map(|_| delays(chat.clone(), "key".into())));
        let delays = all.join_all().await.concat();
        [
            quantile(delays, 0.95),
            requests.load(Ordering::Relaxed).into(),
        ]
    })
}

/// The milliseconds of 800 submits, to so many sessions.
fn submitting(place: &Place, sessions: u32) -> f64 {
    one_thread().block_on(async {
        let (chat, start) = (chat(&place.store().await), Instant::now());
        for key in 0..800 {
            let submission = Submission::new().session((key % sessions).to_string());
            chat.submit_with(&key.to_string(), "0".to_owned(), submission)
                .await
                .unwrap();
        }
        millis_since(start)
    })
}

/// The milliseconds of 500 turns after a person's answer of so many bytes.
fn after_an_answer(place: &Place, bytes: usize) -> f64 {
    one_thread().block_on(async {
        let store = place.store().await;
        let approval = approval_of(&chat(&store), "key", 500).await;
        store
            .answer(&approval, "ada", "x".repeat(bytes))
            .await
            .unwrap();
        let start = Instant::now();
        assert!(matches!(
            chat(&store).resume("key").await,
            Ok(Progress::Done(_))
        ));
        millis_since(start)
    })
}

/// `store` names the store in each row.
pub fn rows(store: &str, new: fn() -> Place) -> Vec<Row> {
    let row = |work: &str, unit, figure| Row::new(format!("{store}: {work}"), unit, figure);
    let ([delay, requests], [crowded_delay, crowded_requests]) =
        (following(&new(), 1), following(&new(), 1_000));
    let [one_session, large_answer] = medians((0..3).map(|_| {
        [
            submitting(&new(), 1) / submitting(&new(), 800),
            after_an_answer(&new(), 1 << 20) / after_an_answer(&new(), 1),
        ]
    }));
    let (few, many) = (new(), new());
    crowd::crowded(&few, 1_000, RunState::Waiting);
    crowd::crowded(&many, 1_000_000, RunState::Waiting);
    let listing = crowd::slowest_listing(&many);
    let taking = crowd::taking_a_run(&many) / crowd::taking_a_run(&few);
    vec![
        row(
            "from an answer to its call starting in another process",
            "ms",
            waking(&new()),
        )
        .at_most(50.0),
        row(
            "95% of streamed text reaches another process within",
            "ms",
            delay,
        )
        .at_most(150.0),
        row("the same with 2,000 followers", "ms", crowded_delay).at_most(150.0),
        row(
            "their requests to the store against one's",
            "ratio",
            crowded_requests / requests,
        )
        .at_most(1.5),
        row(
            "800 submits to one session against 800 sessions",
            "ratio",
            one_session,
        )
        .at_most(1.5),
        row(
            "turns after an answer of 1 MiB against one of a byte",
            "ratio",
            large_answer,
        )
        .at_most(1.5),
        row("the slowest filter among 1,000,000 runs", "ms", listing).at_most(50.0),
        row(
            "taking a run beside 1,000,000 that wait against 1,000",
            "ratio",
            taking,
        )
        .at_most(1.5),
        row(
            "a write's longest wait while 100,000 runs are pruned",
            "ms",
            crowd::longest_stall_of_a_prune(&new()),
        )
        .at_most(250.0),
    ]
}

pub fn on_sqlite() -> Vec<Row> {
    rows("SQLite", Place::file)
}
