//! Listeners that are slow, hung or broken, and runs that are aborted or left unpolled.

use std::future::pending;

use agent_core::prelude::*;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::support::*;

fn greeter() -> Chat {
    agent! { "greeter"; model ScriptedModel::new().say("hi").repeat() }
}

/// While the consumer awaits its own run, `buffer_unordered` polls none of the other three.
pub async fn consume_with_a_run_each(agent: &Chat) -> usize {
    let runs = stream::iter([(); 8]).map(|()| agent.run("buffered"));
    let mut runs = runs.buffer_unordered(4);
    let mut finished = 0;
    while let Some(result) = runs.next().await {
        result.unwrap();
        agent.run("the consumer's").await.unwrap();
        finished += 2;
    }
    finished
}

#[tokio::test(start_paused = true)]
async fn a_nested_run_that_nobody_polls_holds_up_no_other() {
    let (inner, heard) = (greeter(), Log::default());
    let outer: Chat = agent! {
        clone heard;
        /// Run the greeter many times.
        skill many async |_| consume_with_a_run_each(&inner).await.to_string();
        on_event async |event| {
            tokio::time::sleep(Duration::from_millis(1)).await;
            heard.add(event.kind())
        }
    };
    let run = outer.run("go");
    let events = run.events();
    assert_eq!(timeout(secs(1), run).await.unwrap().unwrap(), "16");
    assert_eq!(heard.lines(), kinds(&all_of(events).await));
}

#[tokio::test(start_paused = true)]
async fn p5_a_pager_goes_on_while_its_run_is_not_polled() {
    let (agent, log) = (doomed(), Log::default());
    agent.attach(listeners! {
        clone log;
        on_error async |_| { sleep(1).await; log.add("first") }
        on_error async |_| { sleep(1).await; log.add("second") }
    });
    let mut run = agent.run("go");
    assert!((&mut run).now_or_never().is_none());
    agent.drain().await;
    assert_eq!(log.lines(), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn p5_drain_right_after_abort_all_waits_for_every_page_that_has_begun() {
    let (agent, pages) = (doomed(), Log::default());
    agent.attach(listeners! {
        clone pages;
        on_error async |e| { sleep(10).await; pages.add(e.id()) }
    });
    let mut runs: JoinSet<_> = (0..20).map(|_| agent.run("go")).collect();
    sleep(1).await;
    runs.abort_all();
    agent.drain().await;
    assert_eq!(pages.lines().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn p5_drain_waits_for_the_pagers_of_nested_agents() {
    let (inner, pages) = (doomed(), Log::default());
    inner.attach(listeners! { clone pages; on_error async |_| { sleep(10).await; pages.add("") } });
    let outer = delegating(inner, Budget::new());
    timeout(secs(1), outer.run("go")).await.unwrap_err();
    outer.drain().await;
    assert_eq!(pages.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn drain_ends_on_an_agent_that_is_never_idle() {
    let agent = doomed();
    agent.on_error_async(|_| sleep(3));
    let busy = agent.clone();
    tokio::spawn(async move {
        loop {
            tokio::spawn(busy.run("go"));
            sleep(1).await;
        }
    });
    sleep(10).await;
    timeout(secs(4), agent.drain()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn drain_inside_a_listener_does_not_wait_for_itself() {
    let agent = doomed();
    agent.attach(listeners! { clone agent; on_error async |_| agent.drain().await });
    assert!(agent.run("go").await.unwrap_err().suppressed().is_empty());
}

#[tokio::test(start_paused = true)]
async fn p9_a_budget_that_stops_a_nested_agent_with_a_slow_pager_gives_one_id_and_every_end() {
    let costly = Reply::text("hi").usage(Usage::new(900, 100));
    let stops = [
        (Budget::new().tokens(100), script().reply(costly)),
        (Budget::new().time(secs(1)), script().stall()),
    ];
    for (budget, model) in stops {
        let (inner, ids): (Chat, _) = (agent! { "inner"; model model }, Log::default());
        inner.attach(listeners! {
            clone ids;
            on_error async |e| { sleep(10).await; ids.add(e.id()); Err("no signal".into()) }
        });
        let run = delegating(inner, budget).run("go");
        let events = run.events();
        let error = run.await.unwrap_err();
        let events = all_of(events).await;

        assert_eq!(error.stage(), Stage::BudgetExceeded);
        assert_eq!(ids.lines(), [error.id()]);
        assert_balanced(&events);
        let of = |kind| events.iter().filter(move |event| event.kind() == kind);
        let told: Vec<_> = of(EventKind::Error)
            .map(|event| payload(event)["id"].take())
            .collect();
        assert_eq!(told, [error.id(); 2]);
        assert_eq!(of(EventKind::AgentEnd).count(), 2);
        assert_eq!(of(EventKind::ListenerFailed).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_event_listener_does_not_hold_up_the_page() {
    let agent = doomed();
    agent.attach(listeners! { on_event(turn_end | error) async |_| pending::<()>().await });
    let pages = paged_at(&agent);
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(pages.lines(), ["4"]);
    assert_has(&error.suppressed()[0], "timed out after 30s (2 times)");
}

#[tokio::test(start_paused = true)]
async fn error_listeners_start_in_order_within_5_s_and_fail_in_the_order_attached() {
    let (agent, log, start) = (doomed(), Log::default(), Instant::now());
    for (name, patience) in [("a", 30), ("b", 20), ("c", 10)] {
        agent.attach(listeners! {
            clone log;
            #[name(name)]
            #[timeout(secs(patience))]
            on_error async |_| {
                log.add(format!("{name} at {}", start.elapsed().as_secs()));
                pending::<()>().await
            }
        });
    }
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(log.lines(), ["a at 0", "b at 4", "c at 4"]);
    let failed: Vec<_> = error
        .suppressed()
        .iter()
        .map(|failure| failure.who())
        .collect();
    assert_eq!(failed, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn the_5_s_count_across_all_the_agents_that_an_error_leaves() {
    let mut agent = doomed();
    for level in 0..6 {
        agent.attach(
            listeners! { #[name(format!("{level}"))] on_error async |_| pending::<()>().await },
        );
        agent = match level % 2 {
            0 => delegating(agent, Budget::new()),
            _ => agent.within(Budget::new()),
        };
    }
    let pages = paged_at(&agent);
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(pages.lines(), ["4"]);
    let failed: Vec<_> = error
        .suppressed()
        .iter()
        .map(|failure| failure.who())
        .collect();
    assert_eq!(failed, ["0", "1", "2", "3", "4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_audit_listener_does_not_hold_up_the_page_of_a_parallel_call() {
    let calls = Reply::call("add", one_and_two()).and_call("broken", json!({"after": 1}));
    let agent = with_tools(script().reply(calls), Budget::new(), &Log::default());
    agent.on_tool_use_async(|_| pending::<()>());
    let pages = paged_at(&agent);
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(pages.lines(), ["1"]);
    assert_has(&error.suppressed()[0], "timed out after 30s");
}

#[tokio::test(start_paused = true)]
async fn p8_a_call_that_fails_for_good_is_paged_at_once_and_its_gated_sibling_never_runs() {
    let (add, broken) = (
        ToolCall::new("add", r#"{"a":1,"b":2}"#),
        ToolCall::new("broken", r#"{"after":1}"#),
    );
    for calls in [[add.clone(), broken.clone()], [broken, add]] {
        let (log, model) = (
            Log::default(),
            script().reply(Reply::default().with_calls(calls)),
        );
        let agent = with_tools(model, Budget::new(), &log);
        agent.attach(listeners! {
            #[timeout(none)]
            hook tool_call("add") async |_| { sleep(3600).await; Decision::proceed() }
        });
        let pages = paged_at(&agent);
        let report = agent.run("go").report().await;
        sleep(7200).await;
        assert_eq!(pages.lines(), ["1"]);
        assert_eq!(log.lines(), ["broken"]);
        assert_has(result_texts(&report.messages).concat(), "did not run");
    }
}

#[tokio::test(start_paused = true)]
async fn p8_a_sibling_that_waits_to_be_retried_gives_up_and_is_suppressed() {
    let calls = Reply::call("broken", json!({})).and_call("broken", json!({"after": 1}));
    let log = Log::default();
    let agent = with_tools(script().reply(calls), Budget::new(), &log);
    agent.on_tool_error(|failure| match failure.arguments().get("after") {
        Some(_) => Recovery::fail(),
        None => Recovery::retry(1).backoff(secs(3600)),
    });
    let pages = paged_at(&agent);
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(
        (pages.lines(), log.lines().len()),
        (vec!["1".to_owned()], 2)
    );
    assert_eq!(
        suppressed(&error),
        ["tool `broken` failed: the database is down"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_waiting_sibling_gives_up_while_the_failure_is_still_in_its_hook() {
    let calls = Reply::call("broken", json!({})).and_call("broken", json!({"after": 1}));
    let agent = with_tools(script().reply(calls), Budget::new(), &Log::default());
    agent.attach(listeners! {
        on_tool_error |failure| match failure.arguments().get("after") {
            Some(_) => Recovery::fail(),
            None => Recovery::retry(1).backoff(secs(3600)),
        };
        hook tool_result async |_| { sleep(4).await; Decision::proceed() }
    });
    let pages = paged_at(&agent);
    agent.run("go").await.unwrap_err();
    assert_eq!(pages.lines(), ["5"], "the two hooks overlap");
}

#[tokio::test(start_paused = true)]
async fn an_error_listener_sees_what_was_suppressed_before_it() {
    let calls = Reply::call("broken", json!({})).and_call("broken", json!({"after": 1}));
    let agent = with_tools(script().reply(calls), Budget::new(), &Log::default());
    let seen = Log::default();
    agent.attach(listeners! { clone seen; on_error |e| seen.add(suppressed(e).concat()) });
    agent.run("go").await.unwrap_err();
    assert_eq!(seen.lines(), ["tool `broken` failed: the database is down"]);
}

/// Streams 16,000 words, and then fails.
struct Talkative;

impl Model for Talkative {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        for word in 0..16_000 {
            request.stream_text(&word.to_string()).await;
        }
        Err(model_error(ModelErrorKind::Refused))
    }
}

#[tokio::test(start_paused = true)]
async fn p2_a_listener_that_fails_on_every_event_is_counted_and_the_page_stays_small() {
    let same = listeners! { on_event(message_update) |_| Err("disk full".into()) };
    let each_new = listeners! {
        on_event(message_update) async |event| Err(format!("{event:?}").repeat(99).into())
    };
    for (listener, listed) in [(same, 1), (each_new, 8)] {
        let (agent, pages): (Chat, _) = (agent! { model Talkative }, Log::default());
        agent.attach(listener);
        agent.attach(listeners! { clone pages; on_error |e| pages.add(json!(e)) });
        let error = agent.run("go").await.unwrap_err();
        let counts: Vec<_> = error
            .suppressed()
            .iter()
            .map(|failure| failure.count())
            .collect();
        // The last update is the one that discards the text.
        assert_eq!((counts.len(), counts.iter().sum()), (listed, 16_001_u64));
        assert!(pages.lines()[0].len() < 64 * 1024);
    }
}

#[tokio::test]
async fn a_page_stays_small_however_many_listeners_are_broken() {
    let huge = model_error(ModelErrorKind::Quota).with_request_id("x".repeat(1 << 20));
    let agent: Chat = agent! { model script().fail(huge) };
    for _ in 0..2000 {
        agent.on_error(|_| Err("\"quoted\" ".repeat(500).into()));
    }
    let error = agent.run("go").await.unwrap_err();
    let page = json!(error);
    let count = |entry: &agent_core::Value| entry["count"].as_u64().unwrap_or(1);
    let counted: u64 = page["suppressed"]
        .as_array()
        .unwrap()
        .iter()
        .map(count)
        .sum();
    assert_eq!((error.suppressed().len(), counted), (2000, 2000));
    assert!(page.to_string().len() < 64 * 1024);
}

#[tokio::test(start_paused = true)]
async fn nested_runs_that_keep_a_listener_busy_hold_up_neither_the_outer_run_nor_a_drain() {
    let talker: Chat = agent! { model Talkative };
    let agent: Chat = agent! {
        model script().call("spawn", json!({})).say("started");
        /// Leave two runs streaming.
        tool spawn() {
            let _ = [(); 2].map(|()| tokio::spawn(talker.run("go")));
            tokio::time::sleep(Duration::from_millis(50)).await
        }
        on_event async |_| tokio::time::sleep(Duration::from_millis(1)).await;
    };
    timeout(secs(1), agent.run("go")).await.unwrap().unwrap();
    timeout(secs(1), agent.drain()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_waits_for_a_hung_listener_does_not_hold_up_its_siblings_page() {
    for kind in [EventKind::TurnStart, EventKind::AgentEnd] {
        let (failing, waiting) = (doomed(), greeter());
        waiting.attach(Handler::on_event_async(|_| pending::<()>()).only([kind]));
        let both = fan_out((waiting, failing));
        let pages = paged_at(&both);
        let error = both.run("go").await.unwrap_err();
        assert_eq!(pages.lines(), ["4"]);
        assert_has(&error.suppressed()[0], "timed out after 30s");
    }
}

#[tokio::test(start_paused = true)]
async fn the_5_s_count_on_when_a_skill_turns_the_error_into_text() {
    let mut agent = doomed();
    for _ in 0..3 {
        agent.on_error_async(|_| pending::<()>());
        agent = agent! {
            /// Delegate.
            skill delegate async |text| Ok(agent.run(text).await.map_err(|e| e.to_string())?);
        };
    }
    let pages = paged_at(&agent);
    agent.run("go").await.unwrap_err();
    assert_eq!(pages.lines(), ["4"]);
}

#[tokio::test(start_paused = true)]
async fn p5_a_pager_that_is_detached_after_the_failure_still_gets_it() {
    let (agent, pages) = (doomed(), Log::default());
    agent.attach(listeners! { on_event(error) async |_| sleep(2).await });
    let pager = agent.attach(listeners! { clone pages; on_error |_| pages.add("") });
    timeout(secs(1), agent.run("go")).await.unwrap_err();
    pager.detach();
    agent.drain().await;
    assert_eq!(pages.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn p8_a_sibling_that_waits_for_its_recovery_handler_gives_up_and_is_suppressed() {
    let calls = Reply::call("broken", json!({})).and_call("broken", json!({"after": 1}));
    let agent = with_tools(script().reply(calls), Budget::new(), &Log::default());
    agent.attach(listeners! {
        on_tool_error async |failure| {
            if failure.arguments().get("after").is_none() {
                sleep(500).await;
            }
            Recovery::fail()
        }
    });
    let pages = paged_at(&agent);
    assert_eq!(agent.run("go").await.unwrap_err().suppressed().len(), 1);
    assert_eq!(pages.lines(), ["1"]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_one_branch_passes_ends_anothers_wait_in_a_gate() {
    let gated = with_tools(
        script().call("add", one_and_two()),
        Budget::new(),
        &Log::default(),
    );
    gated.attach(listeners! { #[timeout(none)] hook tool_call async |_| pending().await });
    let costly = Reply::text("hi").usage(Usage::new(900, 100));
    let spender: Chat = agent! { model script().reply(costly).latency(secs(1)) };
    let both = fan_out((gated, spender)).within(Budget::new().tokens(100));
    let error = timeout(secs(2), both.run("go")).await.unwrap().unwrap_err();
    assert_eq!(error.stage(), Stage::BudgetExceeded);
}

#[tokio::test(start_paused = true)]
async fn p9_the_stream_of_a_run_that_passed_its_budget_has_the_end_of_a_run_that_it_spawned() {
    let costly = Reply::text("hi").usage(Usage::new(900, 100));
    let inner: Chat = agent! { model script().stall().reply(costly) };
    let outer: Chat = agent! {
        budget Budget::new().tokens(100);
        /// Ask twice.
        skill both async |text| {
            let [_stalls, spends] = [(); 2].map(|()| tokio::spawn(inner.run(text)));
            Ok(spends.await??)
        };
    };
    let run = outer.run("go");
    let events = run.events();
    run.await.unwrap_err();
    assert_balanced(&all_of(events).await);
}
