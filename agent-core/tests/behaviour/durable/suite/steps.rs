//! Following the steps of a run.

use agent_core::{Update, Updates, Value};

use super::*;

on_every_store! {
    a_follower_gets_each_step_once_and_in_order_through_a_wait,
    a_follower_goes_on_from_any_cursor,
    a_follower_of_a_retried_run_does_not_end_at_the_old_failure,
}

pub async fn all(mut updates: Updates) -> Vec<Update> {
    let mut all = Vec::new();
    while let Some(update) = unless_stuck(updates.next()).await {
        all.push(update.unwrap());
    }
    all
}

pub fn types(updates: &[Update]) -> String {
    let name = |update| json!(update)["type"].as_str().unwrap().to_owned();
    Vec::from_iter(updates.iter().map(name)).join(" ")
}

/// Submits the run, and follows it while `work` goes on.
pub async fn followed(desk: &Desk, work: impl Future) -> Vec<Update> {
    desk.submit("key", "go".to_owned()).await.unwrap();
    tokio::join!(all(desk.follow("key")), work).0
}

pub async fn approved_run(store: &Store) -> (Desk, Vec<Update>) {
    let desk = asking(&Log::default()).durable(store, "desk");
    let work = async {
        let approval = asked(start(&desk).await);
        sleep(1).await;
        store.approve(approval.id(), "ada").await.unwrap();
        done(start(&desk).await);
    };
    let updates = followed(&desk, work).await;
    (desk, updates)
}

async fn a_follower_gets_each_step_once_and_in_order_through_a_wait(store: Store) {
    let (_, updates) = approved_run(&store).await;
    assert_eq!(
        types(&updates),
        "reply call approval answered result reply done"
    );
    let steps = store.steps("desk", "key").await.unwrap();
    let without_cursors = |updates: &[Update]| {
        let mut json = json!(updates);
        for update in json.as_array_mut().unwrap() {
            update["cursor"] = Value::Null;
        }
        json
    };
    let json = without_cursors(&updates);
    assert_eq!(json, without_cursors(&steps));
    assert_eq!(json[1]["arguments"], json!({"cents": 10}));
    assert_eq!(json[2]["call_id"], json[1]["call_id"]);
    assert_eq!(
        [&json[3]["by"], &json[4]["content"], &json[6]["output"]],
        ["ada", "paid", "go|paid"]
    );
}

async fn a_follower_goes_on_from_any_cursor(store: Store) {
    let (desk, updates) = approved_run(&store).await;
    for (place, update) in updates.iter().enumerate() {
        let rest = all(desk.follow("key").after(update.cursor().to_string())).await;
        assert_eq!(types(&rest), types(&updates[place + 1..]));
    }
}

async fn a_follower_of_a_retried_run_does_not_end_at_the_old_failure(store: Store) {
    let model = script()
        .fail(model_error(ModelErrorKind::Quota))
        .say("well");
    let desk = agent! { "desk": String -> String; model model }.durable(&store, "desk");
    let first = followed(&desk, start(&desk)).await;
    assert_eq!(types(&first), "failed");
    desk.retry("key").await.unwrap();
    let rest = desk.follow("key").after(first[0].cursor());
    let (anew, rest, _) = tokio::join!(all(desk.follow("key")), all(rest), start(&desk));
    assert_eq!([types(&anew), types(&rest)], ["retried reply done"; 2]);
}
