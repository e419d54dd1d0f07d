//! `group_ms`, which folds a storm into few pages.

use super::*;

async fn grouped(more: &str) -> (Chat, Server) {
    let (agent, server) = (doomed(), Server::start([empty(202)]).await);
    agent.attach(pager(&server.url, more));
    (agent, server)
}

fn bodies(server: &Server) -> Vec<Value> {
    server
        .requests()
        .into_iter()
        .map(|request| request.body)
        .collect()
}

#[tokio::test]
async fn the_first_error_goes_at_once_and_the_rest_of_its_window_as_one_page() {
    let (agent, server) = grouped(", group_ms = 1500").await;
    let first = agent.run("go").await.unwrap_err();
    let rest = fail_at_once(&agent, 200).await;
    assert_eq!(server.requests().len(), 1);

    while server.requests().len() < 2 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let next = agent.run("go").await.unwrap_err();
    let [alone, group, after] = &bodies(&server)[..] else {
        panic!("expected three pages")
    };
    assert_eq!(
        json!([alone["id"], alone["count"], after["id"]]),
        json!([first.id(), null, next.id()])
    );
    assert_eq!(
        json!([group["group"], group["count"]]),
        json!([first.id(), 200])
    );
    let ids = group["ids"].as_array().unwrap();
    assert!(rest.iter().all(|error| ids.contains(&json!(error.id()))));
}

#[tokio::test]
async fn each_agent_and_stage_has_a_group_of_its_own() {
    let server = Server::start([empty(202)]).await;
    let (hooks, token) = (
        pager(&server.url, ", group_ms = 600000"),
        CancellationToken::new(),
    );
    token.cancel();
    let runs = [
        doomed().run("go"),
        doomed().run("go").cancel_on(token),
        failing_with("no").run("go"),
    ];
    for run in runs {
        run.attach(&hooks).await.unwrap_err();
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn drain_sends_an_open_group_and_for_pagerduty_it_is_one_incident() {
    let (agent, server) =
        grouped(", group_ms = 600000, format = \"pagerduty\", routing_key = \"k\"").await;
    fail_at_once(&agent, 4).await;
    assert_eq!(agent.drain_within(secs(20)).await, 0);
    let [first, group] = &server.requests()[..] else {
        panic!("expected two pages")
    };
    assert_eq!(first.body["dedup_key"], group.body["dedup_key"]);
    assert_ne!(
        first.headers["idempotency-key"],
        group.headers["idempotency-key"]
    );
    assert_has(
        &group.body["payload"]["summary"],
        "3 more like this: agent: llm_call_failed",
    );
}

#[tokio::test]
async fn slack_gets_the_count_and_as_many_ids_as_fit() {
    let (agent, server) = grouped(", group_ms = 600000, format = \"slack\"").await;
    agent.run("go").await.unwrap_err();
    let second = agent.run("go").await.unwrap_err();
    fail_at_once(&agent, 998).await;
    agent.drain().await;
    let text = bodies(&server)[1]["text"].as_str().unwrap().to_owned();
    assert!(
        text.starts_with("999 more like this") && text.len() <= 4000,
        "{text}"
    );
    assert_has(text, second.id());
}

#[tokio::test]
async fn a_group_that_is_refused_is_announced() {
    let (agent, server) = (doomed(), Server::start([empty(202), empty(400)]).await);
    agent.attach(pager(&server.url, ", group_ms = 600000"));
    let mut announced = agent.events().only([EventKind::ListenerFailed]);
    fail_at_once(&agent, 3).await;
    agent.drain().await;
    assert_has(
        json!(waiting(&mut announced)),
        "was not delivered: the receiver answered 400",
    );
}

#[tokio::test]
async fn the_drain_of_a_rebuilt_agent_sends_a_group_that_its_predecessor_opened() {
    let server = Server::start([empty(202)]).await;
    let (hooks, old, new) = (
        pager(&server.url, ", group_ms = 600000"),
        doomed(),
        doomed(),
    );
    for agent in [&old, &new] {
        agent.attach(&hooks);
        fail_at_once(agent, 3).await;
    }
    assert_eq!(new.drain_within(secs(20)).await, 0);
    assert_eq!(bodies(&server)[1]["count"], 5);
}

#[tokio::test]
async fn runs_that_outlive_a_drain_are_still_grouped() {
    let (agent, server): (Chat, _) = (
        agent! { model script().stall().repeat() },
        Server::start([empty(202)]).await,
    );
    agent.attach(pager(&server.url, ", group_ms = 600000"));
    agent.on_event(|_| ());
    let tokens = [(); 10].map(|()| CancellationToken::new());
    let runs = tokens
        .clone()
        .map(|token| tokio::spawn(agent.run("go").cancel_on(token)));
    tokio::task::yield_now().await;
    agent.drain().await;
    for (token, run) in tokens.into_iter().zip(runs) {
        token.cancel();
        run.await.unwrap().unwrap_err();
    }
    agent.drain().await;
    assert_eq!(server.requests().len(), 2);
}

/// Fails one run for each call, and gives the pages that were sent before any drain.
async fn paged_at_once(more: &str, calls: &[(&str, &str)]) -> (Vec<AgentError>, Vec<Value>) {
    let server = Server::start([empty(202)]).await;
    let hooks = pager(&server.url, &format!(", group_ms = 600000{more}"));
    let mut errors = Vec::new();
    for (tool, words) in calls {
        let agent: Chat = agent! {
            model script().call(tool, json!({"words": words}));
            /// Fail.
            tool bank1(words: String) -> Result<(), BoxError> { Err(words.into()) }
            /// Fail.
            tool bank2(words: String) -> Result<(), BoxError> { Err(words.into()) }
            /// Fail, perhaps after paying.
            tool pay(words: String) -> Result<(), agent_core::OutcomeUnknown> {
                Err(agent_core::OutcomeUnknown::new(words))
            }
        };
        errors.push(agent.run("go").attach(&hooks).await.unwrap_err());
    }
    (errors, bodies(&server))
}

#[tokio::test]
async fn only_errors_that_differ_in_nothing_but_numbers_and_ids_share_a_group() {
    let calls = [
        ("bank1", "order 17 (req_a8f3) got HTTP 503"),
        ("bank1", "order 2048 (req_77c1) got HTTP 503"),
        ("bank1", "order 17 (req_a8f3) got HTTP 402"),
        ("bank2", "order 17 (req_a8f3) got HTTP 503"),
        ("bank2", "the bank account is frozen"),
    ];
    let (errors, pages) = paged_at_once("", &calls).await;
    assert_eq!(
        Value::from_iter(pages.iter().map(|page| page["id"].clone())),
        json!([0, 2, 3, 4].map(|place| errors[place].id()))
    );
}

#[tokio::test]
async fn p17_each_unknown_call_gets_a_page_that_shows_its_key_however_long_the_error() {
    let words = "€<".repeat(5000);
    for (format, text) in [
        (", format = 'slack'", "/text"),
        (
            ", format = 'pagerduty', routing_key = 'k'",
            "/payload/summary",
        ),
    ] {
        let (errors, pages) = paged_at_once(format, &[("pay", &*words); 3]).await;
        assert_eq!(pages.len(), 3);
        for (error, page) in errors.iter().zip(pages) {
            let key = error.unknown_calls()[0].idempotency_key();
            assert_has(page.pointer(text).unwrap(), key);
        }
    }
}
