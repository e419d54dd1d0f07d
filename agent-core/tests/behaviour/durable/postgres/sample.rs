//! The sample of version 1 of the Postgres store, with a receipt of `postgres::once`.

use std::time::SystemTime;

use agent_core::{OutcomeUnknown, postgres};

use super::*;
use crate::durable::released::whole;

const TABLES: [&str; 2] = [
    include_str!("../../../../src/durable/store/tables/postgres/schema.sql"),
    include_str!("../../../../src/durable/store/tables/postgres/receipts.sql"),
];

/// While the sample is written, the credit is committed and its result is lost.
fn bank(store: &Store, pool: &PgPool, ledger: &Log, is_writer: bool) -> Desk {
    let agent = agent! {
        "bank";
        model then_recite(script().call("credit", json!({})));
        clone pool, ledger;
        /// Credit.
        #[idempotent]
        tool credit(#[context] cx: &ToolContext) -> Result<i64, BoxError> {
            let balance = postgres::once(&pool, cx, "credit", async |_| {
                ledger.add("credited");
                Ok(70)
            });
            match balance.await? {
                _ if is_writer => Err(OutcomeUnknown::new(DbDown).into()),
                balance => Ok(balance),
            }
        }
    };
    agent.durable(store, "bank")
}

async fn column(pool: &PgPool, query: &str) -> Vec<String> {
    let rows = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(pool);
    rows.await.unwrap()
}

async fn dump(pool: &PgPool) -> String {
    // The schema gives the store an identity, in whose place the dumped one goes.
    let mut statements = vec!["DELETE FROM agent_core.format".to_owned()];
    let queries = "SELECT format('SELECT format(%L, %s) FROM agent_core.%I', \
            format('INSERT INTO agent_core.%I OVERRIDING SYSTEM VALUE VALUES (%s)', \
                table_name, string_agg('%L', ',')), \
            string_agg(quote_ident(column_name), ',' ORDER BY ordinal_position), table_name) \
        FROM information_schema.columns WHERE table_schema = 'agent_core' \
        GROUP BY table_name ORDER BY table_name";
    for query in column(pool, queries).await {
        statements.extend(column(pool, &query).await);
    }
    let counters = "SELECT format('SELECT setval(%L, %s)', 'agent_core.' || sequencename, last_value) \
        FROM pg_sequences WHERE schemaname = 'agent_core'";
    statements.extend(column(pool, counters).await);
    let (tables, rows) = (TABLES.join("\n"), statements.join(";\n"));
    format!("CREATE SCHEMA agent_core;\n\n{tables}\n{rows};\n")
}

async fn goes_on_from(dump: &str) {
    let (database, ledger) = (Database::new().await, Log::default());
    execute(&database.url, dump).await;
    let (store, pool) = (database.store().await, database.pool(1).await);

    let bank = bank(&store, &pool, &ledger, false);
    bank.retry("key").await.unwrap();
    assert_eq!(done(bank.resume("key").await), "go|70");
    assert_eq!(ledger.lines(), [""; 0]);
    whole::finish(&store).await;
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_a_store_of_version_1_opens_whole_with_its_receipts() {
    goes_on_from(include_str!("../../../samples/postgres-v1.sql")).await;
}

/// If `SAMPLES_TO` names a folder, this writes the sample of a new version there.
#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_store_goes_on_from_its_dump() {
    let (database, ledger) = (Database::new().await, Log::default());
    let (store, pool) = (database.store().await, database.pool(1).await);
    let began = SystemTime::now();
    whole::fill(&store).await;
    let lost = start(&bank(&store, &pool, &ledger, true)).await;
    assert_eq!(lost.unwrap_err().unknown_calls().len(), 1);
    assert_eq!(ledger.lines(), ["credited"]);
    let dump = whole::backdated(&dump(&pool).await, began);
    goes_on_from(&dump).await;
    if let Some(folder) = std::env::var_os("SAMPLES_TO") {
        std::fs::write(Path::new(&folder).join("postgres.sql"), dump).unwrap();
    }
}
