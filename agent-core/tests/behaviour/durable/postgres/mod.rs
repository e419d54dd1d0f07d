//! What is particular to Postgres. These tests need `scripts/postgres start`, and then
//! `eval "$(scripts/postgres env)"`, which also lets the shared suite run there.

mod bank;
#[cfg(unix)]
mod faults;
mod once;
mod opening;
mod proxy;
mod sample;
mod sharing;
mod transactions;

use std::hash::{BuildHasher, RandomState};

use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, PgPool};

use super::*;

/// A database of one test's own. It goes with the server's data.
pub(super) struct Database {
    url: String,
}

fn server_url() -> String {
    std::env::var("POSTGRES_URL").expect("`scripts/postgres env` gives POSTGRES_URL")
}

async fn execute(url: &str, statements: &str) {
    let pool = PgPool::connect(url).await.unwrap();
    let executing = sqlx::raw_sql(AssertSqlSafe(statements)).execute(&pool);
    executing.await.unwrap();
    pool.close().await;
}

fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

impl Database {
    pub(super) async fn new() -> Self {
        let name = format!("test_{:x}", RandomState::new().hash_one(0));
        execute(&server_url(), &format!("CREATE DATABASE {name}")).await;
        Self::named(&name)
    }

    fn named(name: &str) -> Self {
        let server = server_url();
        let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
        Self { url }
    }

    /// The same for every process that works in this folder.
    pub(super) async fn of_folder(folder: &Path) -> Self {
        if let Ok(url) = std::fs::read_to_string(folder.join("url")) {
            return Self { url };
        }
        let database = Self::new().await;
        std::fs::write(folder.join("url"), &database.url).unwrap();
        database
    }

    pub(super) async fn store(&self) -> Store {
        Store::postgres(&self.url).await.unwrap()
    }

    async fn pool(&self, connections: u32) -> PgPool {
        let options = PgPoolOptions::new().max_connections(connections);
        options.connect(&self.url).await.unwrap()
    }

    /// The host and the port.
    fn address(&self) -> &str {
        let after_password = self.url.split_once('@').unwrap().1;
        after_password.split_once('/').unwrap().0
    }

    /// The same database, reached over this port of loopback.
    fn through(&self, port: u16) -> Self {
        let url = (self.url).replace(self.address(), &format!("127.0.0.1:{port}"));
        Self {
            url: url + "?sslmode=disable",
        }
    }
}
