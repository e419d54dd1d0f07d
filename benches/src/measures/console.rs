//! How long the console's screens take beside a million runs.

use std::net::SocketAddr;
use std::time::Instant;

use agent_core::prelude::*;
use agent_core::{Filter, OutcomeUnknown, RunState, Store, Submission};
use agent_serve::{Console, Operator};
use axum::http::request::Parts;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::crowd::crowded;
use super::durable::millis_since;
use super::place::Place;
use super::{one_thread, quantile};
use crate::table::Row;

/// The first sees all, the second a hundredth of the runs, and the third a label that all of them have.
const OPERATORS: [&str; 3] = ["", "tenant=tenant-7", "region=eu"];

pub fn rows() -> Vec<Row> {
    let row = |store: &str, place: Place| {
        let work = format!("The console's slowest screen among a million runs, on {store}");
        Row::new(work, "ms", slowest_screen(&place)).at_most(100.0)
    };
    vec![
        row("SQLite", Place::file()),
        row("Postgres", Place::database()),
    ]
}

fn slowest_screen(place: &Place) -> f64 {
    crowded(place, 1_000_000, RunState::Done);
    place.execute("INSERT INTO labels SELECT agent, 'region', 'eu', submitted_at, number FROM runs WHERE number > 1");
    one_thread().block_on(async {
        let store = place.store().await;
        let paths = add_trouble(&store).await;
        let login = async |request: Parts| {
            let operator = Operator::new("ada").may_approve().may_mend();
            Some(
                match request.headers["only"].to_str().ok()?.split_once('=') {
                    Some((label, value)) => operator.only_label(label, value),
                    None => operator,
                },
            )
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, Console::new(&store, login).router()).into_future());
        let mut slowest = 0_f64;
        for path in &paths {
            let mut medians = Vec::new();
            for only in OPERATORS {
                let mut samples = Vec::new();
                for _ in 0..5 {
                    samples.push(get(address, path, only).await);
                }
                medians.push(quantile(samples, 0.5));
            }
            eprintln!("  {medians:6.1?} ms  {path}");
            slowest = medians.into_iter().fold(slowest, f64::max);
        }
        slowest
    })
}

/// Adds 500 runs that have failed for one cause, 500 that wait and 50 with an unsettled call, all with an
/// unsent page if they have failed. Gives the paths of the screens.
async fn add_trouble(store: &Store) -> Vec<String> {
    let script = ScriptedModel::new()
        .call("find_order", json!({"id": 7}))
        .reply_with(|request| {
            let cents: u64 = request.messages()[0].content().text().parse().unwrap();
            Ok(Reply::call("refund", json!({"cents": cents})))
        });
    let desk = agent! {
        "desk": String -> String;
        model script.fail(ModelError::new(ModelErrorKind::Quota, "no credit")).by_turn();
        /// Look an order up.
        tool find_order(id: u64) -> String { format!("Order {id} has arrived broken. ").repeat(30) }
        /// Pay money back.
        tool refund(cents: u64) -> Result<(), OutcomeUnknown> {
            if cents == 13 { Err(OutcomeUnknown::new("no answer")) } else { Ok(()) }
        }
        hook tool_call(refund) |call| match call.arguments()["cents"].as_u64() {
            Some(9000) => Decision::ask("money"),
            _ => Decision::proceed(),
        };
    };
    let pager = desk.attach(store.outbox("pager", async |_| Err::<(), BoxError>("down".into())));
    let desk = desk.durable(store, "desk");
    for (cents, runs) in [(5, 500), (9000, 500), (13, 50)] {
        for number in 0..runs {
            let key = format!("{cents}-{number}");
            let submission = Submission::new()
                .session(&key)
                .label("tenant", "tenant-7")
                .label("region", "eu");
            desk.submit_with(&key, cents.to_string(), submission)
                .await
                .unwrap();
        }
    }
    desk.work().until_idle().await.unwrap();
    pager.detach();

    let own = Filter::new().label("tenant", "tenant-7");
    let group = store.failures(own.clone()).await.unwrap().remove(0);
    assert_eq!(group.runs, 500);
    let approval = store.approvals_of(own).await.unwrap().items.remove(0);
    let (run, error) = (&group.first.run_id, &group.first.error.as_ref().unwrap().id);
    let lists = [
        "",
        "state=failed",
        "state=waiting",
        "state=done",
        "stage=llm_call_failed",
        "label=tenant%3Dtenant-8",
        "session=chat-777",
        "last=1h",
    ];
    let others = [
        "/".to_owned(),
        format!("/failures/{}", group.id),
        format!("/approvals/{}", approval.id()),
        format!("/runs/{run}"),
        format!("/runs/{run}/retry"),
        format!("/find/{error}"),
        "/find?q=13-7".to_owned(),
    ];
    others
        .into_iter()
        .chain(lists.map(|query| format!("/runs?{query}")))
        .collect()
}

/// The milliseconds until the whole response has come.
async fn get(address: SocketAddr, path: &str, only: &str) -> f64 {
    let (start, mut response) = (Instant::now(), String::new());
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("GET {path} HTTP/1.0\r\nonly: {only}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    assert!(
        ["200", "303"].contains(&&response[9..12]),
        "{path}: {response:.200}"
    );
    millis_since(start)
}
