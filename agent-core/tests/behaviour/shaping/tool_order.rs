//! `#[sequential]` and `#[max_output]`.

use agent_core::prelude::*;
use proptest::prelude::*;
use tokio::time::Instant;

use crate::support::*;

fn ledger(calls: &[&str], log: &Log) -> Chat {
    let reply = calls.iter().fold(Reply::default(), |reply, tool| {
        reply.and_call(tool, json!({}))
    });
    let start = Instant::now();
    agent! {
        model script().reply(reply).say("done");
        clone log;
        /// Read.
        tool read() { log.add(format!("read {}", start.elapsed().as_secs())); sleep(1).await }
        /// Write.
        #[sequential]
        tool write() { log.add(format!("write {}", start.elapsed().as_secs())); sleep(1).await }
        /// Fail.
        #[sequential]
        tool fail() -> Result<(), DbDown> { Err(DbDown) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sequential_tool_runs_alone_in_its_place_and_the_others_still_overlap() {
    let log = Log::default();
    let agent = ledger(&["read", "read", "write", "write", "read", "read"], &log);
    agent.run("go").await.unwrap();
    assert_eq!(
        log.lines(),
        ["read 0", "read 0", "write 1", "write 2", "read 3", "read 3"]
    );
}

#[tokio::test(start_paused = true)]
async fn p10_calls_after_a_sequential_one_that_fails_do_not_run_and_say_so() {
    let log = Log::default();
    let report = ledger(&["write", "fail", "read"], &log)
        .run("go")
        .report()
        .await;
    assert_eq!(report.result.unwrap_err().stage(), Stage::ToolFailed);
    assert_eq!(log.lines(), ["write 0"]);
    assert_has(result_texts(&report.messages)[2], "did not run");
    let synthetic: Vec<_> = report.messages.iter().map(Message::is_synthetic).collect();
    assert_eq!(synthetic, [false, false, false, false, true]);
}

async fn result_of(text: String, limit: usize, hooks: Listeners) -> String {
    let agent: Chat = agent! {
        model script().call("dump", json!({})).say("done");
        /// Dump.
        #[max_output(limit)]
        tool dump() -> String { text.clone() }
    };
    let report = agent.run("go").attach(hooks).report().await;
    result_texts(&report.messages)[0].to_owned()
}

#[tokio::test]
async fn a_long_result_is_cut_to_its_head_and_tail_after_the_hooks_have_seen_it_whole() {
    let text = format!(
        "{}{}{}",
        "a".repeat(30),
        "secret".repeat(100),
        "z".repeat(500)
    );
    let redact = listeners! {
        hook tool_result |result|
        Decision::patch(result.text().replace(&"secret".repeat(100), "*"))
    };
    assert_eq!(
        result_of(text, 100, redact).await,
        format!(
            "{}*zzzz\n… (461 bytes left out) …\n{}",
            "a".repeat(30),
            "z".repeat(35)
        )
    );
}

proptest! {
    #[test]
    fn a_cut_never_grows_a_result_or_splits_a_character(
        text in "[aé語🦀]{0,80}",
        limit in 0..200usize
    ) {
        let cut = paused_runtime().block_on(result_of(text.clone(), limit, Listeners::new()));
        prop_assert!(cut.len() <= text.len() && (limit < 64 || cut.len() <= limit));
        match cut.split_once("\n… (") {
            None => prop_assert_eq!(cut, text),
            Some((head, rest)) => {
                let (gone, tail) = rest.split_once(" bytes left out) …\n").unwrap();
                prop_assert!(text.len() > limit && text.starts_with(head) && text.ends_with(tail));
                prop_assert_eq!(
                    head.len() + gone.parse::<usize>().unwrap() + tail.len(),
                    text.len()
                );
            }
        }
    }
}
