//! What a run writes grows in proportion to its size.

use agent_core::Limiter;

use super::*;

async fn bytes_written_by_a_fan_out(members: usize) -> i64 {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    // The members end one after another, so that most commits are made while others still run.
    let model = script()
        .say("done")
        .by_turn()
        .latency(Duration::from_millis(2));
    let member: Agent<String, String> =
        agent! { model model.limited(&Limiter::new().concurrent(1)) };
    let desk = fan_out(vec![member; members]).durable(&Store::sqlite(&path).unwrap(), "desk");
    desk.run("key", "go".to_owned()).await.unwrap();
    assert_eq!(desk.result("key").await.unwrap().len(), members);
    let sum = "SELECT sum(length(value)) FROM log";
    let file = rusqlite::Connection::open(&path).unwrap();
    file.query_row(sum, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_fan_out_writes_in_proportion_to_its_members() {
    let few = bytes_written_by_a_fan_out(15).await;
    let many = bytes_written_by_a_fan_out(150).await;
    assert!(
        many <= 20 * few,
        "{few} bytes for 15 members, and {many} for 150"
    );
}

fn longest(path: &Path, table: &str) -> i64 {
    let sql = format!("SELECT max(length(value)) FROM {table}");
    let file = rusqlite::Connection::open(path).unwrap();
    file.query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_runs_row_has_none_of_its_answers_messages_or_output() {
    let (folder, large) = (tempfile::tempdir().unwrap(), "x".repeat(100_000));
    let path = folder.path().join("runs.db");
    let store = Store::sqlite(&path).unwrap();
    let desk = asking(&Log::default()).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    store.answer(approval.id(), "ada", &*large).await.unwrap();
    desk.send("key", &*large).await.unwrap();
    assert!(longest(&path, "runs") < 1_000);
    assert!(done(start(&desk).await).len() > 200_000);
    assert!(longest(&path, "runs") < 1_000);
}

#[tokio::test]
async fn a_run_writes_only_its_own_part_of_its_sessions_history() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let desk = agent! { "desk": String -> String; model script().say("noted").repeat() };
    let desk = desk
        .durable(&Store::sqlite(&path).unwrap(), "desk")
        .session_of(|_| "chat");
    for key in 0..20 {
        done(desk.run(&key.to_string(), "x".repeat(1_000)).await);
    }
    assert_eq!(desk.history("chat").await.unwrap().len(), 40);
    assert!(longest(&path, "histories") < 1_200);
}
