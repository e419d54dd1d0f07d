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
