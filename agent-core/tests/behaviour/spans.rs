//! The `tracing` spans of runs, model calls and tools.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use agent_core::Value;
use agent_core::prelude::*;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::DefaultGuard;
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::support::*;

#[derive(Clone, Debug, Default)]
struct Seen {
    /// The names from the root down, joined by ` > `.
    path: String,
    fields: BTreeMap<&'static str, Value>,
}

impl Seen {
    fn insert(&mut self, field: &Field, value: Value) {
        assert_eq!(
            self.fields.insert(field.name(), value),
            None,
            "{field} would be exported twice"
        );
    }

    #[track_caller]
    fn has(&self, expected: Value) {
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(
                self.fields.get(name.as_str()).unwrap_or(&Value::Null),
                value,
                "{name} of {self:#?}"
            );
        }
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.fields[name].as_str().unwrap()).unwrap()
    }
}

impl Visit for Seen {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.insert(field, json!(format!("{value:?}")));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.insert(field, json!(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.insert(field, json!(value));
    }
}

/// The spans that have closed, in that order. It has no filter, so it gets all that any subscriber
/// could.
#[derive(Clone, Default)]
struct Closed(Arc<Mutex<Vec<Seen>>>);

impl Closed {
    fn capture() -> (Self, DefaultGuard) {
        // For the second subscriber that it leaves behind.
        drop(Log::default().capture_tracing());
        let closed = Self::default();
        (
            closed.clone(),
            tracing::subscriber::set_default(Registry::default().with(closed)),
        )
    }

    fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Layer<Registry> for Closed {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        let (span, mut seen) = (cx.span(id).unwrap(), Seen::default());
        attributes.record(&mut seen);
        let above = span
            .parent()
            .map(|parent| format!("{} > ", parent.extensions().get::<Seen>().unwrap().path));
        let name = seen
            .fields
            .get("otel.name")
            .and_then(Value::as_str)
            .unwrap_or(span.name());
        seen.path = above.unwrap_or_default() + name;
        span.extensions_mut().insert(seen);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, Registry>) {
        values.record(
            cx.span(id)
                .unwrap()
                .extensions_mut()
                .get_mut::<Seen>()
                .unwrap(),
        );
    }

    fn on_close(&self, id: Id, cx: Context<'_, Registry>) {
        self.0
            .lock()
            .unwrap()
            .push(cx.span(&id).unwrap().extensions_mut().remove().unwrap());
    }
}

fn paths(spans: &[Seen]) -> Vec<&str> {
    spans.iter().map(|span| span.path.as_str()).collect()
}

fn failed(error_type: &str) -> Value {
    json!({"error.type": error_type, "otel.status_code": "ERROR", "agent_core.outcome": "error"})
}

fn ended(outcome: &str) -> Value {
    json!({"error.type": null, "otel.status_code": null, "agent_core.outcome": outcome})
}

#[tokio::test]
async fn spans_follow_the_conventions_and_close_with_the_run() {
    let (closed, _guard) = Closed::capture();
    let call = ToolCall::new("add", one_and_two().to_string()).with_id("c1");
    let model = script()
        .named("small")
        .reply(
            Reply::default()
                .with_calls([call])
                .usage(Usage::new(10, 2))
                .model("small-2"),
        )
        .reply(Reply::text("3").usage(Usage::new(20, 1)));
    let mut kept = with_tools(model, Budget::new(), &Log::default())
        .run("go")
        .session_id("s1");
    (&mut kept).await.unwrap();

    let spans = closed.take();
    let [ask, tool, answer, run] = &spans[..] else {
        panic!("{spans:#?}")
    };
    for span in &spans {
        span.has(ended("success"));
        span.has(json!({"gen_ai.agent.name": "agent", "gen_ai.conversation.id": "s1"}));
    }
    ask.has(json!({
        "otel.name": "chat small", "otel.kind": "client", "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "scripted", "gen_ai.request.model": "small",
        "gen_ai.response.model": "small-2",
        "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2,
        "gen_ai.response.finish_reasons": r#"["tool_call"]"#,
    }));
    tool.has(json!({
        "otel.name": "execute_tool add", "otel.kind": "internal",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add", "gen_ai.tool.call.id": "c1",
    }));
    answer.has(json!({"gen_ai.response.finish_reasons": r#"["stop"]"#, "agent_core.turn": 2}));
    run.has(json!({
        "otel.name": "invoke_agent agent", "otel.kind": "internal",
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 3,
    }));
}

#[tokio::test(start_paused = true)]
async fn parallel_tools_and_inner_agents_keep_their_own_children() {
    let (closed, _guard) = Closed::capture();
    let inner: Chat = agent! {
        "inner": &'static str -> String;
        model script().named("b").latency(secs(2)).say("ok")
    };
    let both = Reply::call("delegate", json!({})).and_call("query", json!({}));
    let outer: Chat = agent! {
        "outer": &'static str -> String;
        model script().named("a").reply(both).say("done");
        clone inner;

        /// Ask another agent, on a task of its own.
        tool delegate() -> Result<String, AgentError> {
            tokio::spawn(inner.run("go")).await.unwrap()
        }

        /// Open a span while the other tool waits.
        tool query() -> u8 {
            sleep(1).await;
            drop(info_span!("sql"));
            0
        }
    };
    outer.run("go").await.unwrap();
    let expected = [
        "invoke_agent outer > chat a",
        "invoke_agent outer > execute_tool query > sql",
        "invoke_agent outer > execute_tool query",
        "invoke_agent outer > execute_tool delegate > invoke_agent inner > chat b",
        "invoke_agent outer > execute_tool delegate > invoke_agent inner",
        "invoke_agent outer > execute_tool delegate",
        "invoke_agent outer > chat a",
        "invoke_agent outer",
    ];
    assert_eq!(paths(&closed.take()), expected);
}

#[tokio::test]
async fn the_parent_is_where_the_run_is_awaited_or_else_where_it_was_made() {
    let (closed, _guard) = Closed::capture();
    let agent: Chat = agent! { model script().say("ok").repeat() };
    let make = || info_span!("made").in_scope(|| agent.run("go"));
    tokio::spawn(make()).await.unwrap().unwrap();
    assert_eq!(
        paths(&closed.take())[1..],
        ["made > invoke_agent agent", "made"]
    );
    make().instrument(info_span!("awaited")).await.unwrap();
    assert_eq!(
        paths(&closed.take())[2..],
        ["awaited > invoke_agent agent", "awaited"]
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_of_each_failover_member_has_a_span() {
    let (closed, _guard) = Closed::capture();
    let first = script()
        .named("first")
        .fail(model_error(ModelErrorKind::Overloaded))
        .repeat();
    let second = script()
        .named("second")
        .fail(model_error(ModelErrorKind::RateLimit))
        .say("ok");
    let agent: Chat = agent! { model first.or(second) };
    agent.run("go").await.unwrap();

    let spans = closed.take();
    let (first, second) = (
        "invoke_agent agent > chat first",
        "invoke_agent agent > chat second",
    );
    assert_eq!(
        paths(&spans),
        [first, second, first, second, "invoke_agent agent"]
    );
    let ends = [
        failed("overloaded"),
        failed("rate_limit"),
        failed("overloaded"),
        ended("success"),
        ended("success"),
    ];
    spans.iter().zip(ends).for_each(|(span, end)| span.has(end));
}

#[tokio::test]
async fn a_failed_tool_has_its_kind_and_the_run_its_stage_and_error_id() {
    let (closed, _guard) = Closed::capture();
    let agent = with_tools(
        script().call("broken", json!({})),
        Budget::new(),
        &Log::default(),
    );
    agent.attach(listeners! { on_tool_error |_| Recovery::retry(1) });
    let error = agent.run("go").await.unwrap_err();

    let spans = closed.take();
    let [_, once, twice, run] = &spans[..] else {
        panic!("{spans:#?}")
    };
    once.has(failed("error"));
    twice.has(json!({"error.type": "error", "agent_core.attempt": 2}));
    run.has(failed("tool_failed"));
    run.has(json!({"agent_core.error.id": error.id(), "agent_core.run.id": error.run_id()}));
}

#[tokio::test(start_paused = true)]
async fn abandoned_work_closes_as_dropped() {
    let (closed, _guard) = Closed::capture();
    let napping = script().call("nap", json!({"seconds": 9}));
    tokio::time::timeout(
        secs(1),
        with_tools(napping, Budget::new(), &Log::default()).run("go"),
    )
    .await
    .unwrap_err();
    with_tools(
        script().stall(),
        Budget::new().time(secs(1)),
        &Log::default(),
    )
    .run("go")
    .await
    .unwrap_err();

    let spans = closed.take();
    let [_, tool, dropped, call, stopped] = &spans[..] else {
        panic!("{spans:#?}")
    };
    [tool, dropped, call]
        .iter()
        .for_each(|span| span.has(ended("dropped")));
    stopped.has(failed("budget_exceeded"));
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_outlives_its_caller_stays_in_the_span() {
    let (closed, _guard) = Closed::capture();
    let agent = doomed();
    agent.attach(listeners! {
        on_error async |_| {
            sleep(2).await;
            drop(info_span!("page"));
        }
    });
    tokio::time::timeout(secs(1), agent.run("go"))
        .await
        .unwrap_err();
    agent.drain().await;
    let spans = closed.take();
    assert_eq!(
        paths(&spans)[1..],
        ["invoke_agent agent > page", "invoke_agent agent"]
    );
    spans[2].has(failed("llm_call_failed"));
}

#[tokio::test]
async fn content_is_off_unless_asked_for() {
    let (closed, _guard) = Closed::capture();
    let model = script()
        .call("add", json!({"a": 7654000, "b": 321}))
        .call("broken", json!({}))
        .repeat();
    let agent = with_tools(model, Budget::new(), &Log::default());
    agent.run("a private matter").await.unwrap_err();
    let without = format!("{:?}", closed.take());
    agent
        .run("a private matter")
        .trace_content()
        .await
        .unwrap_err();
    let with = format!("{:?}", closed.take());
    for content in [
        "a private matter",
        "7654000",
        "7654321",
        "the database is down",
    ] {
        assert!(!without.contains(content), "{without}");
        assert_has(&with, content);
    }
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn a_durable_run_traces_content_when_prepare_asks_for_it() {
    let (closed, _guard) = Closed::capture();
    let agent = agent! { "desk": String -> String; model script().say("Noted.").repeat() };
    let desk = agent.durable(&agent_core::Store::memory(), "desk");
    let desk = desk.prepare(|setup, _| match setup.key() {
        "traced" => setup.trace_content(),
        _ => setup,
    });
    for (key, is_traced) in [("plain", false), ("traced", true)] {
        desk.run(key, "a private matter".into()).await.unwrap();
        let spans = format!("{:?}", closed.take());
        assert_eq!(spans.contains("a private matter"), is_traced, "{spans}");
    }
}

#[tokio::test]
async fn content_is_what_the_hooks_let_through() {
    let (closed, _guard) = Closed::capture();
    let agent = with_tools(
        script().call("add", one_and_two()).say("secret answer"),
        Budget::new(),
        &Log::default(),
    );
    agent.attach(listeners! {
        hook input |_| Decision::patch("[input]");
        hook model_request |_| Decision::patch(RequestPatch::new().prompt("[prompt]"));
        hook tool_call |_| Decision::patch(json!({"b": 0}));
        hook tool_result |_| Decision::patch("[result]");
        hook output |_| Decision::patch("[answer]");
    });
    agent.run("secret input").trace_content().await.unwrap();

    let spans = closed.take();
    assert!(!format!("{spans:?}").contains("secret"), "{spans:#?}");
    let [_, tool, answer, run] = &spans[..] else {
        panic!("{spans:#?}")
    };
    let text = |content| json!([{"type": "text", "content": content}]);
    assert_eq!(
        tool.json("gen_ai.tool.call.arguments"),
        json!({"a": 1, "b": 0})
    );
    tool.has(json!({"gen_ai.tool.call.result": "[result]"}));
    assert_eq!(answer.json("gen_ai.system_instructions"), text("[prompt]"));
    let messages = answer.json("gen_ai.input.messages");
    assert_eq!(
        messages[0],
        json!({"role": "user", "parts": text("[input]")})
    );
    assert_eq!(messages[1]["parts"][0]["name"], "add");
    assert_has(&messages[2]["parts"][0]["response"], "[result]");
    assert_eq!(
        run.json("gen_ai.output.messages")[0]["parts"],
        text("[answer]")
    );
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn the_stretches_of_a_durable_run_have_one_run_id() {
    let (closed, _guard) = Closed::capture();
    let store = agent_core::Store::memory();
    let desk = agent! {
        "desk": String -> String;
        model script().call("pay", json!({})).say("paid");
        /// Pay.
        tool pay() {}
        hook tool_call |_| Decision::ask("money");
    }
    .durable(&store, "desk");
    desk.run("key", "go".to_owned()).await.unwrap();
    store
        .approve(store.approvals().await.unwrap()[0].id(), "ada")
        .await
        .unwrap();
    desk.resume("key").await.unwrap();

    let run_id = desk.status("key").await.unwrap().run_id;
    let mut runs = closed.take();
    runs.retain(|span| span.fields.contains_key("agent_core.run.id"));
    assert_eq!(runs.len(), 2);
    for (run, outcome) in runs.iter().zip(["suspended", "success"]) {
        run.has(json!({"agent_core.run.id": run_id, "agent_core.outcome": outcome}));
    }
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn the_stretches_of_a_run_are_numbered_and_go_under_the_span_that_prepare_gives() {
    let ((closed, _guard), store) = (Closed::capture(), agent_core::Store::memory());
    let desk = agent! {
        "desk": String -> String;
        model script().call("pay", json!({})).say("done").by_turn();
        /// Pay.
        tool pay() {}
        hook tool_call |_| Decision::ask("money");
    }
    .durable(&store, "desk")
    .prepare(|setup, _| setup.span(info_span!("ticket")));
    desk.run("key", "go".to_owned()).await.unwrap();
    let approvals = store.approvals().await.unwrap();
    store.approve(approvals[0].id(), "ada").await.unwrap();
    desk.resume("key").await.unwrap();

    let mut runs = closed.take();
    runs.retain(|span| span.path == "ticket > invoke_agent desk");
    let id = desk.status("key").await.unwrap().run_id;
    for (run, (stretch, outcome)) in [(1, "suspended"), (2, "success")].iter().enumerate() {
        runs[run].has(json!({"agent_core.run.id": id, "agent_core.run.stretch": stretch}));
        runs[run].has(ended(outcome));
    }
}

#[tokio::test]
async fn spans_have_the_cached_and_the_reasoning_tokens() {
    let (closed, _guard) = Closed::capture();
    let mut usage = Usage::new(100, 20);
    (usage.cached_input_tokens, usage.cache_write_tokens) = (40, 10);
    usage.reasoning_tokens = 5;
    let agent: Chat = agent! { model script().reply(Reply::text("done").usage(usage)) };
    agent.run("go").await.unwrap();
    let spans = closed.take();
    assert_eq!(spans.len(), 2);
    for span in spans {
        span.has(json!({
            "gen_ai.usage.cache_read.input_tokens": 40,
            "gen_ai.usage.cache_write.input_tokens": 10,
            "gen_ai.usage.reasoning.output_tokens": 5,
        }));
    }
}
