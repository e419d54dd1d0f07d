use agent_core::{Filter, Store, Value, prelude::*};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::agents::{Desk, broken, server};
use super::client::{Client, assert_refunded, outcome, settle};

async fn start(client: &Client) -> Value {
    let task = client.refund("t-88 für Zoë").await;
    assert_eq!(task["resultType"], "task");
    json!({"taskId": task["taskId"]})
}

async fn get(client: &Client, task: &Value) -> Value {
    client.request("tasks/get", task.clone()).await["result"].take()
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_a_person_whom_its_caller_cannot_stand_in_for() {
    let desk = Desk::asking().with_worker();
    let task = start(&Client::of(desk.server()).with_tasks()).await;
    settle().await;
    let replica = Client::of(desk.server()).with_tasks();

    let approvals = desk.durable.store().approvals().await.unwrap();
    let mut answer = task.clone();
    answer["inputResponses"] = json!({approvals[0].id(): {"action": "accept", "content": {}}});
    let acknowledged = replica.request("tasks/update", answer).await;
    assert_eq!(acknowledged["result"]["resultType"], "complete");
    settle().await;

    let waiting = get(&replica, &task).await;
    assert_eq!(waiting["status"], "working");
    assert!(waiting["statusMessage"].to_string().contains("a person"));
    assert_eq!(desk.paid(), 0);

    desk.approve().await;
    settle().await;
    let ended = get(&replica, &task).await;
    assert_eq!(ended["status"], "completed");
    assert_eq!(ended["createdAt"], waiting["createdAt"]);
    assert_refunded(&ended["result"]);
    assert_refunded(&get(&replica, &start(&replica).await).await["result"]);
    assert_eq!(desk.paid(), 1);
}

#[tokio::test(start_paused = true)]
async fn another_caller_can_neither_see_nor_cancel_a_task() {
    let desk = Desk::asking().with_worker();
    let ada = Client::of(desk.server()).with_tasks();
    let mut task = start(&ada).await;
    task["inputResponses"] = json!({});
    let namesake = ada.called("globex/ada");
    start(&namesake).await;

    for other in [namesake, ada.called("acme/bo")] {
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            let response = other.request(method, task.clone()).await;
            let unknown = other.request("tasks/get", json!({"taskId": "none"})).await;
            assert_eq!(response["error"]["code"], -32602);
            assert_eq!(response, unknown);
        }
    }
    settle().await;
    assert_eq!(desk.durable.store().approvals().await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn to_cancel_a_task_cancels_its_run() {
    let desk = Desk::asking().with_worker();
    let client = Client::of(desk.server()).with_tasks();
    let task = start(&client).await;

    for _ in 0..2 {
        settle().await;
        let acknowledged = client.request("tasks/cancel", task.clone()).await;
        assert_eq!(acknowledged["result"]["resultType"], "complete");
    }

    assert_eq!(get(&client, &task).await["status"], "cancelled");
    assert!(desk.durable.store().approvals().await.unwrap().is_empty());
    assert_eq!(desk.paid(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_is_a_completed_task_whose_result_is_an_error() {
    let desk = broken("desk").durable(&Store::memory(), "desk");
    tokio::spawn(desk.work().until(CancellationToken::new()));
    let client = Client::of(server().durable(&desk, "")).with_tasks();
    let task = start(&client).await;
    settle().await;

    let ended = get(&client, &task).await;
    assert_eq!(ended["status"], "completed");
    assert_eq!(outcome(&ended["result"]), "failed");
    assert!(!ended.to_string().contains("sk-123"));
}

#[tokio::test(start_paused = true)]
async fn an_id_of_version_1_finds_its_run() {
    let desk = Desk::new();
    let client = Client::of(desk.server()).with_tasks();
    client.refund("t-88").await;
    let runs = desk.durable.store().runs(Filter::new()).await.unwrap();
    let id = |at: u64| {
        let run = &runs.items[0].run_id;
        let json = format!(r#"{{"tool":"desk","key":"t-88","run":"{run}","at":{at}}}"#);
        json!({"taskId": format!("task1-{}", URL_SAFE_NO_PAD.encode(json))})
    };

    let task = get(&client, &id(1_767_225_600)).await;
    assert_eq!(task["createdAt"], "2026-01-01T00:00:00.000Z");
    let impossible = client.request("tasks/get", id(u64::MAX)).await;
    assert_eq!(impossible["error"]["code"], -32602);
}
