//! Notifies other processes that something has been written. They poll anyway, so a notification
//! only makes them see the write sooner.
//!
//! A transaction that notifies holds a server-wide lock until it has committed. So the writes
//! themselves do not notify, and one separate `NOTIFY` follows many of them.

use std::convert::Infallible;
use std::sync::Arc;

use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::watch::Sender;
use tokio::time::sleep;

use super::server::Server;
use crate::durable::store::POLL;
use crate::durable::store::watch::PACE;

pub(super) async fn ring(server: Arc<Server>, bell: Sender<()>) -> Infallible {
    loop {
        server.has_written.notified().await;
        bell.send_replace(());
        if let Ok((connection, _)) = server.start("NOTIFY agent_core").await {
            server.put_back(connection);
        }
        sleep(PACE).await;
    }
}

pub(super) async fn listen(server: Arc<Server>, bell: Sender<()>) -> Infallible {
    loop {
        let Err(error) = listen_until_lost(&server, &bell).await;
        tracing::debug!("the store is polled until it can be listened to again: {error}");
        sleep(4 * POLL).await;
    }
}

async fn listen_until_lost(server: &Server, bell: &Sender<()>) -> sqlx::Result<Infallible> {
    let pool = PgPoolOptions::new().max_connections(1);
    let pool = pool.connect_lazy_with(server.options());
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.listen("agent_core").await?;
    loop {
        listener.recv().await?;
        bell.send_replace(());
    }
}
