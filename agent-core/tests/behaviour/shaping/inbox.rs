use std::sync::{Arc, Barrier};

use agent_core::prelude::*;
use agent_core::{Check, Inbox};
use proptest::prelude::*;

use super::texts;
use crate::support::*;

/// Sends each message at its second.
fn send_at(inbox: Inbox, messages: &'static [(u64, &'static str)]) {
    for (second, text) in messages {
        let inbox = inbox.clone();
        tokio::spawn(async move {
            sleep(*second).await;
            inbox.send(*text).unwrap();
        });
    }
}

fn slow(model: ScriptedModel) -> Chat {
    with_tools(model.latency(secs(10)), Budget::new(), &Log::default())
}

#[tokio::test(start_paused = true)]
async fn messages_join_after_the_results_and_an_answer_does_not_end_the_run_while_one_waits() {
    let agent = slow(
        script()
            .call("nap", json!({"seconds": 10}))
            .say("early")
            .say("done"),
    );
    let run = agent.named("desk").run("go");
    let (inbox, mut events) = (run.inbox(), run.events());
    send_at(run.inbox(), &[(5, "a"), (15, "b"), (25, "c")]);
    let report = run.report().await;
    assert_eq!(report.result.unwrap(), "done");
    assert_eq!(
        texts(&report.new_messages),
        ["go", "", "10", "a", "b", "early", "c", "done"]
    );
    assert_eq!(
        (inbox.send("late"), inbox.unread()),
        (Err("late".into()), vec![])
    );

    let events = waiting(&mut events);
    let turns = events
        .iter()
        .filter(|event| event.kind() == EventKind::TurnStart);
    let read: Vec<_> = turns.map(|event| payload(event)["inbox"].take()).collect();
    assert_eq!(read, [json!(null), json!(["a", "b"]), json!(["c"])]);
}

#[tokio::test(start_paused = true)]
async fn messages_pass_the_input_hooks_and_a_blocked_one_is_given_back_without_another_turn() {
    let agent = slow(script().say("early").say("done"));
    agent.attach(listeners! {
        hook input |input| match input.text() {
            "rude" => Decision::block("be kind"),
            text => Decision::patch(text.to_uppercase()),
        }
    });
    let (run, errors) = (agent.run("go"), observed(&agent));
    let inbox = run.inbox();
    send_at(run.inbox(), &[(5, "more"), (15, "rude")]);
    assert_eq!(
        texts(&run.report().await.messages),
        ["GO", "early", "MORE", "done"]
    );
    assert_eq!(inbox.unread(), ["rude"]);
    assert!(inbox.unread().is_empty() && errors.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_message_that_comes_during_validation_is_answered() {
    let agent: Chat = agent! {
        model script().say("early").say("done");
        validate async |_| { sleep(10).await; Check::pass() };
    };
    let run = agent.run("go");
    send_at(run.inbox(), &[(5, "more")]);
    assert_eq!(run.await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_message_gives_a_model_that_is_repairing_its_tools_back() {
    let model = script().say("many").say("2").latency(secs(10));
    let agent = agent! {
        "count": &str -> u8;
        model model.clone();
        /// Look.
        tool look() {}
    };
    let run = agent.run("go");
    send_at(run.inbox(), &[(5, "look first")]);
    run.await.unwrap();
    assert_eq!(model.requests()[1].tools.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_finishing_tool_ends_the_run_and_what_waits_is_given_back() {
    let agent: Chat = agent! {
        model script().call("close", json!({})).latency(secs(10));
        /// Close.
        #[finishes]
        tool close() -> String { "closed".into() }
    };
    let run = agent.run("go");
    let inbox = run.inbox();
    send_at(run.inbox(), &[(5, "wait")]);
    assert_eq!(run.await.unwrap(), "closed");
    assert_eq!(inbox.unread(), ["wait"]);
}

#[test]
fn a_run_that_is_never_polled_gives_everything_back() {
    let run = doomed().run("go");
    let inbox = run.inbox();
    inbox.send("a").unwrap();
    drop(run);
    assert_eq!(
        (inbox.send("b"), inbox.unread()),
        (Err("b".into()), vec!["a".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_what_came_through_the_inbox() {
    let nap = || Reply::call("nap", json!({"seconds": 1}));
    let overflow = || model_error(ModelErrorKind::ContextOverflow);
    let model = || {
        script()
            .reply(nap())
            .reply(nap())
            .reply(nap())
            .fail(overflow())
            .fail(overflow())
            .say("done")
            .latency(secs(10))
    };
    let forgetful = Compaction::custom(async |overflow| Ok(overflow.messages[..1].to_vec()));
    for (compaction, kept) in [
        (Compaction::trim(), &["go", "a", "b", "", "1", "done"][..]),
        (forgetful, &["go", "", "1", "a", "", "1", "b", "", "1"]),
    ] {
        let agent: Chat = agent! {
            model model();
            compaction compaction;
            /// Wait.
            #[repeatable]
            tool nap(seconds: u64) -> u64 { seconds }
        };
        let run = agent.run("go");
        send_at(run.inbox(), &[(5, "a"), (15, "b")]);
        assert_eq!(texts(&run.report().await.messages), kept);
    }
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Awaited,
    Cancelled,
    Dropped,
}

/// Hands the thread to the senders at every turn, tool and hook.
async fn give_way() {
    std::thread::yield_now();
    tokio::task::yield_now().await;
}

fn restless(steps: &[u8]) -> Chat {
    let model = steps
        .iter()
        .fold(ScriptedModel::new(), |model, step| match step {
            0 => model.fail(model_error(ModelErrorKind::Quota)),
            1 => model.fail(model_error(ModelErrorKind::ContextOverflow)),
            2 => model.call("close", json!({})),
            3 => model.say("refuse me"),
            4..=6 => model.call("work", json!({})),
            _ => model.say("done"),
        });
    agent! {
        model model.repeat();
        /// Work.
        tool work() { give_way().await }
        /// Close.
        #[finishes]
        tool close() -> String { "closed".into() }
        validate async |text| {
            give_way().await;
            if text == "refuse me" { Check::fail("no") } else { Check::pass() }
        };
        hook input async |input| {
            give_way().await;
            match input.text() {
                "m2.7" => Err(DbDown),
                text if text.ends_with('3') => Ok(Decision::block("no")),
                _ => Ok(Decision::proceed()),
            }
        };
        on_event(agent_end) async |_| give_way().await;
    }
}

proptest! {
    #[test]
    fn each_message_from_any_thread_is_in_the_history_or_is_given_back_exactly_once(
        steps in prop::collection::vec(0..10u8, 1..8),
        ending in prop::sample::select(&[Ending::Awaited, Ending::Cancelled, Ending::Dropped][..]),
        polls in 0..40,
        (in_session, wrapped) in any::<(bool, bool)>(),
        gaps in prop::collection::vec(prop::collection::vec(0..12u8, 0..9), 1..4),
    ) {
        let agent = if wrapped { restless(&steps).named("desk") } else { restless(&steps) };
        let (mut session, token) = (agent.session(), CancellationToken::new());
        let run = if in_session { session.run("go") } else { agent.run("go") };
        let (inbox, start) = (run.inbox(), Arc::new(Barrier::new(gaps.len() + 1)));
        let mut expected = Vec::new();
        let mut senders = Vec::new();
        for (thread, gaps) in gaps.into_iter().enumerate() {
            expected.extend((0..gaps.len()).map(|place| format!("m{thread}.{place}")));
            let (inbox, start) = (inbox.clone(), start.clone());
            senders.push(std::thread::spawn(move || {
                let mut given_back = Vec::new();
                start.wait();
                for (place, gap) in gaps.into_iter().enumerate() {
                    (0..gap).for_each(|_| std::thread::yield_now());
                    given_back.extend(inbox.send(format!("m{thread}.{place}")).err());
                    given_back.extend(inbox.unread());
                }
                given_back
            }));
        }

        let interrupt = async {
            for _ in 0..polls {
                give_way().await;
            }
            match ending {
                Ending::Dropped => return,
                Ending::Cancelled => token.cancel(),
                Ending::Awaited => {}
            }
            std::future::pending().await
        };
        start.wait();
        let reported = paused_runtime().block_on(async {
            tokio::select! {
                report = run.cancel_on(token.clone()).report() => report.messages,
                () = interrupt => Vec::new(),
            }
        });

        let history = if in_session { session.messages() } else { reported };
        let given_back: Vec<_> =
            senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect();
        let kept = history.iter().map(|message| message.content().clone());
        let found = kept.chain(given_back).chain(inbox.unread()).map(|text| text.to_string());
        let mut found: Vec<_> = found.filter(|text| text.starts_with('m')).collect();
        found.sort();
        prop_assert_eq!(found, expected);
    }
}
