//! Retry waits and `primary.or(fallback)`.

use agent_core::prelude::*;
use tokio::time::Instant;

use crate::support::*;

fn failing(name: &str, kind: ModelErrorKind) -> ScriptedModel {
    script().named(name).fail(model_error(kind)).repeat()
}

#[tokio::test(start_paused = true)]
async fn waits_double_from_half_a_second_to_eight_with_jitter() {
    let agent: Chat = agent! {
        model failing("m", ModelErrorKind::Overloaded);
        retry RetryPolicy::new().retries(6)
    };
    let mut retries = agent.events().only([EventKind::Retry]);
    assert_has(agent.run("go").await.unwrap_err(), "after 7 attempts");
    let waits: Vec<_> = waiting(&mut retries)
        .iter()
        .map(|retry| payload(retry)["delay_ms"].as_u64().unwrap())
        .collect();
    let full = [500, 1000, 2000, 4000, 8000, 8000];
    assert!(waits.len() == 6 && waits != full, "{waits:?}");
    assert!(
        waits
            .iter()
            .zip(full)
            .all(|(wait, full)| (full * 3 / 4..=full).contains(wait)),
        "{waits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_delay_past_the_time_budget_fails_now() {
    let model = script().fail(model_error(ModelErrorKind::RateLimit).with_retry_after(secs(20)));
    let (agent, start) = (
        with_tools(model, Budget::new().time(secs(10)), &Log::default()),
        Instant::now(),
    );
    assert_has(agent.run("go").await.unwrap_err(), "a wait of 20s");
    assert_eq!(start.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn p3_a_primary_that_errs_panics_or_hangs_is_only_an_event() {
    let broken = [
        failing("a", ModelErrorKind::Quota),
        script().reply_with(|_| panic!("bug")),
        script().stall(),
    ];
    for (primary, kind) in broken.into_iter().zip(["quota", "panicked", "timeout"]) {
        let agent: Chat = agent! {
            model primary.named("a").or(script().named("b").say("hi").latency(secs(599)))
        };
        let (seen, mut events) = (
            observed(&agent),
            agent
                .events()
                .only([EventKind::ModelSelect, EventKind::MessageEnd]),
        );
        assert_eq!(
            (agent.run("go").await.unwrap(), seen.lines().len()),
            ("hi".to_owned(), 0)
        );
        let [select, end] = [(); 2].map(|()| payload(&events.try_recv().unwrap()));
        assert_eq!(
            json!([
                select["from"],
                select["to"],
                select["error"]["kind"],
                end["model"]
            ]),
            json!(["a", "b", kind, "b"])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn when_all_fail_the_first_error_is_returned_and_the_rest_suppressed() {
    let (a, b) = (
        failing("a", ModelErrorKind::Quota),
        failing("b", ModelErrorKind::Overloaded),
    );
    let c = failing("c", ModelErrorKind::Refused);
    for chain in [a.clone().or(b.clone()).or(c.clone()), a.or(b.or(c))] {
        let agent: Chat = agent! { model chain };
        let error = agent.run("go").await.unwrap_err();
        assert_has(&error, "after 3 attempts: quota");
        let others = [
            "fallback model `b` failed: overloaded: scripted overloaded",
            "fallback model `c` failed: refused: scripted refused",
        ];
        assert_eq!(suppressed(&error), others);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_of_the_chain_leaves_out_models_that_failed_for_good_or_asked_for_time() {
    let waiting = script()
        .fail(model_error(ModelErrorKind::RateLimit).with_retry_after(secs(30)))
        .repeat();
    let models = [
        waiting,
        failing("b", ModelErrorKind::Quota),
        failing("c", ModelErrorKind::Overloaded),
    ];
    let [a, b, c] = models.clone();
    with_tools(a.or(b).or(c), Budget::new(), &Log::default())
        .run("go")
        .await
        .unwrap_err();
    assert_eq!(models.map(|model| model.request_count()), [1, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn p3_a_small_fallbacks_overflow_does_not_cost_the_primary_its_retries() {
    let primary = script()
        .fail(model_error(ModelErrorKind::Overloaded))
        .say("hi");
    let agent: Chat =
        agent! { model primary.or(failing("small", ModelErrorKind::ContextOverflow)) };
    assert_eq!(agent.run("go").await.unwrap(), "hi");
}

#[tokio::test(start_paused = true)]
async fn a_history_that_was_compacted_for_a_small_fallback_stays_whole() {
    let primary = script().say("one").say("two").say("three");
    let primary = (0..20).fold(primary, |it, _| it.fail(model_error(ModelErrorKind::Quota)));
    let overflow = || model_error(ModelErrorKind::ContextOverflow);
    let small = script()
        .keep_requests()
        .fail(overflow())
        .call("look", json!({}));
    let small = small.fail(overflow()).say("four");
    let agent: Chat = agent! {
        model primary.or(small.clone());
        /// Look it up.
        tool look() -> &'static str { "found" }
    };
    let mut session = agent.session();
    for input in ["1", "2", "3"] {
        session.run(input).await.unwrap();
    }
    let report = session.run("4").report().await;
    let texts = |all: &[Message]| Vec::from_iter(all.iter().map(|it| it.content().to_string()));

    let asked = small.requests();
    assert!(!texts(&asked[3].messages).contains(&"1".to_owned()));
    let whole = [
        "1", "one", "2", "two", "3", "three", "4", "", "found", "four",
    ];
    assert_eq!(texts(&session.messages()), whole);
    assert_eq!(texts(&report.messages), whole);
    assert_eq!(texts(&report.new_messages), whole[6..]);
}

#[tokio::test(start_paused = true)]
async fn inside_a_users_own_model_each_member_still_has_its_own_time_out() {
    struct Wrapper<M>(M, Duration);
    impl<M: Model> Model for Wrapper<M> {
        async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
            let reply = self.0.complete(request).await;
            tokio::time::sleep(self.1).await;
            reply
        }
    }
    let run_with = async |afterwards: Duration| {
        let chain = script()
            .stall()
            .or(script().stall())
            .or(script().say("third").latency(secs(9)));
        let budget = Budget::new().model_timeout(secs(10));
        let agent: Chat =
            agent! { model Wrapper(chain, afterwards); budget budget; retry RetryPolicy::none() };
        let start = tokio::time::Instant::now();
        (
            agent.run("go").await.map_err(|error| error.stage()),
            start.elapsed(),
        )
    };
    assert_eq!(run_with(secs(0)).await, (Ok("third".to_owned()), secs(29)));
    assert_eq!(
        run_with(secs(3600)).await,
        (Err(Stage::LlmCallFailed), secs(30)),
        "the wrapper's own hang is timed"
    );
}

/// Runs `model` with a time budget of 60 s. Gives the answer and the seconds that it took.
async fn within_a_minute(model: impl Model) -> (String, u64) {
    let agent: Chat = agent! { model model; budget Budget::new().time(secs(60)) };
    let start = Instant::now();
    (agent.run("go").await.unwrap(), start.elapsed().as_secs())
}

fn answering(text: &str, after: u64) -> ScriptedModel {
    script().named(text).say(text).latency(secs(after))
}

#[tokio::test(start_paused = true)]
async fn the_next_member_starts_when_one_has_been_silent_for_its_share_of_the_time() {
    let hung = || script().stall();
    let two = hung().or(answering("b", 2));
    assert_eq!(within_a_minute(two).await, ("b".to_owned(), 32));
    for three in [
        hung().or(hung()).or(answering("c", 2)),
        hung().or(hung().or(answering("c", 2))),
    ] {
        assert_eq!(within_a_minute(three).await, ("c".to_owned(), 42));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_primary_still_wins_if_it_delivers_first() {
    for fallback in [answering("b", 20), failing("b", ModelErrorKind::Quota)] {
        let chain = answering("a", 40).or(fallback.clone());
        assert_eq!(within_a_minute(chain).await, ("a".to_owned(), 40));
        assert_eq!(fallback.request_count(), 1);
    }
}

/// Streams each word after so many seconds, and then answers with them all.
struct Typist(&'static [(u64, &'static str)]);

impl Model for Typist {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        for (seconds, word) in self.0 {
            sleep(*seconds).await;
            request.stream_text(word).await;
        }
        Ok(Reply::text(
            self.0.iter().map(|(_, word)| *word).collect::<String>(),
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_keeps_streaming_is_not_silent() {
    let fallback = answering("b", 1);
    let chain = Typist(&[(25, "a"), (25, "a")]).or(fallback.clone());
    assert_eq!(within_a_minute(chain).await, ("aa".to_owned(), 50));
    assert_eq!(fallback.request_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn when_two_members_stream_at_once_the_updates_add_up_to_the_winners_text() {
    let primary = || Typist(&[(1, "a1 "), (33, "a2 "), (6, "a3")]);
    let races = [
        (Typist(&[(1, "b1 "), (4, "b2")]), "b1 b2"),
        (Typist(&[(1, "b1 "), (20, "b2")]), "a1 a2 a3"),
    ];
    for (fallback, winner) in races {
        let agent: Chat =
            agent! { model primary().or(fallback); budget Budget::new().time(secs(60)) };
        let mut updates = agent.events().only([EventKind::MessageUpdate]);
        assert_eq!(agent.run("go").await.unwrap(), winner);
        let mut shown = String::new();
        for update in waiting(&mut updates).iter().map(payload) {
            if update["discard"] == true {
                shown.clear();
            }
            shown += update["delta"].as_str().unwrap_or_default();
        }
        assert_eq!(shown, winner);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_retried_beside_a_silent_primary_and_its_failure_is_not_lost() {
    let flaky = script()
        .fail(model_error(ModelErrorKind::Overloaded))
        .say("b");
    assert_eq!(
        within_a_minute(script().stall().or(flaky)).await,
        ("b".to_owned(), 30)
    );

    let down = failing("b", ModelErrorKind::Overloaded);
    let chain = script().stall().or(down.clone());
    let agent: Chat = agent! { model chain; budget Budget::new().time(secs(60)) };
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(
        (error.stage(), down.request_count()),
        (Stage::BudgetExceeded, 3)
    );
    assert_eq!(
        suppressed(&error),
        ["model `b` failed: overloaded: scripted overloaded"]
    );
}
