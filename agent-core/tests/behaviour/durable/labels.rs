//! The key and the labels of a durable run, on its errors, pages and requests for approval.

use agent_core::{Submission, Value};

use super::*;

fn failing() -> Agent<String, String> {
    agent! { model script().fail(model_error(ModelErrorKind::Quota)) }
}

/// A desk with one run, "key", whose tenant is "acme".
async fn labelled(folder: &Path, agent: &Agent<String, String>) -> Desk {
    let desk = agent.durable(&shared_store(folder).await, "desk");
    let submission = Submission::new().label("tenant", "acme");
    (desk.submit_with("key", "go".to_owned(), submission).await).unwrap();
    desk
}

#[track_caller]
fn assert_labelled(error: &AgentError) {
    assert_eq!(
        (error.key(), error.label("tenant"), error.label("plan")),
        (Some("key"), Some("acme"), None)
    );
    assert_eq!(json!(error)["labels"], json!({"tenant": "acme"}));
}

#[tokio::test]
async fn an_error_has_them_in_a_nested_agents_page_for_the_caller_and_when_read_back() {
    let (folder, inner, pages) = (tempfile::tempdir().unwrap(), failing(), Log::default());
    let log = pages.clone();
    inner.attach(Store::memory().outbox("pager", move |page| {
        log.add(json!([page.key(), page.label("tenant")]));
        async { Ok(()) }
    }));
    let desk = labelled(folder.path(), &inner.then(failing())).await;
    assert_labelled(&desk.resume("key").await.unwrap_err());
    assert_labelled(&desk.result("key").await.unwrap_err());
    assert_eq!(pages.lines(), [r#"["key","acme"]"#]);
}

#[tokio::test]
async fn a_failure_from_outside_the_loop_has_them() {
    let folder = tempfile::tempdir().unwrap();
    let desk = labelled(folder.path(), &failing()).await;
    let desk = desk.prepare(|_, _| Err(DbDown.into()));
    assert_labelled(&desk.resume("key").await.unwrap_err());

    desk.cancel("key").await.unwrap();
    let given_up = desk.resume("key").await.unwrap_err();
    assert_eq!(given_up.stage(), Stage::Cancelled);
    assert_labelled(&given_up);
}

#[tokio::test]
async fn a_request_for_approval_has_the_labels() {
    let folder = tempfile::tempdir().unwrap();
    let desk = labelled(folder.path(), &asking(&Log::default())).await;
    let mut events = desk.agent().events().only([EventKind::ApprovalRequested]);
    asked(desk.resume("key").await);
    let request = payload(&waiting(&mut events)[0]);
    assert_eq!(request["labels"], json!({"tenant": "acme"}));
}

#[tokio::test]
async fn the_error_of_a_plain_run_has_neither() {
    let error = doomed().run("go").await.unwrap_err();
    let Value::Object(fields) = json!(error) else {
        panic!("an error is an object")
    };
    assert!(!fields.contains_key("key") && !fields.contains_key("labels"));
    assert_eq!(error.key(), None);
}
