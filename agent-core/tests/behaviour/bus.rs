//! Subscribers, `on_event` listeners and the catalog.

use std::collections::HashSet;
use std::fmt::{Debug, Display};
use std::pin::Pin;
use std::str::FromStr;
use std::task::Poll;

use agent_core::HookKind;
use agent_core::prelude::*;

use crate::errors::failing_runs;
use crate::support::*;

fn greeter() -> Chat {
    agent! { model ScriptedModel::new().say("hello").repeat() }
}

/// A run with a retry, parallel tools, a recovery, a refusal and a broken listener.
fn eventful() -> Chat {
    let calls = Reply::call("nap", json!({"seconds": 2}))
        .and_call("broken", json!({"after": 1}))
        .and_call("add", one_and_two());
    let model = script()
        .fail(model_error(ModelErrorKind::Overloaded))
        .reply(calls)
        .say("done")
        .latency(secs(1));
    let agent = with_tools(model, Budget::new(), &Log::default());
    agent.attach(listeners! {
        hook tool_call("add") async |_| { sleep(1).await; Decision::block("no sums") }
        hook tool_result async |_| { sleep(1).await; Decision::proceed() }
        on_tool_error async |failure| {
            sleep(1).await;
            if failure.attempt() == 1 { Recovery::retry(1) } else { Recovery::value(0) }
        }
        on_tool_use async |_| { sleep(1).await; Err("bug".into()) }
    });
    agent
}

#[tokio::test]
async fn a_runs_stream_tells_each_step_as_documented_json_and_ends_with_the_run() {
    let agent = with_tools(
        script().call("add", one_and_two()).say("3"),
        Budget::new(),
        &Log::default(),
    );
    let run = agent.run("go").session_id("s-1");
    let (mut stream, mut events) = (run.events(), Vec::new());
    tokio::spawn(run);
    while let Some(event) = stream.recv().await {
        events.push(event);
    }
    let tool_turn = [
        "turn_start",
        "message_end",
        "tool_execution_start",
        "tool_execution_end",
        "turn_end",
    ];
    let last_turn = ["turn_start", "message_end", "turn_end"];
    assert_eq!(
        kinds(&events),
        [&["agent_start"][..], &tool_turn, &last_turn, &["agent_end"]].concat()
    );
    let payload = json!({
        "session_id": "s-1", "run_id": events[0].run_id(), "agent": "agent", "turn": 1,
        "tool": "add", "call_id": "call00001", "attempt": 1, "arguments": {"a": 1, "b": 2},
    });
    assert_eq!(
        json!(events[3]),
        json!({"event": "tool_execution_start", "seq": 3, "payload": payload})
    );
}

#[tokio::test]
async fn streams_end_when_their_run_or_agent_is_gone_unused() {
    let agent = greeter();
    let (mut of_agent, mut of_run) = (agent.events(), agent.run("never awaited").events());
    drop(agent);
    assert!(of_run.recv().await.is_none() && of_agent.recv().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn events_parse_back_from_their_json() {
    let agent = eventful();
    let (mut all, mut tiny) = (agent.events(), agent.events().capacity(1));
    agent.run("go").await.unwrap();
    agent.run("off the script").await.unwrap_err();
    for event in [waiting(&mut all), waiting(&mut tiny)].concat() {
        assert_eq!(
            serde_json::from_str::<Event>(&json!(event).to_string()).unwrap(),
            event
        );
    }
}

#[tokio::test]
async fn a_filtered_subscriber_numbers_only_what_it_asked_for() {
    let agent = greeter();
    let mut ends = agent.events().only([EventKind::AgentEnd]);
    for _ in 0..3 {
        agent.run("hi").await.unwrap();
    }
    assert_eq!(
        waiting(&mut ends)
            .iter()
            .map(Event::seq)
            .collect::<Vec<_>>(),
        [Some(0), Some(1), Some(2)]
    );
}

#[tokio::test]
async fn a_filter_applies_to_what_is_waiting_and_whatever_others_ask_for() {
    let agent = greeter();
    let (late, _everything) = (agent.events(), agent.events());
    agent.run("hi").await.unwrap();
    let mut late = late.only([EventKind::TurnEnd, EventKind::AgentEnd, EventKind::TurnEnd]);
    agent.run("hi").await.unwrap();
    assert_eq!(
        kinds(&waiting(&mut late)),
        ["turn_end", "agent_end", "turn_end", "agent_end"]
    );
}

#[tokio::test]
#[ignore = "takes about ten seconds"]
async fn p9_a_subscriber_that_never_reads_holds_1024_events_after_100_000_runs() {
    let agent = greeter();
    let mut events = agent.events();
    for _ in 0..100_000 {
        agent.run("hi").await.unwrap();
    }
    let events = waiting(&mut events);
    assert_eq!(
        json!(events[0]),
        json!({"event": "events_lost", "payload": {"lost": 500_000 - 1024}})
    );
    assert_eq!(
        (events.len(), events[1].seq(), events[1024].seq()),
        (1025, Some(500_000 - 1024), Some(499_999))
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn p9_with_many_threads_delivered_and_lost_add_up_to_emitted() {
    let agent = greeter();
    let mut events = agent.events().capacity(4);
    for _ in 0..8 {
        let agent = agent.clone();
        tokio::spawn(async move {
            for _ in 0..1000 {
                agent.run("hi").await.unwrap();
            }
        });
    }
    drop(agent);
    let (mut delivered, mut shed) = (0, 0);
    while let Some(event) = events.recv().await {
        if let Payload::EventsLost { lost, .. } = event.payload() {
            shed += lost;
        } else {
            assert_eq!(event.seq(), Some(delivered + shed));
            delivered += 1;
        }
    }
    assert!(shed > 0);
    assert_eq!(delivered + shed, 8 * 1000 * 5);
}

#[tokio::test(start_paused = true)]
async fn p9_every_start_has_its_end_at_every_stage() {
    for (_, agent, token) in failing_runs() {
        let mut events = agent.events();
        agent.run("go").cancel_on(token).await.unwrap_err();
        let events = waiting(&mut events);
        assert_balanced(&events);
        assert!(kinds(&events).ends_with(&["error", "agent_end"]));
    }
}

#[tokio::test(start_paused = true)]
async fn p9_every_start_has_its_end_when_dropped_or_cancelled_at_each_await_point() {
    for cancel in [false, true] {
        for polls in 1.. {
            let (agent, heard, token) = (eventful(), Log::default(), CancellationToken::new());
            agent.attach(listeners! {
                clone heard;
                on_event async |event| { sleep(1).await; heard.add(event.kind()) }
            });
            let (mut events, mut run, mut left) = (
                agent.events(),
                agent.run("go").cancel_on(token.clone()),
                polls,
            );
            let finished = std::future::poll_fn(|cx| {
                let finished = Pin::new(&mut run).poll(cx).is_ready();
                left -= 1;
                if finished || left == 0 {
                    Poll::Ready(finished)
                } else {
                    Poll::Pending
                }
            });
            let finished = finished.await;
            token.cancel();
            if cancel && !finished {
                let _ = run.await;
            } else {
                drop(run);
            }
            agent.drain().await;
            let events = waiting(&mut events);
            assert_balanced(&events);
            assert_eq!(heard.lines(), kinds(&events), "after {polls} polls");
            if finished {
                assert!(polls > 20, "the run has only {polls} await points");
                break;
            }
        }
    }
}

#[tokio::test]
async fn broken_event_listeners_hear_of_each_other_but_not_of_themselves() {
    let (agent, log) = (doomed(), Log::default());
    for name in ["a", "b"] {
        agent.attach(listeners! {
            clone log;
            #[name(name)]
            on_event(error | listener_failed) |event| {
                log.add(
                    format!(
                        "{name} hears {}",
                        payload(event)["listener"].as_str().unwrap_or("the error")
                    )
                );
                Err("bug".into())
            }
        });
    }
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(
        log.lines(),
        [
            "a hears the error",
            "b hears the error",
            "b hears a",
            "a hears b"
        ]
    );
    let counts: Vec<_> = error
        .suppressed()
        .iter()
        .map(|failure| (failure.who(), failure.count()))
        .collect();
    assert_eq!(counts, [("a", 2), ("b", 2)]);
}

#[test]
fn names_are_unique_and_each_prints_parses_and_round_trips() {
    fn check<T>(all: &[T])
    where
        T: Display
            + Debug
            + PartialEq
            + FromStr<Err: Display + Debug>
            + serde::Serialize
            + serde::de::DeserializeOwned,
    {
        assert_eq!(
            all.iter().map(T::to_string).collect::<HashSet<_>>().len(),
            all.len()
        );
        for name in all {
            assert_eq!(
                (&name.to_string().parse::<T>().unwrap(), json!(name)),
                (name, json!(name.to_string()))
            );
            assert_eq!(&serde_json::from_value::<T>(json!(name)).unwrap(), name);
        }
        assert_has("nonsense".parse::<T>().unwrap_err(), &all[0].to_string());
    }
    check(EventKind::ALL);
    check(HookKind::ALL);
    check(Stage::ALL);
}

#[test]
fn the_macros_know_every_stage_and_event_by_its_name() {
    macro_rules! accepted {
        ($slot:ident: $($name:ident)*) => {{
            let _ = listeners! { $slot($($name)|*) |_| () };
            [$(stringify!($name)),*]
        }};
    }
    let stages = accepted!(on_error: llm_call_failed response_parse_failed budget_exceeded
        skill_routing_failed skill_failed tool_failed permission_denied hook_failed cancelled
        resume_failed store_failed);
    let events = accepted!(on_event: agent_start agent_end turn_start turn_end model_select
        message_update message_end tool_execution_start tool_execution_end tool_recovery retry
        compaction skill_chosen knowledge_used permission_denied listener_failed error events_lost
        usage extension_down tool_execution_update limiter_wait output_update reasoning_update
        approval_requested);
    assert_eq!(
        (json!(stages), json!(events)),
        (json!(Stage::ALL), json!(EventKind::ALL))
    );
}

#[tokio::test(start_paused = true)]
async fn an_async_event_listener_hears_of_a_block_and_a_quick_tool_before_a_slow_one_ends() {
    let calls = Reply::call("nap", json!({"seconds": 9}))
        .and_call("nap", json!({"seconds": 1}))
        .and_call("add", one_and_two());
    let (log, start) = (Log::default(), tokio::time::Instant::now());
    let agent = with_tools(
        script().reply(calls).say("done"),
        Budget::new(),
        &Log::default(),
    );
    agent.attach(listeners! {
        clone log;
        on_event(
            tool_execution_end | permission_denied
        ) async |_| log.add(start.elapsed().as_secs())
    });
    agent.attach(listeners! { hook tool_call("add") |_| Decision::block("no") });
    agent.run("go").await.unwrap();
    assert_eq!(log.lines(), ["0", "1", "9"]);
}
