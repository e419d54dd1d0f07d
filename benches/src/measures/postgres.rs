//! Durable runs on Postgres, beside LangGraph and DBOS on the same server. It needs `python3`, and the
//! variables of `scripts/postgres env`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use agent_core::prelude::*;
use sqlx::{Connection, PgConnection};
use tokio::task::JoinSet;

use super::durable::{
    TURNS, desk, millis_since, peer, python_with_peers, run_many, run_to_approval,
};
use super::place::Place;
use super::{conversations, medians, one_thread};
use crate::table::Row;

const AT_ONCE: u32 = 64;
/// The turns of each of those runs.
const TURNS_EACH: u32 = 25;

/// The milliseconds of a turn, with so many runs at once.
fn ours(runs: u32, turns: u32) -> f64 {
    let place = Place::database();
    one_thread().block_on(async {
        let (store, start) = (place.store().await, Instant::now());
        run_many(&store, runs as usize, turns).await;
        millis_since(start) / f64::from(runs * turns)
    })
}

/// The milliseconds of two commits, with so many connections at once.
fn bare(connections: u32, turns: u32) -> f64 {
    let place = Place::database();
    place.execute("CREATE TABLE public.log (text text)");
    one_thread().block_on(async {
        let (mut committing, mut all) = (JoinSet::new(), Vec::new());
        for _ in 0..connections {
            all.push(PgConnection::connect(&place.address).await.unwrap());
        }
        let start = Instant::now();
        for mut connection in all {
            committing.spawn(async move {
                for _ in 0..2 * turns {
                    let insert = sqlx::query("INSERT INTO log VALUES ($1)").bind("x".repeat(1_000));
                    insert.execute(&mut connection).await.unwrap();
                }
            });
        }
        committing.join_all().await;
        millis_since(start) / f64::from(connections * turns)
    })
}

pub fn rows() -> Vec<Row> {
    let python = python_with_peers();
    let of = |name, runs, turns| peer(&python, name, &Place::database().address, runs, turns);
    let [turn, commits, langgraph, dbos] = medians((0..5).map(|_| {
        [
            ours(1, TURNS),
            bare(1, TURNS),
            of("langgraph", 1, TURNS),
            of("dbos", 1, TURNS),
        ]
    }));
    let [rate, bare_rate, langgraph_rate, dbos_rate] = medians((0..3).map(|_| {
        let peers = ["langgraph", "dbos"].map(|name| of(name, AT_ONCE, TURNS_EACH));
        let own = [ours(AT_ONCE, TURNS_EACH), bare(AT_ONCE, TURNS_EACH)];
        [own[0], own[1], peers[0], peers[1]].map(|millis| 1e3 / millis)
    }));
    let (waking, dbos_waking) = (
        conversations::waking(&Place::database()),
        of("dbos-wake", 31, 0),
    );
    let mut rows = vec![
        Row::new("Postgres: a turn", "ms", turn)
            .must_be(
                "3 times below the better peer",
                3.0 * turn <= langgraph.min(dbos),
            )
            .must_be("within 2 times two bare commits", turn <= 2.0 * commits),
        Row::new("Two bare commits", "ms", commits),
        Row::new("The turn in LangGraph", "ms", langgraph),
        Row::new("The turn in DBOS", "ms", dbos),
        Row::new("Postgres: 64 runs at once", "turns a second", rate).must_be(
            "10 times the better peer",
            rate >= 10.0 * langgraph_rate.max(dbos_rate),
        ),
        Row::new(
            "Two bare commits on 64 connections",
            "turns a second",
            bare_rate,
        ),
        Row::new("64 runs in LangGraph", "turns a second", langgraph_rate),
        Row::new("64 runs in DBOS", "turns a second", dbos_rate),
        Row::new("Waking a run in DBOS", "ms", dbos_waking)
            .must_be("slower than ours", waking < dbos_waking),
    ];
    rows.extend(conversations::rows("Postgres", Place::database));
    rows
}

/// Ten minutes of runs that each take three turns and an approval, 64 at once. Those that are half a
/// minute old are pruned.
pub fn steady_rows() -> Vec<Row> {
    let (place, ended) = (Place::database(), Arc::new(AtomicU32::new(0)));
    let minutes = one_thread().block_on(async {
        let store = place.store().await;
        for first in 0..AT_ONCE as usize {
            let (store, desk, ended) = (store.clone(), desk(&store), ended.clone());
            tokio::spawn(async move {
                for key in (first..).step_by(AT_ONCE as usize) {
                    let approval = run_to_approval(desk.clone(), key, 1).await;
                    store.approve(&approval, "ada").await.unwrap();
                    desk.resume(&key.to_string()).await.unwrap();
                    ended.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let pruning = tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                store.prune(Duration::from_secs(30)).await.unwrap();
            }
        });
        let (mut minutes, mut connection) = (
            Vec::new(),
            PgConnection::connect(&place.address).await.unwrap(),
        );
        for _ in 0..10 {
            tokio::time::sleep(Duration::from_secs(60)).await;
            let size = sqlx::query_scalar("SELECT pg_database_size(current_database())");
            let bytes: i64 = size.fetch_one(&mut connection).await.unwrap();
            let minute = [
                f64::from(ended.swap(0, Ordering::Relaxed)) / 60.0,
                bytes as f64 / 1_048_576.0,
            ];
            eprintln!("{:.0} runs a second, {:.0} MiB", minute[0], minute[1]);
            minutes.push(minute);
        }
        assert!(!pruning.is_finished());
        minutes
    });
    let ([early_rate, early_size], [rate, size]) = (minutes[4], minutes[9]);
    vec![
        Row::new(
            "Postgres: the tenth minute of steady load",
            "runs a second",
            rate,
        )
        .must_be("at least 0.8 of the fifth", rate >= 0.8 * early_rate),
        Row::new("The same in the fifth minute", "runs a second", early_rate),
        Row::new("The database after ten minutes", "MiB", size)
            .must_be("at most 1.25 of that after five", size <= 1.25 * early_size),
        Row::new("The same after five", "MiB", early_size),
    ]
}
