//! Bringing the schema up to date, while other hosts may be doing the same.

use tokio_postgres::GenericClient;

use super::database::{Database, Trouble};

/// A store's format version is the number of these that it has had applied.
const MIGRATIONS: &[&str] = &[include_str!("1-runs.sql"), include_str!("2-functions.sql")];

pub(super) async fn migrate(database: &Database) -> Result<(), Trouble> {
    let mut client = database.connection().await?;
    let client: &mut tokio_postgres::Client = &mut client;
    if format_version(client).await? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = client.transaction().await?;
    transaction.batch_execute("SELECT pg_advisory_xact_lock(x'57535450'::int, -2)").await?;
    let facts = "SELECT current_setting('server_encoding'), quote_ident((parse_ident(path, false))[1])
                 FROM current_setting('search_path') AS path";
    let facts = transaction.query_one(facts, &[]).await?;
    let (encoding, schema): (&str, &str) = (facts.try_get(0)?, facts.try_get(1)?);
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(Trouble::Unusable(format!("its encoding is {encoding}; create one with ENCODING 'UTF8'")));
    }
    // Even with IF NOT EXISTS, this takes a privilege that the owner of a ready-made schema may lack.
    let find = "SELECT FROM pg_namespace WHERE quote_ident(nspname) = $1";
    if transaction.query_opt(find, &[&schema]).await?.is_none() {
        transaction.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    }
    for migration in &MIGRATIONS[format_version(&transaction).await?..] {
        transaction.batch_execute(migration).await?;
    }
    transaction.execute("UPDATE format SET version = $1", &[&(MIGRATIONS.len() as i32)]).await?;
    Ok(transaction.commit().await?)
}

async fn format_version(client: &impl GenericClient) -> Result<usize, Trouble> {
    // Reading the catalogue as a table also brings this session's cache of it up to date.
    let find = "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                WHERE relname = 'format' AND nspname = (parse_ident(current_setting('search_path'), false))[1]";
    if client.query_opt(find, &[]).await?.is_none() {
        return Ok(0);
    }
    let (found, known): (i32, _) =
        (client.query_one("SELECT version FROM format", &[]).await?.try_get(0)?, MIGRATIONS.len());
    usize::try_from(found).ok().filter(|found| *found <= known).ok_or_else(|| {
        Trouble::Unusable(format!(
            "it has format version {found}, and this wasmstep reads up to {known}; upgrade to the newer one that wrote it"
        ))
    })
}
