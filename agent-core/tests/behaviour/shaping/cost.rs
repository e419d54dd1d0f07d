use agent_core::prelude::*;
use agent_core::{Cost, ErrorKind, Limit, Price};

use super::{Wrapped, billed};
use crate::support::*;

/// A `billed` reply costs $0.002 at this.
const PRICE: Price = Price::per_million(1.0, 10.0);

fn bills(events: &[Event]) -> Vec<(String, Usage)> {
    let bill = |event: &Event| match event.payload() {
        Payload::Usage {
            model,
            purpose,
            usage,
            ..
        } => Some((format!("{model} {purpose}"), *usage)),
        _ => None,
    };
    events.iter().filter_map(bill).collect()
}

#[test]
fn each_kind_of_token_is_charged_once_at_its_own_rate() {
    let mut usage = Usage::new(1_000_000, 200_000);
    (usage.cached_input_tokens, usage.cache_write_tokens) = (600_000, 100_000);
    usage.reasoning_tokens = 150_000;
    let price = Price::per_million(3.0, 15.0);
    assert_eq!(price.of(usage), Cost::dollars(6.0));
    let cached = price.cache_read(0.3).cache_write(3.75);
    assert_eq!(cached.of(usage), Cost::dollars(0.9 + 0.18 + 0.375 + 3.0));
    assert_eq!(
        Price::per_million(0.075, 0.0)
            .of(Usage::new(1, 0))
            .picodollars(),
        75_000
    );
    assert_eq!(
        price.of(Usage::new(u64::MAX, u64::MAX)).picodollars(),
        u64::MAX
    );
}

#[test]
fn a_cost_prints_exactly_unless_a_precision_is_given() {
    let printed = [0.0, 0.5, 12.0, 0.000_125].map(|dollars| Cost::dollars(dollars).to_string());
    assert_eq!(printed, ["$0.00", "$0.50", "$12.00", "$0.000125"]);
    assert_eq!(format!("{:>7.2}", Cost::dollars(1.237)), "  $1.24");
}

#[test]
#[should_panic = "must be 0 or more"]
fn a_price_that_is_not_a_number_is_refused() {
    let _ = Price::per_million(f64::NAN, 1.0);
}

#[tokio::test(start_paused = true)]
async fn usage_events_add_up_to_the_report_over_retries_a_summary_a_failover_and_nesting() {
    let failure = |kind| model_error(kind).with_usage(Usage::new(7, 3));
    let inner: Chat = agent! {
        model script().named("small").reply(billed(Reply::text("found")))
            .priced(Price::per_million(0.1, 0.3));
    };
    let primary = script()
        .named("primary")
        .fail(failure(ModelErrorKind::Overloaded))
        .reply(billed(Reply::call("ask", json!({}))))
        .fail(failure(ModelErrorKind::ContextOverflow))
        .fail(failure(ModelErrorKind::Truncated));
    let fallback = script()
        .named("fallback")
        .fail(failure(ModelErrorKind::Overloaded))
        .fail(model_error(ModelErrorKind::ContextOverflow))
        .reply(billed(Reply::text("done")));
    let summarizer = script()
        .named("summarizer")
        .reply(billed(Reply::text("Short.")));
    let agent: Chat = agent! {
        model primary.priced(PRICE).or(Wrapped(fallback.priced(Price::per_million(2.0, 20.0))));
        compaction Compaction::summarize_with(summarizer.priced(PRICE));
        /// Ask.
        tool ask() -> Result<String, AgentError> { inner.run("look").await }
    };
    let run = agent
        .run("go")
        .history([Message::user("long ".repeat(99)), Message::assistant("ok")]);
    let events = run.events();
    let report = run.report().await;
    assert_eq!(report.result.unwrap(), "done");

    let bills = bills(&all_of(events).await);
    let costs: Vec<_> = bills
        .iter()
        .map(|(call, usage)| format!("{call} {}", usage.cost.unwrap()))
        .collect();
    assert_eq!(
        costs,
        [
            "primary turn $0.000037",
            "fallback turn $0.000074",
            "primary turn $0.002",
            "small turn $0.00013",
            "primary turn $0.000037",
            "summarizer summary $0.002",
            "primary turn $0.000037",
            "fallback turn $0.004",
        ]
    );
    let mut total = Usage::default();
    bills.iter().for_each(|(_, usage)| total += *usage);
    assert_eq!(total, report.usage);
    assert_eq!(
        (total.total_tokens(), total.cost),
        (4_440, Some(Cost::dollars(0.008_315)))
    );
}

#[tokio::test]
async fn the_cost_is_unknown_if_any_call_had_no_price() {
    let inner: Chat = agent! { model script().reply(billed(Reply::text("found"))) };
    let model = script()
        .reply(billed(Reply::call("ask", json!({}))))
        .reply(billed(Reply::text("done")));
    let agent: Chat = agent! {
        model model.priced(PRICE);
        /// Ask.
        tool ask() -> Result<String, AgentError> { inner.run("look").await }
    };
    let usage = agent.run("go").report().await.usage;
    assert_eq!((usage.total_tokens(), usage.cost), (3_300, None));
}

#[tokio::test]
async fn a_price_around_a_failover_is_for_the_members_that_have_none() {
    let down = || {
        script()
            .fail(model_error(ModelErrorKind::Truncated).with_usage(Usage::new(1_000, 0)))
            .priced(Price::per_million(5.0, 0.0))
    };
    let up = || script().reply(billed(Reply::text("done")));
    for model in [
        down().or(up()).priced(PRICE),
        Wrapped(down().or(up())).priced(PRICE),
    ] {
        let agent: Chat = agent! { model model; budget Budget::new().cost(Cost::dollars(1.0)) };
        let run = agent.run("go");
        let mut events = run.events();
        assert_eq!(run.report().await.usage.cost, Some(Cost::dollars(0.007)));
        let events = waiting(&mut events);
        let reply = events
            .iter()
            .find(|event| event.kind() == EventKind::MessageEnd);
        assert_eq!(payload(reply.unwrap())["usage"]["cost"], 7_000_000_000u64);
    }
}

#[tokio::test]
async fn a_run_stops_at_the_reply_that_passes_its_cost() {
    let log = Log::default();
    let model = script()
        .reply(billed(Reply::call("add", one_and_two())))
        .repeat();
    let limit = Cost::dollars(0.004);
    let agent = with_tools(model.priced(PRICE), Budget::new().cost(limit), &log);
    let errors = observed(&agent);
    let report = agent.run("go").report().await;
    let error = report.result.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Budget(Limit::Cost(cost)) if *cost == limit));
    assert_has(error, "cost ($0.004); raise it with `Budget::cost`");
    assert_eq!(report.usage.cost, Some(Cost::dollars(0.006)));
    assert_eq!((log.lines().len(), errors.lines().len()), (2, 1));
}

#[tokio::test]
async fn under_a_cost_budget_a_model_with_no_price_fails_by_name_before_any_request() {
    let (primary, spare) = (script().say("hi"), script().named("spare").say("hi"));
    let budget = Budget::new().cost(Cost::dollars(1.0));
    let agent: Chat = agent! { model primary.clone().priced(PRICE).or(spare) };
    let errors = observed(&agent);
    for run in [
        agent.run("go").budget(budget),
        agent.within(budget).run("go"),
    ] {
        let error = run.await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Unpriced { model, .. } if *model == "spare"));
        assert_has(error, "model `spare` has no price");
    }
    assert_eq!(errors.lines(), ["budget_exceeded"; 2]);
    assert_eq!(primary.request_count(), 0);
}

#[tokio::test]
async fn a_long_prompt_is_billed_at_its_tier_and_passes_the_cap() {
    const TIERED: Price =
        Price::per_million(2.0, 12.0).above(200_000, Price::per_million(4.0, 18.0));
    let model = script().reply(Reply::text("done").usage(Usage::new(250_000, 1_000)));
    let agent: Chat = agent! {
        model model.priced(TIERED);
        budget Budget::new().cost(Cost::dollars(0.75));
    };
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap_err().stage(), Stage::BudgetExceeded);
    assert_eq!(report.usage.cost, Some(Cost::dollars(1.018)));
}

#[test]
fn the_highest_tier_that_the_whole_input_passes_counts() {
    let [low, middle, high] = [1.0, 2.0, 3.0].map(|rate| Price::per_million(rate, 0.0));
    for price in [
        low.above(100, middle).above(200, high),
        low.above(200, high).above(100, middle),
        low.above(100, middle.above(200, high)),
    ] {
        for (tokens, rate) in [(100, 1), (101, 2), (200, 2), (201, 3)] {
            let mut usage = Usage::new(tokens, 500);
            usage.cached_input_tokens = 90;
            assert_eq!(price.of(usage).picodollars(), tokens * rate * 1_000_000);
        }
    }
}
