//! Bringing the schema up to date, while other hosts may be doing the same.

use deadpool::managed::Object;
use tokio::time::timeout;
use tokio_postgres::Client;

use super::database::{Database, STATEMENT_LIMIT, Trouble};

/// A store's format version is the number of these that it has had applied.
const MIGRATIONS: &[&str] =
    &[include_str!("1-runs.sql"), include_str!("2-functions.sql"), include_str!("3-format-2.sql")];

const OLDEST_POSTGRES: i32 = 14;

pub(super) async fn migrate(database: &Database) -> Result<(), Trouble> {
    let connection = database.connection().await?;
    let client = &connection.client;
    let transaction = async {
        let begin = async {
            client.batch_execute(&database.begin).await?;
            format_version(client).await
        };
        if timeout(STATEMENT_LIMIT, begin).await.unwrap_or(Err(Trouble::Silent))? < MIGRATIONS.len() {
            apply(client).await?;
        }
        Ok(client.batch_execute("COMMIT").await?)
    };
    // Closing the connection rolls the transaction back.
    transaction.await.inspect_err(|_| drop(Object::take(connection)))
}

async fn apply(client: &Client) -> Result<(), Trouble> {
    // A large store, or another host that is migrating it, may take any time.
    client.batch_execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0").await?;
    client.batch_execute("SELECT pg_advisory_xact_lock(x'57535450'::int, -2)").await?;
    let facts = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                        quote_ident(name), EXISTS (SELECT FROM pg_namespace WHERE nspname = name)
                 FROM unnest((parse_ident(current_setting('search_path'), false))[:1]) AS name";
    let facts = client.query_typed_one(facts, &[]).await?;
    let (version, encoding, schema, has_schema): (i32, &str, &str, bool) =
        (facts.try_get(0)?, facts.try_get(1)?, facts.try_get(2)?, facts.try_get(3)?);
    if version < OLDEST_POSTGRES {
        return Err(Trouble::Unusable(format!("it is on Postgres {version}; upgrade to {OLDEST_POSTGRES} or later")));
    }
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(Trouble::Unusable(format!("its encoding is {encoding}; create one with ENCODING 'UTF8'")));
    }
    // Even with IF NOT EXISTS, this takes a privilege that the owner of a ready-made schema may lack.
    if !has_schema {
        client.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    }
    for migration in &MIGRATIONS[format_version(client).await?..] {
        client.batch_execute(migration).await?;
    }
    Ok(client.batch_execute(&format!("UPDATE format SET version = {}", MIGRATIONS.len())).await?)
}

async fn format_version(client: &Client) -> Result<usize, Trouble> {
    // Reading the catalogue as a table also brings this session's cache of it up to date.
    let find = "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                WHERE relname = 'format' AND nspname = (parse_ident(current_setting('search_path'), false))[1]";
    if client.query_typed_opt(find, &[]).await?.is_none() {
        return Ok(0);
    }
    let (found, known): (i32, _) =
        (client.query_typed_one("SELECT version FROM format", &[]).await?.try_get(0)?, MIGRATIONS.len());
    usize::try_from(found).ok().filter(|found| *found <= known).ok_or_else(|| {
        Trouble::Unusable(format!(
            "it has format version {found}, and this wasmstep reads up to {known}; upgrade to the newer one that wrote it"
        ))
    })
}
