//! Making the tables, or finding that they are there and can be used.

use sqlx::{Connection as _, PgConnection};

use super::connection::{answered, in_words};
use crate::durable::store::StoreErrorKind::Unusable;
use crate::durable::store::backend::Stored;

const VERSION: i64 = 1;

/// A part of the schema: the name of a table that shows whether the part exists, and the statements
/// that make the part.
pub(in crate::durable) type Part = (&'static str, &'static str);

const STORE: Part = ("format", include_str!("schema.sql"));
pub(in crate::durable) const RECEIPTS: Part = ("receipts_v1", include_str!("receipts.sql"));

/// Keeps two processes from making the schema at once. The lock's number is "agnt" in ASCII.
const LOCK: &str = "SELECT pg_advisory_xact_lock(1634168436)";

/// This asks the catalog, which any role can read, even about a schema that the role may not use.
const EXISTS: &str = "SELECT count(*) > 0, count(c.oid) > 0 FROM pg_namespace n \
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $1 WHERE n.nspname = 'agent_core'";

const LACKS_RIGHTS: &str = "SELECT current_user::text FROM pg_namespace n \
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind = 'r', \
    unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS needed \
    WHERE n.nspname = 'agent_core' \
    AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, needed)) LIMIT 1";

/// The last column shows whether the connection is direct. A pooler sets a client's parameters
/// itself, so behind one the server does not have `TimeZone` from the client.
const SETTINGS: &str = "SELECT current_setting('server_encoding'), current_setting('fsync'), \
    (SELECT source = 'client' FROM pg_settings WHERE name = 'TimeZone')";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfMissing {
    Create,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Refuse,
}

pub(super) struct Opened {
    pub(super) identity: String,
    pub(super) is_direct: bool,
}

pub(super) async fn open(connection: &mut PgConnection, if_missing: IfMissing) -> Stored<Opened> {
    let mut tx = answered(connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED")).await?;
    let settings = sqlx::query_as(SETTINGS).persistent(false);
    let (encoding, fsync, is_direct): (String, String, bool) =
        answered(settings.fetch_one(&mut *tx)).await?;
    if encoding != "UTF8" {
        return Err(Unusable.because(format_args!("its encoding is {encoding}, and must be UTF8")));
    }
    if fsync == "off" {
        tracing::warn!("Postgres runs with `fsync = off`, so a loss of power can repeat a call");
    }
    if !answered(exists(&mut tx, STORE)).await?.1 {
        if if_missing == IfMissing::Refuse {
            return Err(Unusable.because("it has no store; `migrate` makes one"));
        }
        let created = answered(async { Ok(create(&mut tx, &[STORE, RECEIPTS]).await) }).await?;
        created.map_err(|error| {
            Unusable.because(format_args!(
                "it has no store, and one cannot be made: {}; run `agentctl store URL migrate` as \
                 a role that may create a schema",
                in_words(&error)
            ))
        })?;
    }
    let lacking = sqlx::query_scalar::<_, String>(LACKS_RIGHTS).persistent(false);
    if let Some(role) = answered(lacking.fetch_optional(&mut *tx)).await? {
        return Err(Unusable.because(format_args!(
            "the role {role:?} lacks rights: it needs USAGE on the schema agent_core, and SELECT, \
             INSERT, UPDATE and DELETE on all its tables"
        )));
    }
    let format = sqlx::query_as("SELECT version, store FROM agent_core.format").persistent(false);
    let (version, identity): (i64, String) = answered(format.fetch_one(&mut *tx)).await?;
    if version > VERSION {
        return Err(Unusable.because(format_args!(
            "it has format version {version}, and this release reads up to {VERSION}; \
             upgrade agent-core"
        )));
    }
    answered(tx.commit()).await?;
    Ok(Opened {
        identity,
        is_direct,
    })
}

/// Gives whether the schema exists, and whether the part does.
async fn exists(connection: &mut PgConnection, (table, _): Part) -> sqlx::Result<(bool, bool)> {
    let query = sqlx::query_as(EXISTS).bind(table).persistent(false);
    query.fetch_one(connection).await
}

/// Makes those of the parts that are missing. The transaction must be `READ COMMITTED`, to see what
/// another has made while this one waited for the lock.
pub(in crate::durable) async fn create(tx: &mut PgConnection, parts: &[Part]) -> sqlx::Result<()> {
    sqlx::raw_sql(LOCK).execute(&mut *tx).await?;
    for part in parts {
        let (has_schema, has_part) = exists(tx, *part).await?;
        if !has_schema {
            (sqlx::raw_sql("CREATE SCHEMA agent_core").execute(&mut *tx)).await?;
        }
        if !has_part {
            sqlx::raw_sql(part.1).execute(&mut *tx).await?;
        }
    }
    Ok(())
}
