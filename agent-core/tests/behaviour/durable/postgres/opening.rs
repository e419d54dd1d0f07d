//! Connecting, making the tables, and being refused.

use super::*;

async fn refusal(url: &str) -> (StoreErrorKind, String) {
    let error = Store::postgres(url).await.unwrap_err();
    (error.kind(), format!("{error} {error:?}"))
}

/// A role that has only the rights which every role has. Gives it, and its URL for the database.
async fn new_role(database: &Database) -> (String, String) {
    let name = database.url.rsplit_once('/').unwrap().1;
    let role = format!("role_{name}");
    execute(
        &database.url,
        &format!("CREATE ROLE {role} LOGIN PASSWORD 'hush-hush'"),
    )
    .await;
    let url = format!("postgres://{role}:hush-hush@{}/{name}", database.address());
    (role, url)
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p11_each_refusal_names_its_cause_and_has_no_password() {
    use StoreErrorKind::{Invalid, Unavailable, Unusable};
    let database = Database::new().await;
    let (_, url) = new_role(&database).await;
    let nowhere = format!("127.0.0.1:{}", free_port());
    for (url, kind, cause) in [
        (
            url.replace("hush-hush", "hush-wrong"),
            Unusable,
            "password authentication failed",
        ),
        (url.clone() + "_typo", Unusable, "does not exist"),
        (url.clone(), Unusable, "permission denied"),
        (
            url.replace(database.address(), &nowhere),
            Unavailable,
            "refused",
        ),
        (url.clone() + "?sslmode=require", Unusable, "TLS"),
        (url.replace("hush-hush", "123/hush"), Invalid, "%2F"),
        (url.clone() + "&password=hush", Invalid, "before its `?`"),
        (
            url.replace("postgres://", "mysql://"),
            Invalid,
            "begins with",
        ),
        (
            url.replace(database.address(), "127.0.0.1:port"),
            Invalid,
            "port",
        ),
    ] {
        let (found, message) = refusal(&url).await;
        assert_has(&message, cause);
        assert!(found == kind && !message.contains("hush"), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_role_that_cannot_change_tables_works_once_it_has_its_rights() {
    let database = Database::new().await;
    database.store().await;
    let (role, url) = new_role(&database).await;
    for grant in [
        "USAGE ON SCHEMA",
        "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA",
    ] {
        assert_has(refusal(&url).await.1, "lacks rights");
        execute(
            &database.url,
            &format!("GRANT {grant} agent_core TO {role}"),
        )
        .await;
    }
    let store = Store::postgres(&url).await.unwrap();
    assert_eq!(
        done(start(&payer(&Log::default()).durable(&store, "desk")).await),
        "go|paid"
    );
    assert!(!format!("{store:?}").contains("hush"));
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn ten_workers_that_start_at_once_make_one_store() {
    let database = Database::new().await;
    let opening = [(); 10].map(|()| Store::postgres(&database.url));
    futures_util::future::try_join_all(opening).await.unwrap();
    let formats = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM agent_core.format");
    assert_eq!(formats.fetch_one(&database.pool(1).await).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_store_of_a_later_release_is_refused() {
    let database = Database::new().await;
    database.store().await;
    execute(&database.url, "UPDATE agent_core.format SET version = 2").await;
    assert_has(refusal(&database.url).await.1, "format version 2");
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p13_a_start_is_synced_on_a_server_whose_commits_are_not() {
    let database = Database::new().await;
    let name = database.url.rsplit_once('/').unwrap().1;
    execute(
        &database.url,
        &format!("ALTER DATABASE {name} SET synchronous_commit = off"),
    )
    .await;
    let store = database.store().await;
    // A deferred trigger sees the setting under which its transaction commits.
    let guard = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$; \
        CREATE CONSTRAINT TRIGGER synced AFTER INSERT OR UPDATE ON agent_core.runs \
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse(); \
        CREATE CONSTRAINT TRIGGER synced AFTER INSERT ON agent_core.receipts_v1 \
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()";
    execute(&database.url, guard).await;
    bank::open_accounts(&database).await;
    let desk = bank::teller(&database.pool(1).await).durable(&store.lease(secs(1)), "desk");
    assert_eq!(done(start(&desk).await), "done");
}

#[cfg(feature = "cli")]
#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn agentctl_takes_a_url_and_makes_a_store_only_when_told_to() {
    let database = Database::new().await;
    let agentctl = |task: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"));
        let output = command.args(["store", &database.url]).args(task.split(' '));
        let output = output.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_has(agentctl("runs"), "it has no store");
    assert_has(agentctl("migrate"), "migrated");
    let desk = asking(&Log::default()).durable(&database.store().await, "desk");
    let approval = asked(start(&desk).await);
    assert_has(
        agentctl(&format!("show {}", approval.id())),
        r#"calls pay {"cents":10}"#,
    );
    assert_has(
        agentctl(&format!("approve {} --by ada", approval.id())),
        "approved",
    );
    assert_eq!(done(start(&desk).await), "go|paid");
}
