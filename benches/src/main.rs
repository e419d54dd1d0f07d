//! Measures agent-core beside its peers and prints one table. Arguments name the parts to run; by
//! default all do.

mod contenders;
mod heap;
mod job;
mod measures;
mod table;

use std::process::ExitCode;

use measures::{
    builds, console, conversations, durable, growth, http, postgres, storm, streams, turns, waiting,
};
use table::Row;

type Part = (&'static str, fn() -> Vec<Row>);

const PARTS: [Part; 13] = [
    ("turns", turns::rows),
    ("http", http::rows),
    ("waiting", waiting::rows),
    ("growth", growth::rows),
    ("storm", storm::rows),
    ("durable", durable::rows),
    ("conversations", conversations::on_sqlite),
    ("streams", streams::rows),
    ("postgres", postgres::rows),
    ("console", console::rows),
    ("steady", postgres::steady_rows),
    ("cold", builds::cold_rows),
    ("rebuild", builds::rebuild_rows),
];

fn main() -> ExitCode {
    if durable::serve_as_child() || conversations::serve_as_child() || streams::serve_as_child() {
        return ExitCode::SUCCESS;
    }
    let (asked, names): (Vec<String>, _) = (
        std::env::args().skip(1).collect(),
        PARTS.map(|(name, _)| name),
    );
    if cfg!(debug_assertions) || asked.iter().any(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "usage: cargo run --release --ignore-rust-version -- [{}]...",
            names.join("|")
        );
        return ExitCode::FAILURE;
    }
    let mut rows = Vec::new();
    for (name, measure) in PARTS
        .iter()
        .filter(|(name, _)| asked.is_empty() || asked.iter().any(|part| part == name))
    {
        eprintln!("measuring: {name}");
        rows.extend(measure());
    }
    table::print(&rows);
    let mut status = ExitCode::SUCCESS;
    for row in &rows {
        for limit in &row.broken {
            eprintln!("{} ({}) must be {limit}", row.work, row.unit);
            status = ExitCode::FAILURE;
        }
    }
    status
}
