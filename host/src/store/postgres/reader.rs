//! The queries for runs. Each is one statement, and so sees one moment.

use bytes::Bytes;
use tokio_postgres::Row as Found;

use super::database::Database;
use super::{bigint, column, digest, is_storable};
use crate::store::{Filter, ReadFrom, Row, StoredRun, damaged};
use crate::{Millis, Result};

/// The columns that [`row`] reads.
macro_rules! select_row {
    ($rest:literal) => {
        concat!("SELECT position, id, workflow, version, tenant, status, waiting, wake_at, updated_at", $rest)
    };
}

fn row(found: &Found) -> Result<Row> {
    Ok(Row {
        run: column::<&str>(found, 1)?.into(),
        workflow: column::<&str>(found, 2)?.into(),
        version: digest(column(found, 3)?)?,
        tenant: column::<Option<&str>>(found, 4)?.map(Into::into),
        status: column::<&str>(found, 5)?.parse().map_err(|_| damaged("a run has an unknown status"))?,
        waiting: column(found, 6)?,
        wake_at: column::<Option<i64>>(found, 7)?.map(|at| at as Millis),
        updated_at: column::<i64>(found, 8)? as Millis,
    })
}

pub(super) async fn run(database: &Database, id: &str, from: ReadFrom) -> Result<Option<StoredRun>> {
    if !is_storable(id) {
        return Ok(None);
    }
    let first = match from {
        ReadFrom::Checkpoint => None,
        ReadFrom::Segment(first) => Some(i64::from(first)),
    };
    let query = select_row!(
        ", length, CASE WHEN $2::bigint IS NULL THEN checkpoint END,
           CASE WHEN coalesce($2, checkpointed) = 0 THEN first_segment END,
           ARRAY(SELECT bytes FROM segments
                 WHERE run = position AND number >= coalesce($2, checkpointed) ORDER BY number)
         FROM runs WHERE id = $1"
    );
    let Some(found) = &database.query(query, &[&id, &first]).await?.pop() else { return Ok(None) };
    let segments = column::<Option<&[u8]>>(found, 11)?.into_iter().chain(column::<Vec<&[u8]>>(found, 12)?);
    Ok(Some(StoredRun {
        row: row(found)?,
        checkpoint: column::<Option<&[u8]>>(found, 10)?.map(Bytes::copy_from_slice),
        segments: segments.map(Bytes::copy_from_slice).collect(),
        length: column::<i32>(found, 9)? as u32,
    }))
}

/// Each index is in order within one status, so this asks for each status in turn and merges what it gets.
pub(super) async fn list(database: &Database, filter: &Filter) -> Result<Vec<(u64, Row)>> {
    if !filter.workflow.iter().chain(&filter.tenant).all(|name| is_storable(name)) {
        return Ok(Vec::new());
    }
    let narrowing = match (&filter.tenant, &filter.workflow) {
        (Some(_), _) => "tenant = $1 AND ($2::text IS NULL OR workflow = $2)",
        (None, Some(_)) => "$1::text IS NULL AND workflow = $2 AND position <> 0",
        (None, None) => "$1::text IS NULL AND $2::text IS NULL AND position > 0",
    };
    let query = format!(
        "SELECT found.* FROM unnest($3::text[]) AS wanted, LATERAL (
           {} WHERE {narrowing} AND status = wanted AND position < $4 AND waiting >= $5 AND updated_at < $6
           ORDER BY position DESC LIMIT $7
         ) AS found ORDER BY position DESC LIMIT $7",
        select_row!(" FROM runs")
    );
    let statuses: Vec<_> = filter.statuses().map(|status| status.to_string()).collect();
    let bound = |bound: Option<u64>| bound.map_or(i64::MAX, bigint);
    let (after, before, limit) = (bound(filter.after), bound(filter.updated_before), bigint(filter.limit as u64));
    let Filter { tenant, workflow, waiting, .. } = filter;
    let rows = database.query(&query, &[tenant, workflow, &statuses, &after, waiting, &before, &limit]).await?;
    rows.iter().map(|found| Ok((column::<i64>(found, 0)? as u64, row(found)?))).collect()
}
