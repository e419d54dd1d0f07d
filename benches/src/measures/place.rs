//! A new SQLite file or Postgres database, for one measure.

use std::hash::{BuildHasher, RandomState};

use agent_core::Store;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::durable::new_file;
use super::one_thread;

pub struct Place {
    /// A path or a URL.
    pub address: String,
    folder: Option<tempfile::TempDir>,
}

pub async fn open(address: &str) -> Store {
    match address.contains("://") {
        true => Store::postgres(address).await.unwrap(),
        false => Store::sqlite(address).unwrap(),
    }
}

fn server_url() -> String {
    std::env::var("POSTGRES_URL").expect("`scripts/postgres env` gives POSTGRES_URL")
}

fn execute_at(url: &str, statements: &str) {
    one_thread().block_on(async {
        let mut connection = PgConnection::connect(url).await.unwrap();
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        statements.execute(&mut connection).await.unwrap();
    });
}

impl Place {
    pub fn file() -> Self {
        let (folder, path) = new_file();
        Self {
            address: path.to_str().unwrap().to_owned(),
            folder: Some(folder),
        }
    }

    pub fn database() -> Self {
        let (server, name) = (
            server_url(),
            format!("bench_{:x}", RandomState::new().hash_one(0)),
        );
        execute_at(&server, &format!("CREATE DATABASE {name}"));
        Self {
            address: format!("{}/{name}", server.rsplit_once('/').unwrap().0),
            folder: None,
        }
    }

    pub async fn store(&self) -> Store {
        open(&self.address).await
    }

    /// The statements name the store's tables without a schema.
    pub fn execute(&self, statements: &str) {
        if self.folder.is_none() {
            let statements = format!("SET search_path = agent_core; {statements}; ANALYZE");
            return execute_at(&self.address, &statements);
        }
        let file = rusqlite::Connection::open(&self.address).unwrap();
        let statements = format!("PRAGMA cache_size = -500000; BEGIN; {statements}; COMMIT");
        file.execute_batch(&statements).unwrap();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.folder.is_none() {
            let name = self.address.rsplit_once('/').unwrap().1;
            execute_at(&server_url(), &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}
