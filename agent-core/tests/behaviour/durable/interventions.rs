//! Groups of failures, what a retry would do, and interventions.

use agent_core::{
    Filter, Intervention, OnRetry, OutcomeUnknown, Settlement, Submission, UpdateKind,
};

use super::suite::steps::types;
use super::*;

on_every_store! {
    failures_that_differ_only_in_numbers_are_one_group_until_they_are_dealt_with,
    failures_of_other_tools_statuses_or_words_without_spaces_are_other_groups,
    a_plan_names_the_calls_that_a_retry_then_makes,
    a_plan_warns_of_a_recorded_skill_whose_outcome_is_unknown,
    a_plan_knows_of_unknown_outcomes_settlements_and_later_runs,
    an_intervention_is_kept_with_who_made_it_and_acts_once,
    a_run_is_found_by_any_of_its_ids_only_if_it_passes_the_filter,
    unsent_pages_are_listed_by_their_runs_labels,
}

/// Fails with its input as the message.
fn echoing(store: &Store) -> Desk {
    let fail = |request: agent_core::Request<'_>| {
        Err(ModelError::new(
            ModelErrorKind::Quota,
            request.messages()[0].content().text(),
        ))
    };
    agent! { "desk": String -> String; model script().reply_with(fail).repeat() }
        .durable(store, "desk")
}

async fn fail(desk: &Desk, key: &str, tenant: &str, input: &str) -> AgentError {
    let submission = Submission::new().label("tenant", tenant);
    desk.submit_with(key, input.to_owned(), submission)
        .await
        .unwrap();
    desk.resume(key).await.unwrap_err()
}

async fn groups(store: &Store, filter: Filter) -> Vec<String> {
    let groups = store.failures(filter).await.unwrap();
    groups
        .iter()
        .map(|group| format!("{} from {}", group.runs, group.first.key))
        .collect()
}

async fn plan(store: &Store) -> Vec<String> {
    let plan = store
        .retry_plans(Filter::new().key("key"))
        .await
        .unwrap()
        .items
        .remove(0);
    let calls = plan.calls.iter().map(|call| {
        format!(
            "{} {}",
            call.arguments["what"].as_str().unwrap_or(&call.tool),
            call.on_retry
        )
    });
    plan.refusal.into_iter().chain(calls).collect()
}

async fn failures_that_differ_only_in_numbers_are_one_group_until_they_are_dealt_with(
    store: Store,
) {
    let desk = echoing(&store);
    let first = fail(&desk, "a", "acme", "request 17 has no credit").await;
    fail(&desk, "b", "acme", "the region is closed").await;
    let last = fail(&desk, "c", "globex", "request 9f2 has no credit").await;
    desk.submit("d", String::new()).await.unwrap();
    desk.cancel("d").await.unwrap();
    desk.resume("d").await.unwrap_err();
    assert_eq!(
        groups(&store, Filter::new()).await,
        ["2 from a", "1 from b"]
    );
    assert_eq!(groups(&store, Filter::new().limit(1)).await, ["2 from a"]);
    assert_eq!(
        groups(&store, Filter::new().label("tenant", "globex")).await,
        ["1 from c"]
    );

    let cause = store.failures(Filter::new()).await.unwrap().remove(0).id;
    assert_eq!(
        store
            .runs(Filter::new().group(cause))
            .await
            .unwrap()
            .items
            .len(),
        2
    );
    store
        .intervene("desk", "a", "ada", Intervention::dismiss(first.id()))
        .await
        .unwrap();
    store
        .intervene("desk", "c", "ada", Intervention::retry(last.id()))
        .await
        .unwrap();
    assert_eq!(groups(&store, Filter::new()).await, ["1 from b"]);
    let unfinished = store.runs(Filter::new().unfinished()).await.unwrap().items;
    assert_eq!(
        Vec::from_iter(unfinished.iter().map(|run| &*run.key)),
        ["c"]
    );
    desk.retry("a").await.unwrap();
    desk.resume("a").await.unwrap_err();
    assert_eq!(
        groups(&store, Filter::new()).await,
        ["1 from a", "1 from b"]
    );
}

/// Its tool `act` fails once if `what` begins with "fails", and leaves its outcome unknown if with "hangs".
fn acting(
    name: &str,
    script: ScriptedModel,
    log: &Log,
) -> agent_core::AgentBuilder<String, String> {
    let tools = tools! {
        clone log;
        /// Act.
        #[sequential]
        tool act(what: String) -> Result<(), BoxError> {
            let is_first = !log.lines().contains(&what);
            log.add(&what);
            match what.split(' ').next() {
                Some("fails") if is_first => Err("it has failed".into()),
                Some("hangs") => Err(OutcomeUnknown::new("no answer").into()),
                _ => Ok(()),
            }
        }
    };
    Agent::builder(name)
        .model(script.say("done").by_turn())
        .tools(tools)
}

fn acts(whats: &[&str]) -> ScriptedModel {
    let call = |reply: Reply, what: &&str| reply.and_call("act", json!({"what": what}));
    script().reply(whats.iter().fold(Reply::text(""), call))
}

async fn a_plan_names_the_calls_that_a_retry_then_makes(store: Store) {
    let log = Log::default();
    let recovered = acting("recovered", acts(&["fails for good"]), &log)
        .build()
        .unwrap();
    let inner = acting(
        "inner",
        acts(&["inner first", "fails inside", "inner last"]),
        &log,
    )
    .build()
    .unwrap();
    let go = json!({"input": "go"});
    let outer = acting(
        "outer",
        acts(&["first"])
            .call("recovered", go.clone())
            .call("inner", go),
        &log,
    )
    .tools(recovered.as_tool("Try."))
    .tools(inner.as_tool("Act."))
    .attach(listeners! { on_tool_error("recovered") |_| Recovery::tell_model("no") });
    let desk = outer.build().unwrap().durable(&store, "desk");
    start(&desk).await.unwrap_err();
    let expected = [
        "first kept",
        "recovered kept",
        "inner runs_again",
        "fails for good kept",
        "inner first kept",
        "fails inside runs_again",
        "inner last runs",
    ];
    assert_eq!(plan(&store).await, expected);

    let before = log.lines().len();
    desk.retry("key").await.unwrap();
    done(desk.resume("key").await);
    assert_eq!(log.lines()[before..], ["fails inside", "inner last"]);
    assert_eq!(plan(&store).await, ["it has not failed"]);
}

async fn a_plan_knows_of_unknown_outcomes_settlements_and_later_runs(store: Store) {
    let log = Log::default();
    let member = |what| acting(what, acts(&[what]), &log).build().unwrap();
    let desk = fan_out((member("hangs here"), member("hangs there"))).durable(&store, "desk");
    desk.run("key", "go".to_owned()).await.unwrap_err();
    assert_eq!(
        plan(&store).await,
        ["hangs here unknown", "hangs there unknown"]
    );
    assert!(groups(&store, Filter::new()).await.is_empty());
    let call = store
        .unsettled_of(Filter::new().agent("desk").key("key"))
        .await
        .unwrap()
        .items
        .remove(0);
    store
        .settle(call.idempotency_key(), "ada", Settlement::repeat())
        .await
        .unwrap();
    let repeated = format!(
        "{} {}",
        call.arguments()["what"].as_str().unwrap(),
        OnRetry::RunsAgain
    );
    assert!(plan(&store).await.contains(&repeated));

    let chat = echoing(&store)
        .agent()
        .durable(&store, "chat")
        .session_of(|_| "chat");
    for key in ["earlier", "later"] {
        chat.run(key, String::new()).await.unwrap_err();
    }
    let plans = store
        .retry_plans(Filter::new().agent("chat"))
        .await
        .unwrap()
        .items;
    let refusals = Vec::from_iter(plans.iter().map(|plan| plan.refusal.as_deref()));
    assert_eq!(
        refusals,
        [
            Some("the later run \"later\" of its session has begun"),
            None
        ]
    );
}

async fn an_intervention_is_kept_with_who_made_it_and_acts_once(store: Store) {
    let desk = echoing(&store);
    let error = fail(&desk, "key", "acme", "no credit").await;
    let twice = async |intervention: Intervention| {
        let first = store.intervene("desk", "key", "ada", intervention.clone());
        let (first, second) =
            tokio::join!(first, store.intervene("desk", "key", "grace", intervention));
        assert!(first.is_ok() != second.is_ok());
        assert_eq!(
            first.and(second).unwrap_err().kind(),
            StoreErrorKind::Conflict
        );
    };
    twice(Intervention::dismiss(error.id())).await;
    twice(Intervention::retry(error.id())).await;
    twice(Intervention::send("Hurry.", 0)).await;
    twice(Intervention::cancel()).await;
    let status = desk.status("key").await.unwrap();
    assert_eq!((status.sent, status.is_cancelling), (1, true));
    assert_eq!(
        desk.resume("key").await.unwrap_err().stage(),
        Stage::Cancelled
    );
    let stale = store
        .intervene("desk", "key", "ada", Intervention::retry(error.id()))
        .await;
    assert_eq!(stale.unwrap_err().kind(), StoreErrorKind::Conflict);

    let steps = store.steps("desk", "key").await.unwrap();
    assert_eq!(
        types(&steps[..5]),
        "intervened intervened retried intervened intervened"
    );
    assert!(
        matches!(steps[0].kind(), UpdateKind::Intervened { by, .. } if by == "ada" || by == "grace")
    );
}

async fn a_run_is_found_by_any_of_its_ids_only_if_it_passes_the_filter(store: Store) {
    let error = fail(&echoing(&store), "key", "acme", "no credit").await;
    for id in [error.id(), error.run_id()] {
        let own = Filter::new().label("tenant", "acme");
        assert_eq!(
            store.find(id, own.clone()).await.unwrap().unwrap().key,
            "key"
        );
        for other in [
            own.clone().label("tenant", "globex"),
            own.clone().agent("chat"),
            own.key("other"),
        ] {
            assert!(store.find(id, other).await.unwrap().is_none());
        }
    }
    assert!(store.find("key", Filter::new()).await.unwrap().is_none());
    assert_eq!(store.input("desk", "key").await.unwrap(), "no credit");
}

async fn unsent_pages_are_listed_by_their_runs_labels(store: Store) {
    let desk = echoing(&store);
    desk.agent()
        .attach(store.outbox("pager", async |_| Err::<(), BoxError>("it is down".into())));
    let errors = [
        fail(&desk, "a", "acme", "one").await,
        fail(&desk, "b", "globex", "two").await,
    ];
    desk.agent().run("plain".to_owned()).await.unwrap_err();
    let first = store.unsent_pages(Filter::new().limit(2)).await.unwrap();
    let rest = store
        .unsent_pages(Filter::new().after(first.next.unwrap()))
        .await
        .unwrap();
    assert_eq!((first.items.len(), rest.items.len()), (2, 1));
    let own = store
        .unsent_pages(Filter::new().label("tenant", "globex"))
        .await
        .unwrap()
        .items;
    assert_eq!(
        Vec::from_iter(own.iter().map(|page| page.about())),
        [errors[1].id()]
    );
    assert_eq!(
        store.dismiss_page(own[0].clone()).await.unwrap_err().kind(),
        StoreErrorKind::Conflict
    );
}

async fn failures_of_other_tools_statuses_or_words_without_spaces_are_other_groups(store: Store) {
    let desk = echoing(&store);
    let messages = [
        "tool `s3_put` was denied",
        "tool `s3_delete` was denied",
        "it returned 401",
        "it returned 503",
        "数据库2连接超时",
        "账户1余额不足",
        "账户22余额不足",
    ];
    for message in messages {
        fail(&desk, message, "acme", message).await;
    }
    let groups = store.failures(Filter::new()).await.unwrap();
    assert_eq!(
        Vec::from_iter(groups.iter().map(|group| group.runs)),
        [1, 1, 1, 1, 1, 2]
    );
}

async fn a_plan_warns_of_a_recorded_skill_whose_outcome_is_unknown(store: Store) {
    let pay = |_: String| Err::<String, BoxError>(OutcomeUnknown::new("no answer").into());
    let agent = Agent::builder("desk")
        .skill_fn("pay", "Pay.", pay)
        .skill_recorded();
    start(&agent.build().unwrap().durable(&store, "desk"))
        .await
        .unwrap_err();
    assert_eq!(plan(&store).await, ["pay may_repeat_effect"]);
}
