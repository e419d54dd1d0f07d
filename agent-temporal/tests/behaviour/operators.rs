//! `agentctl-temporal`

use std::process::Command;

use agent_core::json;

use crate::durable::suite::*;
use crate::server::{Queue, free_address};
use crate::support::*;

/// What it printed, or its complaint.
async fn agentctl(queue: &Queue, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agentctl-temporal"));
    command.args(arguments);
    command.env("TEMPORAL_ADDRESS", &queue.address);
    command.env("TEMPORAL_TASK_QUEUE", &queue.name);
    let output = tokio::task::spawn_blocking(move || command.output());
    let output = output.await.unwrap().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

async fn until_listed(queue: &Queue, arguments: &[&str], text: &str) {
    until(async || agentctl(queue, arguments).await.unwrap().contains(text)).await;
}

#[tokio::test]
async fn an_operator_lists_approves_cancels_and_retries() {
    let queue = Queue::new();
    let desk = asking(&Log::default()).durable(&queue.store().await, "desk");
    let approval = asked(start(&desk).await);
    until_listed(&queue, &["approvals"], approval.id()).await;
    let approve = ["approve", approval.id(), "--by", "ada"];
    agentctl(&queue, &approve).await.unwrap();
    assert_has(agentctl(&queue, &approve).await.unwrap_err(), "\"ada\"");
    assert_eq!(done(start(&desk).await), "go|paid");

    asked(desk.run("other", "go".to_owned()).await);
    agentctl(&queue, &["cancel", "desk", "other"])
        .await
        .unwrap();
    let error = desk.resume("other").await.unwrap_err();
    until_listed(&queue, &["runs", "--state", "failed"], "other").await;
    let shown = agentctl(&queue, &["show", "desk", "other", "--json"]).await;
    assert_has(shown.unwrap(), error.id());
    agentctl(&queue, &["retry", "desk", "other"]).await.unwrap();
    asked(desk.resume("other").await);
}

#[tokio::test]
async fn an_operator_sees_a_page_that_is_not_sent() {
    let (queue, agent) = (Queue::new(), doomed());
    agent.attach(pager(&queue.store().await, &Log::default(), usize::MAX));
    let error = agent.run("go").await.unwrap_err();
    until_listed(&queue, &["pages"], error.id()).await;
    until_listed(&queue, &["pages"], "the database is down").await;
}

#[tokio::test]
async fn a_page_that_is_given_up_keeps_its_workflow_open_until_a_person_cancels_that() {
    let (queue, agent, tries) = (Queue::new(), doomed(), Log::default());
    agent.attach(pager(&queue.store().await, &tries, usize::MAX));
    let error = agent.run("go").await.unwrap_err();
    let started = queue.started(&format!("pages/pager/{}", error.id())).await;
    let a_day_old = |held: &mut agent_core::Value| {
        held["wait"] = json!(2_000);
        held["page"]["stored_at"] = json!(0);
        held["page"]["error"]["id"] = json!("old");
    };
    queue
        .start_like("pages/pager/old", started, a_day_old)
        .await;
    until_listed(&queue, &["pages", "--json"], "the page was given up").await;
    assert!(queue.is_open("pages/pager/old"));

    queue.workflow("cancel", "pages/pager/old");
    until(async || !queue.is_open("pages/pager/old")).await;
    assert!(
        !agentctl(&queue, &["pages", "--json"])
            .await
            .unwrap()
            .contains("given up")
    );
    assert_eq!(tries.lines().iter().filter(|id| *id == "old").count(), 1);
}

#[tokio::test]
async fn with_no_worker_a_run_can_be_read_and_a_change_says_that_there_is_none() {
    let queue = Queue::new();
    let desk = payer(&Log::default()).durable(&queue.store().await, "desk");
    desk.submit("key", "go".to_owned()).await.unwrap();
    let shown = agentctl(&queue, &["show", "desk", "key"]).await;
    assert_has(shown.unwrap(), "ready");
    let refused = agentctl(&queue, &["cancel", "desk", "key"]).await;
    assert_has(refused.unwrap_err(), "no worker");
}

#[tokio::test]
async fn with_no_server_it_says_so() {
    let refused = agentctl(&Queue::new(), &["runs", "--address", &free_address()]).await;
    assert_has(refused.unwrap_err(), "no Temporal server");
}
