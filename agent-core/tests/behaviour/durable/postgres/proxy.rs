//! A network on which the answer to a commit gets lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::Database;

pub(super) struct Proxy {
    pub(super) database: Database,
    /// How many commits are answered before the one that is not.
    answers_left: Arc<AtomicI64>,
}

impl Proxy {
    pub(super) async fn to(database: &Database) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            database: database.through(listener.local_addr().unwrap().port()),
            answers_left: Arc::new(AtomicI64::new(-1)),
        };
        let (server, left) = (database.address().to_owned(), proxy.answers_left.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(relay(client, server, left.clone()));
            }
        });
        proxy
    }

    pub(super) fn cut_after(&self, answered: i64) {
        self.answers_left.store(answered, Ordering::SeqCst);
    }

    pub(super) fn has_cut(&self) -> bool {
        self.answers_left.load(Ordering::SeqCst) < 0
    }
}

/// The server says that it is outside any transaction, after a `COMMIT` or a statement by itself.
fn ends_a_transaction(answer: &[u8]) -> bool {
    let has = |tag: &[u8]| answer.windows(tag.len()).any(|window| window == tag);
    answer.ends_with(b"Z\0\0\0\x05I") && (has(b"COMMIT\0") || has(b"SELECT 1\0"))
}

async fn relay(client: TcpStream, server: TcpStream, left: Arc<AtomicI64>) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = server.into_split();
    let answers = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_server.read(&mut buffer).await?;
            let answer = &buffer[..length];
            if length == 0
                || (ends_a_transaction(answer) && left.fetch_sub(1, Ordering::SeqCst) == 0)
            {
                return Ok(());
            }
            to_client.write_all(answer).await?;
        }
    };
    tokio::select! {
        ended = answers => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}
