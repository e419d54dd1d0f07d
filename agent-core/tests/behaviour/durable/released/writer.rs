//! Writes the samples, once for each version of a format, on the release that has it.

use std::fmt::Write;

use agent_core::__private::Fate;

use super::*;

async fn leave(sample: &Sample, world: &World, store: &Store) {
    let desk = sample.desk(world, store);
    match sample.left {
        Left::Waiting { answered } => {
            for _ in 0..answered {
                store
                    .approve(asked(start(&desk).await).id(), "ada")
                    .await
                    .unwrap();
            }
            assert!(matches!(start(&desk).await, Ok(Progress::Waiting(_))));
        }
        Left::Approved => store
            .approve(asked(start(&desk).await).id(), "ada")
            .await
            .unwrap(),
        Left::Messaged => {
            desk.submit("key", "go".to_owned()).await.unwrap();
            desk.send("key", "read").await.unwrap();
            asked(start(&desk).await);
            desk.send("key", "unread").await.unwrap();
        }
        Left::InSession => {
            done(desk.run("before", "before".to_owned()).await);
            asked(start(&desk).await);
            desk.submit("after", "after".to_owned()).await.unwrap();
        }
        Left::Retried => {
            start(&desk).await.unwrap_err();
            desk.retry("key").await.unwrap();
            let mended = World {
                is_writer: false,
                ..world.clone()
            };
            asked(start(&sample.desk(&mended, store)).await);
        }
        Left::Failed => drop(start(&desk).await.unwrap_err()),
        Left::CutOff => {
            let (dying, is_dead) = switchable(store, Fate::CrashBefore);
            let world = World {
                is_dead,
                ..world.clone()
            };
            dies(&sample.desk(&world, &dying), &world.is_dead).await;
        }
    }
}

fn column(file: &rusqlite::Connection, query: &str) -> Vec<String> {
    let mut statement = file.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    rows.map(Result::unwrap).collect()
}

fn dump(file: &rusqlite::Connection) -> String {
    let mut sql = String::new();
    for pragma in ["application_id", "user_version"] {
        let value: i64 = file
            .pragma_query_value(None, pragma, |row| row.get(0))
            .unwrap();
        writeln!(sql, "PRAGMA {pragma} = {value};").unwrap();
    }
    let mut statements = column(
        file,
        "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'",
    );
    for table in column(file, "SELECT name FROM sqlite_master WHERE type = 'table'") {
        let quoted = format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')");
        let values = column(file, &quoted).join(" || ',' || ");
        let inserts =
            format!("SELECT 'INSERT INTO {table} VALUES(' || {values} || ')' FROM {table}");
        statements.extend(column(file, &inserts));
    }
    format!(
        "{sql}BEGIN TRANSACTION;\n{};\nCOMMIT;\n",
        statements.join(";\n")
    )
}

#[tokio::test]
#[ignore = "writes the sample of a new format version, in the folder SAMPLES_TO"]
async fn record() {
    let (folder, mut released) = (tempfile::tempdir().unwrap(), json!({}));
    let (path, to) = (
        folder.path().join("runs.db"),
        std::env::var("SAMPLES_TO").unwrap(),
    );
    let store = Store::sqlite(&path).unwrap();
    for sample in runs::ALL {
        let world = World {
            is_writer: true,
            ..World::default()
        };
        leave(sample, &world, &store).await;
        let status = sample.desk(&world, &store).status("key").await.unwrap();
        released[sample.name] = json!({"run_id": status.run_id, "before": world.ledger.lines()});
    }

    // The leases of the dead workers must have ended by the clock of any machine that reads this.
    let file = rusqlite::Connection::open(&path).unwrap();
    let expire = "UPDATE runs SET due_at = 0, value = json_set(value, '$.head.lease_ends', 0) \
                  WHERE state = 'running'";
    file.execute_batch(expire).unwrap();
    std::fs::write(format!("{to}/store-runs.sql"), dump(&file)).unwrap();

    for sample in runs::ALL {
        let world = World::default();
        sample.finish(&world, &store).await;
        released[sample.name]["after"] = json!(sorted(&world.ledger));
    }
    std::fs::write(format!("{to}/store-runs.json"), format!("{released:#}\n")).unwrap();
}

#[tokio::test]
#[ignore = "writes the sample of a new version of the SQLite store, in the folder SAMPLES_TO"]
async fn sqlite_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let began = std::time::SystemTime::now();
    whole::fill(&Store::sqlite(&path).unwrap()).await;
    let file = rusqlite::Connection::open(&path).unwrap();
    let (sql, to) = (dump(&file), std::env::var("SAMPLES_TO").unwrap());
    std::fs::write(format!("{to}/store.sql"), whole::backdated(&sql, began)).unwrap();
}
