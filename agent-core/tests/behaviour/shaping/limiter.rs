use std::sync::{Arc, Mutex};

use agent_core::Limiter;
use agent_core::prelude::*;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::Wrapped;
use crate::support::*;

/// Answers after `latency` seconds, and logs each request's input and the second at which it came.
#[derive(Clone)]
struct Timed {
    log: Log,
    start: Instant,
    latency: u64,
    tokens: u64,
}

fn timed(latency: u64) -> Timed {
    Timed {
        log: Log::default(),
        start: Instant::now(),
        latency,
        tokens: 0,
    }
}

impl Model for Timed {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let input = request.messages()[0].content();
        self.log
            .add(format!("{input} at {}", self.start.elapsed().as_secs()));
        sleep(self.latency).await;
        Ok(Reply::text("done").usage(Usage::new(self.tokens, 0)))
    }
}

fn chat(model: impl Model) -> Chat {
    agent! { model model }
}

/// Takes 20 requests in each second.
struct Quota {
    start: Instant,
    second: u64,
    taken: u32,
    refused: u32,
}

impl Quota {
    fn shared() -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            start: Instant::now(),
            second: 0,
            taken: 0,
            refused: 0,
        }))
    }

    fn admits(&mut self) -> bool {
        let second = self.start.elapsed().as_secs();
        if second != std::mem::replace(&mut self.second, second) {
            self.taken = 0;
        }
        self.taken += 1;
        self.refused += u32::from(self.taken > 20);
        self.taken <= 20
    }
}

/// How many of 200 runs at once succeed, and how long they take.
async fn storm(model: impl Model) -> (usize, Duration) {
    let (agent, start) = (chat(model), Instant::now());
    let results = join_all((0..200).map(|_| tokio::spawn(agent.run("go")))).await;
    (
        results.into_iter().flatten().flatten().count(),
        start.elapsed(),
    )
}

#[cfg(feature = "openai")]
#[tokio::test]
#[ignore = "takes about ten seconds"]
async fn two_hundred_runs_share_a_server_that_takes_twenty_a_second() {
    use crate::support::server::{Canned, Server};

    async fn against_server(limiter: Limiter) -> (usize, Duration) {
        let quota = Quota::shared();
        let server = Server::answering(move |_| match quota.lock().unwrap().admits() {
            true => Canned::json(
                200,
                json!({"choices": [{"message": {"content": "done"}, "finish_reason": "stop"}]}),
            ),
            false => Canned::json(429, json!({"error": {"message": "slow down"}})),
        });
        let server = server.await;
        storm(
            OpenAi::new("m")
                .base_url(&server.url)
                .api_key("k")
                .limited(&limiter),
        )
        .await
    }
    let at = |rate| against_server(Limiter::new().requests_per_minute(rate));
    let ((right, time), (too_high, slower)) = tokio::join!(at(1_200), at(6_000));
    println!("at the right rate {time:?}, and at five times that {slower:?}");
    assert_eq!((right, too_high), (200, 200));
    // The last 20 cannot start before 9 s.
    assert!(time < secs(9).mul_f64(1.2), "{time:?}");
}

#[tokio::test(start_paused = true)]
async fn all_runs_succeed_whatever_rate_is_set_and_most_fail_with_no_limiter() {
    let server = |quota: Arc<Mutex<Quota>>| {
        let answer = move |_: Request<'_>| match quota.lock().unwrap().admits() {
            true => Ok(Reply::text("done")),
            false => Err(model_error(ModelErrorKind::RateLimit)),
        };
        ScriptedModel::new()
            .reply_with(answer)
            .repeat()
            .latency(Duration::from_millis(300))
    };
    assert!(storm(server(Quota::shared())).await.0 < 100);
    for rate in [1_200, 1_300, 2_400, 60_000, u32::MAX] {
        let (quota, limiter) = (Quota::shared(), Limiter::new().requests_per_minute(rate));
        let (succeeded, time) = storm(server(quota.clone()).limited(&limiter)).await;
        assert_eq!(succeeded, 200, "at {rate}");
        assert!(time < secs(20), "{time:?} at {rate}");
        assert_eq!(quota.lock().unwrap().refused == 0, rate == 1_200);
    }
}

#[tokio::test(start_paused = true)]
async fn agents_that_share_a_limiter_start_in_the_order_that_they_came() {
    let (model, limiter) = (timed(10), Limiter::new().concurrent(2));
    let agents = [(); 2].map(|()| chat(model.clone().limited(&limiter)));
    let mut events = agents[0].events();
    let inputs = ["a", "b", "c", "d", "e"]
        .into_iter()
        .zip(agents.iter().cycle());
    join_all(inputs.map(|(input, agent)| agent.run(input))).await;
    assert_eq!(
        model.log.lines(),
        ["a at 0", "b at 0", "c at 10", "d at 10", "e at 20"]
    );
    let events = waiting(&mut events);
    let waits = events
        .iter()
        .filter(|event| event.kind() == EventKind::LimiterWait);
    let waits: Vec<_> = waits
        .map(|event| payload(event)["waited_ms"].take())
        .collect();
    assert_eq!(waits, [10_000, 20_000]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_counts_against_the_time_budget_and_not_the_calls_timeout() {
    let (model, limiter) = (timed(10), Limiter::new().concurrent(1));
    for model in [
        model.clone().limited(&limiter),
        AnyModel::new(Wrapped(model.limited(&limiter))),
    ] {
        let agent: Chat = agent! {
            model model;
            budget Budget::new().model_timeout(secs(11));
            retry RetryPolicy::none()
        };
        let hurried = agent.run("c").budget(Budget::new().time(secs(15)));
        let results = join_all([agent.run("a"), agent.run("b"), hurried, agent.run("d")]).await;
        let stages: Vec<_> = results
            .into_iter()
            .map(|result| result.err().map(|error| error.stage()))
            .collect();
        assert_eq!(stages, [None, None, Some(Stage::BudgetExceeded), None]);
    }
}

#[tokio::test(start_paused = true)]
async fn runs_that_are_cancelled_dropped_or_left_unpolled_hold_up_nobody() {
    let model = timed(0);
    let agent = chat(
        model
            .clone()
            .limited(&Limiter::new().requests_per_minute(6)),
    );
    agent.run("first").await.unwrap();
    let token = CancellationToken::new();
    let mut runs = [
        agent.run("cancelled").cancel_on(token.clone()),
        agent.run("dropped"),
        agent.run("unpolled"),
    ];
    for run in &mut runs {
        tokio::time::timeout(secs(1), run).await.unwrap_err();
    }
    let [cancelled, dropped, _unpolled] = runs;
    token.cancel();
    assert_eq!(cancelled.await.unwrap_err().stage(), Stage::Cancelled);
    drop(dropped);
    agent.run("last").await.unwrap();
    assert_eq!(model.log.lines(), ["first at 0", "last at 20"]);
}

#[tokio::test(start_paused = true)]
async fn one_rate_limit_error_pauses_all_who_share_the_limiter_up_to_the_policys_cap() {
    for (asked, paused) in [(30, "b at 30"), (3_600, "b at 60")] {
        let (other, limiter) = (timed(0), Limiter::new());
        let refusal = model_error(ModelErrorKind::RateLimit).with_retry_after(secs(asked));
        let refused: Chat =
            agent! { model script().fail(refusal).limited(&limiter); retry RetryPolicy::none() };
        refused.run("a").await.unwrap_err();
        chat(other.clone().limited(&limiter))
            .run("b")
            .await
            .unwrap();
        assert_eq!(other.log.lines(), [paused]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_takes_nothing_fails_after_the_policys_retries() {
    let model = script()
        .fail(model_error(ModelErrorKind::RateLimit))
        .repeat();
    let (succeeded, _) = storm(model.clone().limited(&Limiter::new())).await;
    assert_eq!((succeeded, model.request_count()), (0, 600));
}

#[tokio::test(start_paused = true)]
async fn tokens_are_held_to_a_minutes_limit_by_what_replies_report() {
    let model = Timed {
        tokens: 400,
        ..timed(1)
    };
    let limiter = Limiter::new().concurrent(1).tokens_per_minute(1_000);
    let agent = chat(model.clone().limited(&limiter));
    join_all(["a", "b", "c", "d", "e"].map(|input| agent.run(input))).await;
    assert_eq!(
        model.log.lines(),
        ["a at 0", "b at 1", "c at 61", "d at 62", "e at 123"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_over_the_token_limit_by_itself_goes_alone() {
    let model = Timed {
        tokens: 5_000,
        ..timed(0)
    };
    let agent = chat(model.clone().limited(&Limiter::new().tokens_per_minute(1)));
    join_all(["input a", "input b"].map(|input| agent.run(input))).await;
    assert_eq!(model.log.lines(), ["input a at 0", "input b at 61"]);
}

#[tokio::test(start_paused = true)]
async fn one_slot_is_enough_for_nested_agents_failovers_and_a_limiter_given_twice() {
    let limiter = Limiter::new().concurrent(1);
    let twice = Wrapped(timed(1).limited(&limiter).limited(&limiter)).limited(&limiter);
    let down = script().fail(model_error(ModelErrorKind::Quota));
    let inner = chat(down.or(twice).limited(&limiter));
    let outer: Chat = agent! {
        model script().call("ask", json!({})).say("done").limited(&limiter);
        budget Budget::new().time(secs(60));
        /// Ask.
        tool ask() -> Result<String, AgentError> { inner.run("look").await }
    };
    assert_eq!(outer.run("go").await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_greeting_does_not_wait_for_what_other_calls_spent_beyond_their_estimates() {
    let long = "x".repeat(200_000);
    for earlier in [
        vec![("Write a book.", Usage::new(10, 109_990))],
        vec![("Read the file.", Usage::new(110_000, 0))],
        vec![(&*long, Usage::new(95_000, 10)); 2],
    ] {
        let reply = |model: ScriptedModel, usage| model.reply(Reply::text("done").usage(usage));
        let model = earlier.iter().map(|call| call.1).fold(script(), reply);
        let key = Limiter::new().tokens_per_minute(200_000);
        let agent: Agent<String, String> = agent! { model model.say("Hello.").limited(&key) };
        let start = Instant::now();
        for input in earlier.iter().map(|call| call.0).chain(["Hi."]) {
            agent.run(input.to_owned()).await.unwrap();
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
