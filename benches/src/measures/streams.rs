//! The memory of a replica that holds many chat streams open, each for a run of its own.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use agent_core::prelude::*;
use agent_core::{Durable, Store};
use agent_serve::{Chat, Visitor};
use axum::http::request::Parts;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::one_thread;
use super::place::{Place, open};
use crate::table::Row;

const STREAMS: usize = 5_000;
/// So many streams are opened before the count begins, to fill the caches that do not grow with them.
const WARM_UP: usize = 100;

fn desk(store: &Store) -> Durable<String, String> {
    let remark = Reply::text("I will ask a manager about that refund. ".repeat(10));
    let script = ScriptedModel::new().reply(remark.and_call("refund", json!({"cents": 9000})));
    agent! {
        model script.say("It is paid.").by_turn();
        /// Pay money back.
        tool refund(cents: u64) -> u64 { cents }
        hook tool_call(refund) |_| Decision::ask("money");
    }
    .durable(store, "desk")
}

pub fn serve_as_child() -> bool {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments != ["--chat"] {
        return false;
    }
    one_thread().block_on(async {
        let store = open(&std::env::var("STORE").unwrap()).await;
        let login =
            async |request: Parts| Some(Visitor::new(request.headers["user"].to_str().ok()?));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        let chat = Chat::new(&desk(&store), login).show(["refund"]);
        axum::serve(listener, chat.router()).await.unwrap();
    });
    true
}

pub fn rows() -> Vec<Row> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_240), most).unwrap();
    let place = Place::file();
    let store = one_thread().block_on(place.store());
    let mut replica = Command::new(std::env::current_exe().unwrap());
    let replica = replica.arg("--chat").env("STORE", &place.address);
    let mut replica = replica.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(replica.stdout.take().unwrap()).lines();
    let address = lines.next().unwrap().unwrap();

    let (kibibytes, seconds) = one_thread().block_on(async {
        tokio::spawn(desk(&store).work().until(CancellationToken::new()));
        let mut streams = open_streams(&address, 0..WARM_UP).await;
        let before = resident_kibibytes(replica.id());
        streams.extend(open_streams(&address, WARM_UP..WARM_UP + STREAMS).await);
        let kibibytes = (resident_kibibytes(replica.id()) - before) / STREAMS as f64;

        let (start, mut approving) = (Instant::now(), JoinSet::new());
        for approval in store.approvals().await.unwrap() {
            let store = store.clone();
            approving.spawn(async move { store.approve(approval.id(), "ada").await.unwrap() });
        }
        approving.join_all().await;
        for stream in &mut streams {
            read_until(stream, r#""finishReason":"stop""#).await;
        }
        (kibibytes, start.elapsed().as_secs_f64())
    });
    replica.kill().unwrap();
    replica.wait().unwrap();
    vec![
        Row::new("Each of 5,000 open chat streams", "KiB", kibibytes).at_most(50.0),
        Row::new(
            "Approving them all, until the last stream ends",
            "s",
            seconds,
        ),
    ]
}

/// Gives the streams once each has shown that its run waits for a manager.
async fn open_streams(address: &str, visitors: std::ops::Range<usize>) -> Vec<TcpStream> {
    let message =
        json!({"id": "m1", "role": "user", "parts": [{"type": "text", "text": "It broke."}]});
    let body = json!({"id": "c1", "messages": [message]}).to_string();
    let mut streams = Vec::new();
    for visitor in visitors {
        let request = format!(
            "POST / HTTP/1.1\r\nhost: {address}\r\nuser: {visitor}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        streams.push(stream);
    }
    for stream in &mut streams {
        read_until(stream, "tool-approval-request").await;
    }
    streams
}

async fn read_until(stream: &mut TcpStream, text: &str) {
    let mut read = Vec::new();
    while !String::from_utf8_lossy(&read).contains(text) {
        let more = stream.read_buf(&mut read).await.unwrap();
        assert!(more > 0, "a stream has closed before {text}");
    }
}

fn resident_kibibytes(process: u32) -> f64 {
    let ps = Command::new("ps")
        .args(["-o", "rss=", "-p", &process.to_string()])
        .output();
    String::from_utf8(ps.unwrap().stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}
